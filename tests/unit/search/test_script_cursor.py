"""The replay agent's cursor, and retracing a rollout with it."""

from pathlib import Path

import pytest

from readproof import workers
from readproof.journal.outcomes import Outcome
from readproof.journal.screen import MORE_BELOW, STILL_LOADING, Control, Screen
from readproof.journal.steps import Click, Scroll, Step, Wait
from readproof.orchestrator.repair.runner import retrace
from readproof.orchestrator.runner.results import RolloutResult
from readproof.workers.agents.replay import MOST_WAITS, ScriptCursor, ScriptHalt, ScriptStep, filled

SCRIPT = (ScriptStep(click="Open"), ScriptStep(see="Ready"), ScriptStep(click="Save"))


def screen(button, **more):
    return Screen("/", "Page", "Ready", (Control(1, "button", button),), **more)


def test_it_scrolls_and_waits_for_a_control_before_it_halts():
    cursor = ScriptCursor(SCRIPT)
    assert cursor.advance(screen("Other", note=MORE_BELOW)).action == Scroll("down")
    assert cursor.advance(screen("Open")).action == Click(1)
    for _ in range(MOST_WAITS):
        assert cursor.advance(screen("Other", note=STILL_LOADING)).action == Wait()
    with pytest.raises(ScriptHalt, match=r"halted at step 3: there is no control 'Save'.*still loading"):
        cursor.advance(screen("Other", note=STILL_LOADING))


def test_the_browser_writes_the_notes_that_the_cursor_knows():
    (source,) = Path(workers.__file__).parent.rglob("observe.js")
    assert MORE_BELOW in source.read_text()
    assert STILL_LOADING in source.read_text()


@pytest.mark.parametrize(
    ("screens", "numbers", "halted_at"),
    [
        ([screen("Other", note=MORE_BELOW), screen("Open"), screen("Save"), screen("Other")], [0, 1, 3, 0], None),
        ([screen("Open"), screen("Other")], [1, 0], 3),
        ([screen("Open"), screen("Save", error="it is covered")], [1, 0], 1),
    ],
    ids=["to the end", "a control is missing", "an action failed"],
)
def test_a_rollout_is_retraced_from_its_screens_alone(screens, numbers, halted_at):
    steps = tuple(Step(number, shown, None, "", 0) for number, shown in enumerate(screens, 1))
    found_numbers, found_halt = retrace(SCRIPT, {}, RolloutResult("t", 0, Outcome.UNFINISHED, "FAIL", 0, steps=steps))
    assert found_numbers == numbers
    assert found_halt == halted_at


def test_where_labels_differ_in_braces_the_hint_is_to_double_them():
    links = Screen("/", "Page", "", (Control(1, "link", "{1} Open"), Control(2, "link", "{2} Open")))
    with pytest.raises(ScriptHalt, match=r"needs the whole label: .*double each brace"):
        ScriptCursor(SCRIPT).advance(links)
    assert ScriptCursor(filled((ScriptStep(click="{{2}} Open"),), {}, "")).advance(links).action == Click(2)


def test_a_label_from_a_word_processor_finds_its_control():
    step = ScriptStep(click="Zoe\u0308\u2019s\xa0chart \u2013 open")
    assert ScriptCursor([step]).advance(screen("Zo\xeb's chart - Open")).action == Click(1)


def test_a_click_is_for_the_button_where_a_field_has_the_same_label():
    form = Screen("/", "Page", "", (Control(1, "textbox", "Login"), Control(2, "button", "Login")))
    assert ScriptCursor([ScriptStep(click="Login")]).advance(form).action == Click(2)
