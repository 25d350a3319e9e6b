"""A second app. It needs only the standard library, so that it runs in either sandbox."""

import json
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE = b"""<!doctype html><title>Toy</title><p id=out></p>
<button onclick="fetch('/right', {method: 'POST'})">Save</button>
<button onclick="fetch('/wrong', {method: 'POST'})">Save elsewhere</button>
<button onclick="fetch('/slow', {method: 'POST'})">Save slowly</button>
<input type=password aria-label=Password oninput="location.hash = new URLSearchParams({p: value})">
<script>out.textContent = 'half \\ud83d pair'</script>"""


def surroundings(port):
    """What this process can see and do. `port` is where the test listens, on its own loopback."""
    status = dict(line.split(":\t") for line in Path("/proc/self/status").read_text().splitlines() if ":\t" in line)
    with socket.socket() as probe:
        reaches_host = probe.connect_ex(("127.0.0.1", port)) == 0
    return {
        "uid": os.getuid(),
        "capabilities": int(status["CapBnd"], 16),
        "no_new_privileges": status["NoNewPrivs"] == "1",
        "root_read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
        "routes": Path("/proc/net/route").read_text().splitlines()[1:],
        "reaches_host": reaches_host,
    }


def serve(listener):
    setup = json.loads(os.environ["READPROOF_PARAMETERS"])
    if setup["task"] == "stillborn":
        raise RuntimeError("this instance cannot start")
    print("What an app prints is no part of its answers.", flush=True)
    rows, released = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/surroundings/"):
                return self.answer(json.dumps(surroundings(int(self.path.rpartition("/")[2]))).encode())
            if self.path == "/release":
                released.set()
            if self.path == "/exit":
                os._exit(1)
            if self.path == "/hog":
                return self.answer(str(len(b"x" * 600_000_000)).encode())
            tables = {"tables": {"notes": {"rows": rows}}}
            return self.answer(json.dumps(tables).encode() if self.path == "/db" else PAGE)

        def do_PUT(self):
            self.answer(self.rfile.read(int(self.headers["Content-Length"])))

        def do_POST(self):
            if self.path == "/slow":
                released.wait()
            rows.append({"owner": 2 if self.path == "/wrong" else 1, "text": "hello"})
            self.answer(b"")

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
    server.socket = listener
    server.serve_forever()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
