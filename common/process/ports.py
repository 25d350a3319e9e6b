"""Ports for programs that must be told theirs before they start."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from readproof.common.errors import PlatformError
from readproof.common.process.portable import port_lock

HOST = "127.0.0.1"

# Below those that Linux hands to any socket that names none, which could take ours before the program binds it.
PORTS = range(20_000, 32_768)
_TRIES = 1_000


@contextmanager
def reserved_port() -> Iterator[int]:
    """A free port, which no other readproof process is given until this ends."""
    for _ in range(_TRIES):
        port = secrets.choice(PORTS)
        with ExitStack() as held:
            try:
                held.enter_context(_lock(port))
                with socket.socket() as trial:
                    trial.bind((HOST, port))
            except OSError:
                continue
            yield port
            return
    raise PlatformError(f"no port from {PORTS[0]} to {PORTS[-1]} is free")


def is_reserved(port: int) -> bool:
    """Whether any readproof process holds it."""
    try:
        with _lock(port):
            return False
    except OSError:
        return True


@contextmanager
def _lock(port: int) -> Iterator[None]:
    lock, address = port_lock(port)
    with lock:
        lock.bind(address)
        yield
