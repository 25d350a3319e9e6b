"""The library of lessons, after a person has edited it."""

import json

import pytest
from msgspec.structs import asdict, replace

from readproof.common.errors import InputError
from readproof.orchestrator.search.propose.library import Lesson, Subject, add_lesson, read_lessons


def test_old_mac_line_ends_are_refused_and_not_cut_off_as_a_torn_line(tmp_path):
    file = tmp_path / "library.jsonl"
    for source in "ab":
        add_lesson(file, source, "screen", "model", Lesson("cue", source))
    file.write_bytes(edited := file.read_bytes().replace(b"\n", b"\r"))
    with pytest.raises(InputError, match="line 1 is not a lesson"):
        add_lesson(file, "c", "screen", "model", Lesson("cue", "c"))
    assert file.read_bytes() == edited


def test_a_lesson_is_shown_only_for_its_own_app_agent_and_model(tmp_path):
    file, ours = tmp_path / "library.jsonl", Subject("app", "model", "openai/a")
    for cue, subject in {"ours": ours, **{key: replace(ours, **{key: "other"}) for key in asdict(ours)}}.items():
        add_lesson(file, cue, "screen", "model", Lesson(cue, "text"), subject)
    for search, app in (("same", "app"), ("foreign", "other"), ("deleted", None)):
        line = {"format": 1, "source": f"{search}/r1", "evidence": "screen", "proposer": "model"}
        file.write_text(file.read_text() + json.dumps(line | {"cue": search, "lesson": "text"}) + "\n")
        if app:
            settings = {"app": app, "agent": {"name": "model", "options": {"model": "openai/a"}}}
            (tmp_path / search).mkdir()
            (tmp_path / search / "search.json").write_text(json.dumps({"settings": settings}))
    assert [lesson.cue for lesson in read_lessons(file, "screen", "command", ours)] == ["ours", "same", "deleted"]
