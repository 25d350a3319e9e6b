from typing import get_args

import pytest

from readproof.journal.steps import Action
from readproof.workers.agents.prompt import parse_reply


@pytest.mark.parametrize(("reply", "cut_off"), [('{"a": "lo', True), ('{"a": 1, \n', True), ('{"a" 1}', False)])
def test_a_reply_that_was_cut_off_is_told_from_a_malformed_one(reply, cut_off):
    with pytest.raises(ValueError) as refusal:
        parse_reply(reply, dict)
    assert ("be briefer" in str(refusal.value)) == cut_off


def test_each_action_is_stored_under_its_fixed_tag():
    tags = [action.__struct_config__.tag for action in get_args(Action)]
    assert " ".join(tags) == (
        "click type select press scroll back reload wait point double_click right_click hover drag upload download done"
        " call"
    )
