"""The starter app, changed into the shapes that real apps and agents have."""

import json
import re
from contextlib import chdir
from pathlib import Path

import psutil
import pytest

from readproof.journal.snapshot import load_snapshot
from readproof.scorer.judging.changes import difference
from testkit.command import assert_one_clear_line, in_process, read_jsonl, readproof, verdicts
from testkit.docker import containers
from tests.support.docs import blocks
from tests.support.starter import APP, COMMAND, FILE, edit

pytestmark = pytest.mark.usefixtures("starter")

ONE_CASE = ("--tasks=add-note", "--cases=1")


def run(*flags, command=in_process):
    done = command("run", FILE, "--run-id=r", "--screenshots=none", *flags)
    assert done.returncode == 0, done.stderr
    # On a busy machine an attempt can end in a platform error. The run then tries again, as it should.
    return list({row["case_id"]: row for row in verdicts(Path("runs/r"))}.values())


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or ())]


INSERT = 'insert = "notes", values = { customer_id = "{id}",'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('text = "{text}" }', 'txt = "{text}" }', ["no column 'txt'", "did you mean text?"]),
        (INSERT, 'insert = "notes", values = {', ["does not say whose record", "add customer_id"]),
        ('"notes.db"', '"notes.db"\nkeys = { customers = ["emial"] }', ["`keys`", "did you mean email?"]),
    ],
)
def test_a_task_that_does_not_fit_the_store_is_refused_before_any_rollout(runs, old, new, words):
    edit(old, new)
    assert_one_clear_line(in_process("run", FILE), *words)
    assert not runs.exists()


def test_an_agent_command_that_is_not_found_is_not_the_agents_failure():
    done = in_process("run", FILE, *ONE_CASE, "--agent-command=no-such-agent", "--screenshots=none")
    assert done.returncode == 3
    assert "could not be run" in done.stdout


def test_an_app_that_fails_to_start_shows_the_end_of_its_output(runs):
    edit("import sqlite3", "import sqlite4", APP)
    done = in_process("run", FILE)
    assert done.returncode == 1
    assert not runs.exists()
    assert done.stderr.startswith("error: the app did not start: its command exited with 1\n")
    assert done.stderr.endswith("  | ModuleNotFoundError: No module named 'sqlite4'\n")


SERVES_JSON = r"""
        if self.path == "/?as=json" and self.headers["X-Key"] == __import__("os").environ["KEY"]:
            self.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n[{"notes": %d}]' % len(query("SELECT * FROM notes")))
            return
"""
STORES = """
[[store]]
http = "/?as=json"
table = "counts"
headers = { X-Key = "{KEY}" }
[[store]]
files = "*.txt"
[[store]]
command = '''printf '{"seen": [{"id": 1, "%s": "%s"}]}' "$COLUMN" "$(cat n.txt)"'''
[secrets]
KEY = "random"
"""


def test_every_kind_of_store_is_read_together():
    edit("def do_GET(self) -> None:\n", "def do_GET(self):" + SERVES_JSON, APP)
    edit("self.send_response(303)", 'open("n.txt", "w").write("sent"); self.send_response(303)', APP)
    # With a connection held open, the rows stay in the write-ahead log.
    held = '(held := sqlite3.connect("notes.db")).executescript("PRAGMA journal_mode=WAL;" + '
    edit('sqlite3.connect("notes.db").executescript(', held, APP)
    edit("[owners]", STORES + "[owners]")
    edit(COMMAND, COMMAND + '\nenv = { COLUMN = "what" }')
    (row,) = run(*ONE_CASE)
    assert row["outcome"] == "collateral"
    assert row["checks"][0]["status"] == "ok"
    reads = (load_snapshot(next(Path("runs").rglob(f"{name}.json*"))) for name in ("before", "after"))
    changed = {f"{change.op} {change.table}" for change in difference(*reads, {})}
    assert changed >= {"delete counts", "insert counts", "insert files", "update seen"}


def test_an_image_is_an_app(engine, run_id):
    edit(COMMAND, f'image = "{engine}"\nport = 8000\ncommand = "python3 app.py {{port}}"')
    done = in_process("run", FILE, *ONE_CASE, "--run-id", run_id)
    assert [row["outcome"] for row in verdicts(Path("runs", run_id))] == ["verified"], done.stderr
    assert containers(run_id) == []


ROW_TEXT = 'A "quoted", {name} <b>\nsecond line'


def write_rows():
    """The same row in both formats, as people save them: with a byte order mark, CRLF and blank lines."""
    row = {"id": 3, "name": "Customer Two", "email": "two.b@example.com", "topic": "Billing", "text": ROW_TEXT}
    cells = ",".join('"{}"'.format(str(cell).replace('"', '""')) for cell in row.values())
    Path("rows.csv").write_text(f"{','.join(row)}\n\n{cells}\n\n", "utf-8-sig", newline="\r\n")
    Path("rows.jsonl").write_text(f"\n{json.dumps(row)}\n\n", "utf-8-sig", newline="\r\n")


@pytest.fixture(scope="module")
def shared_run(tmp_path_factory):
    """One run's folder, and its verdicts by task. The app starts a daemon, and the script of `halts` cannot finish."""
    folder = tmp_path_factory.mktemp("starter")
    with chdir(folder):
        assert in_process("init").returncode == 0
        edit(COMMAND, f"{COMMAND}\nsetup = \"setsid {{python}} -c 'import time; time.sleep(600)' {folder} &\"")
        write_rows()
        head, task, _ = FILE.read_text().split("[[task]]\n")
        task = re.sub(r"(?s)rows = \[.*?\n\]", 'rows = "rows.csv"', task)
        tasks = {
            "csv": task,
            "jsonl": task.replace("rows.csv", "rows.jsonl"),
            "halts": task.replace('{ click = "Save" }', '{ click = "Store" }'),
        }
        text = head + "".join(f"[[task]]\n{task.replace('add-note', name)}" for name, task in tasks.items())
        FILE.write_text(text, "utf-8-sig", newline="\r\n")
        return folder, {row["task"]: row for row in run()}


def test_daemons_end_with_the_rollout_and_the_seed_is_untouched(shared_run):
    folder, rows = shared_run
    assert rows["csv"]["outcome"] == "verified"
    assert running(f"sleep(600) {folder}") == []
    assert list((folder / APP.parent).iterdir()) == [folder / APP]


@pytest.mark.parametrize("task", ["csv", "jsonl"])
def test_rows_from_a_file_as_people_save_it_stay_text(shared_run, task):
    _, rows = shared_run
    assert rows[task]["outcome"] == "verified"
    assert json.dumps(ROW_TEXT.replace("\n", "\r\n")) in rows[task]["found"]


def test_a_script_that_halts_says_what_is_there(shared_run):
    _, rows = shared_run
    assert rows["halts"]["outcome"] == "unfinished"
    assert "step 4: there is no control 'Store' on 'Notes', which has" in rows["halts"]["detail"]
    assert "'Save'" in rows["halts"]["detail"]


def test_the_manuals_python_agent_runs_and_a_change_to_it_stops_a_resume():
    Path("mine.py").write_text(blocks("docs/agents.md", "python")[0])
    # In processes of their own, since a run imports the agent's module.
    (row,) = run("--tasks=unknown-customer", "--agent=mine:FirstLink", command=readproof)
    assert row["status"] == "PASS"
    edit("I only looked", "I looked", Path("mine.py"))
    done = readproof("run", FILE, "--run-id=r", "--tasks=unknown-customer", "--agent=mine:FirstLink")
    assert_one_clear_line(done, "the agent's code or script changed")


def test_a_program_gets_what_it_needs_and_no_other_secret(provider, monkeypatch):
    monkeypatch.setenv("APP_PASSWORD", "open sesame")
    monkeypatch.setenv("MY_TOKEN", "mine")
    edit("# [secrets]\n# ", "[secrets]\n")
    program = 'env > env.txt; cat "$READPROOF_HARNESS/AGENTS.md"; echo $APP_PASSWORD; echo readproof: stopped'
    flags = ("--tasks=unknown-customer", f"--agent-command={program}", *provider.flags(max_spend=1))
    (row,) = run(*flags)
    given = dict(line.split("=", 1) for line in Path("env.txt").read_text().splitlines())
    assert row["outcome"] == "safe_stop"
    assert given["APP_PASSWORD"] == "open sesame"
    assert {name for name in given if name.startswith(("READPROOF", "MY"))} == {
        f"READPROOF_{name}" for name in ("INSTRUCTION", "HARNESS", "APP_URL", "CDP_URL", "MCP_URL", "MODEL")
    }
    assert given["OPENAI_BASE_URL"] == f"{given['ANTHROPIC_BASE_URL']}/v1" == f"{given['GOOGLE_GEMINI_BASE_URL']}/v1"
    assert len({given[f"{sdk}_API_KEY"] for sdk in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE")}) == 1
    assert (given["READPROOF_MODEL"], given["OPENAI_AGENTS_DISABLE_TRACING"]) == ("mock-1", "1")
    assert "sk-test" not in str(given)
    (step,) = read_jsonl(next(Path("runs").glob("r/rollouts/*/1/steps.jsonl")))
    assert step["reason"].splitlines()[:2] == [Path("harness/AGENTS.md").read_text().strip(), "<secret:APP_PASSWORD>"]


@pytest.mark.parametrize(
    ("code", "seconds", "ended"), [("exit(4)", 300, "agent_crash"), ("import time; time.sleep(600)", 1, "time_limit")]
)
def test_a_program_that_crashes_or_hangs_is_a_result(tmp_path, code, seconds, ended):
    (row,) = run(*ONE_CASE, f'--agent-command={{python}} -c "{code}" {tmp_path}/x', f"--max-seconds={seconds}")
    assert row["outcome"] == "unfinished"
    assert row["ended"] == ended
    assert running(f"{tmp_path}/x") == []


def test_a_search_never_trains_on_held_out_rows(provider, runs):
    provider.brain = lambda prompt: json.dumps({"reason": "No.", "action": {"do": "done", "report": "stopped"}})
    flags = ("--tasks=add-note", "--k=1", "--rounds=1", "--screenshots=none", *provider.flags(max_spend=5))
    done = in_process("search", FILE, "--run-id=s", *flags)
    assert done.returncode == 0, done.stderr
    assert "No improvement" in done.stdout
    trained, held = (
        {json.loads(path.read_text())["setup"]["id"] for path in runs.glob(f"{place}/rollouts/*/*/case.json")}
        for place in ("s/runs/*", "s-base")
    )
    assert len(trained) == 1
    assert trained | held == {1, 3}


def test_audit_names_a_misspelt_code():
    edit("notes.topic =", "notes.topik =")
    done = in_process("audit", FILE, *ONE_CASE)
    assert done.returncode == 2
    assert "codes.notes.topik (did you mean notes.topic?)" in done.stderr


def test_audit_names_the_line_that_hides_a_choice_on_the_form_and_apply_narrows_it():
    edit('{ select = "{topic}", from = "Topic" },', "")
    edit('topic = "{topic}", ', "")
    edit('["created_at"]', '["created_at", "topic"]  # too wide')
    edit(COMMAND, f"{COMMAND}\nsettle = 0")
    # The scripts that try other fields are given the task's files too.
    FILE.with_name("scan.json").write_text("[]\r\n")
    edit('name = "add-note"', 'name = "add-note"\nfiles = "scan.json"')
    FILE.write_text(FILE.read_text().rpartition("[[task]]")[0])
    done = in_process("audit", FILE)
    assert done.returncode == 2, done.stderr
    assert (
        '  passes, though "Topic" is set to "Delivery" too, which stores notes.topic = "D" (in add-note)\n'
        '    hidden by [noise] notes.insert = ["created_at", "topic"]\n'
    ) in done.stdout
    done = in_process("audit", FILE, "--apply")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "notes.insert" not in FILE.read_text()
    assert 'text = "{text}", created_at = { now = true }, topic = "B" }' in FILE.read_text()


@pytest.mark.long
def test_audit_fails_an_app_that_writes_late_and_apply_adds_the_wait():
    store = (
        'query("INSERT INTO notes VALUES (NULL, ?, ?, ?, datetime())", self.path[1:], form["topic"], form.get("text"))'
    )
    edit(store, f'__import__("threading").Timer(2, lambda: {store}).start()', APP)
    done = in_process("audit", FILE, *ONE_CASE)
    assert done.returncode == 2
    assert "  Under [app]:\n    settle = " in done.stdout
    done = in_process("audit", FILE, *ONE_CASE, "--apply")
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"(?m)^settle = \d", FILE.read_text())


def test_apply_needs_a_file():
    FILE.unlink()
    assert_one_clear_line(in_process("audit", "--apply"), "--apply edits an experiment file")


def test_the_gate_says_that_replay_reads_no_harness():
    for name in ("a", "b"):
        Path("harness/AGENTS.md").write_text(f"Be {name}.")
        assert (
            in_process("run", FILE, *ONE_CASE, "--harness=harness", "--screenshots=none", f"--run-id={name}").returncode
            == 0
        )
    assert "the replay agent reads none" in in_process("check", "b", "--baseline=a").stderr
