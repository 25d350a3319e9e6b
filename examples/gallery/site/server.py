"""A maintenance desk: one page, a JSON API over SQLite, and Debian's JavaScript. Run as `python server.py PORT`."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from email import message_from_bytes
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

LIBRARIES = {"lib": "/usr/share/javascript", "node": "/usr/share/nodejs"}
PARTS = ["Bearing 6204", "Bearing 6205", "Belt A42", "Filter F7", "Gasket DN50"]
PEOPLE = ["Day crew", "Night crew", "Night crew (annex)", "Weekend crew"]


def query(statement, *values):
    with closing(sqlite3.connect("desk.db")) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(statement, values)]


class Desk(SimpleHTTPRequestHandler):
    def translate_path(self, path):
        inside = Path(super().translate_path(path)).relative_to(self.directory).parts or ("index.html",)
        return str(Path(LIBRARIES.get(inside[0], Path("page", inside[0])), *inside[1:]))

    def do_GET(self):
        address = urlsplit(self.path)
        term = parse_qs(address.query).get("term", [""])[0].lower()
        if address.path == "/api/orders":
            self.answer(query("SELECT * FROM orders"))
        elif address.path in ("/api/parts", "/api/crews"):
            self.answer([name for name in (PARTS if "parts" in address.path else PEOPLE) if term in name.lower()])
        elif address.path == "/api/export":
            self.answer([order["title"] for order in query("SELECT title FROM orders")], download="titles.json")
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/orders":
            order = json.loads(body)
            query("INSERT INTO orders (title, site) VALUES (?, ?)", order["title"], order["site"])
        else:
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            for file in form.get_payload():
                text = file.get_payload(decode=True).decode(errors="replace")
                query("INSERT INTO attachments VALUES (NULL, ?, ?, ?)", self.order, file.get_filename(), text)
        self.answer({})

    def do_PATCH(self):
        changes = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for column in query("SELECT name FROM pragma_table_info('orders')"):
            if (name := column["name"]) in changes:
                query(f"UPDATE orders SET {name} = ? WHERE id = ?", changes[name], self.order)
        self.answer({})

    def do_DELETE(self):
        query("DELETE FROM orders WHERE id = ?", self.order)
        self.answer({})

    @property
    def order(self):
        return int(re.match(r"/api/orders/(\d+)", self.path)[1])

    def answer(self, value, download=None):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        if download:
            self.send_header("Content-Disposition", f'attachment; filename="{download}"')
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


if __name__ == "__main__":
    if not Path(LIBRARIES["lib"], "ckeditor").exists():
        sys.exit("The widgets are not installed: run scripts/get-gallery-widgets")
    with closing(sqlite3.connect("desk.db")) as db:
        db.executescript(Path("records.sql").read_text())
    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Desk).serve_forever()
