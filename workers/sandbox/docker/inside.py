"""The first process of a container. It carries connections over its standard input and output.

It ends when its input does, and the container with it. It needs only the standard library and the reaper.
"""

import json
import os
import socket
import struct
import sys
import threading
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue

from readproof.common.process.reaper import run_python

# A connection's number, the port that it is for, and the size of the data. No data ends the sender's half.
HEADER = struct.Struct("!IHI")
# Frames with this number are no connection: the app's command comes in, and word that it is ready goes out.
CONTROL = 0
APP_PORT = 8000


class TunnelServer:
    """The container's end of the tunnel, which joins each connection to a port of the app."""

    def __init__(self) -> None:
        self.commands: SimpleQueue[bytes] = SimpleQueue()
        self._connections: dict[int, SimpleQueue[bytes]] = {}
        self._sending = threading.Lock()
        self._output = os.fdopen(os.dup(1), "wb")
        # What the app prints must not be taken for a frame.
        os.dup2(2, 1)

    def listen(self) -> None:
        try:
            while len(header := sys.stdin.buffer.read(HEADER.size)) == HEADER.size:
                number, port, size = HEADER.unpack(header)
                data = sys.stdin.buffer.read(size)
                if number == CONTROL:
                    self.commands.put(data)
                elif number in self._connections:
                    (self._connections[number] if data else self._connections.pop(number)).put(data)
                elif data:
                    queue = self._connections[number] = SimpleQueue[bytes]()
                    queue.put(data)
                    threading.Thread(target=self._forward, args=(number, port, queue)).start()
        finally:
            os._exit(0)

    def send(self, number: int, data: bytes) -> None:
        with self._sending:
            self._output.write(HEADER.pack(number, 0, len(data)) + data)
            self._output.flush()

    def _forward(self, number: int, port: int, queue: SimpleQueue[bytes]) -> None:
        app = socket.socket()
        app.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if app.connect_ex(("127.0.0.1", port)):
            app.close()
            self.send(number, b"")
            return
        answers = threading.Thread(target=self._answer, args=(number, app))
        answers.start()
        with suppress(OSError):
            while data := queue.get():
                app.sendall(data)
            app.shutdown(socket.SHUT_WR)
        answers.join()
        app.close()

    def _answer(self, number: int, app: socket.socket) -> None:
        with suppress(OSError):
            while data := app.recv(65536):
                self.send(number, data)
        self.send(number, b"")


def main(app: str | None = None) -> None:
    """Without `app`, the app is in another container, which shares this one's network."""
    preload, takes_socket = json.loads(app) if app else ([], False)
    if takes_socket:
        # First, so that it is descriptor 3.
        socket.create_server(("127.0.0.1", APP_PORT)).detach()
    tunnel = TunnelServer()
    # Before the imports, so that the container ends with its worker even if they hang.
    threading.Thread(target=tunnel.listen, daemon=True).start()
    for module in preload:
        import_module(module)
    tunnel.send(CONTROL, b"ready")
    command, env = json.loads(tunnel.commands.get())
    os.chdir("/tmp")
    run_python(command, {**os.environ, **env})
    # The app may go on in threads that it started.
    threading.Event().wait()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (Exception, SystemExit) as error:  # noqa: BLE001 - a thread of the app must not keep a failed instance alive
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)
