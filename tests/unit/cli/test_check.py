"""`readproof check`"""

from xml.etree import ElementTree

import pytest

from readproof.scorer.receipts.keys import public_key_path, signing_key
from testkit.command import assert_one_clear_line, in_process
from tests.support.gate import not_passed
from tests.support.journals import rows, write_run

GOOD = "P" * 36 + "F" * 4


@pytest.fixture
def check(tmp_path):
    def run(base, head, *flags, corpus="v1"):
        write_run(tmp_path, "head", head, corpus)
        if base is not None:
            write_run(tmp_path, "base", base)
            flags += ("--baseline", "base")
        return in_process("check", "head", "--runs", tmp_path, *flags)

    return run


@pytest.mark.parametrize(
    ("base", "head", "flags", "expected"),
    [
        (GOOD, GOOD, [], {}),
        (GOOD, GOOD[::-1], [], {}),
        (GOOD, "F" * 5 + GOOD[5:], [], {}),
        (GOOD, "F" * 5 + GOOD[5:], ["--alpha", 0.1], {"right outcomes": "fail"}),
        (GOOD, "F" * 6 + GOOD[6:], [], {"right outcomes": "fail"}),
        (GOOD, "R" * 6 + GOOD[6:], [], {"right outcomes": "fail"}),
        ("P" * 30 + "F" * 10, "P" * 30 + "H" * 10, [], {"harmful writes": "fail"}),
        (GOOD, GOOD, ["--max-drop", 0.1], {}),
        (GOOD, GOOD, ["--max-drop", 0.05], {"largest drop": "indeterminate"}),
        (GOOD, "E" * 4 + GOOD[4:], [], {}),
        ("P" * 120, "P" * 108 + "E" * 12, ["--max-drop", 0.05], {"largest drop": "indeterminate"}),
        ("PP" + "H" * 10, "F" * 12, [], {"right outcomes": "indeterminate"}),
        (GOOD, "EEBBB" + GOOD[5:], [], {"evidence": "indeterminate", "pairs": "indeterminate"}),
        (GOOD, "EEBBB" + GOOD[5:], ["--min-graded", 0.8], {}),
        (GOOD, "", [], {"evidence": "indeterminate", "pairs": "indeterminate"}),
        (GOOD, "E" * 40, ["--min-graded", 0], {"evidence": "indeterminate", "pairs": "indeterminate"}),
        (GOOD, GOOD[:20], [], {"pairs": "indeterminate"}),
        ("E" * 40, GOOD, [], {"pairs": "indeterminate"}),
        ("P" * 11, "P" * 11, [], {"pairs": "indeterminate"}),
        ("P" * 6, "P" * 6, ["--min-pairs", 1], {}),
        ("P" * 5, "P" * 5, ["--min-pairs", 1], {"pairs": "indeterminate"}),
        (None, "PPP", [], {}),
        (None, "PPF", [], {"right outcomes": "fail"}),
        (None, "P" + "E" * 99, [], {"evidence": "indeterminate"}),
        (None, "", [], {"evidence": "indeterminate", "right outcomes": "indeterminate"}),
    ],
)
def test_what_closes_the_gate(check, base, head, flags, expected):
    assert not_passed(check(base, head, "--format", "json", *flags)) == expected


def test_different_corpora_close_it(check):
    assert not_passed(check(GOOD, GOOD, "--format", "json", corpus="v2")) == {"pairs": "indeterminate"}


def test_a_journal_without_outcomes_has_one_test_at_the_whole_alpha(check):
    base, head = (rows(letters, outcome=None) for letters in (GOOD, "F" * 5 + GOOD[5:]))
    assert not_passed(check(base, head, "--format", "json")) == {"right outcomes": "fail"}


def test_a_policy_is_part_of_it(check, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text('{"schema_version": 1, "kind": "harness", "requirements": {"minimum_cases": 41}}')
    assert not_passed(check(None, GOOD, "--format", "json", "--policy", policy)) == {"policy minimum_cases": "fail"}


def test_a_key_demands_receipts(check, tmp_path):
    signing_key(tmp_path / "home")
    unsigned = check(None, "PPP", "--format", "json", "--key", public_key_path(tmp_path / "home"))
    assert not_passed(unsigned) == {"receipts of head": "fail"}


def test_each_format_tells_the_difference_and_what_could_have_shown(check):
    head = "F" * 8 + GOOD[8:]
    for form in ("text", "markdown", "junit"):
        done = check(GOOD, head, "--format", form)
        assert done.returncode == 2
        assert "36 to 28 of 40, -20.0 points (95% interval -34.8 to -9.5)" in done.stdout
        assert "would show a drop of 19.0 points 4 times in 5" in done.stdout
    suite = ElementTree.fromstring(done.stdout).find("testsuite")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == ["right outcomes"]
    assert suite.get("tests") == str(len(suite))
    assert suite.get("failures") == "1"


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (["--baseline", "absent"], "the runs there are head"),
        (["--alpha", "5"], "--alpha"),
        (["--alpha", "nan"], "--alpha"),
        (["--max-drop", "0.1"], "--baseline"),
        (["--policy", "absent.json"], "absent.json"),
        (["--key", "absent.pub"], "absent.pub"),
        (["--format", "csv"], "--format"),
    ],
)
def test_bad_input_exits_1(check, flags, word):
    assert_one_clear_line(check(None, GOOD, *flags), word)
