"""How `report` shows the confinement in a run's receipts, and how `check --require-confined` gates on it."""

import json

import pytest

from readproof.journal.outcomes import Outcome
from testkit.command import in_process
from tests.support.gate import not_passed
from tests.support.journals import rows, write_run
from tests.support.signed import SignedRun


def make(runs, *confinements):
    """It ends with a platform error in which no agent ran."""
    run = SignedRun(runs / "r", len(confinements) + 1)
    for confinement in confinements:
        run.grade(confinement=confinement)
    run.grade(Outcome.PLATFORM_ERROR, confinement=None)
    return run.folder


def check(form="json"):
    return in_process("check", "r", "--require-confined", "--min-graded=0", f"--format={form}")


@pytest.mark.parametrize(
    ("confinements", "status"),
    [(["auto", "strict", "driver"], None), (["strict", "off"], "fail"), (["driver", None], "fail")],
)
def test_every_graded_rollout_must_have_been_confined(runs, confinements, status):
    make(runs, *confinements)
    assert not_passed(check()) == ({"confinement": status} if status else {})
    assert in_process("check", "r", "--min-graded=0").returncode == 0


def test_a_run_with_nothing_graded_shows_nothing(runs):
    make(runs)
    assert not_passed(check())["confinement"] == "indeterminate"


def test_only_receipts_that_verify_count(runs):
    folder = make(runs, "off")
    folder.verdicts.write_text(folder.verdicts.read_text().replace('"off"', '"strict"'))
    assert not_passed(check()) == {"receipts of r": "fail", "confinement": "fail"}
    folder.head.unlink()
    folder.receipts.unlink()
    assert not_passed(check()) == {"confinement": "fail"}


def test_another_tools_run_does_not_pass_and_its_report_says_nothing(runs):
    write_run(runs, "r", rows("PP", confinement="strict"))
    assert not_passed(check()) == {"confinement": "fail"}
    assert in_process("report", "r").stderr == ""


@pytest.mark.parametrize("form", ["text", "markdown", "json", "junit"])
def test_every_format_of_check_shows_it(runs, form):
    make(runs, "auto", "off")
    assert "1 of 2 graded rollouts were confined" in check(form).stdout


def test_a_report_shows_it_outside_what_redcrown_prints(runs):
    make(runs, "auto", "auto", "off")
    plain = in_process("report", "r")
    assert plain.stderr.startswith("Confinement: auto in 2 graded rollouts, off (the agent was NOT confined")
    assert "onfine" not in plain.stdout
    for flags in (["--outcomes"], ["--failures", "--format=markdown"]):
        assert plain.stderr in in_process("report", "r", *flags).stdout
    document = json.loads(in_process("report", "r", "--outcomes", "--format=json").stdout)
    assert document["confinement"] == {"auto": 2, "off": 1}
