"""Whole searches from the command line, on fake rollouts."""

import json
import re
from decimal import Decimal

import anyio
import pytest

from readproof.journal.harness import Harness
from readproof.journal.ledger import read_ledger
from readproof.orchestrator import load_experiment, run_search
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.orchestrator.config.suite import load_suite
from testkit.command import assert_one_clear_line, in_process, verdicts
from testkit.provider import texts
from tests.support.fake_rollouts import FakeEvaluator

RULE = "Before you open a chart, match the date of birth."
SEARCH = ("search", "--run-id=s", "--screenshots=none")
SMALL = (*SEARCH, "--tasks=mockmed/lookalike", "--k=1", "--rounds=1", "--held-out=6")

pytestmark = pytest.mark.usefixtures("runs", "fake_rollouts")


def summary(runs):
    return json.loads((runs / "s" / "summary.json").read_text())


def outcomes(runs, key):
    return [row["outcome"] for row in verdicts(runs / summary(runs)[key])]


def editor(prompt):
    """A model that proposes, selects and reflects. Its first proposal quotes a patient."""
    if prompt.startswith("# Harness A"):
        return '{"why": "It looks best.", "choice": "B"}'
    if prompt.endswith("was kept."):
        return '{"cue": "Similar rows", "lesson": "Compare birth dates."}'
    name = re.search(r"encounter for (.+?) \(", prompt)[1]
    rule = RULE if "sent back: it quotes" in prompt else f"Always pick {name}."
    return json.dumps({"notes": "Rows look alike.", "files": [{"path": "AGENTS.md", "text": rule}]})


def test_sequential_mode_fixes_lookalike_from_screens_alone(runs):
    assert in_process(*SMALL, "--mode=sequential", "--evidence=screen").returncode == 0
    assert outcomes(runs, "base_run") == ["wrong_record"] * 6
    assert outcomes(runs, "final_run") == ["verified"] * 6
    assert summary(runs)["adopted"]


def test_as_published_with_a_model_proposer_and_selector_over_http(runs, provider):
    provider.brain = editor
    tasks = "--tasks=mockmed/lookalike,mockmed/sort"
    flags = provider.flags(max_spend=5, scrub=True, send_unscrubbed=None)
    command = (*SEARCH, tasks, "--as-published", "--agent=scripted", "--held-out=1", *flags)
    done = in_process(*command)
    assert done.returncode == 0, done.stderr
    assert outcomes(runs, "base_run") == ["wrong_record"]
    assert outcomes(runs, "final_run") == ["verified"]
    assert summary(runs)["rollouts"] == 2 * (4 * 2 + 2)
    assert Harness.read(runs / "s" / "best" / "mockmed-sort").text == RULE + "\n"
    prompts = [texts(call.body)[-1] for call in provider.calls]
    selections = [prompt for prompt in prompts if prompt.startswith("# Harness A")]
    assert len(selections) == 2
    assert not any(RULE in prompt for prompt in selections)
    assert "Compare birth dates." in prompts[-1]
    trained, held_out = (
        load_suite(load_experiment()).case("mockmed/lookalike", seed)
        for seed in (0, verdicts(runs / summary(runs)["base_run"])[0]["seed"])
    )
    for word in ("[STORE]", "lookalike", *trained.sensitive.values, held_out.expected.writes[0].values["note"]):
        assert not any(word in prompt for prompt in prompts)

    calls = len(provider.calls)
    (runs / "s" / "explored.json").unlink()
    assert in_process(*command).stdout == done.stdout
    assert len(provider.calls) == calls
    assert read_ledger(runs / "s" / "ledger.jsonl").spent == provider.bill


def test_a_cap_that_barely_covers_the_baseline_names_no_winner_and_a_higher_one_goes_on(runs, provider):
    edit = json.dumps({"files": [{"path": "AGENTS.md", "text": RULE}]})
    # Each rollout's reply costs about $0.006.
    provider.brain = lambda prompt: edit if prompt.startswith("# The harness") else "word " * 320
    command = (*SMALL, "--proposer-output-tokens=100")
    done = in_process(*command, *provider.flags(max_spend="0.03"))
    assert done.returncode == 3
    assert "no winner is named: the money for exploring ran out" in done.stdout
    assert not summary(runs)["adopted"]
    assert summary(runs)["final_run"] is None
    assert 0 < provider.bill <= Decimal("0.03") * Decimal("0.6")
    assert in_process(*command, *provider.flags(max_spend=3)).returncode == 0
    assert summary(runs)["adopted"]
    assert summary(runs)["spent_usd"] == float(provider.bill)


def test_no_improvement_is_a_normal_result(runs):
    done = in_process(*SMALL, "--agent=noop")
    assert done.returncode == 0
    assert "the proposer offered nothing new" in done.stdout
    assert not summary(runs)["adopted"]
    assert summary(runs)["final_run"] == "s-base"
    assert Harness.read(runs / "s" / "best") == Harness.read(DEFAULT.harnesses / "base")


def test_a_search_that_runs_out_of_time_says_so(runs):
    # Less than one tick of the clock.
    done = in_process(*SEARCH, "--max-hours=1e-30")
    assert done.returncode == 3
    assert "the time for exploring ran out" in done.stdout


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--proposer=model"], "needs --model or --proposer-model"),
        (["--proposer-model=openai/x", "--max-spend=1", "--scrub"], "--proposer-price"),
        (["--proposer-model=openai/x", "--proposer-price=1,1", "--scrub"], "needs a cap"),
        (["--as-published", "--rounds=2"], "one round"),
        (["--mode=both"], "parallel, sequential"),
    ],
)
def test_bad_input_starts_nothing(tmp_path, flags, word):
    assert_one_clear_line(in_process(*SEARCH, *flags), word)
    assert list(tmp_path.iterdir()) == []


def test_a_limit_on_rollouts_is_kept_and_is_part_of_the_search(runs):
    flags = (*SEARCH, "--tasks=mockmed/lookalike", "--k=1")
    assert_one_clear_line(
        in_process(*flags, "--max-rollouts=27"), "one round takes at least 4 and the held-out runs 24"
    )
    done = in_process(*flags, "--max-rollouts=31")
    assert done.returncode == 0, done.stderr
    assert summary(runs)["adopted"]
    assert 28 <= summary(runs)["rollouts"] == len(list(runs.rglob("rollouts/*/1"))) <= 31
    assert_one_clear_line(in_process(*flags, "--max-rollouts=40"), "max_rollouts changed from 31 to 40")
    assert_one_clear_line(in_process(*flags, "--k=3"), "k changed from 1 to 3")


def test_a_weak_plan_and_a_useless_proposer_are_named(runs, provider):
    provider.brain = lambda prompt: "I would rather write prose."
    flags = (*SMALL, "--held-out=2", "--agent=scripted", *provider.flags(max_spend=1))
    assert "can confirm no winner" in in_process(*flags, "--dry-run").stdout
    done = in_process(*flags)
    assert "can confirm no winner" in done.stderr.splitlines()[1]
    assert "No edit was tried" in done.stdout
    assert in_process("report", "s").stdout == done.stdout
    assert "name its held-out run, s-base\n" in in_process("regrade", "s").stderr
    assert_one_clear_line(in_process(*flags, "--run-id=s-base", "--dry-run"), "runs/s-base is in the way")


async def test_progress_counts_every_rollout_and_a_stopped_search_resumes():
    experiment = load_experiment(run_id="s", tasks="mockmed/lookalike", k=1, rounds=1, held_out=6)
    stop, seen = anyio.Event(), []

    def stop_at_the_probes(progress):
        if progress.phase.startswith("probing"):
            stop.set()

    stopped = await run_search(experiment, on_progress=stop_at_the_probes, stop=stop)
    assert stopped.ended_early == "it was asked to stop"
    assert stopped.results == []
    resumed = await run_search(experiment, on_progress=seen.append)
    assert resumed.adopted
    assert seen[0].rollouts == stopped.rollouts == 4
    assert seen[-1].rollouts == resumed.rollouts


def test_only_the_two_final_runs_are_on_held_out_rows(monkeypatch):
    batches, run = {}, FakeEvaluator.run

    def noting(self, harness, batch, path, label):
        batches[path.name] = batch.split
        return run(self, harness, batch, path, label)

    monkeypatch.setattr(FakeEvaluator, "run", noting)
    assert in_process(*SMALL).returncode == 0
    assert {name for name, split in batches.items() if split == "held-out"} == {"s-base", "s-final"}
