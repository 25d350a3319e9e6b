"""`report`, `compare` and `export`, where they do more than redcrown."""

import json

import pytest
from markdown_it import MarkdownIt

from testkit.command import assert_one_clear_line, in_process
from tests.support.journals import rows, write_run

POLICY = '{"schema_version": 1,\n"kind": "harness",\n"requirements": {"minimum_cases": 2}}\n'
RULINGS = {
    "r.json": '[{"case_id": "c1", "check": "persisted",\n"by": "owner", "date": "2026-01-02", "reason": "no"}]\n',
    "r.yaml": "- case_id: c1\n  check: persisted\n  by: owner\n  date: 2026-01-02\n  reason: no\n",
}
MARKUP = "<img src=x> | **b** [l](http://x) `c` _i_\n# h"


pytestmark = pytest.mark.usefixtures("runs")


def test_a_half_written_last_line_is_left_out_with_a_warning(runs):
    path = write_run(runs, "r", [*rows("PF"), {"case_id": "é", "checks": []}])
    whole = path.read_bytes().replace(b"\\u00e9", "é".encode())
    for end in range(whole.rindex(b'{"case_id') + 1, len(whole) - 1):
        path.write_bytes(whole[:end])
        done = in_process("report", "r")
        assert done.returncode == 0
        assert done.stdout.splitlines()[0].endswith(" 2 cases")
        assert "line 3 is half written" in done.stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"case_id": "x", "che', "not JSON"),
        (b"[1]", "Expected `object`"),
        (b'{"checks": []}', "case_id"),
        (b'{"case_id": "x", "checks": [{"name": "a", "status": "passed"}]}', "ok, fail or unmeasured"),
        (b'{"case_id": "\xff"}', "utf-8"),
        (b'{"case_id": "x", "y": ' + b"[" * 100_000, "nested too deeply"),
        (b" " * 17_000_000, "longer than 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_names_the_file_the_line_and_the_cause(runs, line, cause):
    path = write_run(runs, "r", "PF")
    first, second = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(first + line + b"\n" + second)
    for command in (["report", "r"], ["compare", "r", "r"], ["export", "r"], ["check", "r"]):
        assert_one_clear_line(in_process(*command), "verdicts.jsonl line 2", cause)


@pytest.mark.parametrize("rulings", RULINGS)
def test_files_as_people_save_them_read_the_same(runs, tmp_path, rulings):
    write_run(runs, "r", "PFE")
    (tmp_path / "p.json").write_text(POLICY)
    (tmp_path / rulings).write_text(RULINGS[rulings])
    command = ("report", "r", "--policy", "p.json", "--rulings", rulings, "--outcomes")
    clean = in_process(*command)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n \r\n"))
    saved = in_process(*command)
    assert saved.returncode == 0
    assert saved.stdout == clean.stdout
    assert saved.stderr == ""
    assert clean.stdout.startswith("PASS 2 of 2 graded")


def test_an_unknown_case_status_is_derived_with_a_warning(runs):
    write_run(runs, "r", rows("PP", status="FAILED"))
    done = in_process("report", "r")
    assert done.stdout.startswith("PASS 2 of 2")
    assert done.stderr.count("line 1: 'FAILED' is not a case status") == len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ('"minimum_cases": 0', "$.requirements.minimum_cases"),
        ('"minimum_case": 1', "unknown field `minimum_case`"),
        ('"minimum_cases": 1, "minimum_cases": 2', "`minimum_cases` is repeated"),
        ('"no_regression": null', "got `null`"),
        ('"required_checks": []', "$.requirements.required_checks"),
        ('"minimum_pass_rate": {"threshold": NaN}', "threshold"),
        ("", "no rule"),
    ],
)
def test_an_invalid_policy_is_explained_on_stderr(runs, tmp_path, rules, said):
    write_run(runs, "r", "P")
    (tmp_path / "p.json").write_text(POLICY.replace('"minimum_cases": 2', rules))
    done = in_process("report", "r", "--policy", "p.json")
    assert done.returncode == 1
    assert done.stdout == "error: invalid_policy\n"
    assert said in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.json", '[{"case_id": "c0"}]', "not a list of rulings"),
        ("r.yaml", "- a: [b", "not a list of rulings"),
        ("r.yaml", "[" * 600, "nested too deeply"),
    ],
    ids=["json", "yaml", "deep"],
)
def test_bad_rulings_are_one_line(runs, tmp_path, name, text, cause):
    write_run(runs, "r", "P")
    (tmp_path / name).write_text(text)
    assert_one_clear_line(in_process("report", "r", "--rulings", name), name, cause)


@pytest.mark.parametrize("head", ["", "EE"])
def test_compare_warns_when_nothing_could_regress(runs, head):
    write_run(runs, "base", "PP")
    write_run(runs, "head", head)
    done = in_process("compare", "base", "head")
    assert done.returncode == 0
    assert "no graded case" in done.stderr


def test_markup_stays_text_in_markdown_and_a_formula_in_csv(runs):
    for name, status in (("base", "ok"), ("head", "fail")):
        checks = [{"name": MARKUP, "status": status, "evidence": MARKUP}]
        cases = [{"case_id": case_id, "group": MARKUP, "checks": checks} for case_id in (MARKUP, "# a", "- b", "1. c")]
        write_run(runs, name, [*cases, {"case_id": "=cmd()", "group": "@SUM(1)", "checks": checks}])
    for command in (["compare", "base", "head"], ["report", "head", "--outcomes", "--failures"]):
        html = MarkdownIt("commonmark").enable("table").render(in_process(*command, "--format", "markdown").stdout)
        assert r"<td>&lt;img src=x&gt; | **b** [l](http://x) `c` _i_\n# h</td>" in html
        assert not any(tag in html for tag in ("<img", "<strong", "<a ", "<code", "<em", "<h1", "<ol", "<li>b"))
    assert "\n'@SUM(1)," in in_process("report", "head", "--outcomes", "--format", "csv").stdout
    assert "\n'=cmd()," in in_process("report", "head", "--failures", "--format", "csv").stdout


def test_failures_are_listed_in_the_order_of_their_seeds(runs):
    checks = [{"name": "saved", "status": "fail"}]
    write_run(runs, "r", [{"case_id": case_id, "checks": checks} for case_id in ("b@1", "a@10", "a@2")])
    lines = in_process("report", "r", "--failures").stdout.splitlines()
    assert [line for line in lines if "@" in line] == ["a@2", "a@10", "b@1"]


def test_errors_never_flatter_and_every_attempt_is_paid_for(runs):
    write_run(runs, "r", [*rows("E", cost_usd=0.5), *rows("P" + "E" * 99, cost_usd=0.25)])
    total = json.loads(in_process("report", "r", "--outcomes", "--format", "json").stdout)["outcomes"]["all"]
    assert total["rate"] == 0.01
    assert total["ungraded"] == 99
    assert total["high"] == 1
    assert total["mean_reward"] == 1
    assert total["scored"] == 1
    assert total["unscored"] == 99
    assert total["retries"] == 1
    assert total["cost_usd"] == 25.5
    write_run(runs, "r", "PF")
    assert in_process("report", "r", "--outcomes").stdout.endswith("unknown\n")


def test_export_does_not_write_over_the_journal(runs):
    path = write_run(runs, "r", "P")
    assert_one_clear_line(in_process("export", "r", "--out", path), "part of the run")
    assert_one_clear_line(in_process("export", "r", "--out", "no/such/folder.json"), "cannot write")
