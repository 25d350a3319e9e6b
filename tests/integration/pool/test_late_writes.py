"""Apps that commit after they have answered, and one whose store is its own route, through the real browser."""

import re

import anyio
import pytest

from benchmarks.late_writes import TRUE_OUTCOMES, write_experiment
from readproof.orchestrator import Experiment, load_experiment, run
from readproof.orchestrator.pool import rewards
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.run import plan_run
from readproof.orchestrator.runner.schedule import run_schedule
from readproof.orchestrator.runner.session import open_session
from testkit.command import in_process, readproof, verdicts
from tests.support.cluster import two_nodes

DELAY = 1.5


def experiment(file, **settings) -> Experiment:
    settings = {"agent": "replay", "screenshots": "none", "runs": str(file.parent / "runs"), **settings}
    return load_experiment(file, **settings)


def outcomes(result):
    return {row["task"]: row["outcome"] for row in verdicts(result.path)}


@pytest.mark.parametrize(
    ("way", "settle"),
    [
        ("headers", 0),
        ("queue", "test ! -e {dir}/busy"),
        ("socket", 3),
        pytest.param("thread", 3, marks=pytest.mark.long),
    ],
)
async def test_a_late_commit_gets_its_true_outcome(tmp_path, way, settle):
    result = await run(experiment(write_experiment(tmp_path, way, settle, DELAY)))
    assert outcomes(result) == TRUE_OUTCOMES
    assert not [warning for warning in result.warnings if "settle" in warning]


@pytest.fixture
def held_back(tmp_path, monkeypatch):
    """An experiment without `settle`, whose instances commit only once their verdicts are signed."""
    file = write_experiment(tmp_path, "thread", None, 3600)
    store = """command = "test -e {here}/signed && echo '[{\\"id\\": 7}]' || echo []"\ntable = "visits"\n"""
    file.write_text(
        re.sub(r'sqlite = "app.db"|heartbeat.*', lambda found: store if "db" in found[0] else "", file.read_text())
    )
    monkeypatch.setattr(rewards, "WATCH_SECONDS", 1)
    offer = rewards.LateWriteWatcher.offer

    async def commit_and_offer(*arguments, **options):
        (tmp_path / "signed").touch()
        await offer(*arguments, **options)

    monkeypatch.setattr(rewards.LateWriteWatcher, "offer", commit_and_offer)
    return file


async def test_a_run_without_settle_warns_of_a_late_write(held_back):
    result = await run(experiment(held_back, tasks=("right",)))
    (warning,) = [warning for warning in result.warnings if "MAY BE WRONG" in warning]
    assert re.search(r"1 of the 1 .* right@0.* insert visits id=7.* settle = \d+$", warning)
    gated = in_process("check", result.path)
    assert (gated.returncode, warning in gated.stdout) == (2, True)


async def test_a_pool_that_watches_all_leaves_the_report_to_its_caller(held_back):
    settings = experiment(held_back, tasks=("right",))
    plan, stop = plan_run(settings), anyio.Event()
    async with open_session(settings, plan, claim(plan), stop) as pool:
        pool.watch_all = True
        await run_schedule(pool, plan, lambda progress: None, stop)
        await pool.finish_watching()
    (write,) = pool.late_writes
    assert (write.case_id, write.found) == ("right@0", "insert visits id=7")
    assert pool.settle_advice() > write.seconds
    assert not [warning for warning in pool.warnings if "settle" in warning]


@pytest.mark.long
@pytest.mark.parametrize(
    ("settle", "cause"),
    [("echo 2 jobs; exit 1", "2 jobs"), ("./missing", "app.settle could not be run")],
)
async def test_an_app_that_never_settles_is_a_platform_error(tmp_path, settle, cause):
    file = write_experiment(tmp_path, "now", settle)
    file.write_text(file.read_text().replace("Save by now", "Save now").replace("[app]", "[app]\nsettle_limit = 2"))
    rows = verdicts((await run(experiment(file, tasks=("right",)))).path)
    assert {row["outcome"] for row in rows} == {"platform_error"}
    assert cause in rows[0]["detail"]


REST_APP = '''
import json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
PAGE = """<title>Visits</title><p id=out></p><button onclick="save()">Save</button><script>
async function save() {
  await fetch('/api/visits', {method: 'POST'});
  out.textContent = (await (await fetch('/api/visits')).json()).length + ' stored';
}</script>"""
visits = []
class App(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\nA bad header\\r\\n\\r\\n")
        self.wfile.write((json.dumps(visits) if self.path == "/api/visits" else PAGE).encode())
    def do_POST(self):
        visits.append({"id": len(visits) + 1, "note": "seen"})
        self.do_GET()
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
'''


async def test_a_rest_apps_store_can_be_its_own_route(tmp_path):
    (tmp_path / "app.py").write_text(REST_APP)
    (file := tmp_path / "rest.toml").write_text("""
        app = { command = "{python} {here}/app.py {port}", settle = 0 }
        store = { http = "/api/visits", table = "visits" }
        [[task]]
        name = "add"
        instruction = "Record the visit."
        expect = { insert = "visits", values = { note = "seen" } }
        solution = [{ click = "Save" }, { see = "1 stored" }]
    """)
    assert outcomes(await run(experiment(file))) == {"add": "verified"}


IMAGE_APP = """
import sys, threading, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
def save(name):
    time.sleep(2)
    Path(name).write_text("seen")
    Path("/tmp/busy").unlink(missing_ok=True)
class App(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\nContent-Type: text/html\\r\\n\\r\\n")
        for way in ("headers", "thread"):
            self.wfile.write(f"<button onclick=\\"fetch('/{way}', {{method: 'POST'}})\\">{way}</button>".encode())
    def do_POST(self):
        if self.path == "/thread":
            Path("/tmp/busy").touch()
            threading.Thread(target=save, args=("visit.txt",)).start()
        self.do_GET()
        if self.path == "/headers":
            save("visit.txt")
ThreadingHTTPServer(("127.0.0.1", 8000), App).serve_forever()
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("way", "settle"), [("headers", "0"), ("thread", "'docker exec {container} python3 idle.py'"), ("thread", "4")]
)
async def test_an_image_is_waited_for(engine, tmp_path, run_id, way, settle):
    (seed := tmp_path / "seed").mkdir()
    (seed / "app.py").write_text(IMAGE_APP)
    (seed / "idle.py").write_text("import os, sys; sys.exit(os.path.exists('/tmp/busy'))")
    (file := tmp_path / "image.toml").write_text(f"""
        app = {{ image = "{engine}", port = 8000, seed = "seed", command = "python3 app.py", settle = {settle} }}
        store = {{ files = "*.txt" }}
        [[task]]
        name = "add"
        instruction = "Record the visit."
        expect = {{ insert = "files", values = {{ path = "visit.txt", text = "seen" }} }}
        solution = [{{ click = "{way}" }}]
    """)
    assert outcomes(await run(experiment(file, run_id=run_id))) == {"add": "verified"}


@pytest.mark.long
def test_a_store_on_a_ray_node_is_waited_for_and_watched(tmp_path):
    def on_ray(name, way, settle, delay):
        file = write_experiment(tmp_path, way, settle, delay)
        flags = ["--executor=ray", "--agent=replay", "--screenshots=none", "--runs", tmp_path, "--run-id", name]
        done = readproof("run", file, *flags, env=cluster.env)
        assert done.returncode == 0, done.stderr
        return {row["task"]: row["outcome"] for row in verdicts(tmp_path / name)}, done.stderr

    with two_nodes() as cluster:
        assert on_ray("seconds", "thread", 3, DELAY)[0] == TRUE_OUTCOMES
        assert on_ray("command", "queue", "test ! -e busy", DELAY)[0] == TRUE_OUTCOMES
        assert "settle = " in on_ray("watched", "thread", None, 3.5)[1]
