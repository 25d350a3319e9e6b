"""The machine's Docker engine, seen through its own client, and a proxy for its socket that can meddle with calls."""

import json
import re
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from readproof.workers.sandbox.docker.engine import engine_socket

TEST_BASE = "readproof-test-base"


def docker(*arguments, check=True):
    return subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, check=check).stdout


def containers(run_id, state=None):
    """The ids of a run's containers, running or not."""
    filters = [f"--filter=label=readproof.run={run_id}", *([f"--filter=status={state}"] if state else [])]
    return docker("ps", "--all", "--quiet", *filters).split()


def leftovers(run_id):
    """Its containers, networks and volumes."""
    listed = (docker(kind, "ls", "--quiet", f"--filter=label=readproof.run={run_id}") for kind in ("network", "volume"))
    return containers(run_id) + "".join(listed).split()


def inspect(name):
    return json.loads(docker("inspect", name))[0]


class _Proxy(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as engine, suppress(OSError):
            engine.connect(self.server.engine)
            answers = threading.Thread(target=self.answer, args=(engine,))
            answers.start()
            try:
                while data := self.request.recv(65536):
                    call = re.match(rb"(GET|POST|DELETE) /v[\d.]+(\S+)", data)
                    if call and self.server.refuses(f"{call[1].decode()} {call[2].decode()}"):
                        self.request.sendall(b"HTTP/1.1 500 No\r\nContent-Length: 11\r\n\r\ndevice busy")
                        break
                    engine.sendall(data)
            finally:
                engine.shutdown(socket.SHUT_RDWR)
                answers.join()

    def answer(self, engine):
        with suppress(OSError):
            while data := engine.recv(65536):
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def meddled_engine(refuses):
    """Yields a DOCKER_HOST. `refuses` sees each call, such as "POST /containers/create", before the engine does."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "engine.sock")
        with socketserver.ThreadingUnixStreamServer(str(path), _Proxy) as server:
            server.daemon_threads = True
            server.socket.listen(256)
            server.engine, server.refuses = engine_socket(), refuses
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield f"unix://{path}"
            finally:
                server.shutdown()
