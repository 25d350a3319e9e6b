import secrets

import pytest

from tests.support.databases import server, sql


@pytest.fixture(scope="package")
async def postgresql_server(tmp_path_factory):
    async with server("postgresql", tmp_path_factory.mktemp("postgresql")) as url:
        yield url


@pytest.fixture(scope="package")
async def mariadb_server(tmp_path_factory):
    async with server("mariadb", tmp_path_factory.mktemp("mariadb")) as url:
        yield url


def new_database(url):
    sql(url, f"CREATE DATABASE {(name := f'test_{secrets.token_hex(4)}')}")
    return f"{url.rpartition('/')[0]}/{name}"


@pytest.fixture
def postgresql(postgresql_server):
    return new_database(postgresql_server)


@pytest.fixture
def mariadb(mariadb_server):
    return new_database(mariadb_server)


@pytest.fixture(params=["postgresql", pytest.param("mariadb", marks=pytest.mark.long)])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def database(request, kind, tmp_path):
    return tmp_path / "app.db" if kind == "sqlite" else request.getfixturevalue(kind)
