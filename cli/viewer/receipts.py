"""Whether a run's receipts verify. A large run is checked in the background, so that its page opens at once."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from readproof.cli.viewer.shelf import JournalIndex, Stamp, stamp
from readproof.common.errors import InputError, describe
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts import keys
from readproof.scorer.receipts.chain import claimed_key, is_signed
from readproof.scorer.receipts.verify import verify

_PATIENCE_SECONDS = 0.25
# A result is used again for this many times as long as it took. So a small run is checked at every look.
_REUSE = 20


@dataclass(frozen=True)
class Receipts:
    state: Literal["intact", "another key", "damaged", "unsigned", "checking"]
    detail: str
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


def check_receipts(folder: RunFolder, key: Path | None, *, ours: bool) -> Receipts:
    """`key` is the trusted one, if it is not this machine's."""
    if not is_signed(folder):
        if ours and folder.shards:
            return Receipts("damaged", "Its receipts were removed.")
        return Receipts("unsigned", "This run has no receipts, so an edit would not show.")
    try:
        trusted = key or keys.public_key_path(keys.default_home())
        signer = claimed_key(folder)
        count, name = verify(folder, signer).verdicts, keys.key_id(signer)
        signed = f"{count:,} verdicts and their evidence match receipts signed by key {name[:16]}"
        if trusted.exists() and keys.key_id(keys.read_public_key(trusted)) == name:
            return Receipts("intact", f"{signed}.")
        return Receipts("another key", f"{signed}, which is not trusted here. --key names the signer's public key.")
    except (InputError, OSError) as error:
        return Receipts("damaged", describe(error))


@dataclass
class _Job:
    version: Stamp
    done: threading.Event = field(default_factory=threading.Event)
    result: Receipts | None = None
    good_until: float = 0


class Checker:
    def __init__(self, shelf: JournalIndex, key: Path | None) -> None:
        self._shelf = shelf
        self._key = key
        self._jobs: dict[Path, _Job] = {}
        self._glances: dict[Path, _Job] = {}
        self._lock = threading.Lock()

    def receipts(self, path: Path, *, ours: bool, live: bool) -> Receipts:
        version = stamp(path)
        with self._lock:
            job = self._jobs.get(path)
            # A live run changes all the time. Its last result stands, with its time, until the next is due.
            if job is None or (job.done.is_set() and self._is_stale(job, version, live=live)):
                earlier = job.result if job and (live or job.version == version) else None
                job = self._jobs[path] = _Job(version, result=earlier)
                threading.Thread(target=self._check, args=(job, path, ours), daemon=True).start()
        job.done.wait(_PATIENCE_SECONDS)
        return job.result or Receipts("checking", "The receipts are being checked.")

    def glance(self, runs: Mapping[Path, bool]) -> dict[Path, str]:
        """The state of each run, which is checked once for each version of it. `runs` says which are ours."""
        due = []
        with self._lock:
            for path, ours in runs.items():
                version, job = stamp(path), self._glances.get(path)
                if job is None or job.version != version:
                    self._glances[path] = job = _Job(version)
                    due.append((job, path, ours))
        if due:
            (thread := threading.Thread(target=self._check_in_turn, args=(due,), daemon=True)).start()
            thread.join(_PATIENCE_SECONDS)
        return {path: result.state if (result := self._glances[path].result) else "checking" for path in runs}

    def _check_in_turn(self, due: list[tuple[_Job, Path, bool]]) -> None:
        for job, path, ours in due:
            self._check(job, path, ours)

    def _is_stale(self, job: _Job, version: Stamp, *, live: bool) -> bool:
        return time.monotonic() > job.good_until or (job.version != version and not live)

    def _check(self, job: _Job, path: Path, ours: bool) -> None:
        started = time.monotonic()
        try:
            self._shelf.confine_all(path)
            job.result = check_receipts(RunFolder(path), self._key, ours=ours)
        except (InputError, OSError) as error:
            job.result = Receipts("damaged", describe(error))
        finally:
            took = time.monotonic() - started
            job.good_until = time.monotonic() + (took * _REUSE if took > _PATIENCE_SECONDS else 0)
            job.done.set()
