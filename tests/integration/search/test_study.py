"""The read-back study, at its smallest."""

import re
from decimal import Decimal

from readproof.journal.ledger import read_ledger
from testkit.command import program, verdicts
from tests.support.docs import ROOT


def test_every_arm_keeps_to_one_budget_and_one_cap_and_meets_the_same_fresh_cases(tmp_path):
    def study(cap):
        flags = ("--tasks=mockmed/lookalike", "--searches=1", "--max-rollouts=16", "--k=1", "--held-out=6", "--fresh=4")
        done = program(
            "python", "-m", "benchmarks.study", "--out", tmp_path, "--slip=0", f"--max-spend={cap}", *flags, cwd=ROOT
        )
        return done, sum(read_ledger(ledger).spent for ledger in tmp_path.rglob("ledger.jsonl"))

    # Enough for the first arm, and not for the second as well.
    done, spent = study(0.1)
    assert (done.returncode, "with read-back" in done.stderr, "money for exploring ran out" in done.stderr) == (
        3,
        True,
        True,
    )
    assert 0 < spent <= Decimal("0.1")

    done, spent = study(1)
    assert (done.returncode, done.stdout.startswith("A simulation")) == (0, True), done.stderr
    rows = re.findall(r"(?m)^\| [^|]+ \| (\d+) of 4, .* \| (\d+) \| \$[\d.]+ \|$", done.stdout)
    assert (rows[0], [rollouts for _, rollouts in rows[1:]]) == (("0", "0"), ["16"] * 3)
    assert any(right == "4" for right, _ in rows)
    seeds = {path.parent: {row["seed"] for row in verdicts(path.parent)} for path in tmp_path.rglob("verdicts.jsonl")}
    (fresh,) = {frozenset(met) for run, met in seeds.items() if "scores" in run.parts}
    assert not any(fresh & met for run, met in seeds.items() if "scores" not in run.parts)
    assert (tmp_path / "study.svg").read_text().count("Harness²") == 2
