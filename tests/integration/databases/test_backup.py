"""A real database is saved, changed and restored."""

import sqlite3
from contextlib import closing

import pytest

from readproof.common.errors import PlatformError
from readproof.common.secrets import Secrets
from readproof.scorer.stores.backup import sqlite
from readproof.scorer.stores.backup.stores import Backup
from readproof.scorer.stores.files import FileStore
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.scorer.stores.url import UrlStore
from tests.support.databases import sql

LOG = "INSERT INTO log VALUES (NEW.note)"
SCHEMAS = {
    "sqlite": [
        "CREATE TABLE people (id INTEGER PRIMARY KEY AUTOINCREMENT, photo blob, weight float, visit int)",
        "CREATE TABLE visits (id INTEGER PRIMARY KEY AUTOINCREMENT, person int, note text)",
        f"CREATE TRIGGER logged AFTER INSERT ON visits BEGIN {LOG}; END",
        "INSERT INTO people (photo, weight) VALUES (x'ff000a', 1.2345678)",
    ],
    "postgresql": [
        "CREATE TABLE people (id serial PRIMARY KEY, photo bytea, weight real, visit int)",
        """CREATE TABLE visits (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text,
            person int REFERENCES people ON DELETE CASCADE, size int GENERATED ALWAYS AS (length(note)) STORED
        ) PARTITION BY HASH (id)""",
        "CREATE TABLE visits_0 PARTITION OF visits FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "ALTER TABLE people ADD FOREIGN KEY (visit) REFERENCES visits",
        f"CREATE FUNCTION logged() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {LOG}; RETURN NEW; END'",
        "CREATE TRIGGER logged AFTER INSERT ON visits FOR EACH ROW EXECUTE FUNCTION logged()",
        r"INSERT INTO people (photo, weight) VALUES ('\xff000a', 1.2345678)",
    ],
    "mariadb": [
        "CREATE TABLE people (id serial PRIMARY KEY, photo blob, weight float, visit bigint unsigned, b bit(2))",
        """CREATE TABLE visits (id serial PRIMARY KEY, person bigint unsigned, note text,
            size int AS (length(note)) STORED, FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE)""",
        "ALTER TABLE people ADD FOREIGN KEY (visit) REFERENCES visits (id)",
        f"CREATE TRIGGER logged AFTER INSERT ON visits FOR EACH ROW {LOG}",
        "INSERT INTO people (photo, weight, b) VALUES (x'ff000a', 1.2345678, 2)",
    ],
}
VISIT = "INSERT INTO visits (person, note) VALUES (1, 'it''s\n\t100%s naïve')"


async def read(store):
    return await StoreReader("", Secrets({})).read([store])


def as_owner(url):
    """The same database, for a user who owns it and has no other power."""
    scheme, _, rest = url.partition("://")
    place, _, name = rest.partition("@")[2].partition("/")
    if scheme == "mysql":
        sql(url, f"CREATE USER {name} IDENTIFIED BY 'word'", f"GRANT ALL ON {name}.* TO {name}")
    else:
        sql(url, f"CREATE ROLE {name} LOGIN PASSWORD 'word'", f"ALTER DATABASE {name} OWNER TO {name}")
    return f"{scheme}://{name}:word@{place}/{name}"


@pytest.mark.parametrize(
    ("kind", "login"),
    [
        ("sqlite", str),
        ("postgresql", str),
        ("postgresql", as_owner),
        pytest.param("mariadb", as_owner, marks=pytest.mark.long),
    ],
)
async def test_rows_and_sequences_go_back_and_the_schema_still_works(kind, login, tmp_path, database):
    url = login(database)
    store = SqliteStore(url) if kind == "sqlite" else UrlStore(url)
    sql(url, "CREATE TABLE log (note text)", *SCHEMAS[kind], VISIT, "UPDATE people SET visit = 1")
    before, weight, results = await read(store), sql(url, "SELECT weight + 0e0 FROM people"), []
    backup = await Backup.save([store], tmp_path)
    for _ in range(2):
        sql(url, VISIT, "UPDATE people SET photo = NULL", "INSERT INTO people (weight) VALUES (1)")
        results.append(await read(store))
        await backup.restore()
        assert await read(store) == before
    assert results[0] == results[1]
    assert len(results[1].tables["log"].rows) == 2
    assert sql(url, "SELECT weight + 0e0 FROM people") == weight
    if kind != "sqlite":
        with pytest.raises(ValueError, match="foreign key"):
            sql(url, "INSERT INTO visits (person) VALUES (99)")


@pytest.mark.long
async def test_a_trigger_that_could_not_be_made_again_is_not_dropped(mariadb, tmp_path):
    sql(mariadb, "CREATE TABLE log (note text)", *SCHEMAS["mariadb"])
    backup = await Backup.save([UrlStore(as_owner(mariadb))], tmp_path)
    sql(mariadb, VISIT)
    with pytest.raises(PlatformError, match=r"could not be restored: trigger logged .* SUPER"):
        await backup.restore()
    assert len(sql(mariadb, "SHOW TRIGGERS")) == 1


async def test_an_open_connection_sees_the_restored_file_and_its_lock_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "app.db", isolation_level=None)) as app:
        app.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (c); INSERT INTO t VALUES (1)")
        backup = await Backup.save([SqliteStore(str(tmp_path / "app.db"))], tmp_path)
        app.executescript("BEGIN; INSERT INTO t VALUES (2)")
        with pytest.raises(PlatformError, match="could not be restored: the app kept it locked"):
            await backup.restore()
        app.execute("COMMIT")
        await backup.restore()
        assert app.execute("SELECT * FROM t").fetchall() == [(1,)]


async def test_files_go_back_and_those_outside_the_pattern_stay(tmp_path):
    (media := tmp_path / "app/media").mkdir(parents=True)
    for name in ("changed.txt", "gone.txt", "other.log"):
        (media / name).write_text(name)
    store = FileStore("media/**/*.txt", str(tmp_path / "app"))
    before, backup = await read(store), await Backup.save([store], tmp_path)
    (media / "new/deep").mkdir(parents=True)
    (media / "gone.txt").unlink()
    for name in ("changed.txt", "new/deep/added.txt", "other.log"):
        (media / name).write_text("later")
    await backup.restore()
    assert await read(store) == before
    assert sorted(path.name for path in media.iterdir()) == ["changed.txt", "gone.txt", "other.log"]
    assert (media / "other.log").read_text() == "later"
