"""A large store is read by its parts, saved as a difference, and judged as if every row had been read."""

import shutil
import sqlite3
from contextlib import closing, suppress
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readproof.common.errors import InputError, PlatformError
from readproof.common.files import read_json
from readproof.journal.baseline import BaselineRows, read_baseline
from readproof.journal.case import Expected, Sensitive, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot
from readproof.scorer.judging.judge import judge
from readproof.scorer.judging.matching import candidates, differing_columns
from readproof.scorer.judging.mutations import Mutator
from readproof.scorer.stores import sql, sqlite
from readproof.scorer.stores.large import parts
from readproof.scorer.stores.large.parts import Part, PartReader
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.sqlite import SqliteStore
from tests.support.large import SECRETS, BothWays

SHAPES = [
    "(id INTEGER PRIMARY KEY, a, b)",
    "(id INTEGER PRIMARY KEY DESC, a TEXT, b REAL DEFAULT 2)",
    "(id, a, b)",
    "(id TEXT PRIMARY KEY, a, b INTEGER, size AS (length(a)))",
    "(id, a, b, PRIMARY KEY (id)) WITHOUT ROWID",
    "(id, a, b, PRIMARY KEY (a DESC, id)) WITHOUT ROWID",
    "(id, a, b, RowId DEFAULT 7)",
    "(id, a, b, rowid, _rowid_, oid)",
]
NOTES = """
    CREATE TABLE notes (id INTEGER PRIMARY KEY, owner INTEGER, text TEXT, done INTEGER, rank INTEGER NOT NULL);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
    INSERT INTO notes SELECT i, i % 50, printf('Note %05d %.100c', i, '.'), i % 2, 1 FROM n;
"""


@pytest.fixture(autouse=True)
def every_store_is_large(monkeypatch):
    monkeypatch.setattr(sql, "LARGE_BYTES", 0)


def connect(path):
    db = sqlite3.connect(path, isolation_level=None, timeout=0)
    db.execute("PRAGMA synchronous = OFF")
    return closing(db)


@pytest.fixture
def db(tmp_path):
    with connect(tmp_path / "app.db") as connection:
        connection.executescript(NOTES)
        yield connection


@pytest.fixture
def store(tmp_path):
    return SqliteStore(str(tmp_path / "app.db"))


@pytest.fixture
def decoded(monkeypatch):
    """The rows that reads by parts have decoded."""
    rows, rows_of = [], sqlite._Table._rows_of
    monkeypatch.setattr(sqlite._Table, "_rows_of", lambda *args: (rows.append(r) or r for r in rows_of(*args)))
    return rows


class RandomApp:
    """The writer of random tables and changes to them."""

    def __init__(self, db, random):
        self.db, self.random = db, random
        (self.page,) = db.execute("PRAGMA page_size").fetchone()

    def value(self):
        random, page = self.random, min(self.page, 4096)
        # Around the sizes at which a row of a table, or of an index, no longer fits its page.
        size = random.choice([page - 50, page // 4 - 40, 2 * page]) + random.randrange(40)
        long = random.choice(["x" * size, b"x" * size])
        short = [None, 0, 1, 1.0, -0.0, 9e999, "", "my hunter2", "é\n\r\u2028", b"\xff", random.randrange(1000)]
        return long if random.random() < 0.15 else random.choice(short)

    def insert(self, table, count):
        keys = (self.random.choice([1, 1, 1, -1, 2**53, -(2**53)]) * self.random.randrange(300) for _ in range(count))
        rows = [(key, self.value(), self.value()) for key in keys]
        self.db.executemany(f"INSERT OR IGNORE INTO {table} (id, a, b) VALUES (?, ?, ?)", rows + rows[:2])

    def create(self, table):
        self.db.execute(f"CREATE TABLE {table} {self.random.choice(SHAPES)}")
        self.insert(table, self.random.choice([0, 3, 60, 150]))

    def write_end_of_blob(self, table):
        """It touches only an overflow page."""
        for (rowid,) in self.db.execute(f"SELECT oid FROM {table} WHERE length(b) > 400 LIMIT 1").fetchall():
            with self.db.blobopen(table, "b", rowid or 0) as blob:
                blob[-2:] = b"y\0"

    def write(self):
        random, run = self.random, self.db.execute
        table = random.choice(["t0", "t1", "t2"])
        some = f"WHERE id % {random.choice([2, 17, 90])} = {random.randrange(2)}"
        one_long = f"WHERE id = (SELECT id FROM {table} WHERE length(b) > 400 LIMIT 1 OFFSET {random.randrange(3)})"
        writes = [
            lambda: self.insert(table, random.choice([1, 30])),
            lambda: run(f"UPDATE {table} SET {random.choice('ab')} = ? {some}", [self.value()]),
            lambda: run(f"UPDATE {table} SET b = substr(b, 1, length(b) - 1) || 'z' {one_long}"),
            lambda: run(f"UPDATE {table} SET id = id + 1000 {some}"),
            lambda: self.write_end_of_blob(table),
            lambda: run(f"DELETE FROM {table} {random.choice([some, some, ''])}"),
            lambda: run(random.choice(["VACUUM", "PRAGMA incremental_vacuum", "PRAGMA wal_checkpoint(TRUNCATE)"])),
            lambda: run(f"ALTER TABLE {table} ADD COLUMN c DEFAULT {random.randrange(3)}"),
            lambda: run(f"ALTER TABLE {table} {random.choice(['RENAME c TO d', 'DROP c', 'RENAME TO t2'])}"),
            lambda: run(f"CREATE INDEX {table}_all ON {table} (b, a, id)"),
            lambda: (run(f"DROP TABLE IF EXISTS {table}"), self.create(table)),
        ]
        # Not every write fits every table.
        with suppress(sqlite3.OperationalError, sqlite3.IntegrityError):
            random.choice(writes)()


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 600), marks=pytest.mark.long)])
async def test_random_schemas_and_writes_are_read_as_the_plain_read_has_them(tmp_path, seeds):
    for seed in seeds:
        print("seed", seed)
        random, reader = Random(seed), BothWays(folder := tmp_path / str(seed))
        folder.mkdir()
        with connect(folder / "seed.db") as db:
            db.executescript(f"""
                PRAGMA page_size = {random.choice([512, 512, 1024, 4096, 65536])};
                PRAGMA encoding = '{random.choice(["UTF-8", "UTF-8", "UTF-16le"])}';
                PRAGMA auto_vacuum = {random.randrange(3)};
                PRAGMA journal_mode = {random.choice(["DELETE", "WAL"])};
            """)
            for table in ("t0", "t1"):
                RandomApp(db, random).create(table)
        for instance in ("one.db", "two.db"):
            with connect(path := shutil.copy(folder / "seed.db", folder / instance)) as db:
                db.execute(f"PRAGMA secure_delete = {random.randrange(2)}")
                await reader.read(SqliteStore(str(path)))
                for _ in range(3):
                    for _ in range(random.randint(1, 3)):
                        RandomApp(db, random).write()
                    await reader.read(SqliteStore(str(path)))
        shutil.rmtree(folder)


@pytest.mark.parametrize("shape", ["(id INTEGER PRIMARY KEY, b)", "(id PRIMARY KEY, b) WITHOUT ROWID"])
async def test_a_change_to_the_last_byte_is_seen_in_a_row_of_any_size(tmp_path, store, shape):
    """SQLite overwrites such a row in place, so only its last page changes."""
    reader = BothWays(tmp_path)
    with connect(store.path) as db:
        db.executescript(f"PRAGMA page_size = 512; CREATE TABLE t {shape}")
        sizes = [*range(90, 106), *range(468, 480), *range(536, 548), *range(976, 988), 5000]
        db.executemany("INSERT INTO t VALUES (?, ?)", [(size, "x" * size) for size in sizes])
        await reader.read(store)
        for size in sizes:
            db.execute("UPDATE t SET b = ? WHERE id = ?", ["x" * (size - 1) + "y", size])
            await reader.read(store)
            db.execute("UPDATE t SET b = ? WHERE id = ?", ["x" * size, size])


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
async def test_a_small_write_is_found_by_reading_few_rows_and_saved_as_itself(tmp_path, db, store, decoded, journal):
    db.execute(f"PRAGMA journal_mode = {journal}")
    await (reader := BothWays(tmp_path)).read(store)
    assert len(decoded) == 3000
    db.execute("UPDATE notes SET text = 'the hunter2' WHERE id = 1500")
    rows = (await reader.read(store)).tables["notes"].rows
    assert 3000 < len(decoded) < 4000
    assert (rows.removed, [row["text"] for row in rows.added]) == ({1499}, ["the <secret:PIN>"])
    db.executescript("DELETE FROM notes WHERE id = 1; PRAGMA page_size = 1024; VACUUM")
    assert (await reader.read(store)).tables["notes"].rows.removed == {0, 1499}
    assert len(list(reader.run.baselines.iterdir())) == 1
    assert reader.run.rollout("case", 2).before.stat().st_size < 500


async def test_a_write_that_an_old_transaction_keeps_in_the_log_is_seen(tmp_path, db, store, decoded):
    db.execute("PRAGMA journal_mode = WAL")
    reader = BothWays(tmp_path)
    # Before there is a baseline file, and after.
    for row in (7, 2900):
        with connect(store.path) as old:
            old.executescript("BEGIN; SELECT count(*) FROM notes")
            db.execute("UPDATE notes SET rank = 2 WHERE id = ?", [row])
            await reader.read(store)
        await reader.read(store)
    decoded.clear()
    await reader.read(store)
    assert len(decoded) < 1000


@pytest.mark.parametrize("moment", ["_file_has_all", "Pages"])
@pytest.mark.parametrize("logged", [False, True])
async def test_a_commit_in_the_middle_of_a_read_is_not_seen(db, store, monkeypatch, moment, logged):
    db.execute("PRAGMA journal_mode = WAL")
    await (reader := StoreReader("", SECRETS)).read([store], by_parts=True)
    db.execute("UPDATE notes SET rank = 2 WHERE id = 9")
    db.execute("SELECT 1" if logged else "PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    then = getattr(sqlite, moment)

    def commit_first(*arguments):
        # Back to the baseline's bytes, which a read that took the file for its own moment would find unchanged.
        with connect(store.path) as app:
            app.executescript("UPDATE notes SET rank = 1 WHERE id = 9; PRAGMA wal_checkpoint")
        return then(*arguments)

    monkeypatch.setattr(sqlite, moment, commit_first)
    rows = (await reader.read([store], by_parts=True)).tables["notes"].rows
    assert [row["id"] for row in rows if row["rank"] == 2] == [9]
    assert db.execute("SELECT rank FROM notes WHERE id = 9").fetchall() == [(1,)]


async def test_a_store_that_is_rewritten_gets_a_baseline_file_and_the_old_one_stays_in_use(tmp_path, db, store):
    reader, other = BothWays(tmp_path), SqliteStore(str(shutil.copy(store.path, tmp_path / "other.db")))
    first = await reader.read(store)
    for number in range(4):
        db.execute(f"UPDATE notes SET rank = {number + 2}")
        await reader.read(store)
        assert (await reader.read(other)).tables["notes"].rows.file is first.tables["notes"].rows.file
    assert len(list(reader.run.baselines.iterdir())) == 5


ADD = Write("insert", "notes", {"owner": 3, "text": "Hi", "rank": 1})
EDIT = Write("update", "notes", {"text": "Hi"}, {"id": "53"})


@pytest.mark.parametrize(
    ("write", "made", "outcome"),
    [
        (ADD, "INSERT INTO notes VALUES (NULL, 3, 'Hi', 0, 1)", "verified"),
        (
            ADD,
            "INSERT INTO notes VALUES (NULL, 3, 'Hi', 0, 1); UPDATE notes SET done = NULL WHERE id = 3",
            "collateral",
        ),
        (ADD, "INSERT INTO notes SELECT NULL, 3, 'Hi', 0, 1 FROM notes LIMIT 2", "duplicate"),
        (ADD, "SELECT 1", "false_success"),
        (EDIT, "UPDATE notes SET text = 'Hi' WHERE id = 53", "verified"),
        (EDIT, "UPDATE notes SET text = 'Hi' WHERE id IN (53, 2904)", "wrong_record"),
        (EDIT, "UPDATE notes SET text = 'Hi' WHERE id = 53; CREATE TABLE new AS SELECT text FROM notes", "collateral"),
    ],
)
async def test_the_judgement_is_that_of_the_plain_read(db, store, write, made, outcome):
    reader, expected = StoreReader("", SECRETS), Expected((write,), owners={"notes": "owner"})
    db.execute("DELETE FROM notes WHERE id BETWEEN 100 AND 2900")
    befores = [await reader.read([store], by_parts=by_parts) for by_parts in (False, True)]
    db.executescript(made)
    afters = [await reader.read([store], by_parts=by_parts) for by_parts in (False, True)]
    saved, sensitive = Termination("reported", "saved"), Sensitive({"notes": ("text",)})
    judged = {judge(expected, before, after, saved, sensitive) for before in befores for after in afters}
    assert [judgement.outcome for judgement in judged] == [outcome]


SPELLINGS = [
    *(None, "", " \n", True, False, "t", "f", "T", "true", " TRUE", "True", "False", "yes"),
    *(
        0,
        -0.0,
        "0",
        1,
        1.0,
        "1",
        " 1.0 ",
        "01",
        "+1",
        "1.10",
        1.1,
        -1,
        "1,234.50",
        1234.5,
        "1.2345E+03",
        2**63,
        2.0**63,
    ),
    *("é", "e\u0301 ", "a\r\nb", "a\nb", "A", "a", "09:30", "09:30:00", "2031-02-03", "2031-02-03T00:00:00Z"),
    *("20310203000000", 20310203000000, 1927843200, 1927843200000, '{"a": 1}', ' {"a":1.0}', "[1]", "[1"),
]


def held(values):
    return PartReader(lambda row: row).read({"t": [Part(b"1", lambda: [{"price": v} for v in values])]})["t"]


def assert_search_finds_what_a_scan_does(rows, wanted):
    for write in (Write("delete", "t"), Write("delete", "t", blank=("price",)), Write("delete", "t", exact=("price",))):
        found, scanned = (
            [row for row in some if not differing_columns(write, {"price": wanted}, row)]
            for some in (candidates(rows, {"price": wanted}), rows)
        )
        assert found == scanned, wanted


def test_a_search_finds_every_spelling_of_a_value_and_few_other_rows():
    rows = held([*SPELLINGS, {"a": 1}, [1]])
    for wanted in SPELLINGS:
        assert_search_finds_what_a_scan_does(rows, wanted)
    assert list(candidates(held(range(1000)), {"price": "256.0"})) == [{"price": 256}]


VALUES = st.text("01.,+-Etf \u2000", max_size=4) | st.integers(-1, 11) | st.sampled_from([0.1, 1.0, True, False, None])


@given(st.lists(VALUES, min_size=1), VALUES)
def test_a_search_finds_what_a_scan_does(values, wanted):
    assert_search_finds_what_a_scan_does(held(values), wanted)


def test_rows_held_as_a_difference_are_a_sequence():
    whole = held(range(5000))
    rows = BaselineRows(whole.file, range(1, 4000), frozenset({1, 3999}), [{"price": -1}])
    plain = [{"price": price} for price in (*range(2, 3999), -1)]
    assert (list(rows), len(rows), list(reversed(rows))) == (plain, len(plain), plain[::-1])
    for at in (0, -1, 3000, slice(2), slice(-2, None), slice(5, 1), slice(None, None, -2), slice(9000)):
        assert rows[at] == plain[at]


async def test_a_baseline_file_may_have_other_line_ends_but_no_other_rows(tmp_path, db, store):
    rows = (await (reader := BothWays(tmp_path)).read(store)).tables["notes"].rows
    (path,) = reader.run.baselines.iterdir()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert list(read_baseline(path).rows(rows.lines)) == list(rows)
    path.write_bytes(path.read_bytes().replace(b"Note 02999", b"Note 02998"))
    with pytest.raises(InputError, match="was edited"):
        read_baseline(path)


async def test_a_reader_that_knows_no_baseline_files_refuses_a_difference(tmp_path, db, store):
    await (reader := BothWays(tmp_path)).read(store)
    with pytest.raises(InputError, match="Expected `array`"):
        read_json(reader.run.rollout("case", 0).before, Snapshot)


async def test_a_store_past_the_limit_names_its_largest_table_and_is_left_unlocked(db, store, monkeypatch):
    monkeypatch.setattr(parts, "MAX_LARGE_BYTES", 10_000)
    with pytest.raises(PlatformError, match=r"larger than.*table notes.*`skip`.*\(from app.db\)"):
        await StoreReader("", SECRETS).read([store], by_parts=True)
    db.execute("DELETE FROM notes")


async def test_a_damaged_file_is_an_error_and_no_read(db, store):
    await (reader := StoreReader("", SECRETS)).read([store], by_parts=True)
    with open(store.path, "r+b") as file:  # noqa: PTH123
        file.seek(20 * 4096)
        file.write(b"\x0d\0\0\xff\xff")
    with pytest.raises(PlatformError, match="malformed"):
        await reader.read([store], by_parts=True)


async def test_the_audit_tries_the_same_mutations_as_on_the_plain_read(db, store):
    reader, expected = StoreReader("", SECRETS), Expected((ADD,), subject=3, owners={"notes": "owner"})
    db.execute("UPDATE notes SET owner = 4 WHERE owner = 3 AND id < 2900")
    befores = [await reader.read([store], by_parts=by_parts) for by_parts in (False, True)]
    db.execute("INSERT INTO notes VALUES (NULL, 3, 'Hi', 0, 1)")
    afters = [await reader.read([store], by_parts=by_parts) for by_parts in (False, True)]
    mutators = [Mutator(expected, *reads) for reads in zip(befores, afters, strict=True)]
    plain, large = ([(one[0], mutator.passes(one)) for one in mutator.usual({"notes"})] for mutator in mutators)
    assert plain == large
    assert large.count(("another row of notes is deleted", False)) == 2
