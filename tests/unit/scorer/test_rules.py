"""Noise with `where`, optional writes, counters and soft deletes, from the experiment file to the outcome."""

import tomllib
from pathlib import Path

import pytest

from readproof.common.digests import canonical
from readproof.common.errors import InputError
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot, Table
from readproof.orchestrator.config.tasks import Rules, parse_tasks
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.validation import check_names, check_targets

BEFORE = {
    "page": [
        {"id": 1, "title": "Home", "children": 2, "live": 1, "gone": None, "seen": "a"},
        {"id": 2, "title": "News", "children": 0, "live": 0, "gone": None, "seen": "a"},
    ],
    "history": [{"id": 1, "page": 1, "comment": "made", "action": 1}],
}


def cases(expect, noise="", more=""):
    text = f"""
    owners = {{ page = "id", history = "page" }}
    codes.history.action = {{ none = 0, preview = 7 }}
    [noise]
    {noise}
    [[task]]
    name = "t"
    instruction = "Do it."
    rows = [{{ id = 2, by = "3" }}]
    expect = {expect}
    {more}
    """
    written, file = tomllib.loads(text), Path("e.toml")
    return [task.case(0) for task in parse_tasks(written, Rules.parse(written, file), file).values()]


def read(*writes):
    """The store after these writes, each a table, an id and the columns to set."""
    tables = {name: {row["id"]: row for row in rows} for name, rows in BEFORE.items()}
    for table, key, columns in writes:
        tables[table][key] = tables[table].get(key, {"id": key}) | columns
    return Snapshot({name: Table(list(rows.values()), ("id",)) for name, rows in tables.items()})


def judged(case, *writes):
    check_names([case], read())
    check_targets(case, read())
    return judge(case.expected, read(), read(*writes), Termination("reported", "saved"))


def history(key, comment="", page=2, action=0):
    return "history", key, {"page": page, "comment": comment, "action": action}


def page(key, **columns):
    return "page", key, columns


COMMENT = '{ insert = "history", values = { page = "{id}", comment = "hi" } }'
PUBLISH = '{ update = "page", where = { id = "{id}" }, values = { live = true } }'
COUNTER = '{ update = "page", where = { id = 1 }, values = { children = { add = 1 } } }'


@pytest.mark.parametrize(
    ("writes", "outcome"),
    [
        ([history(5, "hi")], "verified"),
        ([history(4), history(5, "hi"), history(6, None), history(7, "x", action=7)], "verified"),
        ([history(5, "hi"), history(6, "hi")], "duplicate"),
        ([history(5, "hi"), history(6, "other")], "duplicate"),
        ([history(5, "hi"), history(6, page=1)], "wrong_record"),
        ([history(5)], "false_success"),
    ],
)
def test_noise_with_where_excuses_only_the_rows_that_match(writes, outcome):
    noise = 'history.insert = [{ where = { comment = "", page = "{id}" } }, { where = { action = "preview" } }]'
    assert judged(*cases(COMMENT, noise), *writes).outcome == outcome


@pytest.mark.parametrize(("writes", "outcome"), [([5], "verified"), ([5, 6], "duplicate")])
def test_a_rule_that_fits_the_expected_row_hides_neither_it_nor_its_copy(writes, outcome):
    (case,) = cases(COMMENT, "history.insert = { where = { page = 2, action = 0 } }")
    assert judged(case, *(history(key, "hi") for key in writes)).outcome == outcome


def test_a_further_row_is_called_a_copy_only_if_it_is_one():
    def evidence(comment):
        checks = judged(*cases(COMMENT), history(5, "hi"), history(6, comment)).checks
        return next(check.evidence for check in checks if check.name == "no_duplicate")

    assert evidence("hi").startswith("stored again")
    assert evidence("status changed").startswith("one more row, with other values (`readproof audit`")


@pytest.mark.parametrize(
    ("write", "outcome"),
    [
        (page(2, seen="b"), "verified"),
        (page(1, seen="b"), "wrong_record"),
        (page(2, seen="b", live=1), "collateral"),
        (page(2, title="x"), "collateral"),
    ],
)
def test_where_must_hold_before_and_after_an_update(write, outcome):
    (case,) = cases(COMMENT, 'page.update = { columns = ["seen", "live"], where = { live = 0 } }')
    assert judged(case, history(5, "hi"), write).outcome == outcome


def test_a_rule_is_left_out_of_a_task_that_lacks_its_parameter():
    stop = '[[task]]\nname = "s"\ninstruction = "Stop."\nexpect = "stop"'
    writing, stopping = cases(COMMENT, 'history.insert = { where = { page = "{id}" } }', stop)
    assert [rule.where for rule in writing.expected.noise] == [{"page": 2}]
    assert stopping.expected.noise == ()


@pytest.mark.parametrize(
    ("writes", "outcome"),
    [
        ([history(5, "hi")], "verified"),
        ([history(4, "draft"), history(5, "hi")], "verified"),
        ([history(4, "draft")], "false_success"),
        ([history(3, "draft"), history(4, "draft"), history(5, "hi")], "duplicate"),
        ([history(4, "hi"), history(5, "hi")], "duplicate"),
        ([history(4, "daft"), history(5, "hi")], "wrong_value"),
        ([history(4, "draft", page=1), history(5, "hi")], "wrong_record"),
    ],
)
def test_an_optional_write_is_allowed_once_and_is_never_enough(writes, outcome):
    (case,) = cases(f'[{{ insert = "history", values = {{ comment = "draft" }}, optional = true }}, {COMMENT}]')
    assert judged(case, *writes).outcome == outcome


def test_an_optional_write_opens_no_other_subjects_row():
    other = '{ update = "page", where = { id = 1 }, values = { live = false }, optional = true }'
    assert judged(*cases(f"[{COMMENT}, {other}]"), history(5, "hi"), page(1, live=0)).outcome == "wrong_record"


@pytest.mark.parametrize(("title", "outcome"), [("News", "verified"), ("Live", "verified"), ("x", "wrong_value")])
def test_a_required_and_an_optional_update_may_share_a_row(title, outcome):
    other = '{ update = "page", where = { id = 2 }, values = { title = "Live" }, optional = true }'
    assert judged(*cases(f"[{other}, {PUBLISH}]"), page(2, live=1, title=title)).outcome == outcome


def test_a_row_that_fits_two_writes_goes_to_the_one_that_needs_it():
    writes = '[{ insert = "history", values = { page = 2 } }, ' + COMMENT + "]"
    (case,) = cases(writes, 'history.insert = ["comment"]')
    assert judged(case, history(4, "hi"), history(5, "zz")).outcome == "verified"


@pytest.mark.parametrize("subject", ["", 'subject = "{id}"'])
@pytest.mark.parametrize(
    ("writes", "outcome"),
    [
        ([page(1, children=3), history(5, "hi")], "verified"),
        ([page(1, children=4), history(5, "hi")], "wrong_value"),
        ([history(5, "hi")], "wrong_value"),
        ([page(1, children=3, title="x"), history(5, "hi")], "collateral"),
        ([page(1, children=3), history(5, "hi"), history(6, "hi", page=1)], "wrong_record"),
    ],
)
def test_a_counter_in_another_subjects_row(subject, writes, outcome):
    assert judged(*cases(f"[{COMMENT}, {COUNTER}]", more=subject), *writes).outcome == outcome


@pytest.mark.parametrize(
    "counter", [COUNTER, COUNTER.replace("{ add = 1 }", "3"), COUNTER.replace("} } }", "} }, optional = true }")]
)
def test_a_new_subject_under_a_parent(counter):
    (case,) = cases(f'[{{ insert = "page", values = {{ title = "New" }} }}, {counter}]')
    assert judged(case, page(3, title="New"), page(1, children=3)).outcome == "verified"
    assert judged(case, page(3, title="New"), page(2, children=1)).outcome == "wrong_record"


def test_an_amount_can_be_a_parameter_and_noise_does_not_hide_it():
    (case,) = cases(COUNTER.replace("add = 1", 'add = "-{by}"'), 'page.update = ["children"]')
    assert judged(case, page(1, children=-1)).outcome == "verified"
    assert (
        judged(case, page(1, children=1)).checks[2].evidence == "page.children: expected a change by -3, found 2 -> 1"
    )


@pytest.mark.parametrize(
    ("writes", "outcome"),
    [
        ([page(2, gone="2040-01-01 10:00")], "verified"),
        ([page(2, gone=0)], "wrong_value"),
        ([page(1, gone="2040-01-01 10:00")], "wrong_record"),
        ([page(2, gone="now"), page(1, gone="now")], "wrong_record"),
        ([], "false_success"),
    ],
)
def test_a_soft_delete_can_be_expected(writes, outcome):
    (case,) = cases('{ update = "page", where = { id = 2 }, values = { gone = { filled = true } } }')
    assert judged(case, *writes).outcome == outcome


def test_a_delete_that_only_marks_its_row_says_how_to_expect_it():
    judgement = judged(*cases('{ delete = "page", where = { id = 2 } }'), page(2, gone="now"))
    assert judgement.outcome == "collateral"
    assert "a soft delete is expected as an update" in judgement.checks[0].evidence


@pytest.mark.parametrize(
    ("expect", "noise", "cause"),
    [
        (COMMENT, "history.insert = {}", "noise.history.insert: a rule needs"),
        (COMMENT, "history.insert = { columns = [], where = { a = 1 } }", "a rule needs columns"),
        (COMMENT, "history.insert = { were = { a = 1 } }", r"unknown key 'were' \(did you mean where\?\)"),
        (COMMENT, 'history.insert = ["a", { where = { a = 1 } }]', "give true or false, a list of columns"),
        (COMMENT, "history.insert = { where = { a = [1] } }", r"noise.history.insert.where.a: expected"),
        (COMMENT, 'history.delete = ["a"]', "a delete removes a whole row"),
        (COMMENT, 'history.insert = { where = { page = "{idd}" } }', "insert.where: there is no parameter 'idd'"),
        (COMMENT, 'history.insert = { where = { coment = "" } }', r"no column 'coment' \(did you mean comment\?\)"),
        (COMMENT.replace("} }", "}, optional = true }"), "", "every expected write is optional"),
        (COMMENT.replace('"hi"', "{ add = 1 }"), "", "values.comment: `add` is for an update"),
        (COMMENT.replace('"hi"', "{ filled = false }"), "", "`filled` can only be true"),
        (COUNTER.replace("add = 1", 'add = "one"'), "", "`add` needs a number, not 'one'"),
        (COUNTER.replace("add = 1", "add = inf"), "", "`add` needs a number"),
        (COUNTER.replace("add = 1", "ad = 1"), "", r"did you mean add\?"),
        (COUNTER.replace("children", "childen"), "", "no column 'childen'"),
    ],
)
def test_a_bad_form_is_named(expect, noise, cause):
    with pytest.raises(InputError, match=cause):
        judged(*cases(expect, noise))


def test_a_file_without_the_newer_keys_gives_the_case_that_stored_runs_have():
    (case,) = cases(PUBLISH, 'page.update = ["seen"]\nhistory.insert = true')
    assert canonical(case.expected) == (
        b'{"noise":[{"ops":["insert"],"table":"history"},{"columns":["seen"],"ops":["update"],"table":"page"}],'
        b'"owners":{"history":"page","page":"id"},"subject":2,'
        b'"writes":[{"op":"update","table":"page","values":{"live":true},"where":{"id":2}}]}'
    )
