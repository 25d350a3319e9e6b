"""What a recording's draft says, for apps that are functions over plain tables."""

import copy
import uuid
from datetime import UTC, datetime
from itertools import chain, count

import anyio
import pytest

from readproof.journal.case import Case, Expected, Noise
from readproof.journal.screen import Control, Screen
from readproof.journal.snapshot import Snapshot, Table
from readproof.journal.steps import Click, Select, Type, Upload
from readproof.orchestrator import Experiment
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.record.drafting.draft import Draft
from readproof.orchestrator.record.drafting.drafter import Drafter
from readproof.orchestrator.record.replaying.choices import as_script
from readproof.orchestrator.record.replaying.rollouts import Replay
from readproof.orchestrator.record.replaying.steps import login_steps, recorded_steps
from readproof.orchestrator.runner.unsaved import with_stand_in
from readproof.scorer.judging.changes import difference
from readproof.workers.agents.replay import filled
from readproof.workers.drivers.browser.gestures import Gesture

BARE = {"app": {"command": "app {port}"}, "store": [{"sqlite": "db"}]}


def on_page(*controls, title="Desk"):
    """The gestures on one screen. Each control is a role, a name, what is done with it if anything, and options."""
    shown = tuple(Control(n, role, name, options=tuple(rest[1:])) for n, (role, name, *rest) in enumerate(controls, 1))
    screen = Screen("/", title, " ".join(control.name for control in shown), shown)
    for control, (_, _, *rest) in zip(shown, controls, strict=True):
        for value in rest[0] if rest else ():
            enter = Select if control.options else Upload if control.role == "file" else Type
            yield Gesture(screen, Click(control.index) if value is True else enter(control.index, value))


def button(name):
    return "button", name, [True]


LOGIN = [*on_page(("textbox", "User", ["clerk"]), ("password", "Password", ["open-sesame-7"]), button("Sign in"))]


class App:
    """Stands for the replays and the user. `act` is given the tables, a step, and the steps before it."""

    settle = 0

    def __init__(self, act, references=None, **tables):
        self.act, self.references, self.tables, self.secrets = act, references or {}, tables, {}
        self.asked = []

    def read(self, tables):
        rows = copy.deepcopy(tables)
        return Snapshot({name: Table(rows[name], ("id",), references=self.references.get(name, {})) for name in rows})

    async def replay(self, template, row, *, step_by_step=False):
        tables, script = copy.deepcopy(self.tables), filled(template, row | self.secrets, "the steps")
        reads = [self.read(tables)]
        for index, step in enumerate(script):
            self.act(tables, step, script[:index])
            reads.append(self.read(tables))
        timeline = [[], *(difference(*reads[index : index + 2], {}) for index in range(len(script)))]
        files = {step.upload: "" for step in script if step.upload}
        trial = Trial(Case("", "", 0, "", Expected(), files=files), row, reads[0], reads[-1], datetime.now(UTC))
        return Replay(trial, timeline=timeline)

    def tell(self, message):
        pass

    async def ask(self, question):
        self.asked.append(question)
        return True

    def draft(self, *gestures):
        async def work():
            steps, secrets = recorded_steps(gestures, {})
            self.secrets = secrets.values
            written = BARE | {"secrets": dict.fromkeys(secrets.values, "environment")}
            suite = with_stand_in(Experiment(file="experiment.toml"), written, "task")
            theirs = await self.replay(as_script(steps, [], secrets.values), {})
            return await Drafter(suite, self, self, theirs.trial, "").draft("task", steps, [])

        return anyio.run(work)


def expected(draft):
    return [write.written() for write in draft.tasks[0].writes]


def without(rows, **values):
    rows[:] = [row for row in rows if not values.items() <= row.items()]


def test_what_every_page_writes_to_the_login_table_is_no_part_of_the_task():
    def act(tables, step, earlier):
        if step.click:
            tables["users"][0]["last_page"] = f"after {step.click} and {earlier[-1].type if earlier[2:] else ''}"
        if step.click == "Save":
            tables["notes"].append({"id": 1, "text": earlier[-1].type})

    app = App(act, users=[{"id": 1, "last_page": ""}], notes=[])
    draft = app.draft(*LOGIN, *on_page(("textbox", "Text", ["Call back"]), button("Save")))
    assert expected(draft) == [{"insert": "notes", "values": {"text": "{text}"}}]


def test_a_delete_from_a_table_with_a_logs_name_outranks_the_entry_that_tells_of_it():
    def act(tables, step, earlier):
        if step.click == "Cancel":
            without(tables["events"], title=earlier[-1].click)
            tables["audit_log"].append({"id": 1, "what": "cancelled", "by": "clerk", "how": "page"})

    app = App(act, audit_log=[], events=[{"id": 1, "title": "Quiz"}, {"id": 2, "title": "Gala"}])
    draft = app.draft(*on_page(("link", "Quiz"), ("link", "Gala", [True])), *on_page(button("Cancel")))
    assert expected(draft) == [{"delete": "events", "where": {"id": "{id}"}}]


def test_options_of_one_list_get_no_codes_from_rows_that_are_stored_in_another_order():
    ids = {"Red": 1, "Green": 2, "Blue": 3, "Grey": 4}

    def act(tables, step, earlier):
        chosen = sorted({ids[one.select] for one in earlier} if step.click else ())
        tables["picks"] += [{"id": number, "colour": colour} for number, colour in enumerate(chosen, 11)]

    draft = App(act, picks=[]).draft(*on_page(("listbox", "Colours", ["Blue", "Green"], *ids), button("Save")))
    assert draft.codes == {}
    for row in draft.tasks[0].rows:
        wanted = [write["values"]["colour"].format(**row) for write in expected(draft)]
        assert sorted(wanted) == sorted(str(ids[label]) for label in row.values() if label in ids)
    assert len(draft.tasks[0].rows) > 1


def test_a_password_in_a_plain_text_field_becomes_a_secret():
    steps, secrets = recorded_steps([*on_page(("textbox", "API token", ["tk-4471-zz"]), button("Save"))], {})
    assert secrets.values == {"APP_PASSWORD": "tk-4471-zz"}
    assert "tk-4471-zz" not in repr(steps)


@pytest.mark.parametrize(("label", "login"), [("Create account", 0), ("Log in", 3)])
def test_the_only_form_is_no_login_just_because_it_has_a_password(label, login):
    form = on_page(("textbox", "Name", ["Ada"]), ("password", "Password", ["open-sesame-7"]), button(label))
    assert login_steps(recorded_steps([*form], {})[0]) == login


@pytest.mark.parametrize("name", ["Ash", "Birch"])
def test_a_deleted_record_takes_any_number_of_its_own_rows_with_it(name):
    members = [{"id": 7, "name": "Ash"}, {"id": 8, "name": "Birch"}, {"id": 9, "name": "Cedar"}]
    loans = [{"id": n, "member": member, "item": "Atlas", "days": 7} for n, member in enumerate((7, 7, 9), 1)]

    def act(tables, step, earlier):
        for member in (one for one in members if step.click == "Delete" and one["name"] == earlier[-1].click):
            without(tables["loans"], member=member["id"])
            without(tables["members"], id=member["id"])

    app = App(act, {"loans": {"member": "members"}}, loans=loans, members=members)
    draft = app.draft(*on_page(("link", name, [True])), *on_page(button("Delete")))
    assert draft.tasks[0].instruction.startswith('Delete the member "{name}".')
    assert expected(draft) == [{"delete": "members", "where": {"id": "{id}"}}]
    assert draft.noise == [Noise("loans", ("delete",), where={"member": "{deleted_members}"})]
    assert {(row["name"], row["deleted_members"]) for row in draft.tasks[0].rows} == {
        (member["name"], member["id"]) for member in members
    }


@pytest.mark.parametrize(
    ("key", "body"),
    [(str, '<p id=""><em>{body}</em></p>'), (uuid.uuid4, {"html": {"equals": "{body}", "em": "{body}"}})],
)
def test_formatting_that_is_expected_is_also_asked_for(key, body):
    def act(tables, step, earlier):
        if step.click == "Save":
            tables["posts"].append({"id": 1, "body": f'<p id="{key()}"><em>{earlier[0].type}</em></p>'})

    draft = App(act, posts=[]).draft(*on_page(("textbox", "Body", ["We open"]), button("Italic"), button("Save")))
    assert expected(draft) == [{"insert": "posts", "values": {"body": body}}]
    assert 'Set Body to "{body}", and make all of it italic.\nFinish' in draft.tasks[0].instruction


def test_a_new_page_that_is_reached_by_its_name_is_owned_by_that_and_not_by_a_counter():
    def act(tables, step, earlier):
        if step.click == "Save":
            tables["pages"].append({"id": 1, "title": earlier[-1].click})
            tables["stats"][0]["total"] += 1
            tables["actors"][0]["edit_count"] += 1

    app = App(
        act, pages=[], stats=[{"id": 1, "total": 0, "row_id": 1}], actors=[{"id": 1, "name": "clerk", "edit_count": 0}]
    )
    search = on_page(("textbox", "Search", ["Parking"]), button("Search as clerk"))
    draft = app.draft(*LOGIN, *search, *on_page(("link", "Parking", [True])), *on_page(button("Save")))
    assert (draft.owners, [task.name for task in draft.tasks]) == ({"pages": "title"}, ["task"])
    assert 'Add a new page with the title "{title}".\nFinish' in draft.tasks[0].instruction


def test_a_lock_that_lasts_while_the_form_is_open_is_noise_and_a_draft_is_not():
    def act(tables, step, earlier):
        for name in "edit_locks", "drafts":
            tables[name] = [{"id": 1, "user_id": 4, "page": 9}] if step.type else []
        if step.click == "Save":
            tables["posts"].append({"id": 1, "body": earlier[0].type})

    app = App(act, posts=[], edit_locks=[], drafts=[])
    draft = app.draft(*on_page(("textbox", "Body", ["We open"]), button("Save")))
    assert draft.noise == [Noise("edit_locks", ("insert",), where={"user_id": 4})]


@pytest.mark.parametrize(
    ("label", "sentence"),
    [
        ("Markdown editor", 'Set the body to "{body}".'),
        ("@change_note", 'Set the change note to "{change_note}".'),
        ("Editor", 'Set Editor to "{editor}".'),
    ],
)
def test_a_field_is_asked_for_in_words_if_its_label_names_only_a_tool_or_the_markup(label, sentence):
    def act(tables, step, earlier):
        if step.click == "Save":
            tables["posts"].append({"id": 1, "body": earlier[0].type})

    draft = App(act, posts=[]).draft(*on_page(("textbox", label, ["We open"]), button("Save")))
    assert sentence in draft.tasks[0].instruction


@pytest.mark.parametrize(("label", "purpose"), [("Choose a file", "the photo"), ("Cover", "Cover")])
def test_the_instruction_says_which_kind_of_record_goes_where_and_what_an_upload_is_for(label, purpose):
    nodes = [{"id": 7, "title": "Soups", "parent_id": None}, {"id": 8, "title": "Cakes", "parent_id": None}]

    def act(tables, step, earlier):
        if step.click == "Save":
            parent = next(node["id"] for node in nodes if node["title"] == earlier[0].click)
            tables["nodes"].append({"id": 20, "title": earlier[2].type, "parent_id": parent})
            tables["recipes"].append({"id": 20, "method": earlier[3].type})
            tables["photos"].append({"id": 1, "path": f"media/{earlier[4].upload}"})

    form = ("textbox", "Heading", ["Broth"]), ("textbox", "Method", ["Boil it"]), ("file", label, ["pot.png"])
    draft = App(act, {"nodes": {"parent_id": "nodes"}}, nodes=nodes, recipes=[], photos=[]).draft(
        *on_page(("link", "Soups", [True]), ("link", "Cakes")),
        *on_page(("link", "Gallery"), ("link", "Recipe", [True])),
        *on_page(*form, button("Save")),
    )
    assert draft.tasks[0].instruction.startswith('Add a new recipe under the node "{title}".')
    assert f'Upload "pot.png" as {purpose}.' in draft.tasks[0].instruction


def test_nobody_is_asked_about_a_revision_that_an_autosave_gave_another_number():
    autosaves = iter([2])

    def act(tables, step, earlier):
        if step.click == "Save":
            tables["revisions"] += [{"id": number} for number in range(1, next(autosaves, 0) + 2)]
            tables["posts"].append({"id": 1, "body": earlier[0].type, "revision_id": len(tables["revisions"])})

    app = App(act, posts=[], revisions=[])
    draft = app.draft(*on_page(("textbox", "Body", ["We open"]), button("Save")))
    assert (app.asked, expected(draft)) == ([], [{"insert": "posts", "values": {"body": "{body}"}}])


@pytest.mark.parametrize(
    ("menu", "described"), [("Staff list", '"{username}"'), ("Staff", '"{username}" (job: {job})')]
)
def test_a_record_is_known_by_its_name_and_not_by_a_word_that_a_menu_happens_to_have(menu, described):
    users = [{"id": n, "job": "Staff", "username": name, "locked": 0} for n, name in enumerate(("ash", "birch"), 7)]

    def act(tables, step, earlier):
        for user in tables["users"] if step.click == "Lock" else ():
            user["locked"] = int(user["username"] == earlier[-1].click)

    pages = (
        on_page(("link", menu, [True])),
        on_page(("link", "ash", [True]), ("link", "birch")),
        on_page(button("Lock")),
    )
    draft = App(act, users=users).draft(*chain(*pages))
    assert draft.tasks[0].instruction.startswith(f'Use "Lock" on the user {described}.')
    assert [task.name for task in draft.tasks] == ["task", "task-absent"]


def test_a_column_that_only_some_saves_change_is_not_required():
    saves = count()

    def act(tables, step, earlier):
        if step.click == "Save":
            changed = ["state"] if next(saves) % 4 == 3 else ["draft", "state"]
            tables["pages"][0] |= dict.fromkeys(changed, str(uuid.uuid4()))
            tables["bodies"][0]["html"] = f"<p>{earlier[0].type}</p>"

    app = App(act, pages=[{"id": 1, "draft": "", "state": ""}], bodies=[{"id": 1, "html": ""}])
    draft = app.draft(*on_page(("textbox", "Body", ["We open"]), button("Save")))
    assert expected(draft)[0] == {"update": "pages", "where": {"id": 1}, "values": {"state": {"filled": True}}}


def test_an_option_that_moves_a_text_to_another_row_of_a_history_makes_no_case():
    def act(tables, step, earlier):
        if step.click == "Save":
            comment, action = earlier[0].type, earlier[1].select
            tables["tickets"][0]["status"] = action
            entries = [("owner", "clerk")] * (action == "Accept") + [("comment", comment)]
            tables["ticket_log"] += [{"id": n, "field": f, "value": v} for n, (f, v) in enumerate(entries, 1)]

    app = App(act, tickets=[{"id": 1, "status": "New"}], ticket_log=[])
    fields = ("textbox", "Comment", ["Seen it"]), ("combobox", "Action", ["Close"], "Close", "Accept", "Reject")
    (task,) = app.draft(*on_page(*fields, button("Save"))).tasks
    assert {row["action"] for row in task.rows} == {"Close", "Reject"}
    assert {"insert": "ticket_log", "values": {"value": "{comment}"}} in [write.written() for write in task.writes]


@pytest.mark.parametrize(
    ("label", "sentence"),
    [
        ("Details: You may use Markdown here.", 'Set Details to "{details}".'),
        ("You may use Markdown here.", 'Set the field "You may use Markdown here." to "{text}".'),
    ],
)
def test_help_in_a_label_names_no_parameter(label, sentence):
    def act(tables, step, earlier):
        tables["notes"] += [{"id": 1, "body": earlier[-1].type}] if step.click else []

    (task,) = App(act, notes=[]).draft(*on_page(("textbox", label, ["Call back"]), button("Save"))).tasks
    assert sentence in task.instruction


def test_a_new_section_goes_above_the_tasks_that_the_file_has():
    text = Draft(owners={"notes": "id"}).added_to('[app]\ncommand = "x"\n\n# The first.\n[[task]]\nname = "a"\n')
    assert text.endswith('[noise]\n\n# The first.\n[[task]]\nname = "a"\n')
    assert '[owners]\nnotes = "id"\n' in text
