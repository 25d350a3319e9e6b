"""The cap. No call is sent until its greatest possible cost is reserved, on disk, within it."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import anyio
import msgspec

from readproof.common.errors import PlatformError
from readproof.common.files import AppendLog
from readproof.journal.ledger import FORMAT, Charge, LedgerHeader, Payer, Price, Reservation, dollars, read_ledger


class CapReached(PlatformError):
    """A call was refused, because what it could cost does not fit under the cap."""


class Ledger:
    """The writer of `ledger.jsonl`, which reserves money before each call and settles the reservation after it."""

    def __init__(
        self, path: Path, cap: Decimal, settings: dict[str, str], prices: dict[str, Price] | None = None
    ) -> None:
        totals = read_ledger(path)
        self.cap = cap
        self.spent = totals.spent
        self.reserved = Decimal(0)
        self._calls = totals.calls
        self._changed = anyio.Event()
        self._file = AppendLog(path)
        for reservation in totals.open_reservations.values():
            self._write(Charge(reservation.call, reservation.usd, "unknown"))
        self._write(LedgerHeader(FORMAT, datetime.now(UTC).isoformat(timespec="seconds"), cap, settings, prices or {}))

    async def wait_for_room(self, usd: Decimal) -> None:
        """Wait while only open reservations are in the way. Call `reserve` next, with no await between."""
        while self.spent + self.reserved + usd > self.cap and usd:
            if self.spent + usd > self.cap:
                raise CapReached(
                    f"the cap of {dollars(self.cap)} is reached: {dollars(self.spent)} is spent, "
                    f"and the next call could cost {dollars(usd)}"
                )
            await self._changed.wait()

    def reserve(self, usd: Decimal, model: str, payer: Payer) -> Reservation:
        reservation = Reservation(self._calls + 1, usd, model, payer)
        self._write(reservation)
        self._calls += 1
        self.reserved += usd
        return reservation

    def settle(self, reservation: Reservation, charge: Charge) -> None:
        """Not async, so that cancellation cannot leave a reservation open."""
        self.reserved -= reservation.usd
        self.spent += charge.usd
        self._changed.set()
        self._changed = anyio.Event()
        self._write(charge)

    def close(self) -> None:
        self._file.close()

    def _write(self, entry: LedgerHeader | Reservation | Charge) -> None:
        self._file.append(msgspec.json.encode(entry))
