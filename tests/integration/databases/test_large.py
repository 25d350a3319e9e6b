"""A large PostgreSQL database is read by its parts, and shows what a read of every row does."""

from contextlib import suppress
from random import Random

import pytest

from readproof.common.errors import PlatformError
from readproof.scorer.stores import postgresql as module
from readproof.scorer.stores import sql as sql_stores
from readproof.scorer.stores.large import parts
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.url import UrlStore
from tests.integration.databases.test_reads import ON_BOTH, ON_POSTGRESQL
from tests.support.databases import sql
from tests.support.large import SECRETS, BothWays

TABLES = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TYPE pair AS (x int, y text);
    CREATE TABLE keyed (id int PRIMARY KEY, a text, b mood, low pair DEFAULT '(1,a)');
    CREATE TABLE child () INHERITS (keyed);
    CREATE TABLE "No key %s" (id int, a text, b mood, flag int DEFAULT NULL);
    CREATE SCHEMA other;
    CREATE TABLE other.split (id int, a text, b mood) PARTITION BY RANGE (id);
    CREATE TABLE other.few PARTITION OF other.split FOR VALUES FROM (MINVALUE) TO (20);
    CREATE TABLE other.many PARTITION OF other.split DEFAULT;
    CREATE TABLE bare ();
"""
NAMES = ["keyed", "child", '"No key %s"', "other.split"]
WRITES = [
    "INSERT INTO {table} (id, a) SELECT 1000 + {n} * 40 + i, 'my hunter2' FROM generate_series(1, {n}) i",
    "INSERT INTO {table} SELECT * FROM {table} LIMIT 2",
    "UPDATE {table} SET a = a || '{n}' WHERE id % 97 = {n}",
    "UPDATE {table} SET a = repeat('long', 5000) || '{n}' WHERE id = 3",
    "UPDATE {table} SET b = NULL, id = -id WHERE id = {n} + 20",
    "UPDATE {table} SET a = a",
    "DELETE FROM {table} WHERE id % 31 = {n}",
    "VACUUM {table}",
    "VACUUM FULL {table}",
    "TRUNCATE {table}",
    "ALTER TABLE {table} ADD c int DEFAULT {n}",
    "ALTER TABLE {table} RENAME c TO d",
    "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
    "ALTER TYPE pair RENAME ATTRIBUTE x TO z",
    "INSERT INTO bare DEFAULT VALUES",
    "CREATE TABLE new AS SELECT {n} AS n",
]


@pytest.fixture(autouse=True)
def every_store_is_large(monkeypatch):
    monkeypatch.setattr(sql_stores, "LARGE_BYTES", 0)
    monkeypatch.setattr(module, "_PAGES_PER_PART", 2)


def fill(url):
    rows = "SELECT i, repeat('x', 300), 'sad' FROM generate_series(1, 150) i"
    sql(url, TABLES, *(f"INSERT INTO {table} (id, a, b) {rows}" for table in NAMES))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 8))])
async def test_random_writes_are_read_as_the_plain_read_has_them(postgresql, tmp_path, seed):
    random, reader = Random(seed), BothWays(tmp_path)
    fill(postgresql)
    await reader.read(UrlStore(postgresql))
    for write in random.sample(WRITES, len(WRITES)):
        # Not every write fits every table.
        with suppress(ValueError):
            sql(postgresql, write.format(table=random.choice(NAMES), n=random.randrange(1, 30)))
        await reader.read(UrlStore(postgresql))


async def test_a_change_to_a_value_of_any_type_is_seen(postgresql, tmp_path):
    values, reader = ON_BOTH + ON_POSTGRESQL, BothWays(tmp_path)
    columns = ", ".join(f"c{number} {declared}" for number, (declared, _, _) in enumerate(values))
    fill(postgresql)
    sql(postgresql, "CREATE DOMAIN picture AS bytea", f"CREATE TABLE t ({columns})", "INSERT INTO t DEFAULT VALUES")
    await reader.read(store := UrlStore(postgresql, skip=("child", "No*", "other.*")))
    sql(postgresql, f"UPDATE t SET {', '.join(f'c{n} = {value}' for n, (_, value, _) in enumerate(values))}")
    assert list((await reader.read(store)).tables["t"].rows[0].values()) == [read for _, _, read in values]


async def test_a_small_write_is_found_by_reading_few_rows(postgresql, monkeypatch):
    fill(postgresql)
    await (reader := StoreReader("", SECRETS)).read([UrlStore(postgresql)], by_parts=True)
    decoded, decode = [], module._decode
    monkeypatch.setattr(module, "_decode", lambda text: decoded.append(text) or decode(text))
    sql(postgresql, "UPDATE other.split SET a = 'new' WHERE id = 150")
    rows = (await reader.read([UrlStore(postgresql)], by_parts=True)).tables["other.split"].rows
    assert (len(rows), rows.added) == (150, [{"id": 150, "a": "new", "b": "sad"}])
    assert len(decoded) < 100


async def test_a_user_with_the_right_to_only_columns_reads_every_row(postgresql, tmp_path):
    sql(
        postgresql,
        "CREATE TABLE t AS SELECT generate_series(1, 50) AS id",
        "CREATE ROLE narrow LOGIN PASSWORD 'word'; GRANT SELECT (id) ON t TO narrow",
    )
    reader, store = BothWays(tmp_path), UrlStore(f"postgres://narrow:word@{postgresql.partition('@')[2]}")
    await reader.read(store)
    sql(postgresql, "UPDATE t SET id = 0 WHERE id = 9")
    assert (await reader.read(store)).tables["t"].rows.added == [{"id": 0}]


async def test_a_store_past_the_limit_names_its_largest_table(postgresql, monkeypatch):
    monkeypatch.setattr(parts, "MAX_LARGE_BYTES", 1000)
    fill(postgresql)
    with pytest.raises(PlatformError, match=r"larger than.*table No key.*`skip`"):
        await StoreReader("", SECRETS).read([UrlStore(postgresql)], by_parts=True)
