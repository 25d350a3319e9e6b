"""What changed between two runs, case by case and check by check. It knows nothing of chance."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from msgspec import Struct

from readproof.journal.reader import Run, VerdictRow

Movement = Literal["regressed", "fixed", "inconclusive", "newly_measured"]
MOVEMENTS: tuple[Movement, ...] = get_args(Movement)

# How much of a case was measured. Falling in this order is inconclusive, not a regression.
_MEASURED = {"PASS": 2, "FAIL": 2, "PARTIAL": 1, "BLOCKED": 0, "ERROR": 0}


class CaseMove(Struct, frozen=True, order=True, gc=False):
    """A case whose status differs between two runs."""

    case_id: str
    base: str
    head: str


class CheckMove(Struct, frozen=True, order=True, gc=False):
    """A check whose status differs between two runs."""

    case_id: str
    check: str
    base: str
    head: str


@dataclass
class Comparison:
    """The differences between two runs. With `refused`, the corpora differ and nothing was compared."""

    base_corpus: str
    head_corpus: str
    refused: bool = False
    cases: dict[Movement, list[CaseMove]] = field(default_factory=lambda: {move: [] for move in MOVEMENTS})
    checks: dict[Movement, list[CheckMove]] = field(default_factory=lambda: {move: [] for move in MOVEMENTS})
    shared: int = 0
    unchanged_checks: int = 0
    only_in_base: list[str] = field(default_factory=list)
    only_in_head: list[str] = field(default_factory=list)

    @property
    def drift(self) -> bool:
        return bool(self.base_corpus and self.head_corpus) and self.base_corpus != self.head_corpus

    @property
    def unchanged_cases(self) -> int:
        return self.shared - sum(map(len, self.cases.values()))

    @property
    def exit_code(self) -> int:
        return 2 if self.refused else 1 if self.cases["regressed"] or self.checks["regressed"] else 0

    def moved(self, movement: Movement) -> set[str]:
        """The cases that moved that way, as a whole or in any check."""
        return {move.case_id for move in self.cases[movement]} | {move.case_id for move in self.checks[movement]}

    def by_check(self) -> list[tuple[str, Counter[Movement]]]:
        counts: defaultdict[str, Counter[Movement]] = defaultdict(Counter)
        for movement, moves in self.checks.items():
            for name, count in Counter(move.check for move in moves).items():
                counts[name][movement] = count
        worst_first: tuple[Movement, ...] = ("regressed", "inconclusive", "fixed")
        return sorted(counts.items(), key=lambda item: ([-item[1][move] for move in worst_first], item[0]))


def compare(base: Run[Any], head: Run[Any], *, allow_drift: bool) -> Comparison:
    result = Comparison(base.corpus_version, head.corpus_version)
    if result.drift and not allow_drift:
        result.refused = True
        return result
    result.only_in_base = sorted(base.cases.keys() - head.cases.keys())
    result.only_in_head = sorted(head.cases.keys() - base.cases.keys())
    # Verdicts with equal checks share one tuple, so each pair of tuples is worked out once.
    known: dict[tuple[int, int, bool], tuple[list[tuple[Movement, str, str, str]], int]] = {}
    for case_id, old in base.cases.items():
        if (new := head.cases.get(case_id)) is None:
            continue
        result.shared += 1
        if old.status != new.status and (movement := _case_movement(old.status, new.status)):
            result.cases[movement].append(CaseMove(case_id, old.status, new.status))
        pair = (id(old.checks), id(new.checks), new.status == "ERROR")
        moves, unchanged = known.get(pair) or known.setdefault(pair, _check_movements(old, new))
        result.unchanged_checks += unchanged
        for movement, name, before, after in moves:
            result.checks[movement].append(CheckMove(case_id, name, before, after))
    for movement in MOVEMENTS:
        result.cases[movement].sort()
        result.checks[movement].sort()
    return result


def _case_movement(old: str, new: str) -> Movement | None:
    if new == "FAIL" and old in ("PASS", "PARTIAL"):
        return "regressed"
    if (old, new) == ("FAIL", "PASS"):
        return "fixed"
    if _MEASURED[new] == _MEASURED[old]:
        return None
    return "inconclusive" if _MEASURED[new] < _MEASURED[old] else "newly_measured"


def _check_movements(old: VerdictRow, new: VerdictRow) -> tuple[list[tuple[Movement, str, str, str]], int]:
    olds, news = ({check.name: check.status for check in verdict.results} for verdict in (old, new))
    moves: list[tuple[Movement, str, str, str]] = []
    for name in olds | news:
        before = olds.get(name, "unmeasured")
        after = "error" if new.status == "ERROR" else news.get(name, "unmeasured")
        if after not in ("ok", "fail"):
            if before != "unmeasured":
                moves.append(("inconclusive", name, before, after))
        elif before == "unmeasured":
            moves.append(("newly_measured", name, before, after))
        elif before != after:
            moves.append(("fixed" if after == "ok" else "regressed", name, before, after))
    return moves, len(olds | news) - len(moves)
