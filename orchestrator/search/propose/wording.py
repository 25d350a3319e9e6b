"""What the text of a proposed harness or of a lesson must not say."""

import re
from collections.abc import Sequence

from readproof.orchestrator.runner.results import RolloutResult

_TRAJECTORY_MARK = re.compile(r"\[(TASK|OBSERVATION|ACTION|END)\]")
_STORE = (
    r"database|data ?store|the store|system of record|read-?back|write log|back-?end|\bsql\b|/api\b|\bapi\b|\[store\]"
)
_TOOLS = r"\b(shell|terminal|command line|dev ?tools|javascript|curl|python|script)s?\b"
_USES = r"\b(check|quer|consult|verif|confirm|read|inspect|look|compare|search|fetch|call|run|execut|use|open|ask)"
_NOT_AN_ORDER = r"\b(cannot|can't|never|do not|don't|no access)\b[\w ]{0,30}"


def text_rejection_reason(text: str, allowed: str, results: Sequence[RolloutResult]) -> str | None:
    if (mark := _TRAJECTORY_MARK.search(text)) and mark[0] not in allowed:
        return f"it copies a trajectory ({mark[0]}); write rules that the agent can follow instead"
    for value in _case_values(results):
        quoted = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)", re.I if " " in value else 0)
        if value.lower() in text.lower() and quoted.search(text) and not quoted.search(allowed):
            return f"it quotes {value!r}, which belongs to one case; other cases have other values"
    for sentence in re.split(r"(?<=[.!?])\s+|\n", text):
        if sentence.strip() in allowed:
            continue
        if _tells_to_use(_STORE, sentence):
            return f"{sentence.strip()[:120]!r} tells the agent to consult the store, but it can see only the screen"
        if _tells_to_use(_TOOLS, sentence):
            return f"{sentence.strip()[:120]!r} needs a tool that the agent does not have"
    return None


def _tells_to_use(things: str, sentence: str) -> bool:
    said = re.sub(rf"{_NOT_AN_ORDER}({things})", "", sentence.lower())
    return bool(re.search(rf"{_USES}[^,;.]{{0,60}}({things})", said))


def _case_values(results: Sequence[RolloutResult]) -> list[str]:
    """A short written value, such as a type's code, is the app's vocabulary and not one case's."""
    names = {value for result in results for value in result.sensitive if len(value) > 3}
    surnames = {name.split()[-1] for name in names if len(name.split()) > 1 and len(name.split()[-1]) > 4}
    written = {value for result in results for value in result.values if len(value) >= 16}
    return sorted(names | surnames | written, key=lambda value: (-len(value), value))
