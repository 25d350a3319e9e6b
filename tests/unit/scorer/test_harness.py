import pytest

from readproof.common.errors import InputError
from readproof.journal.harness import MAX_FILE_CHARACTERS, Harness

FILES = {
    "AGENTS.md": "One.\n\nUse the dates skill.\n",
    "skills/dates/SKILL.md": "Two.\n",
    "skills/date/SKILL.md": "Three.\n",
}


def test_a_harness_saved_on_windows_is_the_same_harness(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(
            ("\ufeff\n" + text.replace("\n\n", "\n\n\n") + "\n").replace("\n", "\r\n").encode()
        )
    assert Harness.read(tmp_path) == Harness(FILES)


def test_an_agent_is_told_only_the_skills_that_are_named():
    assert Harness(FILES).text == "One.\n\nUse the dates skill.\n\n## Skill: dates\n\nTwo.\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [("Hi".encode("utf-16"), "not UTF-8"), (b"x" * (MAX_FILE_CHARACTERS + 1), "longer than the limit")],
    ids=["utf-16", "huge"],
)
def test_a_file_that_cannot_be_a_harness_is_refused(tmp_path, content, cause):
    (tmp_path / "AGENTS.md").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        Harness.read(tmp_path)
