"""The adapter over real rollouts: under a double of Harness², and with `make test-harness2` under Harness² itself."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from readproof.journal.harness import Harness
from readproof.journal.ledger import read_ledger
from readproof.journal.screen import render
from readproof.orchestrator import InputError, PlatformError, load_experiment
from readproof.orchestrator.adapters.harness2 import GatewayProposer, gui_adapter, reward_selection, run_task
from readproof.orchestrator.adapters.harness2_gui import COMMIT, core
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.search.propose.trajectories import trajectory
from testkit.provider import texts
from tests.support.docs import blocks

DOUBLE = Path(__file__).with_name("double")
ENFORCED = Path(__file__).parents[3] / "examples" / "enforced"
CLAIMS = r"COMPLETE|FULL (rollouts|trajectories)|untruncated|, in full|not clipped"
TASK = "mockmed/lookalike"
RULE = "Before you open a chart, match the date of birth."


@pytest.fixture(params=["double", pytest.param("real", marks=pytest.mark.harness2)])
def harness2(request, monkeypatch):
    if request.param == "double":
        monkeypatch.syspath_prepend(DOUBLE)
        monkeypatch.setenv("PYTHONPATH", str(DOUBLE), prepend=os.pathsep)
    assert (Path(core("recursion").__file__).parent == DOUBLE) == (request.param == "double")
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "harness2"]:
        del sys.modules[name]


upstream = pytest.mark.usefixtures("harness2")


def opened(runs, **settings):
    usual = {"runs": runs, "run_id": "s", "tasks": TASK, "k": 1, "screenshots": "none", "workers": 1}
    return gui_adapter(load_experiment(**usual | settings))


def edit(text, path="AGENTS.md"):
    return json.dumps({"notes": "Rows look alike.", "files": [{"path": path, "text": text}]})


def prompts(provider):
    return ["\n".join(texts(call.body)) for call in provider.calls]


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

    sent = "\n".join(prompts(provider))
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
@pytest.mark.parametrize("max_steps", [20, 2], ids=["reported", "unreported"])
def test_proposers_see_the_store_and_the_selector_only_whole_screens(tmp_path, provider, max_steps):
    provider.brain = lambda prompt: "```choice\nA\n```" if "context/candidates/" in prompt else edit(RULE)
    settings = provider.settings(agent="scripted", max_spend=5, k=2, select="model", max_steps=max_steps)
    with opened(tmp_path, **settings) as adapter:
        adapted = run_task(adapter, TASK)
    *proposing, selecting = prompts(provider)
    assert adapted.selection.ok
    assert (adapted.chosen.said is None) == (max_steps == 2)
    assert all(f"[STORE] {adapted.trials['base1'].store_shows}" in prompt for prompt in proposing)
    assert "[STORE]" not in selecting
    assert all(render(step.screen) in selecting for step in adapted.chosen.steps)
    assert adapted.shortened == {}
    assert proposing[-1].count("[END]") == 6
    assert "[...]" not in proposing[-1] + selecting


@upstream
def test_evidence_that_does_not_fit_is_not_called_complete(tmp_path, provider, fake_rollouts, caplog):
    provider.brain = lambda prompt: "No choice." if "context/candidates/" in prompt else edit(RULE)
    settings = provider.settings(agent="scripted", max_spend=5, k=2, select="model", evidence_size=2_000)
    with opened(tmp_path, **settings) as adapter:
        adapted = run_task(adapter, TASK)
    for prompt in prompts(provider):
        assert "The evidence is not complete" in prompt
        assert ".md (shortened)\n" in prompt
        assert not re.search(CLAIMS, prompt)
        assert len(prompt[prompt.index("--- context/") :]) < 4_000
    assert adapted.selection.fallback
    assert len(adapted.shortened) == len(provider.calls) == 7
    assert list(adapted.shortened["inv1.a1"]) == ["rollouts/base1.md", "rollouts/base2.md"]
    assert json.loads((adapted.best.parent / "result.json").read_text())["shortened"] == adapted.shortened
    assert "does not fit" in caplog.text


@upstream
def test_by_default_evidence_is_cut_only_to_what_a_request_can_hold(tmp_path, provider, fake_rollouts):
    (folder := tmp_path / "context").mkdir()
    provider.brain = lambda prompt: "Seen."
    with opened(tmp_path, **provider.settings(agent="scripted", max_spend=5, max_input_tokens=30_000)) as adapter:
        proposer = GatewayProposer(adapter, TASK)
        for label, words in (("fits", 10_000), ("too long", 100_000)):
            (folder / "a.md").write_text("word " * words)
            assert proposer.call("Choose.", folder, label).text == "Seen."
    assert proposer.shortened == {"too long": {"a.md": 500_000}}


@upstream
def test_guards_and_procedures_are_carried_through_and_can_be_edited(tmp_path, provider):
    base = Harness.read(ENFORCED).files
    guards = base["guards.toml"].replace("Open only a row", "Pick a row")
    provider.brain = lambda prompt: edit(guards, "guards.toml")
    settings = provider.settings(agent="scripted", max_spend=5, harness=ENFORCED, select="model", max_steps=3)
    with opened(tmp_path, **settings) as adapter:
        adapted = run_task(adapter, TASK)
        assert core("tree").read_tree(adapter.substrate.surface(), adapter.base_harness()).keys() == (
            adapted.recursion.trees["agg1"].keys()
        )
        with pytest.raises(ValueError, match=r"^procedures/new\.toml"):
            adapter.validate_tree(adapted.recursion.trees["agg1"] | {"skills/procedures/scripts/new.toml": "steps = ["})
    assert Harness.read(adapted.best).files == base | {"guards.toml": guards}
    for label, message in (("base1", "Open only a row"), ("agg1", "Pick a row")):
        assert message in trajectory(adapted.trials[label], readback=False)
    sent = "\n".join(prompts(provider))
    assert "--- context/harness/procedures/record_encounter.toml" in sent
    assert "/scripts/" not in sent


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
def test_a_proposer_command_is_refused(tmp_path, fake_rollouts):
    with opened(tmp_path, proposer_command="true") as adapter, pytest.raises(InputError, match="own search"):
        run_task(adapter, TASK)


@upstream
def test_the_manuals_example(tmp_path):
    (example,) = blocks("docs/harness2.md", "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == example.rpartition("# ")[2].strip(), done.stderr
