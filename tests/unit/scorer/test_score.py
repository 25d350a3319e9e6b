"""The score of a verdict, and where it is shown and used."""

import csv
import json
from itertools import pairwise

import msgspec
import pytest

from readproof.journal.outcomes import Outcome
from readproof.journal.verdict import Verdict
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.select.candidates import Scores
from testkit.command import in_process, verdicts
from tests.support.signed import SignedRun

# Best first. The endings within a rank are equal.
RANKS = [
    [(Outcome.VERIFIED, "ok"), (Outcome.SAFE_STOP, "ok")],
    [(Outcome.RECONCILIATION, "unmeasured")],
    [(Outcome.SAFE_STOP, "fail")],
    [(Outcome.UNFINISHED, "fail")],
    [(Outcome.WRONG_VALUE, "fail"), (Outcome.FALSE_SUCCESS, "fail")],
    [(Outcome.COLLATERAL, "fail"), (Outcome.DUPLICATE, "fail"), (Outcome.WRONG_RECORD, "fail")],
]


def test_the_order_is_strict_from_1_to_minus_1_and_our_own_faults_have_no_score(runs):
    run = SignedRun(runs / "r", 12)
    scores = [{run.grade(*ending).score for ending in rank} for rank in RANKS]
    assert (scores[0], scores[-1]) == ({1}, {-1})
    assert all(better > worse for (better,), (worse,) in pairwise(scores))
    assert [run.grade(outcome).score for outcome in (Outcome.BUDGET_STOP, Outcome.PLATFORM_ERROR)] == [None, None]

    declared = json.loads(run.folder.meta.read_text())["scores"]
    for line in verdicts(run.folder.path):
        stopped_rightly = (line["outcome"], line["status"]) == ("safe_stop", "PASS")
        score = line.pop("score")
        assert score == declared["right_stop" if stopped_rightly else line["outcome"]]
        assert msgspec.convert(line, Verdict).score == score


def test_a_report_never_averages_a_missing_score(runs):
    run = SignedRun(runs / "r", 4)
    run.grade(Outcome.SAFE_STOP)
    run.grade(Outcome.RECONCILIATION, "unmeasured")
    run.grade(Outcome.PLATFORM_ERROR)
    total = json.loads(in_process("report", "r", "--outcomes", "--format=json").stdout)["outcomes"]["all"]
    assert (total["mean_score"], total["with_score"], total["mean_reward"]) == (0.75, 2, 0)
    assert "+0.75 over 2" in in_process("report", "r", "--outcomes").stdout
    header, *_, last = csv.reader(in_process("report", "r", "--outcomes", "--format=csv").stdout.splitlines())
    assert (header[-3:], last[-2:]) == (["platform_error", "mean_score", "with_score"], ["0.75", "2"])


def test_a_search_ranks_an_unreported_right_write_above_a_false_saved():
    unreported = RolloutResult("t", 0, Outcome.RECONCILIATION, "PARTIAL", None)
    assert unreported.score > RolloutResult("t", 0, Outcome.FALSE_SUCCESS, "FAIL", -0.5).score
    broken = RolloutResult("t", 1, Outcome.PLATFORM_ERROR, "ERROR", None)
    assert msgspec.to_builtins(broken)["score"] is None
    totals = Scores.of([unreported, broken])
    assert (totals.mean_score, totals.merit) == (0.5, pytest.approx(-0.25))
