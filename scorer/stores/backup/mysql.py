"""The backup of a MySQL or MariaDB database. Only the tables that have changed are written when it is restored."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pymysql.connections import Connection

from readproof.common.files import MIB
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.mysql import (
    BEGIN_SNAPSHOT,
    Column,
    Declared,
    connected,
    declared_tables,
    in_scope,
    quoted,
    run,
    stream,
)

# A row goes back as it was, even with an id of 0 or a date that the server would now refuse.
_AS_SAVED = "SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
_COMPUTED = re.compile(r"\b(VIRTUAL|STORED) GENERATED")
_NEXT_ID = re.compile(r"^\) .*?\bAUTO_INCREMENT=(\d+)", re.M)


class _Table(NamedTuple):
    """The saved rows of one table, as lines of SQL, and the id of its next row if it numbers them."""

    declared: Declared
    file: Path
    digest: bytes
    next_id: str | None


def save(address: Address, folder: Path) -> Callable[[], None]:
    """Returns the function that restores it."""
    tables, sequences = [], {}
    with connected(address) as db:
        run(db, _AS_SAVED, *BEGIN_SNAPSHOT)
        for number, table in enumerate(declared_tables(db, address)):
            with (path := folder / str(number)).open("wb") as file:
                tables.append(_Table(table, path, _dump(db, table, file.write), _next_id(db, table)))
        where = f"WHERE {in_scope(address, 'table_schema')} AND table_type = 'SEQUENCE'"
        for name in run(db, f"SELECT table_schema, table_name FROM information_schema.tables {where}"):
            sequences[quoted(*name)] = run(db, f"SELECT next_not_cached_value FROM {quoted(*name)}")[0][0]
    return partial(_restore, address, tables, sequences)


def _restore(address: Address, tables: list[_Table], sequences: dict[str, str]) -> None:
    with connected(address) as db:
        run(db, _AS_SAVED)
        changed = [table for table in tables if _dump(db, table.declared) != table.digest]
        with _without_triggers(db, address, {table.declared.source for table in changed}):
            db.begin()
            try:
                for table in changed:
                    _load(db, table)
                db.commit()
            finally:
                db.rollback()
        for table in tables:
            if _next_id(db, table.declared) != table.next_id:
                run(db, f"ALTER TABLE {table.declared.source} AUTO_INCREMENT = {table.next_id}")
        for name, value in sequences.items():
            run(db, f"ALTER SEQUENCE {name} RESTART WITH {value}")


def _stored(table: Declared) -> list[Column]:
    return [column for column in table.columns if not _COMPUTED.search(column.extra)]


def _dump(db: Connection, table: Declared, write: Callable[[bytes], object] = len) -> bytes:
    """Returns the digest of its rows."""
    digest = hashlib.sha256()
    # The server would print a FLOAT with only six digits.
    selected = (quoted(column.name) + " + 0e0" * column.type.startswith("float") for column in _stored(table))
    for row in stream(db, f"SELECT {', '.join(selected)} FROM {table.source}").fetchall_unbuffered():
        values = (f"x'{value.hex()}'" if isinstance(value, bytes) else db.escape(value) for value in row)
        digest.update(line := f"({','.join(values)})\n".encode())
        write(line)
    return digest.digest()


def _load(db: Connection, table: _Table) -> None:
    source, columns = table.declared.source, ", ".join(quoted(column.name) for column in _stored(table.declared))
    run(db, f"DELETE FROM {source}")
    with table.file.open("rb") as file:
        while lines := file.readlines(MIB):
            run(db, f"INSERT INTO {source} ({columns}) VALUES {b','.join(lines).decode()}")


def _next_id(db: Connection, table: Declared) -> str | None:
    """From the table's definition, since MySQL's `information_schema` can be a day out of date."""
    if not any("auto_increment" in column.extra for column in table.columns):
        return None
    found = _NEXT_ID.search(run(db, f"SHOW CREATE TABLE {table.source}")[0][1])
    return found[1] if found else "1"


@contextmanager
def _without_triggers(db: Connection, address: Address, tables: set[str]) -> Iterator[None]:
    """They cannot be switched off, so they are dropped, and then made again in their order."""
    listed = run(
        db,
        "SELECT trigger_schema, event_object_table, trigger_name, definer FROM information_schema.triggers "
        f"WHERE {in_scope(address, 'trigger_schema')} ORDER BY action_order DESC",
    )
    with ExitStack() as afterwards:
        for schema, table, name, definer in listed:
            if quoted(schema, table) in tables:
                _check_may_create(db, name, definer)
                _, mode, definition, *_ = run(db, f"SHOW CREATE TRIGGER {quoted(schema, name)}")[0]
                run(db, f"DROP TRIGGER {quoted(schema, name)}")
                as_it_was = (f"USE {quoted(schema)}", f"SET sql_mode = {db.escape(mode)}")
                afterwards.callback(run, db, *as_it_was, definition, _AS_SAVED)
        yield


def _check_may_create(db: Connection, trigger: str, definer: str) -> None:
    """Before it is dropped, since no transaction would bring it back."""
    ((user, logs, trusts),) = run(db, "SELECT CURRENT_USER(), @@log_bin, @@log_bin_trust_function_creators")
    if user == definer and (logs, trusts) != ("1", "0"):
        return
    grants = " ".join(grant for (grant,) in run(db, "SHOW GRANTS"))
    if not re.search(r"\bSUPER\b|GRANT ALL PRIVILEGES ON \*\.\*", grants):
        raise ValueError(
            f"trigger {trigger} must be dropped and made again, for which {user} needs the privilege SUPER"
        )
