"""The cap. No call is sent until its greatest possible cost is reserved, on disk, within it."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import anyio
import msgspec

from readproof.common.errors import PlatformError
from readproof.common.files import AppendLog
from readproof.journal.ledger import FORMAT, Charge, LedgerHeader, Payer, Reservation, dollars, read_ledger


class CapReached(PlatformError):
    pass


class Ledger:
    def __init__(self, path: Path, cap: Decimal, settings: dict[str, str]) -> None:
        books = read_ledger(path)
        self.cap = cap
        self.spent = books.spent
        self.held = Decimal(0)
        self._calls = books.calls
        self._changed = anyio.Event()
        self._file = AppendLog(path)
        for hold in books.open_holds.values():
            self._write(Charge(hold.call, hold.usd, "unknown"))
        self._write(LedgerHeader(FORMAT, datetime.now(UTC).isoformat(timespec="seconds"), cap, settings))

    async def room_for(self, usd: Decimal) -> None:
        """Wait while only open holds are in the way. Call `hold` next, with no await between."""
        while self.spent + self.held + usd > self.cap and usd:
            if self.spent + usd > self.cap:
                raise CapReached(
                    f"the cap of {dollars(self.cap)} is reached: {dollars(self.spent)} is spent, "
                    f"and the next call could cost {dollars(usd)}"
                )
            await self._changed.wait()

    def hold(self, usd: Decimal, model: str, payer: Payer) -> Reservation:
        hold = Reservation(self._calls + 1, usd, model, payer)
        self._write(hold)
        self._calls += 1
        self.held += usd
        return hold

    def settle(self, hold: Reservation, charge: Charge) -> None:
        """Not async, so that cancellation cannot leave a hold open."""
        self.held -= hold.usd
        self.spent += charge.usd
        self._changed.set()
        self._changed = anyio.Event()
        self._write(charge)

    def close(self) -> None:
        self._file.close()

    def _write(self, entry: LedgerHeader | Reservation | Charge) -> None:
        self._file.append(msgspec.json.encode(entry))
