"""Rows that a PostgreSQL server has from its template are recognised by their places, and no write hides among them."""

from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
import pytest

from readproof.common.secrets import Secrets
from readproof.scorer.stores import postgresql as module
from readproof.scorer.stores import sql as sql_stores
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.url import UrlStore
from readproof.workers.sandbox.databases.postgresql import Postgresql
from readproof.workers.sandbox.databases.servers import Databases
from readproof.workers.sandbox.databases.spec import DatabaseSpec, placeholders
from tests.support.databases import require, sql
from tests.support.large import BothWays

SPECS = [DatabaseSpec("postgresql", settings={"max_prepared_transactions": 2})]
ROWS = "SELECT i, repeat('x', 300) FROM generate_series(1, 100) i"
TABLES = [
    "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE pair AS (x int, y int)",
    f"CREATE TABLE t (id int, a text, b moods DEFAULT '{{sad}}', gone int); INSERT INTO t {ROWS}",
    "ALTER TABLE t DROP gone",
    f"CREATE TABLE twin (id int, a text, b moods DEFAULT '{{glad}}'); INSERT INTO twin {ROWS}",
    f"CREATE TABLE pairs (id int, a text, b pair DEFAULT '(1,2)'); INSERT INTO pairs {ROWS}",
    f"CREATE TABLE names (id int, a text, b regclass[] DEFAULT '{{twin}}'); INSERT INTO names {ROWS}",
    "CREATE TABLE split (id int, a text) PARTITION BY LIST ((id % 2))",
    "CREATE TABLE even PARTITION OF split FOR VALUES IN (0); CREATE TABLE odd PARTITION OF split DEFAULT",
    f"INSERT INTO split {ROWS}",
]
# Each is run on two copies, as 1 and as 2. They then have the same transaction numbers, and often the same places.
WRITES = {
    "update": ["UPDATE t SET a = '{n}' WHERE id = 7"],
    "delete": ["DELETE FROM t WHERE id = {n}"],
    "place used again": ["DELETE FROM t WHERE id = 7", "VACUUM t", "INSERT INTO t VALUES ({n}, repeat('x', 300))"],
    "frozen": ["UPDATE t SET a = '{n}' WHERE id = 7", "VACUUM FREEZE t"],
    "subtransaction": [
        "BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; UPDATE t SET a = '{n}' WHERE id = 7; RELEASE s; COMMIT"
    ],
    "truncate": ["TRUNCATE t", "INSERT INTO t SELECT i + {n}, repeat('x', 300) FROM generate_series(1, 100) i"],
    "vacuum full": ["DELETE FROM t WHERE id = {n}", "VACUUM FULL t"],
    "vacuum full of a partition": ["DELETE FROM split WHERE id = 2 * {n}", "VACUUM FULL even"],
    "another partition": ["DELETE FROM split WHERE id <= 48 AND id % 2 = {n} - 1"],
    "column replaced": ["ALTER TABLE t DROP b, ADD b moods", "ALTER TABLE t DROP a, ADD a text DEFAULT '{n}'"],
    "tables swapped": ["ALTER TABLE t RENAME TO old{n}", "ALTER TABLE twin RENAME TO t"],
    "label renamed": ["ALTER TYPE mood RENAME VALUE 'sad' TO 'sad {n}'"],
    "attribute renamed": ["ALTER TYPE pair RENAME ATTRIBUTE x TO x{n}"],
    "cast": [
        "CREATE FUNCTION shown(mood) RETURNS json RETURN '{n}'::json",
        "CREATE CAST (mood AS json) WITH FUNCTION shown",
    ],
}


class Template:
    """A prepared database, of which copies are started as they are for rollouts."""

    def __init__(self, folder):
        self.folder, self._databases = folder, Databases(SPECS, Secrets({}), folder.parent, 120)

    async def prepare(self, *statements):
        require("postgresql")
        async with self._databases.preparing(self.folder) as addresses:
            sql(placeholders(SPECS, addresses)["database_url"], *statements)
        self._passwords = [address.password for address in addresses]
        return self

    @asynccontextmanager
    async def copy(self):
        async with AsyncExitStack() as stack:
            addresses = await self._databases.start(self.folder, self._passwords, stack)
            yield placeholders(SPECS, addresses)["database_url"]


@pytest.fixture(scope="module")
async def template(tmp_path_factory):
    return await Template(tmp_path_factory.mktemp("template")).prepare(*TABLES)


@pytest.fixture
def reader(monkeypatch, tmp_path):
    monkeypatch.setattr(sql_stores, "LARGE_BYTES", 0)
    monkeypatch.setattr(module, "_PAGES_PER_PART", 1)
    monkeypatch.setattr(module, "_INHERITED_DIGESTS", {})
    return BothWays(tmp_path)


@pytest.fixture
def digested(monkeypatch):
    """For each table, the first pages of the parts whose values its last read digested."""
    pages, digest = {}, module._Table._digest_values

    def noting(table, ranges):
        pages[table.name] = [part.start for part in ranges]
        return digest(table, ranges)

    monkeypatch.setattr(module._Table, "_digest_values", noting)
    return pages


async def test_another_copy_digests_only_the_values_of_parts_that_were_written_to(template, reader, digested):
    async with template.copy() as url:
        await reader.read(UrlStore(url))
    assert digested["t"] == [0, 1, 2, 3, 4]
    async with template.copy() as url:
        sql(url, "DELETE FROM t WHERE id = 30", "INSERT INTO t VALUES (101)", "VACUUM FREEZE t", "ANALYZE t")
        await reader.read(UrlStore(url))
    assert len(digested["t"]) == 2
    assert (digested["split"], digested["pairs"]) == ([], [0, 1, 2, 3, 4])


@pytest.mark.parametrize(
    "name", [name if name == "vacuum full" else pytest.param(name, marks=pytest.mark.long) for name in WRITES]
)
async def test_copies_that_write_different_things_alike_are_told_apart(template, reader, name):
    for n in (1, 2):
        async with template.copy() as url:
            # The baseline file is made of the first copy's rows, which the second's could then be taken for.
            if n == 2:
                await reader.read(UrlStore(url))
            sql(url, *(write.format(n=n) for write in WRITES[name]))
            await reader.read(UrlStore(url))


async def test_a_transaction_is_seen_once_it_commits_however_early_it_began(reader, tmp_path_factory):
    # In the shared template, this would keep VACUUM from removing any row.
    template = await Template(tmp_path_factory.mktemp("prepared")).prepare(
        f"CREATE TABLE t (id, a) AS {ROWS}; CREATE TABLE held AS TABLE t",
        "BEGIN; UPDATE held SET a = 'prepared' WHERE id = 50; PREPARE TRANSACTION 'from the template'",
    )
    async with template.copy() as url:
        with module.connected(Address.parse(url)) as long:
            long.execute("BEGIN; UPDATE t SET a = 'long' WHERE id = 7")
            sql(url, "BEGIN; UPDATE t SET a = 'prepared' WHERE id = 70; PREPARE TRANSACTION 'own'")
            await reader.read(UrlStore(url))
            long.execute("COMMIT")
        sql(url, "COMMIT PREPARED 'own'", "COMMIT PREPARED 'from the template'")
        tables = (await reader.read(UrlStore(url))).tables
    assert [sorted(row["id"] for row in tables[name].rows.added) for name in ("t", "held")] == [[7, 70], [50]]


async def test_a_rewrite_during_a_read_is_not_taken_for_the_template(template, reader, monkeypatch):
    async with template.copy() as url:
        await reader.read(store := UrlStore(url))
        sql(url, "DELETE FROM t WHERE id = 1")
        digest, waiting = module._Table._digest, ["VACUUM FULL t"]

        def rewriting_first(table, aggregate, ranges):
            if table.name == "t" and waiting:
                sql(url, waiting.pop())
            return digest(table, aggregate, ranges)

        monkeypatch.setattr(module._Table, "_digest", rewriting_first)
        assert 1 not in [row["id"] for row in (await reader.read(store)).tables["t"].rows]
    assert not waiting


@pytest.mark.long
async def test_two_templates_are_told_apart(reader, tmp_path_factory):
    for n in (1, 2):
        table = f"CREATE TABLE t AS SELECT {n} AS n, repeat('x', 300) FROM generate_series(1, 100)"
        async with (await Template(tmp_path_factory.mktemp("other")).prepare(table)).copy() as url:
            assert {row["n"] for row in (await reader.read(UrlStore(url))).tables["t"].rows} == {n}


@pytest.mark.long
async def test_a_transaction_number_that_has_come_round_again_is_not_the_templates(reader, tmp_path_factory):
    template = await Template(tmp_path_factory.mktemp("wrapped")).prepare(
        f"CREATE TABLE t (id, a) AS {ROWS}", *["SELECT txid_current()"] * 50, "VACUUM FREEZE"
    )
    async with template.copy() as url:
        await reader.read(UrlStore(url))
        ((horizon, place),) = sql(url, "SELECT txid_current(), ctid FROM t WHERE id = 100")
    data, server = template.folder / "database-0/data", Postgresql(SPECS[0])
    reset = [Path(server.program).with_name("pg_resetwal"), "--epoch=1", f"--next-transaction-id={horizon - 30}", data]
    await anyio.run_process([*server._as_owner(data.parent), *reset])
    async with template.copy() as url:
        sql(url, "DELETE FROM t WHERE id = 100", "VACUUM t", "INSERT INTO t VALUES (0, repeat('x', 300))")
        assert sql(url, f"SELECT xmin::text::int < {horizon - 20}, ctid FROM t WHERE id = 0") == [(True, place)]
        assert (await reader.read(UrlStore(url))).tables["t"].rows.added == [{"id": 0, "a": "x" * 300}]
