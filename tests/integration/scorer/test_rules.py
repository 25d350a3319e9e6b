"""The rules of an experiment file, against an app that keeps history, counts, marks and respells as real ones do."""

from pathlib import Path

from testkit.command import in_process, verdicts

APP = '''
import http.server, sqlite3, sys, urllib.parse

db = sqlite3.connect("app.db")
db.executescript("""
    CREATE TABLE pages (id INTEGER PRIMARY KEY, children, removed, layout, token);
    CREATE TABLE history (page, why, due, urgent, kind DEFAULT 'edit', minor NOT NULL DEFAULT 0);
    INSERT INTO pages VALUES (1, 1, NULL, NULL, 'of-the-parent'), (2, 0, NULL, '{"b": 1, "a": 2}', 'of-the-child');
""")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<form method=post><label>Why <input name=why></label><button>Remove</button></form>")

    def do_POST(self):
        why = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["why"][0]
        with db:
            db.execute("UPDATE pages SET removed = datetime(), layout = json_object('a', 2, 'b', 1) WHERE id = 2")
            db.execute("UPDATE pages SET children = children - 1 WHERE id = 1")
            db.execute("INSERT INTO history (page, why, due, urgent) VALUES (2, ?, '2040-05-06T07:08', 1)", (why,))
            db.execute("INSERT INTO history (page, why) VALUES (2, ''), (2, ''), (2, 'unlisted')")
        self.do_GET()

http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
'''
EXPERIMENT = """
app.command = "{python} {here}/app.py {port}"
store.sqlite = "app.db"
owners = { pages = "id", history = "page" }
noise.history.insert = { where = { page = "{id}", why = "" } }
sensitive.pages = ["removed"]

[[task]]
name = "remove"
instruction = "Remove the page."
rows = [{ id = 2, urgent = "TRUE", due = 2040-05-06T07:08:00 }]
expect = [
    { update = "pages", where = { id = "{id}" }, values = { removed = { filled = true } } },
    { update = "pages", where = { id = 1 }, values = { children = { add = -1 } } },
    { insert = "history", values = { why = "old", due = "{due}", urgent = "{urgent}" } },
    { insert = "history", values = { why = "unlisted" }, optional = true },
]
solution = [{ type = "old", into = "Why" }, { click = "Remove" }]
"""


def test_right_work_is_verified_and_its_evidence_shows_no_token_or_sensitive_value(runs):
    Path("app.py").write_text(APP)
    Path("e.toml").write_text(EXPERIMENT)
    done = in_process("run", "e.toml", "--run-id=r", "--screenshots=none")
    assert done.returncode == 0, done.stderr
    verdict = verdicts(runs / "r")[-1]
    assert verdict["outcome"] == "verified", verdict["checks"]
    assert "children 1 -> 0" in verdict["found"]
    assert "removed null -> (hidden)" in verdict["found"]
    assert "of-the-" not in str(verdict)
