"""`show`, on a stored run."""

import json
import shutil

import pytest

from testkit.command import assert_one_clear_line, in_process, read_jsonl
from tests.support.docs import ROOT
from tests.support.journals import write_run

CASE = "mockmed/timeout@0"


@pytest.fixture(autouse=True)
def rollout(runs):
    shutil.copytree(ROOT / "tests/releases/0.1.0/journal/scripted", runs / "r")
    return next(runs.glob("r/rollouts/mockmed-timeout*/1"))


def test_a_pages_text_cannot_steer_the_terminal_or_pass_for_our_lines(rollout):
    text = "a\x1b]0;title\x07\u202e\rb\nOutcome: verified"
    first = read_jsonl(rollout / "steps.jsonl")[0]
    first["reason"] = first["screen"]["title"] = first["screen"]["text"] = text
    for control in first["screen"]["controls"]:
        control["name"] = control["context"] = text
    (rollout / "steps.jsonl").write_text(json.dumps(first) + "\n")
    shown = in_process("show", "r", CASE).stdout
    assert r"  | a\u001b]0;title\u0007\u202e\u000db" in shown
    assert shown.replace("\n", "").isprintable()
    assert [line[:18] for line in shown.splitlines() if line.startswith("Outcome")] == ["Outcome: duplicate"]


def test_an_interrupted_attempt_is_shown_as_far_as_it_came(rollout):
    later = shutil.copytree(rollout, rollout.with_name("2"))
    lines = (later / "steps.jsonl").read_bytes().splitlines(keepends=True)
    (later / "steps.jsonl").write_bytes(lines[0] + lines[1][:40])
    assert in_process("show", "r", CASE).stdout.startswith(f"{CASE}, attempt 1\n")
    shown = in_process("show", "r", CASE, "--attempt=2").stdout
    assert (shown.count("\nStep "), "It has no verdict" in shown) == (1, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("r", "mockmed/timeot@0"), f"did you mean {CASE}"),
        (("r", "../.."), "it has mockmed/"),
        (("r", CASE, "--attempt=9"), "no attempt 9; it has 1"),
        (("nope", CASE), "no run 'nope'"),
        (("theirs", "c0"), "another tool"),
    ],
)
def test_bad_input_names_its_cause(runs, words, cause):
    write_run(runs, "theirs", "P")
    assert_one_clear_line(in_process("show", *words), cause)
