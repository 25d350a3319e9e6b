"""The backup of a PostgreSQL database. It is restored in one transaction, in which only changed tables are written."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psycopg

from readproof.common.files import MIB
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.postgresql import BEGIN_SNAPSHOT, IS_USERS_SCHEMA, SETTINGS, Connection, connected

_RELATIONS = f"FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {IS_USERS_SCHEMA}"
_NAME = "format('%I.%I', n.nspname, c.relname)"
# Every table that holds rows itself, so each partition. COPY leaves generated columns out.
_TABLES = f"SELECT {_NAME}, c.oid {_RELATIONS} AND c.relkind = 'r'"
_SEQUENCES = f"SELECT {_NAME} {_RELATIONS} AND c.relkind = 'S'"
# A key of a partitioned table is declared on its root.
_FOREIGN_KEYS = """
    WITH changed AS (SELECT unnest(%s::oid[]) id),
        family AS (SELECT id FROM changed UNION SELECT pg_partition_ancestors(id)::oid FROM changed)
    SELECT conrelid::regclass::text, quote_ident(conname), pg_get_constraintdef(oid) FROM pg_constraint
    WHERE contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE family) OR confrelid IN (TABLE family))
"""
_TRIGGERS = """
    SELECT tgrelid::regclass::text, quote_ident(tgname), CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE '' END
    FROM pg_trigger WHERE tgrelid = ANY (%s::oid[]) AND NOT tgisinternal AND tgenabled = ANY (%s::"char"[])
"""


class _Table(NamedTuple):
    """The saved rows of one table, in the format of COPY."""

    name: str
    file: Path
    digest: bytes


def save(address: Address, folder: Path) -> Callable[[], None]:
    """Returns the function that restores it."""
    tables, sequences = [], []
    with connected(address) as db:
        db.execute(BEGIN_SNAPSHOT)
        for number, (name, _) in enumerate(db.execute(_TABLES).fetchall()):
            with (path := folder / str(number)).open("wb") as file:
                tables.append(_Table(name, path, _copy_out(db, name, file.write)))
        for (name,) in db.execute(_SEQUENCES).fetchall():
            (state,) = db.execute(f"SELECT last_value, is_called FROM {name}")
            sequences.append((name, *state))
    return partial(_restore, address, tables, sequences)


def _restore(address: Address, tables: list[_Table], sequences: list[tuple[str, int, bool]]) -> None:
    with connected(address) as db, db.transaction():
        db.execute(SETTINGS)
        changed = [table for table in tables if _copy_out(db, table.name) != table.digest]
        ids = dict(db.execute(_TABLES).fetchall())
        with _without_triggers_and_keys(db, [ids[table.name] for table in changed]):
            for table in changed:
                # Unlike TRUNCATE, this does not wait for a transaction of the app's that has only read.
                db.execute(f"DELETE FROM ONLY {table.name}")
                with db.cursor().copy(f"COPY {table.name} FROM STDIN") as copy, table.file.open("rb") as file:
                    while chunk := file.read(MIB):
                        copy.write(chunk)
        db.cursor().executemany("SELECT setval(%s, %s, %s)", sequences)


def _copy_out(db: Connection, table: str, write: Callable[[bytes], object] = len) -> bytes:
    """Returns the digest of its rows."""
    digest = hashlib.sha256()
    with db.cursor().copy(f"COPY {table} TO STDOUT") as copy:
        for row in map(bytes, copy):
            digest.update(row)
            write(row)
    return digest.digest()


@contextmanager
def _without_triggers_and_keys(db: Connection, tables: list[int]) -> Iterator[None]:
    """A superuser can switch them off. The tables' owner must take them away, which needs a lock on each table."""
    firing, keys = ["A", "O"], []
    with suppress(psycopg.errors.InsufficientPrivilege), db.transaction():
        db.execute("SET LOCAL session_replication_role = replica")
        firing = ["A"]
    if "O" in firing:
        keys = db.execute(_FOREIGN_KEYS, [tables]).fetchall()
    triggers = db.execute(_TRIGGERS, [tables, firing]).fetchall()
    for table, name, _ in keys:
        db.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}")
    for table, name, _ in triggers:
        db.execute(f"ALTER TABLE {table} DISABLE TRIGGER {name}")
    yield
    # No table can be altered while it has checks that were put off.
    db.execute("SET CONSTRAINTS ALL IMMEDIATE")
    for table, name, when in triggers:
        db.execute(f"ALTER TABLE {table} ENABLE {when} TRIGGER {name}")
    for table, name, definition in keys:
        db.execute(f"ALTER TABLE {table} ADD CONSTRAINT {name} {definition}")
