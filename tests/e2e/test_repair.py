"""One whole repair through real browsers. Its policy is tested in tests/unit/search."""

import json
import re
import shutil
from pathlib import Path

from testkit.command import assert_one_clear_line, in_process, readproof, verdicts

RECORDED = Path(__file__).parents[2] / "examples/recorded.toml"


def record(runs):
    return json.loads((runs / "r/repair.json").read_text())


def path_of(tried):
    return [step.get("click") for step in tried["bridge"]]


def test_the_right_path_is_proposed_and_the_other_is_rejected_by_read_back(runs, tmp_path):
    script = shutil.copyfile(RECORDED, tmp_path / "recorded.toml")
    settings = ("--tasks=mockmed-menu", "--screenshots=none")
    command = ("repair", "--script=recorded.toml", "--run-id=r", "--confirm=1", *settings)
    limited = readproof(*command, "--max-rollouts=10")
    assert limited.returncode == 3
    assert "--max-rollouts" in limited.stdout
    assert record(runs)["rollouts"] == 10
    assert not (runs / "r/proposed.toml").exists()

    done = readproof(*command)
    assert done.returncode == 0, done.stderr
    *tried, confirmed = record(runs)["tried"]
    assert path_of(confirmed) == ["Actions", "Finish", "Save and close"]
    assert confirmed["right"] == 6
    assert [path_of(one) for one in tried if one["outcome"] == "wrong_value"] == [["Actions", "Quick save"]]
    assert "Actions > Quick save: wrong_value" in done.stdout
    assert script.read_bytes() == RECORDED.read_bytes()
    assert re.findall(r"(?m)^[-+] +(.*)", (runs / "r/proposed.diff").read_text()) == [
        f'{{ click = "{label}" }},' for label in ("Save encounter", "Actions", "Finish", "Save and close")
    ]
    assert "is intact: 6 of 6" in in_process("verify", confirmed["run"], "--runs=runs/r/runs").stdout

    proposed = ("--script=runs/r/proposed.toml", "--seed=50", *settings)
    assert readproof("run", *proposed, "--run-id=approved").returncode == 0
    assert [row["outcome"] for row in verdicts(runs / "approved")] == ["verified"] * 3
    assert_one_clear_line(in_process(*command, "--seed=9"), "cannot resume repair 'r'", "seed changed")
    assert record(runs)["bridge"]
    assert (runs / "r/proposed.toml").exists()
    assert_one_clear_line(in_process("repair", *proposed, "--run-id=r"), "would be overwritten")
