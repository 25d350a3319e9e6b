"""Whether a run's receipts verify. A large run is checked in the background, so that its page opens at once."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from readproof.cli.text.formatting import signed_verdicts
from readproof.cli.viewer.runs import JournalIndex, Stamp, stamp
from readproof.common.errors import InputError, describe
from readproof.journal.folder import RunFolder
from readproof.journal.meta import read_meta
from readproof.scorer.receipts import keys
from readproof.scorer.receipts.chain import claimed_key, is_signed, verify

_WAIT_SECONDS = 0.25
# A result is used again for this many times as long as it took. So a small run is checked whenever its page is opened.
_REUSE = 20


@dataclass(frozen=True)
class ReceiptStatus:
    """The result of verifying a run's receipts, with a sentence that explains it."""

    state: Literal["intact", "another key", "damaged", "unsigned", "checking"]
    detail: str


def check_receipts(folder: RunFolder, key: Path | None) -> ReceiptStatus:
    """`key` is the trusted one, if it is not this machine's."""
    if not is_signed(folder):
        if folder.shards and read_meta(folder):
            return ReceiptStatus("damaged", "Its receipts were removed.")
        return ReceiptStatus("unsigned", "This run has no receipts, so an edit would not show.")
    try:
        trusted = key or keys.public_key_path(keys.default_home())
        signer = claimed_key(folder)
        count, name = verify(folder, signer).verdicts, keys.key_id(signer)
        signed = signed_verdicts(count, name)
        if trusted.exists() and keys.key_id(keys.read_public_key(trusted)) == name:
            return ReceiptStatus("intact", f"{signed}.")
        return ReceiptStatus(
            "another key", f"{signed}, which is not trusted here. --key names the signer's public key."
        )
    except (InputError, OSError) as error:
        return ReceiptStatus("damaged", describe(error))


@dataclass
class _Check:
    """One verification of one version of a run, which a background thread completes."""

    path: Path
    version: Stamp
    done: threading.Event = field(default_factory=threading.Event)
    result: ReceiptStatus | None = None
    good_until: float = 0


class ReceiptChecker:
    """Verifies runs in background threads, and caches the results for the pages."""

    def __init__(self, index: JournalIndex, key: Path | None) -> None:
        self._index = index
        self._key = key
        self._page_checks: dict[Path, _Check] = {}
        self._history_checks: dict[Path, _Check] = {}
        self._lock = threading.Lock()

    def receipts(self, path: Path, *, live: bool) -> ReceiptStatus:
        version = stamp(path)
        with self._lock:
            check = self._page_checks.get(path)
            # A live run changes all the time. Its last result stands until the next is due.
            if check is None or (check.done.is_set() and self._is_stale(check, version, live=live)):
                earlier = check.result if check and (live or check.version == version) else None
                check = self._page_checks[path] = _Check(path, version, result=earlier)
                threading.Thread(target=self._complete, args=[check], daemon=True).start()
        check.done.wait(_WAIT_SECONDS)
        return check.result or ReceiptStatus("checking", "The receipts are being checked.")

    def states(self, runs: Sequence[Path]) -> dict[Path, str]:
        """The state of each run, which is checked once for each version of it."""
        due = []
        with self._lock:
            for path in runs:
                version, check = stamp(path), self._history_checks.get(path)
                if check is None or check.version != version:
                    self._history_checks[path] = check = _Check(path, version)
                    due.append(check)
        if due:
            (thread := threading.Thread(target=self._complete, args=due, daemon=True)).start()
            thread.join(_WAIT_SECONDS)
        return {path: result.state if (result := self._history_checks[path].result) else "checking" for path in runs}

    def _is_stale(self, check: _Check, version: Stamp, *, live: bool) -> bool:
        return time.monotonic() > check.good_until or (check.version != version and not live)

    def _complete(self, *checks: _Check) -> None:
        for check in checks:
            started = time.monotonic()
            try:
                self._index.confine_all(check.path)
                check.result = check_receipts(RunFolder(check.path), self._key)
            except (InputError, OSError) as error:
                check.result = ReceiptStatus("damaged", describe(error))
            finally:
                took = time.monotonic() - started
                check.good_until = time.monotonic() + (took * _REUSE if took > _WAIT_SECONDS else 0)
                check.done.set()
