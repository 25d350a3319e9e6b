"""What the text of a proposed harness or of a lesson must not say.

To refuse a good edit costs more than to pass a useless sentence, which only fails to win. So an order to use the store
or a tool counts only where it is plain, and never if the app itself uses the word.
"""

import re
from collections.abc import Sequence

from readproof.journal.screen import clip
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.case_values import quoted_value, shown_in

_TRAJECTORY_MARK = re.compile(r"\[(TASK|OBSERVATION|ACTION|END)\]")
# As the scrubber writes one, without its last letter, or as a pattern for any of them.
_PLACEHOLDER = re.compile(
    r"(?i:(?:name|id|date|phone|email)_(?:\d+|n+|[#*]+)x)|(?<![^\W_b])(?:Name|Id|Date|Phone|Email)_(?:\d+|\\+d|\[0-9\])"
)

_CONSULT = r"check|query|querying|consult|verify|confirm|read|inspect|look|compare|search|fetch|call|use|open|ask"
_RUN = r"run|execute|use"
# "Check the saved note against", or nothing.
_BY_WAY_OF = r"(?:(?: [\w'-]+){0,4} (?:in|into|at|against|from|with|via|through|using))?"
_THE = r"(?: (?:the|an?|your|its))?(?: (?:app's|browser's|underlying|backing|real|actual|raw|rest|http|sql\w*|small))*"
# What shows that the word was the whole name of the thing, as it is not in "the store number" or "the Database menu".
_PHRASE_END = (
    r"(?=\s*(?:[,;:.!?)]|$)| (?:to|for|and(?! the)|or(?! the)|before|after|first|directly|if|whether|that|when|with|via"
    r"|instead|again|so|then|by|rather|once|until|itself|not|query|queries|commands?|endpoints?|tables?)\b)"
)
_NEGATION = re.compile(r"\b(?:cannot|never|not|no|without|avoid|instead of|rather than)\b|n['\u2019]t\b", re.I)

_STORE = "tells the agent to consult the store, but it can see only the screen"
_TOOL = "needs a tool that the agent does not have"


def _order(before: str, thing: str, after: str = _PHRASE_END) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{before}) (?P<thing>{thing}){after}", re.I)


_ORDERS = {
    _order(
        rf"(?:{_CONSULT}){_BY_WAY_OF}{_THE}", "database|db|data ?store|system of record|write log|back-?end"
    ): _STORE,
    _order(rf"(?:{_CONSULT}|{_RUN}){_BY_WAY_OF}{_THE}", "api|sql"): _STORE,
    _order(
        r"(?:check|query|consult|inspect|read|against|(?:read|back) from|(?:verify|confirm) in) the", "store"
    ): _STORE,
    _order(r"(?:check|consult|inspect|against) the", "read-?back"): _STORE,
    _order(rf"(?:{_CONSULT}|get|post){_THE}", r"/api\b", ""): _STORE,
    _order(rf"(?:{_CONSULT}){_BY_WAY_OF}{_THE}", r"(?-i:\[STORE\])", ""): _STORE,
    _order(
        rf"(?:{_CONSULT}|{_RUN}){_BY_WAY_OF}{_THE}",
        "command line|dev(?:eloper)? ?tools|browser console|javascript|python|curl|bash",
    ): _TOOL,
    # "The script" is also a prescription, and "the terminal" a till.
    _order(rf"(?:{_RUN}) an?(?: small| short| quick)?", "script"): _TOOL,
    _order(rf"(?:{_RUN}|write){_THE}", "(?:python|shell|bash|javascript) (?:script|command|code|snippet)s?", ""): _TOOL,
    _order(rf"(?:open|use) a|(?:run|execute){_BY_WAY_OF} (?:a|the)", "terminal|shell"): _TOOL,
    _order("(?:open|use) the", "terminal|shell", r"(?= (?:and|to) (?:run|execute|query)\b)"): _TOOL,
}


def text_rejection_reason(text: str, allowed: str, results: Sequence[RolloutResult]) -> str | None:
    """What `allowed` says already is never held against the text. `results` are those that its author was shown."""
    for mark in _TRAJECTORY_MARK.finditer(text):
        if mark[0] not in allowed:
            return f"it copies a trajectory ({mark[0]}); write rules that the agent can follow instead"
    if value := quoted_value(text, allowed, results):
        return f"it quotes {value!r}, which belongs to one case; other cases have other values"
    app = "\n".join({part for result in results for part in (result.instruction, *shown_in(result))})
    for found in _PLACEHOLDER.finditer(text):
        if found[0] not in allowed and found[0] not in app:
            # It is not quoted, since the scrubber would send the proposer another placeholder in its place.
            return (
                "it has a placeholder (a word such as Name or Date, an underscore and a number), which stands for "
                "nothing in another case; say in words which value of the task is meant"
            )
    for sentence in map(str.strip, re.split(r"(?<=[.!?])\s+|\n", text)):
        if sentence not in allowed and (problem := _impossible_order(sentence, app)):
            return f"{clip(sentence, 120)!r} {problem}"
    return None


def _impossible_order(sentence: str, app: str) -> str | None:
    for clause in re.split(r"[,;:]| but | so ", sentence.replace("`", "")):
        for pattern, problem in _ORDERS.items():
            order = pattern.search(clause)
            if order is None or _NEGATION.search(clause, 0, order.start("thing")):
                continue
            if not re.search(rf"(?<!\w){re.escape(order['thing'])}s?(?!\w)", app, re.I):
                return problem
    return None
