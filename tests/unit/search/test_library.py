"""The library of lessons, after a person has edited it."""

import pytest

from readproof.common.errors import InputError
from readproof.orchestrator.search.propose.library import Lesson, add_lesson


def test_old_mac_line_ends_are_refused_and_not_cut_off_as_a_torn_line(tmp_path):
    file = tmp_path / "library.jsonl"
    for source in "ab":
        add_lesson(file, source, "screen", "model", Lesson("cue", source))
    file.write_bytes(edited := file.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(InputError, match="line 1 is not a lesson"):
        add_lesson(file, "c", "screen", "model", Lesson("cue", "c"))
    assert file.read_bytes() == edited
