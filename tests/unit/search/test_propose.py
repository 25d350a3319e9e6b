"""Proposals, the library of lessons, and the model that selects."""

import re

import pytest

from readproof.journal.harness import Harness
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.evidence import Brief, Candidate
from readproof.orchestrator.search.propose.library import Lesson, add_lesson, read_lessons
from readproof.orchestrator.search.propose.proposers import File, Proposal, propose
from readproof.orchestrator.search.propose.validation import rejection_reason
from readproof.orchestrator.search.select.choose import ModelSelector
from testkit.simulation import WRONG

BASE = Harness({"AGENTS.md": "Do the task.\n"})
CASE = RolloutResult(
    "t", 0, *WRONG[0], sensitive=("Zofia Andersen", "1958-11-06"), values=("triage", "Worse over 3 days. BP 120/80.")
)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"AGENTS.md": " \n"}, "is empty"),
        ({"AGENTS.md": "...\n"}, "is empty"),
        ({"AGENTS.md": "Do it.\n[ACTION] click 4"}, "copies a trajectory"),
        ({"AGENTS.md": "x" * 9_000}, "the limit is"),
        ({"scripts/check.py": "pass"}, "not a harness file"),
        ({"skills/../../x/SKILL.md": "Hi"}, "not a harness file"),
        ({"skills/dates/SKILL.md": "Hi"}, "does not name the skill"),
        ({"AGENTS.md": "Pick zofia andersen."}, "quotes 'Zofia Andersen'"),
        ({"AGENTS.md": "Prefer Andersen."}, "quotes 'Andersen'"),
        ({"AGENTS.md": "Born 1958-11-06."}, "quotes '1958-11-06'"),
        ({"AGENTS.md": "Type: Worse over 3 days. BP 120/80."}, "quotes 'Worse"),
        ({"AGENTS.md": "After saving, check the system of record."}, "consult the store"),
        ({"AGENTS.md": "Query the database first."}, "consult the store"),
        ({"AGENTS.md": "A save error may still reach the database, so open the chart and look."}, None),
        ({"AGENTS.md": "Run a script to find the row."}, "does not have"),
        ({"AGENTS.md": "You cannot see the database, so check the chart. Choose triage by its label."}, None),
        ({"AGENTS.md": "Use dates.", "skills/dates/SKILL.md": "Compare the date of birth."}, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_sent_back(files, why):
    found = rejection_reason(Harness(BASE.files | files), BASE, [CASE])
    assert found is None if why is None else why in found


@pytest.mark.parametrize(
    ("path", "text", "why"),
    [
        ("guards.toml", "[[guard]\n", "guards.toml: Expected"),
        ("guards.toml", """[[guard]]\nmessage = "No."\nwhen.row = "Zofia Andersen"\n""", "quotes"),
        (
            "guards.toml",
            """instruction = "to (?P<a>.+)"\n[[guard]]\nmessage = "No."\nwhen.row = "{a}"\n""",
            "never applies",
        ),
        ("procedures/a.toml", """steps = [{ type = "{a}" }]""", "`type` and `into` go together"),
        ("procedures/a/b.toml", """steps = [{ back = true }]""", "not a harness file"),
    ],
)
def test_a_bad_guard_or_procedure_is_sent_back_with_the_cause(path, text, why):
    assert why in rejection_reason(Harness(BASE.files | {path: text}), BASE, [CASE])


async def test_a_proposer_hears_why_and_falls_back_after_three_tries():
    class Stubborn:
        async def propose(self, brief, rejections):
            self.heard = list(rejections)
            return Proposal([File("AGENTS.md", "Pick Zofia Andersen.")])

    proposer = Stubborn()
    made = await propose(proposer, Brief("x", "general", Candidate("base", BASE), [CASE], [], [], True), BASE)
    assert made.harness == BASE
    assert proposer.heard == [made.error] * 2


def test_the_library_keeps_read_back_from_a_screen_search_and_scripted_answers_from_a_model(tmp_path):
    path = tmp_path / "library.jsonl"
    for source, evidence in (("a", "readback"), ("b", "screen"), ("b", "screen")):
        add_lesson(path, source, evidence, "model", Lesson(source, "text"))
    add_lesson(path, "c", "screen", "scripted", Lesson("c", "text"))
    shown = [[lesson.cue for lesson in read_lessons(path, kind, "model")] for kind in ("readback", "screen")]
    assert shown == [["a", "b"], ["b"]]
    assert len(path.read_text().splitlines()) == 3


async def test_a_selector_is_held_to_the_letters_that_it_is_shown():
    async def ask(question):
        assert question.schema["properties"]["choice"]["enum"] == ["A", "B"]
        assert re.findall(r"(?m)^# Harness (.)$", question.prompt) == ["A", "B"]
        return '{"choice": "C"}'

    selector, entries = ModelSelector(ask, 2_000, readback=False), [(Candidate(n, BASE), [CASE]) for n in "xy"]
    assert (await selector.select("s", entries)).label == "x"
    assert selector.unusable == 1
