"""What passes between the orchestrator and an outpost, besides a worker's own messages."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from msgspec import Struct

from readproof.common.digests import digest_file, digest_value
from readproof.orchestrator.pool.executors.local import Needs
from readproof.scorer.reward.protocol import Fetch
from readproof.workers.protocol import FromWorker, Job, Probe


class NodeSpec(Struct, frozen=True):
    """`code` and `files` are digests. Receipts name the app and the agent as the orchestrator has them."""

    needs: Needs
    code: str
    files: dict[str, str | None]


class Begin(Struct, frozen=True, tag=True):
    """Start the worker."""


class Call(Struct, frozen=True, tag=True):
    """An agent's request to the gateway. Answered with `Response`."""

    method: str
    path: str
    authorization: str
    body: bytes


class Response(Struct, frozen=True):
    status: int
    headers: dict[str, str]
    body: bytes


class Logged(Struct, frozen=True, tag=True):
    level: str
    entry: dict[str, Any]


ToNodeProxy = Begin | Probe | Job | Fetch
FromNodeProxy = FromWorker | Call | Logged


def code_digest() -> str:
    """Of what a worker runs. A version number would not tell two checkouts apart."""
    roots = [
        Path(str(files(f"readproof.{package}")))
        for package in ("common", "journal", "mockmed", "orchestrator", "scorer", "workers")
    ]
    sources = [
        path
        for root in roots
        for path in sorted(root.rglob("*"))
        if path.suffix in (".py", ".js", ".html") or path.name == "Dockerfile"
    ]
    return digest_value(list(map(digest_file, sources)))


def file_digests(paths: Iterable[Path]) -> dict[str, str | None]:
    return {str(path): digest_file(path) if path.is_file() else None for path in paths}
