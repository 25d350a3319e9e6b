"""The failed cases of a run: expected against found, and the command that runs each again."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple

from readproof.cli.text.formatting import Rows, code_block, command, markdown
from readproof.common.errors import printable
from readproof.journal.case import Sensitive
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import LedgerHeader, read_ledger
from readproof.journal.reader import FullRow, OutcomeRow, Run
from readproof.scorer.judging.evidence import hide_stored


class Failure(Struct, frozen=True):
    """One failed case, as `report --failures` lists it. Another tool's journal gives only its id and checks."""

    case_id: str
    outcome: str | None
    said: str | None
    expected: str | None
    found: str | None
    failed_checks: dict[str, str | None]
    # Only release 0.1.0 stored these lines for [noise]. They can hide harm, so no one is advised to add them.
    declare: list[str]
    rerun: str | None


def failures(run: Run[FullRow]) -> list[Failure]:
    header = ledger_header(run)
    return [
        Failure(
            case_id=row.case_id,
            outcome=masked(row.outcome),
            said=masked(row.said),
            expected=masked(row.expected),
            found=masked(row.found),
            failed_checks={check.name: masked(check.evidence) for check in row.checks or () if check.status == "fail"},
            declare=list(row.declare or ()) if run.ours and run.ours.experiment else [],
            rerun=rerun_command(run, row, header),
        )
        for row in sorted(run.cases.values(), key=lambda row: _with_numbers_in_order(row.case_id))
        if row.status == "FAIL"
    ]


def _with_numbers_in_order(case_id: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), case_id)


def masked(value: object, sensitive: Sensitive | None = None) -> str | None:
    """Stored text without its credentials, which release 0.1.0 or another tool may have left in it."""
    return None if value is None else hide_stored(str(value), sensitive)


def ledger_header(run: Run[Any]) -> LedgerHeader | None:
    """The cap and prices under which it ran. A search has one ledger for all of its runs."""
    if run.ours is None:
        return None
    folder = run.folder
    if run.ours.search and "model" in run.ours.settings.agent.options:
        places = (folder.path.parent / run.ours.search, folder.path.parent.parent)
        folder = next((RunFolder(place) for place in places if (place / "search.json").exists()), folder)
    return read_ledger(folder.ledger).header


def rerun_command(run: Run[Any], row: OutcomeRow, header: LedgerHeader | None) -> str | None:
    # Episodes that were started from Python have no repeats, and no command runs them again.
    if run.ours is None or not run.ours.settings.repeats:
        return None
    settings = run.ours.settings
    flags = {
        "tasks": row.task,
        "seed": row.seed,
        # A task of an experiment file would otherwise be run on each of its rows.
        "cases": 1 if run.ours.experiment else None,
        "rows": None if settings.rows == "all" else settings.rows,
        "surface": None if settings.surface == "dom" else settings.surface,
        "agent_folder": run.ours.agent_folder,
        # The harness as it was run, since the folder that it came from may have changed.
        "harness": None if settings.agent.name in ("replay", "noop") else run.folder.harness,
        "agent": settings.agent.name,
        **settings.agent.options,
        **asdict(settings.limits),
        **(header.settings | {"max_spend": header.max_spend} if header else {}),
    }
    # A search's ledger also has the settings of its proposer, which `run` has no flag for.
    flags.pop("proposer_price", None)
    words = [word for name, value in flags.items() if value is not None for word in _flag(name, value)]
    return command("run", *filter(None, [run.ours.experiment]), *words, runs=run.folder.path.parent)


def _flag(name: str, value: object) -> tuple[object, ...]:
    flag = f"--{name.replace('_', '-')}"
    if isinstance(value, list):
        return tuple(word for item in value for word in (flag, item))
    return (flag,) if value is True else (flag, f"{value:g}" if name == "max_seconds" else value)


def failure_lines(cases: Sequence[Failure], *, as_markdown: bool) -> Iterator[str]:
    yield f"{len(cases) or 'No'} failed case{'' if len(cases) == 1 else 's'}{':' if cases else '.'}"
    for case in cases:
        title = case.case_id + (f": {case.outcome}; the agent said {case.said or 'nothing'}" if case.outcome else "")
        facts = [(label, text) for label, text in (("expected", case.expected), ("found", case.found)) if text]
        facts += [(f"{name} failed", evidence or "no evidence") for name, evidence in case.failed_checks.items()]
        if as_markdown:
            yield f"\n#### {markdown(title)}\n"
            yield from (f"- {markdown(label)}: {markdown(text)}" for label, text in facts)
            yield from ["", *code_block(case.rerun)] if case.rerun else []
        else:
            yield "\n" + printable(title)
            facts += [("rerun", case.rerun)] if case.rerun else []
            yield from (printable(f"  {label + ':':9} {text}") for label, text in facts)


def failure_rows(cases: Sequence[Failure]) -> Rows:
    def flat(cell: object) -> object:
        if isinstance(cell, list):
            return "; ".join(cell)
        return "; ".join(f"{name}: {text or ''}" for name, text in cell.items()) if isinstance(cell, dict) else cell

    return [Failure.__struct_fields__, *([flat(cell) for cell in astuple(case)] for case in cases)]
