"""`ledger.jsonl`: every model call's reservation, written before it is sent, and then its charge."""

import fcntl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError
from readproof.common.files import whole_lines

FORMAT = 1


class Price(Struct, frozen=True, omit_defaults=True):
    """A model's prices, in USD for a million tokens. `cached` is for reading the provider's cache.

    Each of `others` replaces it, in their order, for requests of more than `above` tokens, from the day `since`.
    """

    input: Decimal
    output: Decimal
    cached: Decimal
    cache_write: Decimal | None = None
    above: int = 0
    since: date | None = None
    others: "tuple[Price, ...]" = ()
    # The price list that it is from, unless the user gave it.
    source: str = ""

    def at(self, input_tokens: int) -> "Price":
        """The prices for all the tokens of a request of this length, if it is sent now."""
        today = datetime.now(UTC).date()
        apply = [p for p in self.others if max(input_tokens, 1) > p.above and (p.since or today) <= today]
        return apply[-1] if apply else self


class _Entry(Struct, frozen=True, tag_field="entry", omit_defaults=True):
    """One line of the ledger."""


class LedgerHeader(_Entry, frozen=True, tag="terms"):
    """The entry written at each start: the cap, and the settings for money and privacy, which a resume may change."""

    format: int
    at: str
    max_spend: Decimal
    settings: dict[str, str]
    # The prices that came from a price list, for each model and server.
    prices: dict[str, Price] = {}


class Payer(Struct, frozen=True, omit_defaults=True):
    """What a call is charged to: a rollout, or with only a `task`, some other work."""

    task: str
    run_id: str = ""
    case_id: str = ""
    attempt: int = 0


class Reservation(_Entry, frozen=True, tag="hold"):
    """The entry that sets aside the most that a call can cost, before the call is sent."""

    call: int
    usd: Decimal
    model: str
    payer: Payer


class Charge(_Entry, frozen=True, tag="charge"):
    """The entry that settles a call: by its `usage`, at its whole reservation if `unknown`, or free if `unbilled`."""

    call: int
    usd: Decimal
    basis: Literal["usage", "unknown", "unbilled"]
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class LedgerTotals:
    """The sums over a ledger. An open reservation counts as spent, since the call may have been billed."""

    header: LedgerHeader | None = None
    calls: int = 0
    open_reservations: dict[int, Reservation] = field(default_factory=dict)
    by_task: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    spent: Decimal = Decimal(0)
    # For each run: all that had been spent, on anything, when its last call was entered.
    spent_by_end_of: dict[str, Decimal] = field(default_factory=dict)

    def add(self, payer: Payer, usd: Decimal) -> None:
        self.by_task[payer.task] += usd
        self.spent += usd
        self.spent_by_end_of[payer.run_id] = self.spent


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Show the signer that entries may still be added. It is a lock, so that a kill ends it too."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def read_ledger(path: Path) -> LedgerTotals:
    totals = LedgerTotals()
    decoder = msgspec.json.Decoder(LedgerHeader | Reservation | Charge)
    for number, line in whole_lines(path):
        try:
            _apply(totals, decoder.decode(line))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} line {number} is damaged, so what was spent is not known: {error}") from None
    return totals


def _apply(totals: LedgerTotals, entry: LedgerHeader | Reservation | Charge) -> None:
    if isinstance(entry, LedgerHeader):
        if entry.format != FORMAT:
            raise ValueError(f"it has format {entry.format}, and this readproof knows {FORMAT}")
        totals.header = entry
    elif not entry.usd.is_finite() or entry.usd < 0:
        raise ValueError(f"{entry.usd} is not an amount")
    elif isinstance(entry, Reservation):
        totals.calls += 1
        if entry.call != totals.calls:
            raise ValueError(f"call {totals.calls} is missing")
        totals.open_reservations[entry.call] = entry
        totals.add(entry.payer, entry.usd)
    elif reservation := totals.open_reservations.pop(entry.call, None):
        totals.add(reservation.payer, entry.usd - reservation.usd)
    else:
        raise ValueError(f"call {entry.call} has no open reservation")


def dollars(amount: Decimal | float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == round(amount, 2) else f"${amount:.4f}"
