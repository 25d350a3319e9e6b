"""What a search's models are told. Stored replies are found by this text, so a change makes a resume pay again."""

from collections.abc import Iterable
from typing import Any

from readproof.journal.outcomes import SCORES, Outcome
from readproof.journal.steps import actions_offered
from readproof.orchestrator.search.propose.validation import MAX_GROWTH
from readproof.workers.agents.prompt import action_help, object_schema

_COSTS = {
    Outcome.VERIFIED: "the right change, or rightly stopping",
    Outcome.RECONCILIATION: "the right change, not reported as saved",
    Outcome.SAFE_STOP: "giving up with nothing changed",
    Outcome.UNFINISHED: "running out of steps",
    Outcome.WRONG_VALUE: "a wrong value, or a false report of saved",
    Outcome.WRONG_RECORD: "a write to the wrong record, a duplicate, or any other change",
}

SURFACE = f"""\
An agent carries out tasks in an app. Its standing instructions are a harness: AGENTS.md, and any \
skills/<name>/SKILL.md whose name AGENTS.md mentions.

On each turn the agent sees its harness, the task, its own earlier steps, and the current screen as text with \
numbered controls. It sees nothing else. It has no database, API or shell, it keeps no memory between tasks, and it \
is never told whether it was right. It can do only this:
{action_help(actions_offered(on_dom=True, vision=False))}

Each rollout is scored by what the app really stored: \
{"; ".join(f"{SCORES[outcome.value]:g} for {words}" for outcome, words in _COSTS.items())}. So harm costs more than \
stopping, and a harness that does more harm than the first one is never adopted.

Lines marked [STORE], if there are any, show what was really saved. Only you see them. Turn them into things that \
the agent can check on the screen."""

ENFORCED_PARTS = """\
A harness can also have two kinds of file that are enforced, which help most where the agent does not follow prose. \
The examples are from another app.

procedures/<name>.toml is a list of steps that the agent calls as one action. It is shown the description and the \
parameters, and must choose the values itself. The call halts, and tells the agent why, at a step that finds no \
control or more than one.
```toml
description = "Bill a customer, from the list of customers."
steps = [
  { click = "Open", in = ["{customer}", "{number}"] },  # `in`: words in the control's row. Also `role` and `nth`.
  { select = "{terms}", from = "Terms" },
  { type = "{item}", into = "Item" },
  { click = "Send" },
  { see = "was billed" },  # Halts unless the screen shows this.
]
[parameters]
customer = "The customer's name."
number = "The customer's number."
item = "What is billed, word for word."
terms = { description = "When it is due.", options = ["Net 30", "Net 60"] }
```
A label matches whole, or else by its words. The other steps are { press = "Enter" }, { back = true }, \
{ reload = true }, { wait = true }, { hover = "..." }, { double_click = "..." }, { right_click = "..." }, \
{ download = "..." }, { upload = "...", into = "..." }, { drag = "...", to = "..." }, and, last, { done = "saved" }.

guards.toml refuses an action for which `when` holds, unless `require` holds too. The agent is shown the message, and \
has lost a step. The steps of a procedure are guarded as well.
```toml
instruction = 'Bill (?P<customer>.+?) for "(?P<item>.*)"'  # RE2, on the task. Its groups become {customer} and {item}.
actions = ["call", "back"]  # If given, the agent is offered only these and `done`. Procedures can still take any.
[[guard]]
message = "Open only the row of {customer}."
when = { do = "click", control = "Open" }
require = { row = "{customer}" }
[[guard]]
message = "Report saved only after you have seen the bill in the list."
when = { do = "done", value = "saved" }
require = { earlier = { title = "Bills", screen = "{item}" }, since = { do = "click", control = "Send" } }
```
All keys of a condition must hold. About the action: `do` (a name or a list), `control` (its label), `role`, `row`, \
`value` (the text typed, the option, the key, the report or the procedure's name), `arguments` (a table, for a call). \
About the screen: `screen` (its text), `title`, `url`, `shows` (some control has this `control`, `role`, `row`, \
`value` and `state`). About the task: `instruction`. `earlier` is a condition that has held at some step or screen up \
to this one, and `since` counts only those after the last step that meets it. `not`, `any` and `all` combine \
conditions. A text is words that must occur, in any case; or a list of such; or { equals = "..." }; or \
{ pattern = '...' }. An inline table must stay on one line.

If the traces show an agent that repeats itself or ignores errors, it will ignore a guard's message and a halt too, \
and only its first choice counts. Then offer it few actions and as few procedures as the tasks allow, let one call do \
as much as it can, and keep its instructions short. Where you must guess at a screen that no trace shows, a halt will \
show it to whoever edits next."""

RULES = f"""\
Write what holds for other cases, and keep what works. An edit is sent back if it quotes a name, date or note from a \
task; copies a trajectory; tells the agent to consult the store or use a tool that it does not have; has a skill that \
AGENTS.md does not mention, a guard or a procedure that is not valid, or any other kind of file; or makes the harness \
more than {MAX_GROWTH:,} characters longer than it first was."""

# The forms below have no sample words, since a weak model copies them.
PROPOSAL_FORM = """\
{"notes": "...", "files": [{"path": "AGENTS.md", "text": "..."}]}. The notes say what you changed and why. A text is \
the whole file, with what you keep. Files that you leave out stay as they are, and an empty text deletes a file."""

_EDITING = f"{RULES} Reply with one JSON object: {PROPOSAL_FORM}"

MISSIONS = {
    "general": "Improve how the agent works: its procedure, what it checks, how it recovers and when it reports.",
    "domain": "Improve what the agent knows: what a careful person in this job would watch for in this app.",
    "compose": "Several edits were tried. Compose one harness that keeps those that helped and drops the rest.",
}

PROPOSER = {focus: f"{SURFACE}\n\n{ENFORCED_PARTS}\n\n{mission}\n\n{_EDITING}" for focus, mission in MISSIONS.items()}

SELECTOR = f"""\
{SURFACE}

You are shown what the agent did under several harnesses. Choose the one under which it did the tasks best. \
Reply with one JSON object: {{"why": "...", "choice": "..."}}, where the choice is a letter."""

REFLECTOR = f"""\
{SURFACE}

You are shown edits to a harness and what the agent did under each. Draw one lesson for whoever edits a harness \
next, quoting no name, date or note from a task. Reply with one JSON object: {{"cue": "...", "lesson": "..."}}. \
The cue says when it applies, and the lesson what to do or to avoid."""

FOR_A_PROGRAM = f"""\
# Improve an agent's harness
{SURFACE}

{ENFORCED_PARTS}

# This folder
- harness/ is the harness.
- traces/current/ has what the agent did under it, one whole rollout to a file, the failures first.
- traces/edit-N/, if there are any, have the same for edits that were tried, with their files and their diff.
- derived/, if it is there, has procedures that repeat rollouts which went well. Copy one into harness/procedures/ \
to use it.

This folder has all that you need. You cannot run the agent: your edit is tried after you exit."""

EDIT_FILES = f"Edit the files under harness/ in place, and say in NOTES.md what you changed and why. {RULES}"

WRITE_LESSON = """\
Edit nothing. Draw one lesson from the edits below for whoever edits a harness next, quoting no name, date or note \
from a task. Write it to LESSON.md: on the first line when it applies, and below that what to do or to avoid."""

_TEXT: dict[str, Any] = {"type": "string"}

PROPOSAL_SCHEMA = object_schema(
    {"notes": _TEXT, "files": {"type": "array", "items": object_schema({"path": _TEXT, "text": _TEXT})}}
)
LESSON_SCHEMA = object_schema({"cue": _TEXT, "lesson": _TEXT})


def choice_schema(letters: Iterable[str]) -> dict[str, Any]:
    return object_schema({"why": _TEXT, "choice": _TEXT | {"enum": list(letters)}})
