"""What a read of a real PostgreSQL or MariaDB database holds, and how it fails."""

import msgspec
import pytest

from readproof.common.digests import digest_bytes
from readproof.common.errors import PlatformError
from readproof.common.secrets import Secrets
from readproof.journal.case import Expected, Write
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot
from readproof.scorer.judging.judge import judge
from readproof.scorer.stores import base
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.sql import RowCollector
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.scorer.stores.url import UrlStore
from tests.support.databases import sql

SAVED = Termination("reported", "saved")
BINARY = f"sha256:{digest_bytes(bytes([255, 0]))}"
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# A column's type, a value in SQL, and what is read.
ON_BOTH = [
    ("decimal(10, 2)", "12.5", 12.5),
    ("decimal(10, 2)", "-3", -3),
    ("decimal(10, 2)", "0", 0),
    ("decimal(40, 22)", "0.10000000000000000001", "0.10000000000000000001"),
    ("decimal(40, 2)", "123456789012345678901234567890", "123456789012345678901234567890"),
    ("bigint", "9007199254740993", 9007199254740993),
    ("double precision", "0.1", 0.1),
    ("date", "'2031-02-03'", "2031-02-03"),
    ("time(6)", "'09:30:00.25'", "09:30:00.25"),
    ("uuid", f"'{UUID.upper()}'", UUID),
    ("text", "'naïve 😀 100%s'", "naïve 😀 100%s"),
    ("text", "NULL", None),
]
ON_POSTGRESQL = [
    ("numeric", "'NaN'", "NaN"),
    ("float8", "'-Infinity'", "-Infinity"),
    ("money", "1234.5", 1234.5),
    ("boolean", "true", True),
    ("timestamp", "'2031-02-03 09:30'", "2031-02-03T09:30:00"),
    ("timestamptz", "'2031-02-03 09:30+02'", "2031-02-03T07:30:00+00:00"),
    ("timestamptz", "'infinity'", "infinity"),
    ("interval", "'1 month 2 days 90 minutes'", "P1M2DT1H30M"),
    ("jsonb", """'{"b": [1.50, null], "a": "x"}'""", {"a": "x", "b": [1.5, None]}),
    ("json", "'[1e400, 1e30]'", ["1e400", 1e30]),
    ("mood", "'glad'", "glad"),
    ("mood[]", "'{glad,sad}'", ["glad", "sad"]),
    ("numeric[][]", "'{{1.10,2},{3,NULL}}'", [[1.1, 2], [3, None]]),
    ("bytea", "'hello'", "hello"),
    ("bytea", "''", ""),
    ("picture", r"'\xff00'", BINARY),
    ("bytea[]", "ARRAY['a'::bytea, NULL]", ["a", None]),
    ("int4range", "'[1,3]'", "[1,4)"),
    ("tstzrange", "'[2031-02-03 09:30+02,)'", '["2031-02-03 07:30:00+00",)'),
    ("inet", "'192.0.2.1/24'", "192.0.2.1/24"),
    ("char(4)", "'ab'", "ab  "),
]
ON_MARIADB = [
    ("boolean", "true", 1),
    ("bit(3)", "b'101'", 5),
    ("datetime(6)", "'2031-02-03 09:30'", "2031-02-03T09:30:00"),
    ("datetime", "'0000-00-00'", "0000-00-00T00:00:00"),
    ("timestamp", "'2031-02-03 09:30'", "2031-02-03T07:30:00+00:00"),
    ("time", "'-30:00'", "-30:00:00"),
    ("int(5) zerofill", "42", 42),
    ("json", """'{"a": 1}'""", '{"a": 1}'),
    ("enum('sad', 'glad')", "'glad'", "glad"),
    ("set('a', 'b')", "'b,a'", "a,b"),
    ("varbinary(20)", "'naïve'", "naïve"),
    ("text CHARACTER SET latin1", "'naïve'", "naïve"),
    ("blob", "x'ff00'", BINARY),
]


async def read(url, **keys):
    """As it is after it has been stored."""
    snapshot = await StoreReader("", Secrets({})).read([UrlStore(url, **keys)])
    return msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot)


def is_postgresql(url):
    return url.startswith("postgresql")


async def test_each_type_has_one_form_in_a_table_and_in_a_query_whatever_the_servers_settings(url):
    if is_postgresql(url):
        values, name = ON_BOTH + ON_POSTGRESQL, Address.parse(url).name
        odd = ("TimeZone = 'Asia/Tokyo'", "DateStyle = German", "bytea_output = escape", "IntervalStyle = sql_standard")
        first = ["CREATE TYPE mood AS ENUM ('sad', 'glad')", "CREATE DOMAIN picture AS bytea"]
        first += [f"ALTER DATABASE {name} SET {setting}" for setting in odd]
    else:
        values, first = ON_BOTH + ON_MARIADB, ["SET GLOBAL time_zone = '+09:00'", "SET time_zone = '+02:00'"]
    columns = ", ".join(f"c{number} {declared}" for number, (declared, _, _) in enumerate(values))
    sql(url, *first, f"CREATE TABLE t ({columns})", f"INSERT INTO t VALUES ({', '.join(v for _, v, _ in values)})")
    wanted = msgspec.json.encode([{f"c{number}": value for number, (_, _, value) in enumerate(values)}], order="sorted")
    for keys in ({}, {"query": "SELECT * FROM t -- all of it", "table": "t"}):
        assert msgspec.json.encode((await read(url, **keys)).tables["t"].rows, order="sorted") == wanted


async def test_keys_are_the_real_ones_and_views_are_left_out(url):
    quote = '"' if is_postgresql(url) else "`"
    odd = f"{quote}Odd{quote}{quote} %s name{quote}"
    sql(
        url,
        "CREATE TABLE pairs (a int, b int, id int, PRIMARY KEY (b, a))",
        "CREATE TABLE loose (id int)",
        f"CREATE TABLE {odd} (one int, {odd} int PRIMARY KEY)",
        f"INSERT INTO {odd} VALUES (1, 2)",
        "CREATE VIEW seen AS SELECT * FROM pairs",
        "CREATE SEQUENCE counter",
    )
    tables, name = (await read(url)).tables, f"Odd{quote} %s name"
    assert {name: table.key for name, table in tables.items()} == {"pairs": ("b", "a"), "loose": (), name: (name,)}
    assert tables[name].rows == [{"one": 1, name: 2}]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", pytest.param("mariadb", marks=pytest.mark.long)])
async def test_a_foreign_key_names_the_table_that_it_leads_to(kind, database):
    sql(
        database,
        "CREATE TABLE clinics (id int PRIMARY KEY)",
        "CREATE TABLE unread (id int PRIMARY KEY)",
        "CREATE TABLE rooms (clinic int, number int, PRIMARY KEY (clinic, number))",
        f"""CREATE TABLE visits (id int PRIMARY KEY, clinic int, room int, earlier int, other int,
            FOREIGN KEY (clinic) REFERENCES {"clinics" if kind == "mariadb" else "Clinics"} (id),
            FOREIGN KEY (clinic, room) REFERENCES rooms (clinic, number),
            FOREIGN KEY (earlier) REFERENCES visits (id), FOREIGN KEY (other) REFERENCES unread (id))""",
    )
    store = (SqliteStore if kind == "sqlite" else UrlStore)(str(database), prefix="a_", skip=("unread",))
    tables = (await StoreReader("", Secrets({})).read([store])).tables
    assert tables["a_visits"].references == {"clinic": "a_clinics", "room": "a_rooms", "earlier": "a_visits"}
    assert tables["a_rooms"].references == {}


async def test_postgresql_shows_each_row_of_every_schema_once(postgresql):
    sql(
        postgresql,
        """
        CREATE SCHEMA billing;
        CREATE TABLE billing.notes (id int PRIMARY KEY, body text, words tsvector);
        CREATE TABLE notes ();
        CREATE TABLE events (id int, year int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
        CREATE TABLE events_30 PARTITION OF events FOR VALUES IN (30);
        CREATE TABLE billing.events_31 PARTITION OF events FOR VALUES IN (31);
        CREATE TABLE towns (name text PRIMARY KEY);
        CREATE TABLE capitals (state text) INHERITS (towns);
        CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM events;
        INSERT INTO billing.notes VALUES (1, 'a', 'a');
        INSERT INTO events VALUES (1, 30), (1, 31);
        INSERT INTO towns VALUES ('Bree');
        INSERT INTO capitals VALUES ('Edoras', 'Rohan');
        """,
    )
    assert {name: (table.key, table.rows) for name, table in (await read(postgresql)).tables.items()} == {
        "billing.notes": (("id",), [{"id": 1, "body": "a"}]),
        "notes": ((), []),
        "events": (("id", "year"), [{"id": 1, "year": 30}, {"id": 1, "year": 31}]),
        "towns": (("name",), [{"name": "Bree"}]),
        "capitals": (("name",), [{"name": "Edoras", "state": "Rohan"}]),
    }


@pytest.mark.long
async def test_mariadb_shows_each_row_once_and_every_database_if_the_url_names_none(mariadb):
    sql(
        mariadb,
        "CREATE TABLE notes (FTS_DOC_ID bigint unsigned NOT NULL, body text, FULLTEXT (body))",
        "CREATE TABLE kept (id int PRIMARY KEY, unseen int INVISIBLE) WITH SYSTEM VERSIONING",
        "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2",
        "INSERT INTO notes VALUES (1, 'a')",
        "INSERT INTO kept VALUES (1)",
        "UPDATE kept SET unseen = 2",
        "INSERT INTO parts VALUES (1)",
    )
    tables = (await read(mariadb)).tables
    assert {name: (table.key, table.rows) for name, table in tables.items()} == {
        "notes": ((), [{"body": "a"}]),
        "kept": (("id",), [{"id": 1, "unseen": 2}]),
        "parts": (("id",), [{"id": 1}]),
    }
    server, _, name = mariadb.rpartition("/")
    everything = (await read(server)).tables
    assert everything[f"{name}.kept"] == tables["kept"]
    assert "mysql.global_priv" not in everything


async def test_a_column_needs_no_line_only_while_it_is_at_its_default(url):
    defaults = {
        "varchar(9) DEFAULT 'it''s'": "'other'",
        "varchar(9) DEFAULT 'NULL'": "'x'",
        "decimal(5, 2) DEFAULT -1.50": "0",
        "boolean NOT NULL DEFAULT true": "false",
        "date DEFAULT '2031-02-03'": "'2031-02-04'",
        "int": "0",
        "time(3) DEFAULT '09:30'": "'09:31'",
    }
    if is_postgresql(url):
        defaults |= {"jsonb DEFAULT '{}'": "'[]'", "text[] DEFAULT '{a}'": "'{b}'", "int DEFAULT -1": "1"}
    else:
        defaults |= {
            "datetime NOT NULL DEFAULT '0000-00-00'": "'2031-02-03'",
            "timestamp NOT NULL DEFAULT '0000-00-00'": "'2031-02-03'",
            "binary(3) NOT NULL DEFAULT ''": "'abc'",
            "varbinary(3) DEFAULT x'ff01'": "'abc'",
            "enum('1', 'b') DEFAULT '1'": "'b'",
            "varchar(9) DEFAULT 'a\\nb'": "'a'",
            "json DEFAULT ('{}')": "'[]'",
        }
    columns = ", ".join(f"c{number} {declared}" for number, declared in enumerate(defaults))
    sql(url, f"CREATE TABLE t (note text, {columns})")
    expected, before = Expected((Write("insert", "t", {"note": "hi"}),)), await read(url)
    sql(url, "INSERT INTO t (note) VALUES ('hi')")
    assert judge(expected, before, await read(url), SAVED).outcome == "verified"
    for number, value in enumerate(defaults.values()):
        sql(url, "DELETE FROM t", f"INSERT INTO t (note, c{number}) VALUES ('hi', {value})")
        assert judge(expected, before, await read(url), SAVED).outcome == "wrong_value"


async def test_a_commit_in_the_middle_of_a_read_is_not_seen(url, monkeypatch):
    sql(url, "CREATE TABLE a (n int)", "CREATE TABLE b (n int)")
    collect = RowCollector.collect

    def then_commit(self, table, rows):
        collected = collect(self, table, rows)
        sql(url, "BEGIN", "INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)", "COMMIT")
        return collected

    monkeypatch.setattr(RowCollector, "collect", then_commit)
    assert [table.rows for table in (await read(url)).tables.values()] == [[], []]
    assert sql(url, "SELECT * FROM b")


async def test_a_query_can_only_read_and_says_why_it_failed(url):
    body = "LANGUAGE sql AS 'DELETE FROM t; SELECT 1'" if is_postgresql(url) else "BEGIN DELETE FROM t; RETURN 1; END"
    sql(url, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)", f"CREATE FUNCTION wipe() RETURNS int {body}")
    for query, cause in {
        "SELECT idd FROM t": "idd",
        "SELECT id, id FROM t": "(?i:ambiguous|duplicate|two columns)",
        "DELETE FROM t": "syntax",
        "SELECT wipe()": "(?i:read.only)",
        "SELECT 1) AS a; COMMIT; DELETE FROM t; SELECT * FROM (SELECT 1": "syntax|multiple commands",
    }.items():
        with pytest.raises(PlatformError, match=f"its `query`.*({cause}).*table q from"):
            await read(url, query=query, table="q")
    assert (await read(url, query="WITH w AS (SELECT * FROM t) SELECT * FROM w", table="q")).tables["q"].key == ("id",)
    assert sql(url, "SELECT * FROM t")


async def test_a_wrong_address_names_its_cause_and_never_the_password(url):
    at = Address.parse(url)
    for wrong, cause in {
        url.replace(at.password, "wrong-pass"): "password",
        url + "x": f"{at.name}x",
        url + "?sslmod=x": "sslmod",
    }.items():
        with pytest.raises(PlatformError, match=rf"{cause}.*\(from {at.dialect}://app@127.0.0.1:{at.port}/") as error:
            await read(wrong)
        assert at.password not in str(error.value)
        assert "wrong-pass" not in str(error.value)


async def test_a_read_past_the_limit_names_its_largest_table(url, monkeypatch):
    monkeypatch.setattr(base, "MAX_READ_BYTES", 100)
    sql(url, "CREATE TABLE big (c text)", "INSERT INTO big VALUES " + ", ".join(["(repeat('x', 80))"] * 2000))
    with pytest.raises(PlatformError, match=r"larger than.*table big.*`skip`"):
        await read(url)
    assert (await read(url, skip=("big",))).tables == {}


async def test_rows_that_a_policy_would_hide_fail_the_read(postgresql):
    sql(
        postgresql,
        "CREATE TABLE t (id int); INSERT INTO t VALUES (1); ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        "CREATE ROLE reader LOGIN PASSWORD 'a/b c+d@'; GRANT SELECT ON t TO reader",
    )
    with pytest.raises(PlatformError, match=r"table t: .*row-level security"):
        await read(f"postgres://reader:a%2Fb%20c+d@@{postgresql.partition('@')[2]}")
