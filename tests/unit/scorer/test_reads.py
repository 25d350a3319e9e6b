"""What a read of a database keeps, from the file through the stored reads to the outcome."""

import sqlite3
from contextlib import closing

import pytest

from readproof.common.errors import PlatformError
from readproof.common.secrets import Secrets
from readproof.journal.case import Expected, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import load_snapshot, save_evidence
from readproof.scorer.judging.judge import judge
from readproof.scorer.stores import base, sqlite
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.sqlite import SqliteStore

SAVED = Termination("reported", "saved")
NOTE = Expected((Write("insert", "t", {"note": "hi"}),))


@pytest.fixture
def db(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        yield connection


def stored(snapshot, folder):
    save_evidence(folder / "read.json", snapshot)
    return load_snapshot(folder / "read.json")


@pytest.fixture
def read(tmp_path):
    async def read_once():
        return stored(await StoreReader("", Secrets({})).read([SqliteStore(str(tmp_path / "app.db"))]), tmp_path)

    return read_once


@pytest.mark.parametrize(
    ("declared", "earlier", "untouched", "touched"),
    [
        ("INTEGER NOT NULL", "1", "0", "1"),
        ("BOOLEAN", "1", "0", "1"),
        ("INTEGER", "0", "0", "1"),
        ("INTEGER DEFAULT 0", "NULL", "0", "1"),
        ("BOOLEAN DEFAULT FALSE", "1", "NULL", "1"),
        ("BOOLEAN NOT NULL DEFAULT 1", "0", "1", "0"),
        ("BOOLEAN DEFAULT 'true'", "0", "1", "NULL"),
        ("BOOLEAN", "NULL", "NULL", "0"),
        ("INTEGER", "20", "NULL", "0"),
        ("REAL DEFAULT (-1.5)", "0", "-1.5", "0"),
        ("TEXT NOT NULL", "'a'", "''", "'0'"),
        ("TEXT DEFAULT 'it''s new'", "'a'", "'it''s new'", "''"),
        ('TEXT DEFAULT "new"', "'a'", "'new'", "'old'"),
        ("TEXT DEFAULT CURRENT_DATE", "'a'", "NULL", "'2040-05-06'"),
    ],
)
async def test_a_column_needs_no_line_only_while_it_is_at_its_default(db, read, declared, earlier, untouched, touched):
    db.executescript(f"CREATE TABLE t (note, c {declared}); INSERT INTO t VALUES ('old', {earlier})")
    before = await read()
    db.execute(f"INSERT INTO t VALUES ('hi', {untouched})")
    assert judge(NOTE, before, await read(), SAVED).outcome == "verified"
    db.execute(f"UPDATE t SET c = {touched} WHERE note = 'hi'")
    assert judge(NOTE, before, await read(), SAVED).outcome == "wrong_value"


@pytest.mark.parametrize(("earlier", "outcome"), [("true", "verified"), ("null", "wrong_value")])
def test_false_in_json_is_a_default_unless_other_rows_leave_it_empty(earlier, outcome):
    rows = [f'{{"note": "old", "c": {earlier}}}', '{"note": "hi", "c": false}']
    before, after = (base.parse_tables(f"[{', '.join(rows[:count])}]".encode(), "t") for count in (1, 2))
    assert judge(NOTE, before, after, SAVED).outcome == outcome


@pytest.mark.parametrize(("new", "shown"), [("-9e999", '"-Infinity"'), ("NULL", "null")])
async def test_a_change_from_infinity_is_seen(db, read, new, shown):
    db.executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, c REAL); INSERT INTO t VALUES (1, 9e999)")
    before = await read()
    db.execute(f"UPDATE t SET c = {new}")
    assert judge(Expected(), before, await read(), SAVED).found == f'update t (id=1) c "Infinity" -> {shown}'


def test_numbers_that_are_not_finite_stay_apart_in_json(tmp_path):
    read = stored(base.parse_tables(b"[NaN, Infinity, -Infinity, -1e999, 1.5, null]", "t"), tmp_path)
    assert [row["value"] for row in read.tables["t"].rows] == ["NaN", "Infinity", "-Infinity", "-Infinity", 1.5, None]


async def test_a_schema_that_needs_the_apps_functions_and_collations_is_read(db, read):
    db.create_function("shout", 1, str.upper, deterministic=True)
    for name in ("backwards", "my order"):
        db.create_collation(name, lambda one, other: (one < other) - (one > other))
    db.executescript("""
        CREATE TABLE a (name, loud AS (shout(name)), kept AS (shout(name)) STORED, size AS (length(name)));
        CREATE INDEX a_loud ON a (shout(name));
        CREATE TABLE b (name TEXT COLLATE backwards PRIMARY KEY) WITHOUT ROWID;
        CREATE TABLE c (name TEXT, PRIMARY KEY (name collate "my order")) WITHOUT ROWID;
        INSERT INTO a VALUES ('x'); INSERT INTO b VALUES ('x'), ('y'); INSERT INTO c VALUES ('x'), ('y');
    """)
    tables = (await read()).tables
    assert tables["a"].rows == [{"name": "x", "kept": "X", "size": 1}]
    assert tables["b"].rows == tables["c"].rows == [{"name": "y"}, {"name": "x"}]
    assert tables["b"].key == ("name",)


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_a_database_that_the_app_keeps_locked_says_what_to_set(db, read, monkeypatch, journal):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0)
    db.executescript(f"PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {journal}; CREATE TABLE t (c)")
    with pytest.raises(PlatformError, match=r"locking_mode=EXCLUSIVE`, set NORMAL.*\(from app.db\)"):
        await read()


async def test_a_read_past_the_limit_names_the_store_and_its_largest_table(db, read, monkeypatch):
    monkeypatch.setattr(base, "MAX_READ_BYTES", 100)
    db.executescript(f"CREATE TABLE big AS SELECT '{'x' * 80}' c; CREATE TABLE small AS SELECT '{'x' * 20}' c")
    with pytest.raises(PlatformError, match=r"larger than.*table big.*`skip`.*\(from app.db\)"):
        await read()
