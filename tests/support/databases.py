"""Real database servers for tests, started as the product starts them."""

import sqlite3
import tempfile
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest

from readproof.common.errors import PlatformError
from readproof.common.secrets import Secrets
from readproof.scorer.stores import mysql, postgresql
from readproof.scorer.stores.address import Address
from readproof.workers.sandbox.databases.servers import SERVER_KINDS, Databases
from readproof.workers.sandbox.databases.spec import DatabaseSpec, placeholders

KINDS = tuple(SERVER_KINDS)
IMPORT_SQL = "from tests.support.databases import sql"


def marks_for(kind):
    """Starting servers takes seconds."""
    return [pytest.mark.long] if kind in KINDS else []


def require(kind):
    try:
        SERVER_KINDS[kind](DatabaseSpec(kind))
    except PlatformError as error:
        pytest.skip(str(error))


@asynccontextmanager
async def server(kind, folder):
    """The URL of an empty database."""
    require(kind)
    databases = Databases([DatabaseSpec(kind)], Secrets({}), folder, 120)
    async with databases.preparing(Path(tempfile.mkdtemp(dir=folder))) as addresses:
        yield placeholders([DatabaseSpec(kind)], addresses)["database_url"]


def sql(url, *statements):
    """Runs them on one connection, and returns the rows of the last."""
    if "://" not in str(url):
        with closing(sqlite3.connect(url, isolation_level=None)) as db:
            return [db.execute(statement).fetchall() for statement in statements][-1]
    if (address := Address.parse(url)).dialect == "mysql":
        with mysql.connected(address) as db:
            return list(mysql.run(db, *statements))
    with postgresql.connected(address) as db:
        last = [db.execute(statement) for statement in statements][-1]
        return last.fetchall() if last.description else []
