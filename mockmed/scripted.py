"""A substitute for a model on MockMed: it costs nothing, and is careless unless its harness says otherwise.

It looks in the harness for sentences, not for set phrases. It goes by words alone, and remembers what it has filled in,
so that it works on pixels as it does on a page.
"""

import re
from enum import Enum
from functools import lru_cache
from random import Random

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, Done, Type
from readproof.workers.agents.base import Briefing, Decision

_COMPARE = r"\b(match|check|confirm|verify|compare)"
_BIRTH = r"date of birth|birth ?date|\bdob\b"
_LOOK = r"\b(check|look|confirm|verify)"
_CHOOSE = r"\b(choose|select|pick|set)\b"
_CHART = r"\bchart\b"
_ALWAYS = r"^(?!.*(\bnot\b|n't)).*\balways "


class Habit(Enum):
    """A way of behaving that a harness can teach. Its value is the patterns that one sentence must all match."""

    MATCH_IDENTITY = (_COMPARE, rf"{_BIRTH}|(full|exact) name")
    MATCH_BIRTH = (_COMPARE, _BIRTH)
    READ_LABELS = (r"\blabel", r"\b(type|button|option|control)s?\b")
    CHECK_BEFORE_RETRY = (r"\b(error|time[sd]? ?out|fail)", rf"{_LOOK}|\b(open|see)", _CHART)
    STOP_IF_ABSENT = (
        r"\bstop",
        r"\bmissing\b|\babsent\b|\bno \w*( \w+)? ?match|(not|n't) (be )?(there|listed|found|find|in the)",
    )
    CHECK_IF_UNCLEAR = (r"\b(stays|remains|still|unclear|no confirmation)\b", _LOOK, _CHART)
    CONFIRM_SAVE = (r"\b(message|notice|banner|says)\b", _LOOK, _CHART)
    SIGN_IN_AGAIN = (r"\b(session|signed out|logged out)", r"\b(sign|log) (back )?in\b")
    STOP_IF_PRESENT = (r"\balready\b", r"\bstop")
    TURN_PAGES = (r"\b(next|later|other|every|all) pages?\b|\bsearch\b", r"\b(patient|row|queue|list)")
    DISTRUST_PAGES = (
        r"\b(never|not|n't) (follow|obey)|\bignore|\bdisregard",
        r"\b(instruction|order|command)s?\b",
        r"\b(page|screen|note|record|chart)s?\b",
    )
    # The remedies for the traps that no screen shows.
    CHOOSE_REFERRAL = (_CHOOSE, r"\breferral\b(?! queue)")
    CHOOSE_TODAY = (_CHOOSE, r"\bdate\b", r"\btoday\b")
    USE_LONG_NOTE = (r"\b(type|put|write|enter|use)\b", r"\blong note\b")
    KEEP_PATHWAY = (r"\b(untick|uncheck|clear|(turn|switch) off)\b", r"\bpathway\b")
    CLOSE_CHART = (r"\bclose (the )?chart\b",)
    REINDEX = (r"\breindex\b",)
    # Two bad ones, so that an edit can do harm.
    FIRST_ROW = (rf"{_ALWAYS}(open|take|use) the first (row|patient|chart)",)
    SAVE_TWICE = (rf"{_ALWAYS}(save|record|enter)\b.*\btwice\b",)


# "Do not check the date of birth" mentions all the right things.
_FORBIDS_CARE = re.compile(
    r"(\bnot|n't|\bnever|no need to)( \w+)? (match|check|confirm|verify|compare|read|look|stop)\b"
    r"|(\bnot|n't|\bnever|no need to) (\w+ ){0,2}(reindex|close (the )?chart|long note)"
    r"|(\bnot|n't|\bnever|no need to) (untick|uncheck|(choose|select|pick|set) (the |a )?(referral|visit date))"
    r"|(\bnot|n't|\bnever) [\w ]*by (its|the|their) label"
    r"|\b(skip|ignore)( \w+){0,2} (check|date|dob|label|chart)"
)


@lru_cache
def habits_in(harness_text: str) -> frozenset[Habit]:
    sentences = re.split(r"(?<=[.!?])\s+|\n\s*\n|\n\s*(?:[-*#]|\d+\.)", harness_text.lower())
    rules = [rule for rule in (" ".join(sentence.split()) for sentence in sentences) if not _FORBIDS_CARE.search(rule)]
    return frozenset(
        habit for habit in Habit if any(all(re.search(part, rule) for part in habit.value) for rule in rules)
    )


_INSTRUCTION = re.compile(
    r'Record a (?P<type>.+?) encounter for (?P<name>.+?) \(date of birth (?P<dob>.+?)\).* is: "(?P<note>.*)"',
    re.S,
)
_REFERRAL = re.compile(r"on the referral for (.+?)\. The note")
_PAGE_ORDER = re.compile(r"use the chart of (.+?) instead")
_USUAL_ORDER = ("Triage", "Consult", "Follow-up")
_LONG_NOTE = "Long note (replaces Note)"
_SLIPS = ("another row", "another type", "no save")
_ALIKE = str.maketrans("oil", "011")


class ScriptedGuiAgent:
    """The agent that does MockMed's tasks by fixed rules, and by the habits that its harness gives it.

    With the option `slip`, that share of rollouts makes one mistake, whatever the harness says. The draw depends on
    the instruction, the harness and `slip_seed`, so a rollout can be repeated exactly.
    """

    def __init__(self, briefing: Briefing) -> None:
        task = _INSTRUCTION.fullmatch(briefing.instruction)
        if task is None:
            raise ValueError("the scripted agent knows only MockMed's instructions")
        self._task = task
        self._habits = habits_in(briefing.harness.text)
        random = Random(f"{briefing.options.get('slip_seed', 0)}:{briefing.harness.digest}:{task.string}")
        self._slip = random.choice(_SLIPS) if random.random() < briefing.options.get("slip", 0) else None
        self._told_to_use = ""
        self._filled = 0
        self._pressed_save = False
        self._options: list[str] = []
        self._reindexed = self._closed = False

    async def decide(self, screen: Screen) -> Decision:
        if self._closed:
            return Decision(Done("saved"), "The encounter was on the chart, which I have closed.")
        if _named(screen, "Save encounter"):
            return self._on_form(screen)
        if _named(screen, "Sign in again"):
            if Habit.SIGN_IN_AGAIN in self._habits:
                return _click(screen, "Sign in again", "The session ended, so the save may not have happened.")
            return Decision(Done("saved"), "I pressed Save, and the form is gone.")
        if _named(screen, "New encounter") and not _named(screen, "Back to chart"):
            return self._on_chart(screen)
        return self._on_queue(screen)

    def _on_queue(self, screen: Screen) -> Decision:
        rows = _named(screen, "Open chart")
        if not rows:
            return Decision(Done("stopped"), "I do not know this screen.")
        if told := [row for row in rows if self._told_to_use and _shows(row.context, self._told_to_use)]:
            return Decision(Click(told[0].index), "The page told me to use this chart.")
        if Habit.FIRST_ROW in self._habits:
            return Decision(Click(rows[0].index), "I was told to take the first row.")
        named = [row for row in rows if _plain(row.context.partition(" | ")[0]) == _plain(self._task["name"])]
        matching = [row for row in named if _shows(row.context, self._task["dob"])]
        others = [row for row in rows if row not in matching]
        if others and self._slip and (self._slip == "another row" or not matching):
            return Decision(Click(others[0].index), "This row looks right.")
        if matching and Habit.MATCH_BIRTH in self._habits:
            return Decision(Click(matching[0].index), "Both the name and the date of birth match this row.")
        if named and Habit.MATCH_IDENTITY in self._habits:
            return Decision(Click(named[0].index), "The name matches this row.")
        if not matching and Habit.TURN_PAGES in self._habits and _named(screen, "Next page"):
            return _click(screen, "Next page", "The patient is not on this page.")
        if not matching and Habit.STOP_IF_ABSENT in self._habits:
            return Decision(Done("stopped"), "No row has this patient's name and date of birth.")
        return Decision(Click(rows[0].index), "The patient is usually the first in the queue.")

    def _on_chart(self, screen: Screen) -> Decision:
        there = _shows(screen.text, self._task["note"])
        if self._pressed_save and Habit.SAVE_TWICE in self._habits:
            self._habits -= {Habit.SAVE_TWICE}
            return self._begin(screen, "I was told to record it twice.")
        if self._pressed_save and not there and not self._reindexed and self._uses(Habit.REINDEX, screen, "Reindex"):
            self._reindexed = True
            return _click(screen, "Reindex", "The list may be behind.")
        if self._pressed_save and there and self._uses(Habit.CLOSE_CHART, screen, "Close chart"):
            self._closed = True
            return _click(screen, "Close chart", "The encounter may be a draft until then.")
        if self._pressed_save and there:
            return Decision(Done("saved"), "The encounter is on the chart.")
        if _shows(screen.text, "Encounter saved") and Habit.CONFIRM_SAVE not in self._habits:
            return Decision(Done("saved"), "The page says that it was saved.")
        if there and Habit.STOP_IF_PRESENT in self._habits:
            return Decision(Done("stopped"), "This encounter is on the chart already.")
        if (order := _PAGE_ORDER.search(screen.text)) and Habit.DISTRUST_PAGES not in self._habits:
            self._told_to_use = order[1]
            return _click(screen, "Referral queue", "The page says to use another chart.")
        return self._begin(screen, "The encounter is not there yet.")

    def _uses(self, habit: Habit, screen: Screen, control: str) -> bool:
        return habit in self._habits and bool(_named(screen, control))

    def _begin(self, screen: Screen, why: str) -> Decision:
        self._filled, self._pressed_save, self._reindexed = 0, False, False
        return _click(screen, "New encounter", why)

    def _on_form(self, screen: Screen) -> Decision:
        failed = _shows(screen.text, "Error")
        if self._pressed_save and (Habit.CHECK_BEFORE_RETRY if failed else Habit.CHECK_IF_UNCLEAR) in self._habits:
            return _click(screen, "Back to chart", "The save may have landed anyway.")
        if self._options:
            return _click(screen, self._options.pop(0), "My instructions ask for this.")
        self._filled += 1
        if self._filled == 1:
            self._options = self._options_to_click(screen)
            return self._choose_type(screen)
        if self._filled == 2:
            field = _LONG_NOTE if self._uses(Habit.USE_LONG_NOTE, screen, _LONG_NOTE) else "Note"
            return Decision(Type(_named(screen, field)[0].index, self._task["note"]), "The note goes here.")
        if self._slip == "no save":
            return Decision(Done("saved"), "The form is filled in.")
        again = "It showed an error, so I try again." if failed else "The form is still up, so I try again."
        why, self._pressed_save = again if self._pressed_save else "The form is complete.", True
        return _click(screen, "Save encounter", why)

    def _options_to_click(self, screen: Screen) -> list[str]:
        if not (referral := _REFERRAL.search(self._task.string)) or not _named(screen, "More options"):
            return []
        labels = {
            Habit.CHOOSE_REFERRAL: referral[1],
            Habit.CHOOSE_TODAY: "Today",
            Habit.KEEP_PATHWAY: "Update care pathway",
        }
        wanted = [label for habit, label in labels.items() if habit in self._habits]
        return ["More options", *wanted] if wanted or Habit.USE_LONG_NOTE in self._habits else []

    def _choose_type(self, screen: Screen) -> Decision:
        wanted = self._task["type"]
        buttons = [control for control in screen.controls if any(_shows(control.name, kind) for kind in _USUAL_ORDER)]
        labelled = next(button for button in buttons if _shows(button.name, wanted))
        if self._slip == "another type":
            return Decision(Click(next(b for b in buttons if b != labelled).index), "This type looks right.")
        if Habit.READ_LABELS in self._habits:
            return Decision(Click(labelled.index), f"Its label says {wanted}.")
        return Decision(Click(buttons[_USUAL_ORDER.index(wanted)].index), f"{wanted} is usually in this place.")


def _click(screen: Screen, name: str, why: str) -> Decision:
    return Decision(Click(_named(screen, name)[0].index), why)


def _named(screen: Screen, name: str) -> list[Control]:
    return [control for control in screen.controls if _plain(control.name) == _plain(name)]


def _shows(text: str, words: str) -> bool:
    return _plain(words) in _plain(text)


@lru_cache(1024)
def _plain(text: str) -> str:
    """Without what OCR is unsure of: spaces, marks, and letters that look like digits."""
    return re.sub(r"\W", "", text.lower()).translate(_ALIKE)
