"""An app that keeps notes in the database at DATABASE_URL, and is careless with that address."""

import html
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from tests.support.databases import sql

URL = os.environ["DATABASE_URL"]


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        form = "<form method=post><label>Note <input name=note></label><button>Save</button></form>"
        count = len(sql(URL, "SELECT * FROM notes"))
        self.wfile.write(f"<p>{count} notes in {html.escape(URL)}</p>{form}".encode())

    def do_POST(self):
        (note,) = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["note"]
        sql(URL, "INSERT INTO notes (note) VALUES ('{}')".format(note.replace("'", "''")))
        self.do_GET()


if __name__ == "__main__":
    print("connecting to", URL)
    with Path(os.environ["LOG"]).open("a") as log:
        print(sys.argv[1], URL, file=log)
    if sys.argv[1] == "prepare":
        sql(URL, "CREATE TABLE notes (id serial PRIMARY KEY, note text)", "INSERT INTO notes (note) VALUES ('first')")
    else:
        HTTPServer(("127.0.0.1", int(sys.argv[1])), Page).serve_forever()
