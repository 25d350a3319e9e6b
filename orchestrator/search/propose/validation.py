"""Why a proposed harness is rejected. Each reason is written for the proposer to act on."""

import re
from collections.abc import Sequence

from readproof.common.errors import InputError
from readproof.journal.harness import GUARDS, MAIN, MAX_PROCEDURES, PROCEDURES, Harness
from readproof.orchestrator.config.harness import enforced_parts, idle_guards
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.wording import text_rejection_reason

# How much longer than the base a harness may grow. Every character is paid for at every step.
MAX_GROWTH = 8_000

_SKILL = re.compile(r"skills/([A-Za-z0-9][A-Za-z0-9_-]{0,63})/SKILL\.md")
_PROCEDURE = re.compile(rf"{PROCEDURES}/[^/]+\.toml")


def rejection_reason(harness: Harness, base: Harness, results: Sequence[RolloutResult]) -> str | None:
    """`base` is the user's own harness: what it says already is never held against a proposal."""
    for path in sorted(harness.files.keys() - base.files.keys() - {MAIN, GUARDS}):
        if not (skill := _SKILL.fullmatch(path)) and not _PROCEDURE.fullmatch(path):
            kinds = f"{MAIN}, skills/<name>/SKILL.md, {GUARDS} and {PROCEDURES}/<name>.toml"
            return f"{path[:80]!r} is not a harness file: only {kinds} can be written"
        if skill and not harness.mentions(skill[1]):
            return f"{MAIN} does not name the skill {skill[1]}, so the agent would never see it"
    if not re.search(r"\w", harness.files.get(MAIN, "")):
        return f"{MAIN} is empty"
    if (size := _size(harness)) > (limit := _size(base) + MAX_GROWTH):
        return f"the harness has {size:,} characters, and the limit is {limit:,}"
    if problem := _enforced_problem(harness, base, [result.instruction for result in results]):
        return problem
    return text_rejection_reason(_whole(harness), _whole(base), results)


def _whole(harness: Harness) -> str:
    """With its files' names, which an agent is shown too."""
    return "\n".join(f"{path}\n{text}" for path, text in harness.files.items())


def _enforced_problem(harness: Harness, base: Harness, instructions: list[str]) -> str | None:
    try:
        parts = enforced_parts(harness)
    except InputError as error:
        return str(error)
    if len(parts.procedures) > MAX_PROCEDURES:
        return f"it has {len(parts.procedures)} procedures, and the limit is {MAX_PROCEDURES}"
    # The user's own guards may be for tasks that this search does not run.
    theirs = enforced_parts(base).guards.guards
    return next(idle_guards(parts.guards, instructions, excused=theirs), None)


def _size(harness: Harness) -> int:
    return sum(map(len, harness.files.values()))
