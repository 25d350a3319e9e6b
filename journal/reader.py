"""Reading any run in our format leniently, whether readproof or another tool wrote it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from sys import intern
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import UNSET, Struct

from readproof.common.errors import InputError
from readproof.common.files import read_lines
from readproof.journal.folder import RunFolder
from readproof.journal.meta import Meta, read_meta, read_raw_meta
from readproof.journal.outcomes import HARMFUL, Outcome, score_of
from readproof.journal.verdict import STATUSES, CheckStatus, Status, derive_status

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


class CheckResult(Struct, frozen=True, gc=False):
    """A check without its evidence, so that the many equal ones of a large run can be shared."""

    name: str
    status: CheckStatus
    ruled: str | None = None


class CheckResultWithEvidence(CheckResult, frozen=True, gc=False):
    """A check with its evidence."""

    evidence: str | None = None


class VerdictRow(Struct, gc=False):
    """A verdict line of any tool. Once read, `checks` is a tuple and `status` one of the five, however it was spelt."""

    case_id: str
    checks: tuple[CheckResult, ...] | None = None
    status: Any = None
    error: Any = None
    group: Any = UNSET
    recorded_at: str | float | None = None
    confinement: Any = None
    # How older tools write `checks` and `group`.
    dimensions: dict[str, Any] | None = None
    pillar: Any = None

    @property
    def results(self) -> tuple[CheckResult, ...]:
        return self.checks or ()


class OutcomeRow(VerdictRow, gc=False):
    """A verdict line with readproof's outcome fields. Another tool may use these keys too, so they take any type."""

    task: Any = None
    seed: Any = None
    attempt: Any = None
    outcome: Any = None
    reward: Any = None
    score: Any = None
    said: Any = None
    cost_usd: Any = None

    def __post_init__(self) -> None:
        # Now, since a ruling may change the status later, and must not change the score.
        if self.score is None and (outcome := self.known_outcome):
            self.score = score_of(outcome, right=self.status == "PASS")

    @property
    def known_outcome(self) -> Outcome | None:
        return _OUTCOMES.get(self.outcome) if isinstance(self.outcome, str) else None

    @property
    def harmful(self) -> bool:
        """A ruling that passes the case also withdraws its harm."""
        return self.known_outcome in HARMFUL and self.status != "PASS"


class FullRow(OutcomeRow, gc=False):
    """A verdict line with its outcome fields and its evidence."""

    checks: tuple[CheckResultWithEvidence, ...] | None = None
    expected: Any = None
    found: Any = None
    declare: Any = None
    detail: Any = None
    elapsed_ms: Any = None


def number(value: object) -> float | None:
    """A verdict's figure. Whatever is not a finite number is unknown, never zero."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < 1e300 else None


R = TypeVar("R", bound=VerdictRow)
Warn = Callable[[str], None]

_KNOWN = {status: status for status in STATUSES}


@dataclass(frozen=True)
class Run(Generic[R]):
    """A run as read from disk. `cases` has each case's latest verdict, and `earlier` the ones that it replaced."""

    folder: RunFolder
    meta: dict[str, Any]
    cases: dict[str, R]
    earlier: list[R]

    @property
    def corpus_version(self) -> str:
        return str(self.meta.get("corpus_version", ""))

    @cached_property
    def ours(self) -> Meta | None:
        """The whole of `meta.json`, if readproof wrote the run."""
        return read_meta(self.folder)

    @property
    def not_run(self) -> int:
        """Planned cases that have no verdict."""
        return max(0, self.ours.cases - len(self.cases)) if self.ours else 0

    @property
    def commit(self) -> str:
        target = self.meta.get("target")
        return str(target.get("commit", "")) if isinstance(target, dict) else ""


def read_run(folder: RunFolder, kind: type[R], warn: Warn) -> Run[R]:
    """`kind` says how much of each verdict to load."""
    meta = read_raw_meta(folder)
    cases: dict[str, R] = {}
    earlier = []
    for path in folder.shards:
        for verdict in _read_shard(path, kind, warn):
            other = cases.setdefault(verdict.case_id, verdict)
            if other is not verdict:
                if _recorded_at(verdict) >= _recorded_at(other):
                    cases[verdict.case_id], verdict = verdict, other
                earlier.append(verdict)
    run = Run(folder, meta, cases, earlier)
    warn_if_unfinished(folder, run.ours, len(cases), warn)
    return run


def warn_if_unfinished(folder: RunFolder, ours: Meta | None, cases: int, warn: Warn) -> None:
    if ours and ours.cases > cases:
        warn(f"run {folder.path.name!r} is unfinished: {ours.cases - cases} of its cases have no verdict")


def _recorded_at(verdict: VerdictRow) -> tuple[bool, str | float]:
    return isinstance(verdict.recorded_at, str) and verdict.recorded_at != "", verdict.recorded_at or 0


def _read_shard(path: Path, kind: type[R], warn: Warn) -> list[R]:
    """A list, because a large run is indexed faster after it is decoded than while it is."""
    verdicts = []
    decode = msgspec.json.Decoder(kind).decode
    shapes: dict[tuple[CheckResult, ...], tuple[tuple[CheckResult, ...], Status]] = {}
    shared: tuple[CheckResult, ...] = ()
    derived = derive_status(())
    unknown: dict[str, int] = {}
    for number, line in read_lines(path):
        try:
            try:
                verdict = decode(line)
            except msgspec.DecodeError:
                # Python's own `json` writes NaN and lone surrogates, which are not JSON to msgspec.
                verdict = msgspec.convert(json.loads(line), kind)
        except (ValueError, RecursionError) as error:
            if line.endswith(b"\n") or b"\r" in line or isinstance(error, msgspec.ValidationError):
                raise InputError(f"{path} line {number}: {_cause(error)}") from None
            warn(f"{path} line {number} is half written and was left out")
            break
        if not verdict.case_id:
            raise InputError(f"{path} line {number}: case_id is empty")

        if (checks := verdict.checks) is None:
            checks, verdict.dimensions = _from_dimensions(verdict.dimensions or {}), None
        # Most verdicts have the checks of the one before, and comparing is cheaper than looking up.
        if checks != shared:
            if (shape := shapes.get(checks)) is None:
                shape = shapes[checks] = (checks, derive_status(check.status for check in checks))
            shared, derived = shape
        verdict.checks = shared
        group = verdict.pillar if verdict.group is UNSET else verdict.group
        verdict.group = group if group is None else intern(str(group))
        written = _KNOWN.get(verdict.status) if type(verdict.status) is str else None  # type: ignore[call-overload]
        if written is None and verdict.status:
            unknown.setdefault(repr(verdict.status)[:40], number)
        verdict.status = written or ("ERROR" if verdict.error else derived)
        verdicts.append(verdict)
    for status, number in list(unknown.items())[:5]:
        warn(f"{path} line {number}: {status} is not a case status, so it was derived from the checks")
    return verdicts


def _from_dimensions(dimensions: dict[str, Any]) -> tuple[CheckResult, ...]:
    return tuple(
        CheckResultWithEvidence(name, "ok" if value is True else "fail" if value is False else "unmeasured")
        for name, value in dimensions.items()
    )


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, json.JSONDecodeError):
        return f"not JSON ({error.msg} at column {error.colno})"
    if "enum value" in str(error):
        return f"{error}; a check's status is ok, fail or unmeasured"
    return str(error)
