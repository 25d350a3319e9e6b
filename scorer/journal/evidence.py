"""Keeping a rollout's case and reads, and getting a read back."""

from pathlib import Path

import msgspec

from readproof.scorer.disk import MIB, read_json
from readproof.scorer.judging.changes import Snapshot
from readproof.scorer.stores.kinds import MAX_READ_BYTES


def keep(path: Path, evidence: object) -> None:
    data = msgspec.json.encode(evidence)
    path.parent.mkdir(parents=True, exist_ok=True)
    # JSON is digested by line, and a line has a limit.
    path.write_bytes((msgspec.json.format(data, indent=1) if len(data) > MIB else data) + b"\n")


def kept_read(path: Path) -> Snapshot:
    return read_json(path, Snapshot, 16 * MAX_READ_BYTES)
