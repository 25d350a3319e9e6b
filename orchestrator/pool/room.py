"""The disk guard: whether the journal's disk has room for the rollouts that are to start."""

import os
import shutil
from contextlib import suppress

from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.scorer.reward.protocol import StoreSize

# For a rollout's lines in the run's own files, and in case it writes more than any before it.
SPARE_BYTES = 256 * 1024


class DiskRoom:
    """What a pool's rollouts write. It is kept free, so that a disk which fills up costs no verdict under way."""

    def __init__(self) -> None:
        self._rollout_bytes = 0
        self._baseline_bytes = 0

    def note_store(self, size: StoreSize) -> None:
        """Before the first rollout, its two reads are all that is known."""
        self._rollout_bytes = max(self._rollout_bytes, 2 * size.read_bytes)
        self._baseline_bytes = size.baseline_bytes

    def note_rollout(self, folder: RolloutFolder) -> None:
        with suppress(OSError), os.scandir(folder.path) as files:
            self._rollout_bytes = max(self._rollout_bytes, sum(file.stat().st_size for file in files))

    def lack(self, run: RunFolder, rollouts: int) -> str | None:
        """The reason to start no more, if the disk lacks room for that many rollouts."""
        needed = rollouts * (self._rollout_bytes + SPARE_BYTES)
        if self._baseline_bytes and not any(run.baselines.glob("*.jsonl")):
            needed += self._baseline_bytes
        return f"the disk that holds {run.path} is full" if shutil.disk_usage(run.path).free < needed else None
