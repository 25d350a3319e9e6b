import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from readproof.orchestrator.repair.proposal import proposed_text
from readproof.workers.agents.replay import ScriptStep
from testkit.command import assert_one_clear_line, in_process, readproof, verdicts

RECORDED = Path(__file__).parents[2] / "examples/recorded.toml"
REPAIR = ("repair", "--script=recorded.toml", "--run-id=r", "--screenshots=none")


@pytest.fixture(autouse=True)
def script(runs, tmp_path):
    return shutil.copyfile(RECORDED, tmp_path / "recorded.toml")


def record(runs):
    return json.loads((runs / "r/repair.json").read_text())


def path_of(tried):
    return [step.get("click") for step in tried["bridge"]]


def test_the_right_path_is_proposed_and_the_other_is_rejected_by_read_back(runs, script):
    command = (*REPAIR, "--tasks=mockmed-menu", "--confirm=1")
    limited = readproof(*command, "--max-rollouts=10")
    assert (limited.returncode, "--max-rollouts" in limited.stdout, record(runs)["rollouts"]) == (3, True, 10)
    assert not (runs / "r/proposed.toml").exists()

    done = readproof(*command)
    assert done.returncode == 0, done.stderr
    *tried, confirmed = record(runs)["tried"]
    assert (path_of(confirmed), confirmed["right"]) == (["Actions", "Finish", "Save and close"], 6)
    assert [path_of(one) for one in tried if one["outcome"] == "wrong_value"] == [["Actions", "Quick save"]]
    assert "Actions > Quick save: wrong_value" in done.stdout
    assert script.read_bytes() == RECORDED.read_bytes()
    assert re.findall(r"(?m)^[-+] +(.*)", (runs / "r/proposed.diff").read_text()) == [
        f'{{ click = "{label}" }},' for label in ("Save encounter", "Actions", "Finish", "Save and close")
    ]
    assert "is intact: 6 of 6" in in_process("verify", confirmed["run"], "--runs=runs/r/runs").stdout

    proposed = ("--script=runs/r/proposed.toml", "--tasks=mockmed-menu", "--seed=50", "--screenshots=none")
    assert readproof("run", *proposed, "--run-id=approved").returncode == 0
    assert [row["outcome"] for row in verdicts(runs / "approved")] == ["verified"] * 3
    assert_one_clear_line(readproof(*command, "--seed=9"), "cannot resume repair 'r'", "seed changed")
    assert record(runs)["bridge"] and (runs / "r/proposed.toml").exists()
    assert_one_clear_line(readproof("repair", *proposed, "--run-id=r"), "would be overwritten")


def test_it_says_so_when_no_bridge_exists_or_none_is_needed(runs):
    done = readproof(*REPAIR, "--tasks=mockmed-broken", "--bridge-steps=2", "--confirm=1")
    assert (done.returncode, "No bridge of up to 2 steps exists" in done.stdout) == (2, True), done.stdout
    assert (record(runs)["bridge"], (runs / "r/proposed.toml").exists()) == (None, False)
    done = readproof(*REPAIR, "--tasks=mockmed/plain", "--run-id=fine")
    assert (done.returncode, "nothing to bridge" in done.stdout) == (0, True)


def test_a_model_chooses_through_the_gateway_within_the_cap(provider, runs):
    def brain(prompt):
        offered = prompt.partition("Possible next steps:")[2]
        found = (
            re.search(rf'\[(\d+)\] {{"click":"{label}"', offered) for label in ("Save and close", "Finish", "Actions")
        )
        return json.dumps({"choices": [int(next(filter(None, found))[1])]})

    provider.brain, command = brain, (*REPAIR, "--tasks=mockmed-menu/plain", "--confirm=1")
    private = {"scrub": True, "send_unscrubbed": None}
    capped = readproof(*command, *provider.flags(max_spend="0.001", **private))
    assert (capped.returncode, "cap of" in capped.stdout, provider.calls) == (3, True, [])
    for _ in range(2):
        assert readproof(*command, *provider.flags(max_spend=1, **private)).returncode == 0
        assert (len(provider.calls), record(runs)["rollouts"]) == (3, 8)
    assert record(runs)["spent_usd"] == pytest.approx(float(provider.bill))
    assert all("date of birth Date_1x" in json.dumps(call.body) for call in provider.calls)


@pytest.mark.parametrize(
    "text",
    [
        'steps = [{ click = "a" }, { click = "b" }, { see = "c" }]',
        '# Mine.\n[[steps]]\nclick = "a"\n\n[[steps]]\nclick = "b"\n\n[[steps]]\nsee = "c"\n',
        'steps = [\n  {click="a"},  # Mine.\n  {click="b"},\n  {see="c"}\n]\n"other/task" = [{ click = "b" }]\n',
    ],
)
def test_a_proposal_keeps_the_rest_of_the_file_however_it_is_written(text):
    bridge = (ScriptStep(click='"quoted"\n\\', within=("{name}",)), ScriptStep(select="{kind}", among="Kind"))
    proposed = proposed_text(text, {"some/task": 1}, bridge)
    middle = [{"click": '"quoted"\n\\', "in": ["{name}"]}, {"select": "{kind}", "from": "Kind"}]
    assert tomllib.loads(proposed) == tomllib.loads(text) | {"steps": [{"click": "a"}, *middle, {"see": "c"}]}
    assert ("# Mine." in proposed) == ("# Mine." in text)


def test_a_layout_that_cannot_be_edited_still_gives_the_right_steps():
    text = 'steps = [ { click = "a" }  # One.\n  , { click = "b" }  # Two.\n  , { see = "c" }\n  ]\n'
    for bridge in ((), (ScriptStep(click="x"), ScriptStep(click="y"))):
        middle = [{"click": step.click} for step in bridge]
        assert tomllib.loads(proposed_text(text, {"t": 1}, bridge)) == {
            "steps": [{"click": "a"}, *middle, {"see": "c"}]
        }
