"""How a script's step finds its control."""

import pytest

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Drag, Select, Type, Upload
from readproof.workers.agents.replay import ScriptCursor, ScriptHalt, ScriptStep

CONTROLS = (
    Control(1, "file", "File"),
    Control(2, "textbox", "Description of the file"),
    Control(3, "link", "Body"),
    Control(4, "combobox", "Tags"),
    Control(5, "searchbox", "Tags"),
    Control(6, "draggable", "Card", context="North"),
    Control(7, "draggable", "Card", context="South"),
    Control(8, "dropzone", "Done"),
)


def action(**step):
    return ScriptCursor([ScriptStep(**step)]).advance(Screen("/", "Page", "", CONTROLS)).action


def test_each_verb_takes_the_control_of_its_kind():
    assert action(type="x", into="Tags") == Type(5, "x")
    assert action(select="x", among="Tags") == Select(4, "x")
    assert action(upload="scans/a.pdf", into="File") == Upload(1, "a.pdf")
    assert action(type="x", into="Description") == Type(2, "x")
    assert action(drag="Card", within="South", to="Done") == Drag(7, 8)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"type": "x", "into": "File"}, r'control 1 \(file "File"\) does not take text'),
        ({"type": "x", "into": "Body"}, r'control 3 \(link "Body"\) does not take text'),
        ({"select": "x", "among": "Body"}, r'\(link "Body"\) does not offer options'),
        ({"upload": "a", "into": "Tags"}, r'\(combobox "Tags"\) does not take a file'),
        ({"click": "Body", "role": "button"}, "does not have the role button"),
        ({"drag": "Card", "to": "Done"}, "2 controls are 'Card'"),
    ],
)
def test_a_label_that_fits_no_one_control_of_that_kind_halts_it(step, cause):
    with pytest.raises(ScriptHalt, match=cause):
        action(**step)
