"""What passes between the orchestrator and a node's proxy, besides a worker's own messages."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct

from readproof.common.digests import digest_file, digest_value
from readproof.orchestrator.config.builtin import BUILT_IN
from readproof.scorer.reward.protocol import ReadRemoteStore
from readproof.workers.protocol import RolloutRequest, WorkerConfig


class NodeSpec(Struct, frozen=True):
    """What a Ray node must match: the workers' settings, and digests of our code and the user's files."""

    config: WorkerConfig
    code: str
    files: dict[str, str | None]


class GatewayCall(Struct, frozen=True, tag=True):
    """An agent's HTTP request to the gateway. Answered with a `ResponsePart` at a time."""

    method: str
    path: str
    query: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes


class ResponsePart(Struct, frozen=True):
    """ASGI messages of the gateway's response. One that is not streamed has a single part."""

    messages: list[dict[str, Any]]
    is_last: bool


class LogEntry(Struct, frozen=True, tag=True):
    """A line for the run's log."""

    level: str
    entry: dict[str, Any]


ToNodeProxy = WorkerConfig | RolloutRequest | ReadRemoteStore
FromNodeProxy = GatewayCall | LogEntry


def code_digest() -> str:
    """Of what a worker runs. A version number would not tell two checkouts apart."""
    roots = [
        Path(str(files(f"readproof.{package}")))
        for package in ("common", "journal", "orchestrator", "scorer", "workers", *BUILT_IN)
    ]
    sources = [
        path
        for root in roots
        for path in sorted(root.rglob("*"))
        if path.suffix in (".py", ".js", ".html", ".toml") or path.name == "Dockerfile"
    ]
    return digest_value(list(map(digest_file, sources)))


def file_digests(paths: Iterable[Path]) -> dict[str, str | None]:
    return {str(path): digest_file(path) if path.is_file() else None for path in paths}
