"""The cap. No call is sent until its greatest possible cost is reserved, on disk, within it."""

from contextlib import closing, suppress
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
        # How many of the reservations are durable, and the flush that is under way or why one failed.
        self._flushed = totals.calls
        self._flushing: anyio.Event | None = None
        self._flush_error: OSError | None = None
        for reservation in totals.open_reservations.values():
            self._write(Charge(reservation.call, reservation.usd, "unknown"))
        self._write(LedgerHeader(FORMAT, datetime.now(UTC).isoformat(timespec="seconds"), cap, settings, prices or {}))
        self._file.sync()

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
        """Call `flush` before the call is sent, and `settle` whatever happens."""
        reservation = Reservation(self._calls + 1, usd, model, payer)
        self._write(reservation)
        self._calls += 1
        self.reserved += usd
        return reservation

    async def flush(self, reservation: Reservation) -> None:
        """Return once the reservation is durable. Those that are made during one flush share the next."""
        while self._flushed < reservation.call:
            # After a failure, the system may report success for a file whose lines it has dropped.
            if self._flush_error:
                raise self._flush_error
            await (self._flushing.wait() if self._flushing else self._flush_all())

    async def _flush_all(self) -> None:
        calls, self._flushing = self._calls, anyio.Event()
        try:
            await anyio.to_thread.run_sync(self._file.sync)
            self._flushed = calls
        except OSError as error:
            self._flush_error = error
        finally:
            self._flushing.set()
            self._flushing = None

    def settle(self, reservation: Reservation, charge: Charge) -> None:
        """Not async, so that cancellation cannot leave a reservation open.

        The charge need not be durable yet. If a power cut loses it, the whole reservation counts as spent. It is
        flushed with any later reservation, which it may have made room for, and before a verdict refers to it.
        """
        self.reserved -= reservation.usd
        self.spent += charge.usd
        self._changed.set()
        self._changed = anyio.Event()
        self._write(charge)
        if charge.usd > reservation.usd:
            self._file.sync()

    def close(self) -> None:
        with closing(self._file), suppress(OSError):
            self._file.sync()

    def _write(self, entry: LedgerHeader | Reservation | Charge) -> None:
        self._file.append(msgspec.json.encode(entry), durably=False)
