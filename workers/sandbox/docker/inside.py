"""The first process of a container. It carries connections over its standard input and output.

It ends when its input does, and the container with it. It needs only the standard library.
"""

import json
import os
import pkgutil
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

# A connection's number, the port that it is for, and the size of the data. No data closes the connection.
HEADER = struct.Struct("!IHI")
# Frames with this number are no connection: the copy's order comes in, and word that it is ready goes out.
CONTROL = 0
PAGES_PORT, STORE_PORT = 8000, 8001


class TunnelServer:
    def __init__(self) -> None:
        self.orders: SimpleQueue[bytes] = SimpleQueue()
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
                    self.orders.put(data)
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
            app.shutdown(socket.SHUT_RDWR)
        answers.join()
        app.close()

    def _answer(self, number: int, app: socket.socket) -> None:
        with suppress(OSError):
            while data := app.recv(65536):
                self.send(number, data)
        self.send(number, b"")


def main(app: str | None = None) -> None:
    end = TunnelServer()
    if app is None:
        # The app is in another container, which shares this one's network.
        end.send(CONTROL, b"ready")
        end.listen()
        return
    # Before the import, so that the container ends with its worker even if that hangs.
    threading.Thread(target=end.listen, daemon=True).start()
    serve = pkgutil.resolve_name(app)
    pages, store = (socket.create_server(("127.0.0.1", port)) for port in (PAGES_PORT, STORE_PORT))
    end.send(CONTROL, b"ready")
    setup, credential_digest = json.loads(end.orders.get())
    serve(Path("/tmp"), setup, credential_digest, pages, store)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:  # noqa: BLE001 - a thread of the app must not keep a failed copy alive
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(1)
