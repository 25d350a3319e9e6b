"""An app that commits late in each of four ways, and has a heartbeat. Its arguments are a socket and the delay."""

import base64
import hashlib
import json
import queue
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DELAY = float(sys.argv[2])
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE visits (id INTEGER PRIMARY KEY, note TEXT);
    CREATE TABLE heartbeat (id INTEGER PRIMARY KEY, beats INTEGER);
    INSERT INTO heartbeat VALUES (1, 0);
"""
PAGE = b"""<!doctype html><title>Visits</title><p id=out></p>
<button onclick="post('now')">Save now</button>
<button onclick="post('headers')">Save by headers</button>
<button onclick="post('thread')">Save by thread</button>
<button onclick="post('queue')">Save by queue</button>
<button onclick="sendMessage()">Save by socket</button>
<script>
const sent = way => out.textContent = `Sent by ${way}`;
const post = way => fetch(`/${way}`, {method: 'POST'}).then(() => sent(way));
function sendMessage() {
  const socket = new WebSocket(`ws://${location.host}/socket`);
  socket.onopen = () => socket.send('save');
  // A driver waits for a request, and not for a socket.
  post('socket');
}
</script>"""
# RFC 6455, section 1.3.
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

jobs: queue.Queue[None] = queue.Queue()
message_came = threading.Event()


def execute(statement: str) -> None:
    with closing(sqlite3.connect("app.db", timeout=30, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute(statement)


def save(delay: float) -> None:
    time.sleep(delay)
    execute("INSERT INTO visits (note) VALUES ('seen')")


def work_through_jobs() -> None:
    while True:
        jobs.get()
        save(DELAY)
        Path("busy").unlink()


def beat() -> None:
    while True:
        time.sleep(0.5)
        execute("UPDATE heartbeat SET beats = beats + 1")


class Handler(BaseHTTPRequestHandler):
    """The handler of one connection."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if self.path != "/socket":
            self.begin(200, {"Content-Type": "text/html", "Content-Length": len(PAGE)})
            self.wfile.write(PAGE)
            return
        proof = base64.b64encode(hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest())
        self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Accept": proof.decode()})
        # One short, masked frame.
        self.rfile.read(4 + (self.rfile.read(2)[1] & 127))
        message_came.set()
        self.close_connection = True
        save(DELAY)

    def do_POST(self) -> None:
        if self.path == "/now":
            save(0)
        elif self.path == "/thread":
            threading.Thread(target=save, args=(DELAY,)).start()
        elif self.path == "/socket":
            message_came.wait()
        elif self.path == "/queue":
            Path("busy").touch()
            jobs.put(None)
        body = json.dumps({"saved": True}).encode()
        self.begin(200, {"Content-Type": "application/json", "Content-Length": len(body)})
        if self.path == "/headers":
            save(DELAY)
        self.wfile.write(body)

    def begin(self, status: int, headers: dict[str, object]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


if __name__ == "__main__":
    with closing(sqlite3.connect("app.db")) as new:
        new.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
    for job in (work_through_jobs, beat):
        threading.Thread(target=job, daemon=True).start()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.socket = socket.socket(fileno=int(sys.argv[1]))
    server.serve_forever()
