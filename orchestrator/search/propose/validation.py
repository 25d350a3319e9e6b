"""Why a proposed harness is rejected. Each reason is written for the proposer to act on."""

import re
from collections.abc import Sequence

from readproof.journal.harness import MAIN, Harness
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.wording import text_rejection_reason

# How much longer than the base a harness may grow. Every character is paid for at every step.
MAX_GROWTH = 8_000

_SKILL = re.compile(r"skills/([A-Za-z0-9][A-Za-z0-9_-]{0,63})/SKILL\.md")


def rejection_reason(harness: Harness, base: Harness, results: Sequence[RolloutResult]) -> str | None:
    """`base` is the user's own harness: what it says already is never held against a proposal."""
    for path in sorted(harness.files.keys() - base.files.keys() - {MAIN}):
        if not (skill := _SKILL.fullmatch(path)):
            return f"{path[:80]!r} is not a harness file: only {MAIN} and skills/<name>/SKILL.md can be written"
        if f"## Skill: {skill[1]}\n" not in Harness({MAIN: ""} | harness.files).text:
            return f"{MAIN} does not name the skill {skill[1]}, so the agent would never see it"
    if not re.search(r"\w", harness.files.get(MAIN, "")):
        return f"{MAIN} is empty"
    if (size := _size(harness)) > (limit := _size(base) + MAX_GROWTH):
        return f"the harness has {size:,} characters, and the limit is {limit:,}"
    return text_rejection_reason("\n".join(harness.files.values()), "\n".join(base.files.values()), results)


def _size(harness: Harness) -> int:
    return sum(map(len, harness.files.values()))
