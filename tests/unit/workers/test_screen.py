from readproof.journal.screen import Control, Screen, render


def test_a_row_is_given_once_and_only_whole_ones_are_left_out():
    controls = (
        Control(1, "link", "Open", context="Ann | 1 | Open"),
        Control(2, "link", "Open", context="Bo | 2 | Open"),
        Control(3, "link", "Open", context="Cy | 3"),
        Control(4, "radio", "Red", context="Colour"),
    )
    text = "Name | Number\nAnn | 1 | Open\nBo | 2 | Open\nCy | 3 | Open\nColour"
    shown = render(Screen("", "", text, controls)).partition("\n\nControls:")[0]
    assert shown == "Name | Number\n(2 rows, given under Controls)\nCy | 3 | Open\nColour"
