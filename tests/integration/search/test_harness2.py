"""The real Harness² core over real rollouts. docs/harness2.md says how to install it."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from readproof.journal.harness import Harness
from readproof.journal.ledger import read_ledger
from readproof.orchestrator import InputError, PlatformError, load_experiment
from readproof.orchestrator.adapters.harness2 import gui_adapter, reward_selection, run_task
from readproof.orchestrator.adapters.harness2_gui import COMMIT, INSTALL, core
from readproof.orchestrator.config.suite import load_suite
from testkit.provider import texts
from tests.support.docs import blocks

TASK = "mockmed/lookalike"
RULE = "Before you open a chart, match the date of birth."


def upstream(test):
    missing = pytest.mark.skipif(find_spec("harness2") is None, reason=f"needs Harness² and Python 3.12: {INSTALL}")
    return pytest.mark.long(missing(test))


def opened(runs, **settings):
    usual = {"runs": runs, "run_id": "s", "tasks": TASK, "k": 1, "screenshots": "none", "workers": 1}
    return gui_adapter(load_experiment(**usual | settings))


def edit(text, path="AGENTS.md"):
    return json.dumps({"notes": "Rows look alike.", "files": [{"path": path, "text": text}]})


def outcomes(adapted):
    return {label: trial.outcome.value for label, trial in adapted.trials.items()}


def test_without_harness2_the_error_gives_the_pinned_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "harness2.core.recursion", None)
    with pytest.raises(InputError, match=f"pip install .*@{COMMIT}"), opened(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == []


@upstream
def test_importing_it_takes_no_key_from_a_dotenv(tmp_path):
    (tmp_path / ".env").write_text("DOTENV_KEY=secret\n")
    code = (
        "import os; from readproof.orchestrator.adapters.harness2_gui import core; "
        "core('spec'); print(os.environ.get('DOTENV_KEY'))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "None\n", done.stderr


@upstream
def test_parallel_mode_fixes_lookalike_from_read_back(tmp_path):
    with opened(tmp_path) as adapter:
        adapted = run_task(adapter, TASK)
        views = adapted.recursion.rollouts
        assert isinstance(adapter, core("spec").BenchmarkAdapter)
        assert [adapter.score(views[label].run_dir, TASK)["n_passed"] for label in ("base1", "agg1")] == [0, 1]
        for tree, reason in [
            ({"AGENTS.md": RULE, "scripts/find.py": "print()"}, "not a harness file"),
            ({"AGENTS.md": "Check the database."}, "consult the store"),
        ]:
            with pytest.raises(ValueError, match=reason):
                adapter.validate_tree(tree)

        dead = SimpleNamespace(run_dir=tmp_path / "missing")
        assert adapter.deliverable_text(dead.run_dir) == ""
        assert adapter.score(dead.run_dir, TASK) is None
        tie = reward_selection(
            TASK, 1, "agg", {"x": dead, "base1": views["base1"], "y": views["inv1"]}, adapter=adapter
        )
        assert tie.chosen_label == "base1"
        assert tie.chosen_is_base
        assert tie.dropped == ["x"]
        assert not reward_selection(TASK, 1, "agg", {"x": dead}, adapter=adapter).ok
        with pytest.raises(InputError, match="not one of the experiment's tasks"):
            run_task(adapter, "mockmed/sort")
    assert outcomes(adapted) == {
        "base1": "wrong_record",
        "inv1": "wrong_record",
        "dom1": "verified",
        "agg1": "verified",
    }
    assert adapted.selection.chosen_label == "agg1"
    assert adapted.recursion.fell_back == []
    assert "date of birth" in Harness.read(adapted.best).text
    evidence = adapted.best.parent / "context" / "agg1" / "rollouts" / "base1.md"
    assert "[STORE] A record was written for another subject" in evidence.read_text()


@upstream
def test_sequential_mode_fixes_it_from_screens_with_a_model_and_resumes_free(tmp_path, provider):
    def editor(prompt):
        if "context/candidates/A.md" in prompt:
            return "<why>It opened the right chart.</why>\n```choice\nB\n```"
        if "it quotes" in prompt or "could not be used: '../x'" in prompt or RULE in prompt:
            return edit(RULE)
        name = re.search(r"encounter for (.+?) \(", prompt)[1]
        return edit(f"Always pick {name}.") if "DIMENSION: DOM" in prompt else edit(RULE, "../x")

    provider.brain = editor
    settings = provider.settings(agent="scripted", max_spend=5, scrub=True, send_unscrubbed=None)
    settings |= {"mode": "sequential", "k": 2, "evidence": "screen", "select": "model"}
    with opened(tmp_path, **settings) as adapter:
        adapted = run_task(adapter, TASK)
    assert outcomes(adapted)["base1"] == "wrong_record"
    assert adapted.chosen.outcome.value == "verified"
    assert adapted.selection.ok
    assert adapted.selection.chosen_id == "B"
    assert adapted.recursion.fell_back == []
    assert [stage.attempts for stage in adapted.recursion.stages] == [2, 2, 1, 1, 1, 1]
    assert Harness.read(adapted.best).text == RULE + "\n"
    assert list(tmp_path.rglob("x")) == []

    sent = "\n".join(text for call in provider.calls for text in texts(call.body))
    assert "[OBSERVATION]" in sent
    assert not re.search(r"(?m)^\[STORE\]|__[A-Z_]+__", sent)
    for word in (
        "lookalike",
        "wrong_record",
        "another subject",
        *load_suite(load_experiment()).case(TASK, 0).sensitive.values,
    ):
        assert word not in sent

    with opened(tmp_path, **settings) as adapter:
        assert run_task(adapter, TASK).trials == adapted.trials
    assert len(provider.calls) == 9
    assert read_ledger(tmp_path / "s" / "ledger.jsonl").spent == provider.bill


@upstream
def test_the_cap_stops_it_at_a_proposal(tmp_path, provider):
    settings = provider.settings(agent="scripted", max_spend=0)
    with opened(tmp_path, **settings) as adapter, pytest.raises(PlatformError, match="cap"):
        run_task(adapter, TASK)
    assert provider.calls == []
    assert len(list(tmp_path.glob("s/runs/*"))) == 1


@upstream
@pytest.mark.parametrize(("cap", "calls"), [(1.5, 1), (3.5, 3)], ids=["probe", "final"])
def test_the_cap_stops_it_in_a_rollout_though_harness2_swallows_the_error(tmp_path, provider, cap, calls):
    def one_dollar(call):
        call.answer["usage"]["completion_tokens"] = 100

    # Each rollout is a single call.
    provider.brain = lambda prompt: '{"reason": "", "action": {"do": "done", "report": "stopped"}}'
    provider.meddle = one_dollar
    settings = provider.settings(proposer="scripted", price="0,10000", max_output_tokens=100, max_spend=cap)
    with opened(tmp_path, **settings) as adapter, pytest.raises(PlatformError, match="cap") as stopped:
        run_task(adapter, TASK)
    assert stopped.value.kind == "money"
    assert len(provider.calls) == calls
    assert list(tmp_path.rglob("best")) == []


@upstream
def test_a_base_that_harness2_would_refuse_is_refused_before_any_rollout(tmp_path):
    Harness({"AGENTS.md": "Follow rows.", "skills/rows/SKILL.md": RULE}).write(tmp_path / "mine")
    with pytest.raises(InputError, match="description"), opened(tmp_path, harness=tmp_path / "mine"):
        pass
    assert list(tmp_path.glob("s/runs/*")) == []


@upstream
def test_the_manuals_example(tmp_path):
    (example,) = blocks("docs/harness2.md", "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == example.rpartition("# ")[2].strip(), done.stderr
