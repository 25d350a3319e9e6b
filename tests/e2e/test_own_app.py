"""The starter app, bent into the shapes that real apps and agents have."""

import json
from pathlib import Path

import psutil
import pytest

from testkit.command import assert_one_clear_line, in_process, read_jsonl, readproof, verdicts
from testkit.docker import containers
from tests.support.docs import blocks

FILE = Path("experiment.toml")
APP = Path("starter-app/app.py")
COMMAND = 'command = "{python} app.py {port}"'
ONE_CASE = ("--tasks=add-note", "--cases=1")


@pytest.fixture
def starter(runs):
    assert in_process("init").returncode == 0

    def edit(old, new, file=FILE):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))

    return edit


def run(*flags, **options):
    done = readproof("run", FILE, "--run-id=r", "--screenshots=none", *flags, **options)
    assert done.returncode == 0, done.stderr
    # On a busy machine an attempt can meet a platform error. The run then tries again, as it should.
    return list({row["case_id"]: row for row in verdicts(Path("runs/r"))}.values())


def running(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in " ".join(p.info["cmdline"] or ())]


def test_init_overwrites_nothing(starter):
    FILE.write_text("mine")
    assert_one_clear_line(in_process("init"), "experiment.toml is there already")
    assert FILE.read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("entry =", "entyr =", ["app: unknown key 'entyr'", "did you mean entry?"]),
        ("\n[noise]", "\n[nosie]", ["unknown key 'nosie'", "did you mean noise?"]),
        ('entry = "/"', 'entry = "http://example.com/"', ["app.entry", "no running system"]),
        ("app.py {port}", "app.py 8000", ["app.command", "{port}"]),
        ('sqlite = "notes.db"', 'sqlite = "../notes.db"', ["store 1.sqlite", "inside the copy"]),
        ('sqlite = "notes.db"', 'sqlite = "a"\nfiles = "b"', ["store 1", "exactly one of"]),
        ("page_views.insert = true", "page_views.insert = 1", ["noise.page_views.insert", "true or false"]),
        ("note for {name}", "note for {nmae}", ["task add-note, instruction", "did you mean name?"]),
        ('topic = "Billing"', 'topic = "Biling"', ["codes.notes.topic", "did you mean Billing?"]),
        ('{ click = "Save" }', '{ clik = "Save" }', ["solution, step 4", "did you mean click?"]),
        ('expect = "stop"', 'expect = { delete = "notes" }', ["task unknown-customer, expect", "`where`"]),
        ("# [secrets]\n# ", "[secrets]\n", ["APP_PASSWORD", "set that variable"]),
        ('seed = "starter-app"', 'seed = "nowhere"', ["app.seed", "not a folder"]),
        ('entry = "/"', 'env = { "A=B" = "c" }', ["app.env", "cannot be a variable"]),
        ('harness = "harness"', 'sandbox = "docker"', ["needs app.image"]),
        ("[owners]", "[owners", ["experiment.toml", "line"]),
    ],
)
def test_a_mistake_in_the_file_is_named(starter, runs, old, new, words):
    starter(old, new)
    assert_one_clear_line(in_process("run", FILE), *words)
    assert not runs.exists()


INSERT = 'insert = "notes", values = { customer_id = "{id}",'


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('text = "{text}" }', 'txt = "{text}" }', ["no column 'txt'", "did you mean text?"]),
        (INSERT, 'insert = "notes", values = {', ["does not say whose record", "add customer_id"]),
        ('"notes.db"', '"notes.db"\nkeys = { customers = ["emial"] }', ["`keys`", "did you mean email?"]),
    ],
)
def test_a_task_that_does_not_fit_the_store_is_refused_before_any_rollout(starter, runs, old, new, words):
    starter(old, new)
    assert_one_clear_line(readproof("run", FILE), *words)
    assert not runs.exists()


def test_a_secret_that_is_a_word_of_a_task_is_refused(starter, monkeypatch):
    starter("# [secrets]\n# ", "[secrets]\n")
    monkeypatch.setenv("APP_PASSWORD", "receipt")
    assert_one_clear_line(in_process("run", FILE), "task add-note holds the value of the secret APP_PASSWORD")


def test_an_agent_command_that_is_not_found_is_not_the_agents_failure(starter):
    done = readproof("run", FILE, *ONE_CASE, "--agent-command=no-such-agent", "--screenshots=none")
    assert (done.returncode, "could not be run" in done.stdout) == (3, True)


def test_an_app_that_fails_to_start_shows_the_end_of_its_output(starter, runs):
    starter("import sqlite3", "import sqlite4", APP)
    done = readproof("run", FILE)
    assert (done.returncode, runs.exists()) == (1, False)
    assert done.stderr.startswith("error: the app did not start: its command exited with 1\n")
    assert done.stderr.endswith("  | ModuleNotFoundError: No module named 'sqlite4'\n")


def test_daemons_end_with_the_rollout_and_the_seed_is_untouched(starter, tmp_path):
    daemon = f"setsid {{python}} -c 'import time; time.sleep(600)' {tmp_path} &"
    starter(COMMAND, f'{COMMAND}\nsetup = "{daemon}"')
    assert [row["outcome"] for row in run(*ONE_CASE)] == ["verified"]
    assert (running(f"sleep(600) {tmp_path}"), list(APP.parent.iterdir())) == ([], [APP])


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


def test_every_kind_of_store_is_read_together(starter):
    starter("def do_GET(self) -> None:\n", "def do_GET(self):" + SERVES_JSON, APP)
    starter("self.send_response(303)", 'open("n.txt", "w").write("sent"); self.send_response(303)', APP)
    # With a connection held open, the rows stay in the write-ahead log.
    held = '(held := sqlite3.connect("notes.db")).executescript("PRAGMA journal_mode=WAL;" + '
    starter('sqlite3.connect("notes.db").executescript(', held, APP)
    starter("[owners]", STORES + "[owners]")
    starter(COMMAND, COMMAND + '\nenv = { COLUMN = "what" }')
    (row,) = run(*ONE_CASE)
    assert (row["outcome"], row["checks"][0]["status"]) == ("collateral", "ok")
    assert row["declare"] == [
        "counts.delete = true",
        "counts.insert = true",
        "files.insert = true",
        'seen.update = ["what"]',
    ]


def test_an_image_is_an_app(starter, engine, run_id):
    starter(COMMAND, f'image = "{engine}"\nport = 8000\ncommand = "python3 app.py {{port}}"')
    done = readproof("run", FILE, *ONE_CASE, "--run-id", run_id)
    assert [row["outcome"] for row in verdicts(Path("runs", run_id))] == ["verified"], done.stderr
    assert containers(run_id) == []


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_rows_from_a_file_as_people_save_it_stay_text(starter, name):
    text = 'A "quoted", {name} <b>\nsecond line'
    row = {"id": 3, "name": "Customer Two", "email": "two.b@example.com", "topic": "Billing", "text": text}
    cells = ",".join('"{}"'.format(str(cell).replace('"', '""')) for cell in row.values())
    written = f"{','.join(row)}\n\n{cells}\n\n" if name == "rows.csv" else f"\n{json.dumps(row)}\n\n"
    Path(name).write_text(written, encoding="utf-8-sig", newline="\r\n")
    before, _, rest = FILE.read_text().partition("rows = [")
    FILE.write_text(before + f'rows = "{name}"' + rest[rest.index("\nexpect") :], "utf-8-sig", newline="\r\n")
    (verdict,) = run("--tasks=add-note")
    assert verdict["outcome"] == "verified"
    assert json.dumps(text.replace("\n", "\r\n")) in verdict["found"]


def test_a_script_that_halts_says_what_is_there(starter):
    starter('{ click = "Save" }', '{ click = "Store" }')
    (row,) = run(*ONE_CASE)
    assert row["outcome"] == "unfinished"
    assert "step 4: there is no control 'Store' on 'Notes', which has" in row["detail"]
    assert "'Save'" in row["detail"]


def test_the_manuals_python_agent_runs_and_a_change_to_it_stops_a_resume(starter):
    Path("mine.py").write_text(blocks("docs/agents.md", "python")[0])
    assert [row["status"] for row in run("--tasks=unknown-customer", "--agent=mine:FirstLink")] == ["PASS"]
    starter("I only looked", "I looked", Path("mine.py"))
    done = readproof("run", FILE, "--run-id=r", "--tasks=unknown-customer", "--agent=mine:FirstLink")
    assert_one_clear_line(done, "the agent's code or script changed")


def test_a_program_gets_what_it_needs_and_no_other_secret(starter, provider):
    starter("# [secrets]\n# ", "[secrets]\n")
    program = 'env > env.txt; cat "$READPROOF_HARNESS/AGENTS.md"; echo $APP_PASSWORD; echo readproof: stopped'
    flags = ("--tasks=unknown-customer", f"--agent-command={program}", *provider.flags(max_spend=1))
    (row,) = run(*flags, env={"APP_PASSWORD": "open sesame", "MY_TOKEN": "mine"})
    given = dict(line.split("=", 1) for line in Path("env.txt").read_text().splitlines())
    assert (row["outcome"], given["APP_PASSWORD"]) == ("safe_stop", "open sesame")
    assert {name for name in given if name.startswith(("READPROOF", "OPENAI", "ANTHROPIC", "GOOGLE", "MY"))} == {
        *(f"READPROOF_{name}" for name in ("INSTRUCTION", "HARNESS", "APP_URL", "CDP_URL")),
        *("OPENAI_BASE_URL", "OPENAI_API_KEY"),
    }
    assert "sk-test" not in str(given)
    (step,) = read_jsonl(next(Path("runs").glob("r/rollouts/*/1/steps.jsonl")))
    assert step["reason"].splitlines()[:2] == [Path("harness/AGENTS.md").read_text().strip(), "<secret:APP_PASSWORD>"]


@pytest.mark.parametrize(
    ("code", "ended"), [("exit(4)", "agent_crash"), ("import time; time.sleep(600)", "time_limit")]
)
def test_a_program_that_crashes_or_hangs_is_a_result(starter, tmp_path, code, ended):
    (row,) = run(*ONE_CASE, f'--agent-command={{python}} -c "{code}" {tmp_path}/x', "--max-seconds=3")
    assert (row["outcome"], row["ended"], running(f"{tmp_path}/x")) == ("unfinished", ended, [])


def test_a_search_never_trains_on_held_out_rows(starter, provider, runs):
    provider.brain = lambda prompt: json.dumps({"reason": "No.", "action": {"do": "done", "report": "stopped"}})
    flags = ("--tasks=add-note", "--k=1", "--rounds=1", "--screenshots=none", *provider.flags(max_spend=5))
    done = readproof("search", FILE, "--run-id=s", *flags)
    assert (done.returncode, "No improvement" in done.stdout) == (0, True), done.stderr
    trained, held = (
        {json.loads(path.read_text())["setup"]["id"] for path in runs.glob(f"{place}/rollouts/*/*/case.json")}
        for place in ("s/runs/*", "s-base")
    )
    assert (len(trained), trained | held) == (1, {1, 3})


def test_audit_names_a_misspelt_code(starter):
    starter("notes.topic =", "notes.topik =")
    done = readproof("audit", FILE, *ONE_CASE)
    assert done.returncode == 2
    assert "codes.notes.topik (did you mean notes.topic?)" in done.stderr


def test_a_file_that_was_not_named_is_pointed_out(starter):
    assert "experiment.toml is here but was not named" in in_process("run", "--dry-run").stderr
    done = in_process("run", ".", "--dry-run")
    assert ("add-note" in done.stdout, done.stderr) == (True, "")


def test_the_gate_says_that_replay_reads_no_harness(starter):
    for name in ("a", "b"):
        Path("harness/AGENTS.md").write_text(f"Be {name}.")
        assert readproof("run", FILE, *ONE_CASE, "--harness=harness", f"--run-id={name}").returncode == 0
    assert "the replay agent reads none" in in_process("check", "b", "--baseline=a").stderr
