"""Whole searches, through real browsers."""

import json
import re
from decimal import Decimal

import pytest

from readproof.journal.harness import Harness
from readproof.journal.ledger import read_ledger
from readproof.mockmed.tasks import HARNESSES, MockMed
from testkit.command import assert_one_clear_line, in_process, readproof, started, verdicts, wait_until
from testkit.provider import careful, texts

RULE = "Before you open a chart, match the date of birth."
SEARCH = ("search", "--run-id=s", "--screenshots=none")
SMALL = (*SEARCH, "--tasks=mockmed/lookalike", "--k=1", "--rounds=1", "--held-out=6")


pytestmark = pytest.mark.usefixtures("runs")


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


def test_from_the_base_to_a_confirmed_harness_despite_a_kill(runs, tmp_path):
    command = (*SEARCH, "--held-out=2")
    with started(*command, env={"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: len(list(runs.glob("s/runs/*/head.json"))) > 2)
        process.kill()
    done = readproof(*command)
    assert (done.returncode, "the scripted agent and the scripted proposer" in done.stdout) == (0, True), done.stderr
    result = summary(runs)
    assert (result["adopted"], result["results"][0]["right"]["base"], result["results"][0]["right"]["head"]) == (
        True,
        2,
        12,
    )
    assert in_process("check", result["final_run"], "--baseline", result["base_run"]).returncode == 0
    assert Harness.read(runs / "s" / "best") == Harness.read(runs / "s-final" / "harness")
    assert (runs / "s" / "best.diff").read_text().count("\n+- ") == 4
    assert result["candidates"][-1]["parents"][:2] == ["base", "r1-inv1"]
    training = [(run.name, row["case_id"]) for run in (runs / "s" / "runs").iterdir() for row in verdicts(run)]
    assert len(training) == len(set(training))
    assert not {case for _, case in training} & {row["case_id"] for row in verdicts(runs / "s-final")}

    assert in_process("export", "s", "--traces", "out").stdout.startswith(f"wrote out: {len(training)} traces")
    index = json.loads((tmp_path / "out" / "index.json").read_text())["candidates"]
    base = next(entry for entry in index if entry["folder"] == "base")
    stem = next(stem for stem, outcome in base["traces"].items() if outcome == "duplicate")
    assert "[STORE] The record was saved more than once" in (tmp_path / "out" / f"{stem}.md").read_text()
    assert len(json.loads((tmp_path / "out" / f"{stem}.json").read_text())["steps"]) == 7
    assert Harness.read(tmp_path / "out" / "base" / "harness") == Harness.read(HARNESSES / "base")
    assert in_process("export", "s-final", "--traces", "one").stdout.startswith("wrote one: 12 traces")
    assert_one_clear_line(in_process("export", "s", "--traces", "out"), "not empty")
    assert_one_clear_line(readproof(*command, "--k=3"), "k changed from 2 to 3")


def test_sequential_mode_mends_lookalike_from_screens_alone(runs):
    assert readproof(*SMALL, "--mode=sequential", "--evidence=screen").returncode == 0
    assert (outcomes(runs, "base_run"), outcomes(runs, "final_run")) == (["wrong_record"] * 6, ["verified"] * 6)
    assert summary(runs)["adopted"]


def test_as_published_with_a_model_proposer_and_selector_over_http(runs, provider):
    provider.brain = editor
    tasks = "--tasks=mockmed/lookalike,mockmed/sort"
    flags = provider.flags(max_spend=5, scrub=True, send_unscrubbed=None)
    command = (*SEARCH, tasks, "--as-published", "--agent=scripted", "--held-out=1", *flags)
    done = readproof(*command)
    assert done.returncode == 0, done.stderr
    assert (outcomes(runs, "base_run"), outcomes(runs, "final_run")) == (["wrong_record"], ["verified"])
    assert summary(runs)["rollouts"] == 2 * (4 * 2 + 2)
    assert Harness.read(runs / "s" / "best" / "mockmed-sort").text == RULE + "\n"
    prompts = [texts(call.body)[-1] for call in provider.calls]
    selections = [prompt for prompt in prompts if prompt.startswith("# Harness A")]
    assert (len(selections), any(RULE in prompt for prompt in selections)) == (2, False)
    assert "Compare birth dates." in prompts[-1]
    trained, held_out = (
        MockMed().case("mockmed/lookalike", seed) for seed in (0, verdicts(runs / summary(runs)["base_run"])[0]["seed"])
    )
    for word in ("[STORE]", "lookalike", *trained.sensitive.values, held_out.expected.writes[0].values["note"]):
        assert not any(word in prompt for prompt in prompts)

    calls = len(provider.calls)
    (runs / "s" / "explored.json").unlink()
    assert readproof(*command).stdout == done.stdout
    assert (len(provider.calls), read_ledger(runs / "s" / "ledger.jsonl").spent) == (calls, provider.bill)


def test_a_cap_that_barely_covers_the_baseline_names_no_winner_and_a_higher_one_goes_on(runs, provider):
    def obedient(call):
        prompt = texts(call.body)[-1]
        if "date of birth in the row" not in texts(call.body)[0] and prompt.startswith("Task:"):
            call.answer["choices"][0]["message"]["content"] = '{"action": {"do": "done", "report": "stopped"}}'

    provider.meddle = obedient
    mine = json.dumps({"files": [{"path": "AGENTS.md", "text": "Match the date of birth in the row."}]})
    provider.brain = lambda prompt: mine if prompt.startswith("# The harness") else careful(prompt)
    command = (*SMALL, "--proposer-output-tokens=100")
    done = readproof(*command, *provider.flags(max_spend="0.06"))
    assert (done.returncode, "no winner is named: the money for exploring ran out" in done.stdout) == (3, True)
    assert (summary(runs)["adopted"], summary(runs)["final_run"]) == (False, None)
    assert provider.bill <= Decimal("0.06") * Decimal("0.6")
    assert readproof(*command, *provider.flags(max_spend=3)).returncode == 0
    assert (summary(runs)["adopted"], summary(runs)["spent_usd"]) == (True, float(provider.bill))


def test_no_improvement_is_a_normal_result(runs):
    done = readproof(*SMALL, "--agent=noop")
    assert (done.returncode, "the proposer offered nothing new" in done.stdout) == (0, True)
    assert (summary(runs)["adopted"], summary(runs)["final_run"]) == (False, "s-base")
    assert Harness.read(runs / "s" / "best") == Harness.read(HARNESSES / "base")


def test_a_search_that_runs_out_of_time_says_so(runs):
    done = readproof(*SEARCH, "--max-hours=0.0001")
    assert (done.returncode, "the time for exploring ran out" in done.stdout) == (3, True)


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
    assert_one_clear_line(readproof(*flags, "--max-rollouts=27"), "one round takes 4 and the held-out runs 24")
    done = readproof(*flags, "--max-rollouts=31")
    assert (done.returncode, summary(runs)["adopted"]) == (0, True), done.stderr
    assert 28 <= summary(runs)["rollouts"] == len(list(runs.rglob("case.json"))) <= 31
    assert_one_clear_line(readproof(*flags, "--max-rollouts=40"), "max_rollouts changed from 31 to 40")


def test_a_weak_plan_and_a_useless_proposer_are_named(runs, provider):
    provider.brain = lambda prompt: "I would rather write prose."
    flags = (*SMALL, "--held-out=2", "--agent=scripted", *provider.flags(max_spend=1))
    assert "can confirm no winner" in in_process(*flags, "--dry-run").stdout
    done = readproof(*flags)
    assert "can confirm no winner" in done.stderr.splitlines()[1]
    assert "No edit was tried" in done.stdout
    assert in_process("report", "s").stdout == done.stdout
    assert "name its held-out run, s-base\n" in in_process("verify", "s").stderr
    assert in_process("verify", "runs/s-base/").returncode == 0
    assert_one_clear_line(in_process(*flags, "--run-id=s-base", "--dry-run"), "runs/s-base is in the way")
