"""One whole search through real browsers, which is killed and resumed. Its policy is tested in tests/unit/search."""

import json

from readproof.journal.harness import Harness
from readproof.orchestrator.config.builtin import DEFAULT
from testkit.command import assert_one_clear_line, in_process, readproof, started, verdicts, wait_until


def test_from_the_base_to_a_confirmed_harness_despite_a_kill(runs, tmp_path):
    # The rollouts of one round and of the held-out runs, with none to spare for a race.
    command = ("search", "--run-id=s", "--screenshots=none", "--k=1", "--held-out=2", "--max-rollouts=48")
    with started(*command, env={"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: len(list(runs.glob("s/runs/*/head.json"))) > 2)
        process.kill()
    done = readproof(*command)
    assert done.returncode == 0, done.stderr
    assert "the scripted agent and the scripted proposer" in done.stdout
    result = json.loads((runs / "s" / "summary.json").read_text())
    assert result["adopted"]
    assert result["results"][0]["right"]["base"] == 2
    assert result["results"][0]["right"]["head"] == 12
    assert result["rollouts"] == len(list(runs.rglob("rollouts/*/*")))
    assert in_process("verify", "runs/s-base/").returncode == 0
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
    assert Harness.read(tmp_path / "out" / "base" / "harness") == Harness.read(DEFAULT.harnesses / "base")
    assert in_process("export", "s-final", "--traces", "one").stdout.startswith("wrote one: 12 traces")
    assert_one_clear_line(in_process("export", "s", "--traces", "out"), "not empty")
    assert_one_clear_line(in_process(*command, "--seed=3"), "seed changed from 0 to 3")
