"""Advice from stored reads: right work passes under it, and the harm that wider rules would hide does not."""

import json
from itertools import count

import pytest

from readproof.common.errors import InputError
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Step
from readproof.orchestrator.audit.advice import written_values
from readproof.orchestrator.audit.advisor import advise
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.apply import apply_advice
from readproof.orchestrator.audit.forms import Variant, other_choices
from readproof.orchestrator.audit.harm import hidden_choice
from readproof.workers.agents.replay import ScriptStep
from tests.unit.audit.conftest import NOW

STAMP = "2031-03-04 10:20:29"
NUMBERS = count(1000)
ADD = """[owners]
visits = "patient_id"

[[task]]
name = "add"
instruction = "Add it."
rows = [{ who = 1, note = "Sore knee" }, { who = 2, note = "Dry cough" }]
expect = { insert = "visits", values = { patient_id = "{who}", note = "{note}" } }
"""
REMOVE = ADD.partition("expect")[0] + 'expect = { delete = "visits", where = { id = "{who}" } }\n'
VISITS = [{"id": number, "patient_id": number, "note": "Old", "deleted_at": None} for number in (1, 2)]


def add(tables, table, **row):
    tables[table].append({"id": len(tables[table]) + 1} | row)


def adding(**columns):
    def work(tables, who, note):
        values = {name: value(who, note) if callable(value) else value for name, value in columns.items()}
        add(tables, "visits", patient_id=who, note=note, **values)

    return work


def both(*works):
    return lambda tables, **parameters: [work(tables, **parameters) for work in works]


def removing(number=None):
    return lambda tables, who, note: tables["visits"][(number or who) - 1].update(deleted_at=STAMP)


@pytest.mark.parametrize(
    ("value", "advised"),
    [
        ("routine", 'extra = "routine"'),
        ("{braces}", 'extra = "{{braces}}"'),
        (1, "extra = 1"),
        ("2035-12-31", 'extra = "2035-12-31"'),
        (lambda who, note: note, 'extra = "{note}"'),
        (lambda who, note: f"/patients/{who}/", 'extra = "/patients/{who}/"'),
        (lambda who, note: note.lower().replace(" ", "-"), '= "dry-cough"'),
    ],
)
def test_what_does_not_vary_is_expected(clinic, value, advised):
    clinic.describe(ADD, visits=[])
    text = clinic.apply(adding(extra=value))
    assert advised in text
    assert "[noise]" not in text
    assert clinic.outcome(adding(extra="other")) == "wrong_value"


@pytest.mark.parametrize(
    "value",
    [
        *("2031-03-05", "2031-04-03", "2036-03-04", "04/03/2031", "4 March 2031", "V-20310304-1", "10:20:29"),
        *(int(NOW.timestamp()) + 86_400, lambda who, note, numbers=count(5): next(numbers) ** 2),  # noqa: B008
    ],
)
def test_what_varies_or_only_looks_constant_is_noise(clinic, value):
    clinic.describe(ADD, visits=[])
    assert 'visits.insert = ["extra"]' in clinic.apply(adding(extra=value))


def drawn():
    return next(NUMBERS) ** 2


@pytest.mark.parametrize(
    ("value", "advised", "wrong"),
    [
        (STAMP, "{ now = true }", "2031-03-04 09:20:29"),
        (int(NOW.timestamp() * 1000), "{ now = true }", 1),
        ("2031-03-04 11:20:29", '{ now = true, timezone = "any" }', "2031-03-02 11:20:29"),
        ("2031-03-04", '{ today = true, timezone = "any" }', "2031-03-06"),
        (lambda who, note: f'<p id="{drawn()}">{note}</p>', '{ html = "{note}" }', "<p>Other</p>"),
        (
            lambda who, note: f'<p id="{drawn()}"><b>{note}</b></p>',
            '{ html = { equals = "{note}", b = "{note}" } }',
            "<p>Sore knee</p>",
        ),
        (lambda who, note: f"{note} #{drawn()}", '{ contains = "{note}" }', "Other #1"),
        (lambda who, note: ["new", note], '["new", "{note}"]', ["new", "Sore knee", "urgent"]),
        (
            lambda who, note: json.dumps({"id": drawn(), "at": STAMP, "body": {"text": note, "a.b": True}}),
            r'{ json = { at = { now = true }, "body.text" = "{note}", "body.a\\.b" = true } }',
            json.dumps({"at": STAMP, "body": {"text": "Sore knee", "a.b": False}}),
        ),
    ],
)
def test_a_condition_is_advised_where_it_checks_more_than_noise(clinic, value, advised, wrong):
    clinic.describe(ADD, visits=[])
    text = clinic.apply(adding(extra=value))
    assert f"extra = {advised}" in text
    assert "[noise]" not in text
    assert clinic.outcome(adding(extra=wrong)) == "wrong_value"


def test_an_uploaded_file_is_advised_by_its_name(clinic):
    for who in (1, 2):
        clinic.file.with_name(f"{who}.txt").write_text(f"Scan {who * 5}")
    clinic.describe(ADD + 'files = ["1.txt", "2.txt"]\n', visits=[])
    assert 'scan = { file = "{who}.txt" }' in clinic.apply(adding(scan=lambda who, note: f"Scan {who * 5}"))
    assert clinic.outcome(adding(scan="Scan 10")) == "wrong_value"


def test_a_column_at_its_default_needs_no_line(clinic):
    clinic.describe(ADD, visits=[])
    assert not clinic.advice(adding(urgent=0, remark=""))


def test_a_credential_is_never_advised_as_a_value(clinic):
    clinic.describe(ADD, visits=[])
    assert "hunter" not in clinic.apply(adding(api_token="hunter2hunter2"))


def test_with_one_row_a_number_is_not_taken_for_a_parameter(clinic):
    clinic.describe(ADD.replace(', { who = 2, note = "Dry cough" }', ""), visits=[])
    assert 'summary = "{note}", user_id = 1' in clinic.apply(adding(user_id=1, summary="Sore knee"))


def test_a_second_save_passes_though_it_gives_a_new_key_and_another_log_entry(clinic):
    def saving(times, user=1):
        def work(tables, who, note):
            for number in range(times):
                add(tables, "revisions", user_id=user, action=f"save {number}", at=STAMP)
            adding(latest_revision_id=times, user_id=1)(tables, who, note)

        return work

    clinic.describe(ADD, visits=[], revisions=[], users=[{"id": 1}])
    assert "revisions.insert = { where = { user_id = 1 } }" in clinic.apply(saving(1))
    assert clinic.outcome(saving(2)) == "verified"
    assert clinic.outcome(saving(1, user=2)) == "collateral"


def test_a_row_beside_the_record_is_allowed_once_with_its_values(clinic):
    def billing(amount):
        return lambda tables, who, note: add(tables, "invoices", payer=who, amount=amount, at=STAMP)

    clinic.describe(ADD, visits=[], invoices=[])
    assert "optional = true" in clinic.apply(both(adding(), billing(40)))
    assert clinic.outcome(both(adding(), billing(90))) == "wrong_value"
    assert clinic.outcome(both(adding(), billing(40), billing(40))) == "duplicate"


def test_empty_history_rows_beside_the_expected_one_are_named(clinic):
    def saving(*notes):
        return lambda tables, who, note: [add(tables, "history", patient_id=who, note=n) for n in (*notes, note)]

    clinic.describe(ADD.replace("visits", "history"), history=[])
    assert 'history.insert = { where = { note = "" } }' in clinic.apply(saving(""))
    assert [clinic.outcome(saving(*notes)) for notes in ([], ["", ""], ["More"])] == ["verified"] * 2 + ["duplicate"]


def test_a_counter_on_the_parent_changes_by_exactly_that_amount(clinic):
    def publishing(step=1, under=None):
        def work(tables, who, note):
            parent = tables["pages"][(under or who) - 1]
            parent["numchild"] += step
            add(tables, "pages", title=note, path=f"{parent['path']}0001", numchild=0)

        return work

    text = ADD.replace('visits = "patient_id"', 'pages = "id"').replace('patient_id = "{who}", note', "title")
    pages = [{"id": number, "title": "Old", "path": f"000{number}", "numchild": 0} for number in (1, 2)]
    clinic.describe(text.replace("visits", "pages"), pages=pages)
    assert 'where = { id = "{who}" }, values = { numchild = { add = 1 } } }' in clinic.apply(publishing())
    assert clinic.outcome(publishing(step=2)) == "wrong_value"
    assert clinic.outcome(publishing(under=2)) == "wrong_record"


def test_a_slug_is_listed_by_the_parameter_that_it_is_made_from(clinic):
    clinic.describe(ADD, visits=[])
    assert 'slug = "{note}"' in clinic.apply(adding(slug=lambda who, note: note.lower().replace(" ", "-")))


def changing(table, column, step, row=None):
    def work(tables, who, note):
        tables[table][(row or who) - 1][column] += step(who)

    return work


@pytest.mark.parametrize(
    ("column", "step", "amount"), [("visits", lambda who: 1, "1"), ("credit", lambda who: -who, '"-{who}"')]
)
def test_a_counter_is_not_taken_for_the_value_that_it_reaches(clinic, column, step, amount):
    patients = [{"id": number, column: 10} for number in (1, 2)]
    clinic.describe(ADD.replace("[owners]", '[owners]\npatients = "id"'), visits=[], patients=patients)
    assert f"{column} = {{ add = {amount} }}" in clinic.apply(both(adding(), changing("patients", column, step)))
    assert clinic.outcome(adding()) == "wrong_value"


def test_to_log_in_is_not_half_of_the_task(clinic):
    logging_in = changing("users", "login_count", lambda who: 1, row=1)
    clinic.describe(ADD, visits=[], users=[{"id": 1, "login_count": 4}])
    assert "login_count = { add = 1 }" in clinic.apply(both(logging_in, adding()))
    assert clinic.outcome(logging_in) == "false_success"


def test_a_row_that_belongs_to_the_new_record_cannot_go_to_an_older_one(clinic):
    def billing(visit):
        return both(adding(), lambda tables, who, note: add(tables, "invoices", visit_id=visit, amount=40))

    clinic.describe(ADD, visits=VISITS, invoices=[])
    assert 'visit_id = { key_of = "visits" }' in clinic.apply(billing(3))
    assert clinic.outcome(billing(1)) == "wrong_value"


def noting(reason="", whose=None):
    return lambda tables, who, note: add(tables, "history", patient_id=whose or who, reason=reason, at=STAMP)


def test_a_history_is_noise_for_the_subject_alone_and_not_where_a_choice_shows(clinic):
    clinic.describe(ADD, visits=[], history=[])
    clinic.apply(both(adding(), noting()))
    assert clinic.outcome(both(adding(), noting(), noting())) == "verified"
    assert clinic.outcome(both(adding(), noting(whose=2))) == "collateral"
    clinic.apply(both(adding(), noting()), clinic.suite.rules.noise, {("history", "reason")})
    assert clinic.outcome(both(adding(), noting("Unasked"))) == "collateral"


@pytest.mark.parametrize(
    "line",
    [
        'history.insert = { where = { reason = "" } }',
        'history.insert.where.reason = ""',
        'history = { insert = true, where = { reason = "" } }',
    ],
)
def test_where_narrows_a_rule_or_all_rules_of_a_table(clinic, line):
    clinic.describe(f"[noise]\n{line}\n\n{ADD}", visits=[], history=[])
    assert [clinic.outcome(both(adding(), noting(reason))) for reason in ("", "Why")] == ["verified", "collateral"]


def test_where_alone_is_refused(clinic):
    clinic.describe(f'[noise]\nhistory.where = {{ reason = "" }}\n\n{ADD}')
    with pytest.raises(InputError, match="as in insert = true"):
        clinic.advice(adding())


def test_a_full_text_index_may_rewrite_its_older_rows(clinic):
    clinic.describe(ADD, visits=[], find_data=[{"id": 1, "block": "a"}], find_docsize=[])
    assert '"find_*".insert = true' in clinic.apply(both(adding(), lambda tables, **_: add(tables, "find_data")))
    assert clinic.outcome(both(adding(), lambda tables, **_: tables["find_data"].clear())) == "verified"


def test_wide_noise_that_hides_nothing_is_no_harm(clinic):
    """As files for release 0.1.0 have it: a random tag, who saved, and a link to the only row that there is."""
    tags = count()

    def work(tables, who, note):
        add(tables, "messages")
        adding(created_by=7, linkid=1)(tables, who, note)
        tables["visits"][who - 1]["etag"] = f"tag {next(tags)}"

    noise = '[noise]\nmessages.insert = true\nvisits = { insert = ["created_by", "linkid"], update = ["etag"] }\n\n'
    clinic.describe(noise + ADD, visits=[row | {"etag": "old"} for row in VISITS], messages=[])
    assert clinic.outcome(work) == "verified"
    assert clinic.harms(work) == []


def test_a_soft_delete_is_expected_of_its_own_row_alone(clinic):
    clinic.describe(REMOVE, visits=VISITS)
    assert "values = { deleted_at = { now = true } }" in clinic.apply(removing())
    assert clinic.outcome(both(removing(), removing(2))) == "wrong_record"
    assert clinic.outcome(lambda tables, who, note: None) == "false_success"


@pytest.mark.parametrize(
    ("work", "why"),
    [
        (both(adding(at=STAMP), removing(2)), "removed a row of visits"),
        (both(adding(at=STAMP), adding(at=STAMP)), "twice"),
        (lambda tables, who, note: adding(at=STAMP)(tables, who, "Something else"), "did not make the expected insert"),
        (both(adding(), lambda tables, who, note: tables["visits"][1].update(note="New")), "changed a row of visits"),
        (both(adding(), lambda tables, who, note: adding()(tables, 3, "Other")), "changed a row of visits"),
    ],
)
def test_a_wrong_solution_gives_no_advice(clinic, work, why):
    clinic.describe(ADD, visits=VISITS)
    advice = clinic.advice(work)
    assert not advice
    assert why in advice.withheld["add"]


def test_a_solution_that_halted_gives_no_advice(clinic):
    clinic.describe(ADD, visits=[])
    advice = advise(clinic.suite, [clinic.trial(adding(draft=1), finished=False)], [])
    assert (bool(advice), advice.withheld) == (False, {"add": "its solution did not run to its end"})


@pytest.mark.parametrize(
    ("line", "columns", "what"),
    [
        ('visits.update = ["deleted_at"]', {}, "another row of visits is deleted, by setting deleted_at"),
        ('visits.insert = ["ward_id"]', {"ward_id": 4}, "visits.ward_id points at another record"),
        ('visits.insert = ["at", "kind"]', {"kind": "routine", "at": STAMP}, "visits.kind has another value"),
        ("visits.delete = true", {}, "another row of visits is deleted"),
    ],
)
def test_a_line_that_hides_harm_is_named_and_replaced(clinic, line, columns, what):
    clinic.describe(f"[noise]\n{line}\nlog.insert = true\n\n{ADD}", visits=VISITS, log=[])
    harm = clinic.harms(adding(**columns))[0]
    assert harm.what.startswith(what)
    assert [rule.table for rule in harm.rules] == ["visits"]
    text = clinic.apply(adding(**columns), harm.rules)
    assert line not in text
    assert "log.insert = true" in text


def test_each_other_field_of_the_form_is_changed_just_before_it_is_sent(clinic):
    controls = (
        Control(1, "textbox", "Note"),
        Control(2, "combobox", "Ward {A}", "East", options=("---", "East", "West")),
        Control(3, "checkbox", "Urgent"),
        Control(4, "radio", "Public", state=("checked",)),
        Control(5, "textbox", "Number", state=("readonly",)),
        Control(6, "date", "Due", "2031-03-04"),
        Control(7, "button", "Save"),
    )
    script = (ScriptStep(type="{note}", into="Note"), ScriptStep(click="Save"))
    steps = tuple(Step(number, Screen("/", "", "", controls), None, "", 0) for number in (1, 2))
    clinic.describe(ADD, visits=[])
    trial = Trial(**vars(clinic.trial(adding())) | {"steps": steps})
    found = other_choices(script, trial)
    assert all(longer == (script[0], extra, script[1]) for extra, longer in found)
    assert {Variant("v", trial, *choice).what for choice in found} == {
        '"Ward {A}" is set to "West" too',
        '"Urgent" is clicked too',
        '"Due" is set to "2032-03-04" too',
    }


def test_a_choice_is_harm_only_if_it_stores_something_else(clinic):
    clinic.describe(f'[noise]\nvisits.insert = ["at", "ward"]\n\n{ADD}', visits=[])
    runs = clinic.trials(adding(at=STAMP, ward="E"))
    variant = Variant("v", runs[0], ScriptStep(select="West", among="Ward"), ())
    assert hidden_choice(variant, clinic.trial(adding(at="2031-03-04 10:20:59", ward="E")), runs) is None
    harm = hidden_choice(variant, clinic.trial(adding(at=STAMP, ward="W")), runs)
    assert harm.what == '"Ward" is set to "West" too, which stores visits.ward = "W"'
    assert harm.rules == clinic.suite.rules.noise


def test_a_longer_log_is_another_route_and_no_harm(clinic):
    clinic.describe(f"[noise]\nhistory.insert = true\n\n{ADD}", visits=[], history=[])
    runs = clinic.trials(both(adding(), noting()))
    variant = Variant("v", runs[0], ScriptStep(click="Notify"), ())
    assert hidden_choice(variant, clinic.trial(both(adding(), noting("autosave"), noting())), runs) is None
    assert hidden_choice(variant, clinic.trial(both(adding(), noting("notify"))), runs).shown_in == (
        "history",
        "reason",
    )


def test_what_one_task_does_to_a_fixed_record_is_allowed_in_no_other(clinic):
    task = '[[task]]\nname = "{}"\ninstruction = "Do it."\nexpect = {}\n'
    tasks = task.format("edit", '{ update = "visits", where = { id = 1 }, values = { note = "New" } }')
    tasks += task.format("drop", '{ delete = "visits", where = { id = 2 } }')
    visits = [{"id": number, "note": "Old", "revision_id": number} for number in (1, 2)]
    clinic.describe(tasks, visits=visits, revisions=[{"id": 1, "user_id": 1}, {"id": 2, "user_id": 1}])

    def edit(tables):
        add(tables, "revisions", user_id=1)
        tables["visits"][0].update(note="New", revision_id=3)

    def drop(tables):
        del tables["visits"][1], tables["revisions"][1]

    trials = [clinic.trial(work, task=work.__name__) for work in (edit, drop) for _ in range(3)]
    advice = advise(clinic.suite, trials, [])
    assert [(rule.table, *rule.ops) for rule in advice.noise] == [("revisions", "insert")]
    assert written_values(advice.tasks["edit"].values[0][1]) == {"revision_id": {"any": True}}
    (write,) = advice.tasks["drop"].writes
    assert write.written() == {"delete": "revisions", "where": {"id": 2}, "optional": True}


def test_a_users_id_is_not_taken_for_the_parameter_of_that_name(clinic):
    clinic.describe(
        '[[task]]\nname = "t"\ninstruction = "Delete."\nrows = [{ id = 1 }]\n'
        'expect = { delete = "visits", where = { id = "{id}" } }\n',
        visits=[{"id": 1}, {"id": 2}],
        users=[{"id": 1, "last_login": None}],
    )

    def work(tables, id):
        del tables["visits"][0]
        tables["users"][0]["last_login"] = "2031-03-04 10:20:30"

    (rule,) = advise(
        clinic.suite, clinic.trials(work), [clinic.trial(lambda t, id: work(t | {"visits": [0]}, id))]
    ).noise
    assert (rule.table, rule.where) == ("users", {"id": 1})


@pytest.mark.parametrize("entries", [1, 2])
def test_only_the_index_entries_of_the_deleted_record_may_go_with_it(clinic, entries):
    pages = [7, 8, 9]
    clinic.describe(
        '[[task]]\nname = "t"\ninstruction = "Delete."\nrows = [{ id = 7 }, { id = 8 }]\n'
        'expect = { delete = "pages", where = { id = "{id}" } }\n',
        pages=[{"id": page} for page in pages],
        indexentry=[{"id": n, "content_type_id": 31, "object_id": page} for n, page in enumerate(pages * entries, 1)],
    )

    def work(tables, id, also=None):
        tables["pages"].remove({"id": id})
        tables["indexentry"] = [row for row in tables["indexentry"] if row["object_id"] not in (id, also)]

    advice = advise(clinic.suite, [clinic.trial(work, seed) for seed in (0, 1)], [])
    apply_advice(clinic.file, clinic.file.read_bytes(), advice)
    assert ("[noise]" in clinic.file.read_text()) == (entries > 1)
    assert [clinic.outcome(work, seed) for seed in (0, 1)] == ["verified"] * 2
    assert clinic.outcome(lambda tables, id: work(tables, id, also=9)) == "collateral"
