"""What a search's models are told. Stored replies are found by this text, so a change makes a resume pay again."""

from collections.abc import Iterable
from typing import Any

from readproof.journal.steps import Back, Click, Done, Press, Scroll, Select, Type, Wait
from readproof.orchestrator.search.propose.validation import MAX_GROWTH
from readproof.workers.agents.prompt import action_help, object_schema

# Later actions are left out, so that searches which were begun before there were any still find their replies.
SURFACE = f"""\
An agent carries out tasks in an app. Its standing instructions are a harness: AGENTS.md, and any \
skills/<name>/SKILL.md whose name AGENTS.md mentions.

On each turn the agent sees its harness, the task, its own earlier steps, and the current screen as text with \
numbered controls. It sees nothing else. It has no database, API, shell or script, it keeps no memory between \
tasks, and it is never told whether it was right. It can do only this:
{action_help((Click, Type, Select, Press, Scroll, Back, Wait, Done))}

Lines marked [STORE], if there are any, show what was really saved. Only you see them. Turn them into things that \
the agent can check on the screen."""

# The forms below have no sample words, since a weak model copies them.
PROPOSAL_FORM = """\
{"notes": "...", "files": [{"path": "AGENTS.md", "text": "..."}]}. The notes say what you changed and why. A text is \
the whole file, with what you keep. Files that you leave out stay as they are, and an empty text deletes a skill."""

_EDITING = f"""\
Write rules that hold for other cases: quote no name, date or note from a task. Keep what works, and add at most \
{MAX_GROWTH:,} characters. Reply with one JSON object: {PROPOSAL_FORM}"""

MISSIONS = {
    "general": "Improve how the agent works: its procedure, what it checks, how it recovers and when it reports.",
    "domain": "Improve what the agent knows: what a careful person in this job would watch for in this app.",
    "compose": "Several edits were tried. Compose one harness that keeps those that helped and drops the rest.",
}

PROPOSER = {focus: f"{SURFACE}\n\n{mission}\n\n{_EDITING}" for focus, mission in MISSIONS.items()}

SELECTOR = f"""\
{SURFACE}

You are shown what the agent did under several harnesses. Choose the one under which it did the tasks best. \
Reply with one JSON object: {{"why": "...", "choice": "..."}}, where the choice is a letter."""

REFLECTOR = f"""\
{SURFACE}

You are shown edits to a harness and what the agent did under each. Draw one lesson for whoever edits a harness \
next, quoting no name, date or note from a task. Reply with one JSON object: {{"cue": "...", "lesson": "..."}}. \
The cue says when it applies, and the lesson what to do or to avoid."""

_TEXT: dict[str, Any] = {"type": "string"}

PROPOSAL_SCHEMA = object_schema(
    {"notes": _TEXT, "files": {"type": "array", "items": object_schema({"path": _TEXT, "text": _TEXT})}}
)
LESSON_SCHEMA = object_schema({"cue": _TEXT, "lesson": _TEXT})


def choice_schema(letters: Iterable[str]) -> dict[str, Any]:
    return object_schema({"why": _TEXT, "choice": _TEXT | {"enum": list(letters)}})
