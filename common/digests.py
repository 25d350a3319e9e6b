"""SHA-256 digests, as they stand in `meta.json` and in receipts."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from readproof.common.files import read_lines

canonical = msgspec.json.Encoder(order="sorted").encode


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_value(value: object) -> str:
    return digest_bytes(canonical(value))


def digest_lines(lines: Iterable[bytes]) -> str:
    state = hashlib.sha256()
    for line in lines:
        state.update(line.strip() + b"\n")
    return state.hexdigest()


def digest_file(path: Path) -> str:
    """JSON is digested by line, so that a checkout which changes line ends does not read as an edit."""
    if path.suffix in (".json", ".jsonl"):
        return digest_lines(line for _, line in read_lines(path))
    return digest_bytes(path.read_bytes())
