"""The conformance suite of the Store interface: every kind, read from a real instance of one app."""

import json
import sqlite3
from contextlib import closing

import httpx
import pytest

from readproof.common.errors import PlatformError
from readproof.common.secrets import Secrets
from readproof.orchestrator.config.app import parse_app
from readproof.scorer.stores import base
from readproof.scorer.stores.kinds import STORE_KINDS
from readproof.scorer.stores.reader import StoreReader
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.command import open_command_launcher
from readproof.workers.sandbox.instances import Sandbox
from tests.support.databases import IMPORT_SQL, KINDS, marks_for, require

APP = """
import http.server, json, os, pathlib, sqlite3, sys

class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        assert self.headers["User-Agent"]
        super().do_GET()

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with sqlite3.connect("app.db") as db:
            db.execute("INSERT INTO notes VALUES (?)", (text,))
        if url := os.environ.get("DATABASE"):
            from tests.support.databases import sql
            sql(url, f"INSERT INTO notes VALUES ('{text}')")
        pathlib.Path("notes.json").write_text(json.dumps({"notes": [{"text": text}]}))
        pathlib.Path("1.note").write_text(text)
        self.send_response(204)
        self.end_headers()

http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
APP_KEYS = {"seed": "seed", "command": "{python} app.py {port}", "preload": ["http.server", "sqlite3"]}
STORES = {
    "sqlite": {"sqlite": "app.db"},
    "http": {"http": "/notes.json"},
    "command": {"command": "cat {dir}/notes.json"},
    "files": {"files": "*.note", "table": "notes"},
    "query": {"sqlite": "app.db", "query": "SELECT * FROM notes;", "table": "notes"},
    "postgresql": {"url": "{database_url}"},
    "mariadb": {"url": "{database_url}"},
}
ON_A_SERVER = {
    "prepare": ["{python}", "-c", f"{IMPORT_SQL}; sql('{{database_url}}', 'CREATE TABLE notes (text text)')"],
    "env": {"DATABASE": "{database_url}"},
}


def test_every_kind_is_tried():
    assert {next(iter(store)) for store in STORES.values()} == set(STORE_KINDS)


@pytest.fixture(params=[pytest.param(name, marks=marks_for(name)) for name in STORES])
async def instance_with(request, tmp_path):
    async def start(**keys):
        written = {"app": APP_KEYS, "store": STORES[request.param] | keys}
        if request.param in KINDS:
            require(request.param)
            written |= {"app": APP_KEYS | ON_A_SERVER, "database": {"kind": request.param}}
        app = parse_app(written, tmp_path / "experiment.toml")
        instances.append(await Sandbox(app, Secrets({}), tmp_path, launcher).start(InstanceSpec({}, "")))
        return instances[-1]

    (seed := tmp_path / "seed").mkdir()
    (seed / "app.py").write_text(APP)
    (seed / "notes.json").write_text(json.dumps({"notes": []}))
    with closing(sqlite3.connect(seed / "app.db")) as db:
        db.execute("CREATE TABLE notes (text)")
    instances, app = [], parse_app({"app": APP_KEYS, "store": STORES["sqlite"]}, tmp_path / "experiment.toml")
    async with open_command_launcher(app, tmp_path) as launcher:
        yield start
        for instance in instances:
            await instance.destroy()


async def write(instance, text):
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        await client.post("http://{}:{}".format(*instance.address), content=text)


async def texts(instance, table="notes"):
    read = await StoreReader("credential", Secrets({"PIN": "hunter2"})).read(instance.stores)
    return [row["text"] for row in read.tables[table].rows]


async def test_it_shows_the_writes_of_its_own_instance_with_secrets_hidden(instance_with):
    written, other = await instance_with(prefix="a_"), await instance_with()
    assert await texts(written, "a_notes") == []
    await write(written, "naïve hunter2")
    assert await texts(written, "a_notes") == ["naïve <secret:PIN>"]
    assert await texts(other) == []


async def test_a_skipped_table_is_left_out_and_a_read_past_the_limit_is_refused(instance_with, monkeypatch):
    await write(instance := await instance_with(), "x" * 200)
    assert (await StoreReader("credential", Secrets({})).read((await instance_with(skip=["no*"])).stores)).tables == {}
    monkeypatch.setattr(base, "MAX_READ_BYTES", 100)
    with pytest.raises(PlatformError, match="the store could not be read: it is larger than"):
        await texts(instance)
