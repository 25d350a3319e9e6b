"""An app with any number of contacts, in SQLite or at DATABASE_URL. Run as `large_app.py fill ROWS` or `... PORT`."""

import os
import sqlite3
import sys
from contextlib import closing
from html import escape
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

URL = os.environ.get("DATABASE_URL")
SCHEMA = """
    CREATE TABLE contacts (id INTEGER PRIMARY KEY, name TEXT, email TEXT, city TEXT, active INTEGER, created_at TEXT);
    CREATE TABLE history (contact_id INTEGER, what TEXT);
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows})
    INSERT INTO contacts
    SELECT n, 'Contact ' || n, 'contact.' || n || '@example.com', 'City ' || (n % 997), n % 2, '2026-01-05 09:00:00'
    FROM numbers
"""
FIND = "<form><label>Number <input name=id></label><button>Find</button></form>"
EDIT = "<form method=post><label>City <input name=city></label><button>Save</button></form>"


def execute(*statements: tuple[str, tuple[object, ...]]) -> list[tuple[object, ...]]:
    """In one transaction. Returns the rows of the last."""
    if URL:
        import psycopg
    with closing(psycopg.connect(URL) if URL else sqlite3.connect("app.db")) as db, db:
        for text, values in statements:
            cursor = db.execute(text.replace("?", "%s"), values or None) if URL else db.execute(text, values)
        return cursor.fetchall() if cursor.description else []


class Pages(BaseHTTPRequestHandler):
    """A search by number, and a contact's page on which its city can be changed."""

    def do_GET(self) -> None:
        found = execute(("SELECT name, city FROM contacts WHERE id = ?", (self.contact(),)))
        page = "".join(f"<h1>{escape(str(name))}</h1><p>{escape(str(city))}</p>{EDIT}" for name, city in found)
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Contacts</title>{page or FIND}".encode())

    def do_POST(self) -> None:
        city = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))["city"]
        execute(
            ("UPDATE contacts SET city = ? WHERE id = ?", (city, self.contact())),
            ("INSERT INTO history VALUES (?, 'moved')", (self.contact(),)),
        )
        self.do_GET()

    def contact(self) -> int:
        return int(dict(parse_qsl(self.path.partition("?")[2])).get("id", 0))


if __name__ == "__main__":
    if sys.argv[1] == "fill":
        execute(*((statement, ()) for statement in SCHEMA.format(rows=int(sys.argv[2])).split(";")))
    else:
        HTTPServer(("127.0.0.1", int(sys.argv[1])), Pages).serve_forever()
