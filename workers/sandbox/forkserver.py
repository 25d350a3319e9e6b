"""The parent of every process-sandbox copy. It has no thread and no event loop, so forking it is safe."""

import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

# Called with the copy's folder, the case's set-up, the credential's digest, and two listening sockets:
# one for pages and one for the store.
Serve = Callable[[Path, dict[str, Any], str, socket.socket, socket.socket], None]


def main(serve: Serve) -> None:
    orders = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A collection in a fork would touch, and so copy, every page that it shares with us.
    gc.freeze()
    while descriptors := socket.recv_fds(orders, 1, 3)[1]:
        if os.fork() == 0:
            orders.close()
            _become_copy(serve, *(socket.socket(fileno=descriptor) for descriptor in descriptors))
        for descriptor in descriptors:
            os.close(descriptor)


def _become_copy(serve: Serve, lifeline: socket.socket, pages: socket.socket, store: socket.socket) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        folder = Path(os.fsdecode(lifeline.recv(8192).removesuffix(b"\0")))
        setup, credential_digest = json.loads((folder / "order.json").read_bytes())
        lifeline.sendall(b"%d" % os.getpid())
        threading.Thread(target=_exit_with, args=(lifeline,), daemon=True).start()
        serve(folder, setup, credential_digest, pages, store)
    except Exception:  # noqa: BLE001 - the fork must never return into its parent's loop
        traceback.print_exc()
    finally:
        os._exit(1)


def _exit_with(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    os._exit(0)


if __name__ == "__main__":
    main(pkgutil.resolve_name(sys.argv[1]))
