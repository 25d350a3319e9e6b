"""The read-back study, at its smallest and on fake rollouts."""

import re
from decimal import Decimal

from click.testing import CliRunner

from readproof.journal.ledger import read_ledger
from testkit.command import verdicts
from testkit.provider import KEYS


def test_every_arm_keeps_to_one_budget_and_one_cap_and_is_scored_on_the_same_cases(tmp_path, fake_rollouts):
    # Imported here, so that collecting the tests does not load matplotlib and SciPy.
    from benchmarks.study.__main__ import main

    def study(cap):
        flags = ("--tasks=mockmed/lookalike", "--searches=1", "--max-rollouts=16", "--k=1", "--held-out=6", "--fresh=4")
        done = CliRunner(env=KEYS).invoke(main, [f"--out={tmp_path}", "--slip=0", f"--max-spend={cap}", *flags])
        return done, sum(read_ledger(ledger).spent for ledger in tmp_path.rglob("ledger.jsonl"))

    # Enough for the first arm, and not for the second as well.
    done, spent = study(0.06)
    assert done.exit_code == 3
    assert "with read-back" in done.stderr
    assert "money for exploring ran out" in done.stderr
    assert 0 < spent <= Decimal("0.06")

    done, spent = study(1)
    assert done.exit_code == 0, done.stderr
    assert done.stdout.startswith("A simulation")
    rows = re.findall(r"(?m)^\| [^|]+ \| (\d+) of 4, .* \| (\d+) \| \$[\d.]+ \|$", done.stdout)
    assert rows[0][0] == "0"
    assert [rollouts for _, rollouts in rows] == ["0", "16", "16", "16"]
    assert any(right == "4" for right, _ in rows)
    seeds = {path.parent: {row["seed"] for row in verdicts(path.parent)} for path in tmp_path.rglob("verdicts.jsonl")}
    (fresh,) = {frozenset(used) for run, used in seeds.items() if "scores" in run.parts}
    assert not any(fresh & used for run, used in seeds.items() if "scores" not in run.parts)
    assert (tmp_path / "study.svg").read_text().count("Harness²") == 2
