"""Guards, on screens that a test makes up."""

import pytest
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.journal.harness import Harness
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Call, Click, Done, DoubleClick, Drag, Point, Press, Select, Type, Upload, Wait
from readproof.orchestrator.config.harness import enforced_parts, idle_guards
from readproof.workers import Briefing
from readproof.workers.harness.guards import GuardChecker

TASK = 'Bill Ann (Lee) for "a+b {x}".'
VALUES = """instruction = ['Bill (?P<who>.+) for', '"(?P<what>.*)"', 'due (?P<due>\\S+)']\n"""
LIST = Screen(
    "/customers",
    "Customers",
    "Ann (Lee)son | 1\nAnn (Lee) | 2",
    (Control(1, "link", "Open", context="Ann (Lee)son | 1"), Control(2, "link", "Open", context="Ann (Lee) | 2")),
)
FORM = Screen(
    "/bills/new",
    "New bill",
    "Item\nPaid",
    (
        Control(1, "textbox", "Item:", "a+b {x}", alias="item_text"),
        Control(2, "checkbox", "Paid", state=("checked",)),
        Control(3, "combobox", "Terms", options=("Net 30", "Net 300")),
        Control(4, "button", "Save"),
    ),
)
SAVED = Screen("/bills", "Bills", "A+B {x} was billed")


def guards(text):
    bill = {"procedures/bill.toml": 'steps = [{ click = "{to}" }]'} if "[[guard]]" in text else {}
    return enforced_parts(Harness({"guards.toml": text, **bill})).guards


def checker(rule, message="No."):
    return GuardChecker(guards(f'{VALUES}[[guard]]\nmessage = "{message}"\n{rule}'), TASK)


@pytest.mark.parametrize(
    ("when", "screen", "refused", "allowed"),
    [
        ('do = "click", row = "{who}"', LIST, Click(2), Click(1)),
        ('do = "click", not = { row = ["{who}", "2"] }', LIST, DoubleClick(1), Click(2)),
        ('control = "item"', FORM, Type(1, ""), Click(4)),
        ('control = { equals = "item_text" }', FORM, Click(1), Click(99)),
        ('role = "button"', FORM, Click(4), Wait()),
        ('do = "type", not = { value = { equals = "{what}" } }', FORM, Type(1, "A+B {x}"), Type(1, " a+b  {x}")),
        ("value = { pattern = '^{what}\\d{2}$' }", FORM, Type(1, "a+b {x}12"), Type(1, "aab {x}12")),
        ('do = ["select", "type"], value = "net 30"', FORM, Select(3, "Net 30"), Select(3, "Net 300")),
        ('any = [{ do = "wait" }, { value = "stopped" }]', FORM, Done("stopped"), Done("saved")),
        ('all = [{ do = "done" }, { value = "saved" }]', FORM, Done("saved"), Done("stopped")),
        ('value = "bill", arguments = { to = "{who}" }', FORM, Call("bill", {"to": "Ann (Lee)"}), Call("bill")),
    ],
)
def test_a_condition_on_the_action(when, screen, refused, allowed):
    guard = checker(f"when = {{ {when} }}")
    assert guard.refusal(screen, refused) == "No."
    assert guard.refusal(screen, allowed) == ""


@pytest.mark.parametrize(
    "when",
    [
        'screen = "paid"',
        'title = "New bill", instruction = "Bill"',
        "url = { pattern = '/new$' }",
        'shows = { control = "Paid", state = "checked" }',
        'shows = { role = "textbox", value = "{what}" }',
    ],
)
def test_a_condition_on_the_screen(when):
    guard = checker(f"when = {{ {when} }}")
    assert guard.refusal(FORM, Wait()) == "No."
    assert guard.refusal(LIST, Wait()) == ""


def test_what_was_seen_counts_until_the_step_that_since_names():
    guard = checker(
        'when = { do = "done" }\nrequire = { earlier = { screen = "{what}" }, since = { control = "Save" } }',
        "First see {what} {{here}}.",
    )
    guard.note_screen(FORM)
    assert guard.refusal(FORM, Done("saved")) == "First see a+b {x} {here}."
    guard.note_screen(SAVED)
    guard.note_screen(FORM)
    assert guard.refusal(FORM, Done("saved")) == ""
    guard.note_action(FORM, Click(4), FORM)
    assert guard.refusal(FORM, Done("saved")) != ""


@pytest.mark.parametrize(
    "way", [Press("Enter"), Press("return"), Press("Control+Enter"), Press(" "), Point(5, 5), Point(5, 5, "a")]
)
def test_a_key_or_a_point_is_no_way_around_a_guard_on_a_button(way):
    guard = checker('when = { do = "click", control = "Save", earlier = { do = "click", control = "Save" } }')
    guard.note_action(FORM, way, FORM)
    assert guard.refusal(FORM, way) == ""
    guard.note_action(FORM, way, SAVED)
    assert guard.refusal(FORM, Click(4)) == "No."
    assert guard.refusal(FORM, way).endswith("act on the control by its number.")
    assert guard.refusal(FORM, Press("Tab")) == guard.refusal(FORM, Press("no such key")) == ""


@pytest.mark.parametrize("way", [Drag(4, 4), Upload(4, "a.txt"), Type(4, "a"), Select(4, "a")])
def test_an_action_that_would_click_a_button_counts_as_a_click(way):
    guard = checker('when = { do = "click", earlier = { do = "click", control = "Save" } }')
    guard.note_action(FORM, way, SAVED)
    assert guard.refusal(FORM, way) == "No."
    assert {guard.refusal(FORM, other) for other in (Drag(4, 1), Type(1, "a"), Select(3, "a"))} == {""}


@pytest.mark.parametrize(
    "rule",
    [
        'when.control = "Save"\nrequire.earlier = { do = "click", control = "Paid" }',
        'when = { control = "Save", not.earlier = { do = "click", control = "Paid" } }',
    ],
)
def test_a_click_that_a_key_may_have_made_satisfies_no_guard(rule):
    guard = checker(rule)
    guard.note_action(FORM, Press("Enter"), SAVED)
    assert guard.refusal(FORM, Click(4)) == "No."
    guard.note_action(FORM, Click(2), FORM)
    assert guard.refusal(FORM, Click(4)) == ""


def test_a_click_that_a_key_may_have_made_does_not_lift_a_refusal():
    guard = checker('when = { control = "Save", earlier.control = "Save", since.control = "Paid" }')
    guard.note_action(FORM, Click(4), SAVED)
    guard.note_action(FORM, Press("Enter"), SAVED)
    assert guard.refusal(FORM, Click(4)) == "No."


@pytest.mark.parametrize(
    ("part", "holds"),
    [("/add/", True), ("/visit/add", True), ("?for={who}", True), ("visit", True), ("/vis", False), ("/visit?", False)],
)
def test_a_part_of_an_address_can_begin_or_end_with_a_mark(part, holds):
    screen = Screen("/clinic/visit/add/?for=Ann%20(Lee)", "", "")
    assert bool(checker(f'when.url = "{part}"').refusal(screen, Wait())) == holds


def test_enter_in_a_search_field_is_not_taken_for_a_click_on_a_row():
    guard = checker('when = { control = "Open" }\nrequire = { row = "{who}" }')
    screen = replace(LIST, controls=(*LIST.controls, Control(3, "searchbox", "Find")))
    assert guard.refusal(screen, Press("Enter")) != ""
    guard.note_action(screen, Type(3, "Ann"), screen)
    assert guard.refusal(screen, Press("Enter")) == ""


def test_a_guard_applies_only_to_instructions_that_give_its_values():
    found = guards(f'{VALUES}[guard]\nmessage = "Due {{due}}."\nwhen.do = "wait"')
    assert GuardChecker(found, TASK).refusal(FORM, Wait()) == ""
    assert GuardChecker(found, "It is due Monday").refusal(FORM, Wait()) == "Due Monday."
    assert "guard 1 never applies" in next(idle_guards(found, [TASK]))
    assert list(idle_guards(found, [TASK, "due now"])) == []


def test_actions_that_are_not_listed_are_neither_offered_nor_taken():
    found = guards('actions = ["wait"]')
    assert Briefing(TASK, Harness({}), allowed=found.actions).actions == [Wait, Done]
    assert GuardChecker(found, TASK).refusal(FORM, Click(4)) == "The only actions that you may take are wait, done."
    assert GuardChecker(found, TASK).refusal(FORM, Click(4), in_procedure=True) == ""
    with pytest.raises(InputError, match="has `call`, and there is no procedure"):
        guards('actions = ["call"]')


def test_a_pattern_that_backtracking_would_never_finish_is_answered():
    guard = checker("when = { screen = { pattern = '^(a+)+$' } }")
    assert guard.refusal(Screen("", "", "a" * 100_000 + "!"), Wait()) == ""
    assert guard.refusal(Screen("", "", "a" * 100_000), Wait()) == "No."


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("", "guard 1: it needs the key when"),
        ("when = {}", "when is empty"),
        ('when = { contol = "Save" }', "unknown key 'contol' (did you mean control?)"),
        ('when.not.any = [{ scren = "x" }]', "when.not.any: unknown key 'scren'"),
        ('when.shows = { label = "x" }', "when.shows: unknown key 'label'"),
        ('when.do = "clik"', "no action 'clik' (did you mean click?)"),
        ('when.row = "{whom}"', "a value for {whom} (did you mean who?)"),
        ('when.row = ""', "every text contains that"),
        ("when.row = []", "when.row is empty"),
        ("when.row = 3", "when.row: expected text"),
        ('when.row = { equals = "a", pattern = "b" }', "give exactly one of equals, pattern"),
        ("when.row = { pattern = 'a(?!b)' }", "has no look-around"),
        (f"when.row = {{ pattern = '{'a' * 2001}' }}", "can have 2,000 characters"),
        ('when.since.do = "click"', "`since` limits `earlier`"),
        ('when.earlier.not.earlier.do = "click"', "`earlier` cannot stand inside"),
        (f'when{".not" * 9}.do = "click"', "nested 8 deep"),
        ("when = { do = click }", "line 4"),
        ('when.do = "wait"\nactions = ["wait"]', "move it above the first [[guard]]"),
        ('when = { do = "click", value = "Save" }', "can never hold, since click has no value"),
        ('when.earlier = { do = ["press", "done"], control = "Save" }', "press or done acts on no control"),
        ('when = { do = "done", value = "save" }', "the value of done is saved or stopped"),
        ('when = { do = "call", value = "bil" }', "names no procedure; the harness has bill"),
        ('when.arguments.who = "Ann"', "no call of bill has who"),
        ('when = { do = "type", arguments.to = "Ann" }', "only a call has arguments"),
        ('when.do = "wait"\n' + '[[guard]]\nmessage = "x"\n' * 200, "the limit is 200"),
    ],
    ids=range(25),
)
def test_a_mistake_is_named_with_its_place(rule, cause):
    with pytest.raises(InputError, match=r"^guards\.toml") as error:
        checker(rule)
    assert cause in str(error.value)
