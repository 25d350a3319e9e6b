"""`[[database]]` and a store's `url` and `query`, as they are written."""

import pytest

from readproof.common.errors import InputError, PlatformError
from readproof.common.process.commands import InstanceEnv
from readproof.common.secrets import Secrets
from readproof.orchestrator.config.app import parse_app
from readproof.scorer.stores import address
from readproof.scorer.stores.address import Address
from readproof.scorer.stores.reader import StoreReader
from readproof.scorer.stores.url import UrlStore
from readproof.workers.sandbox.databases.postgresql import Postgresql
from readproof.workers.sandbox.databases.spec import DatabaseSpec, database_secrets, new_password, placeholders

ONE = {"kind": "postgresql"}


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        (" postgres://u:p%2Fw+d@h:5/n\r\n", ("postgresql", "h", 5, "u", "p/w+d", "n", {})),
        (
            "postgresql+pg8000://u:p@w@[::1]/n?sslmode=a",
            ("postgresql", "::1", None, "u", "p@w", "n", {"sslmode": "a"}),
        ),
        ("postgresql:///n?host=/run/Db", ("postgresql", "/run/Db", None, "", "", "n", {})),
        ("jdbc:mysql://h/n?user=u&password=p&useUnicode=true", ("mysql", "h", None, "u", "p", "n", {})),
        ("mariadb://u@h", ("mysql", "h", None, "u", "", "", {})),
    ],
)
def test_the_usual_spellings_of_a_url(url, parts):
    assert Address.parse(url) == Address(*parts)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"store": {"url": "postgresql://u:hunter/2@h/n"}}, "write / . # . . as %2F"),
        ({"store": {"url": "postgresql://u:1#hunter@h/n"}}, "write / . # . . as %2F"),
        ({"store": {"url": "postgresql://u:hunter"}}, "must have the form"),
        ({"store": {"url": "host=h password=hunter"}}, "must have the form"),
        ({"store": {"url": "mongodb://u:hunter@h/n"}}, "must have the form"),
        ({"store": {"url": "sqlite:///app.db"}}, 'sqlite = "app.db"'),
        ({"store": {"url": ["mysql://u:hunter@h/n"]}}, "url"),
        ({"store": {"ulr": "mysql://u:hunter@h/n"}}, "did you mean url"),
        ({"store": {"url": "mysql://u:hunter@h/n", "query": "SELECT 1"}}, "needs a name"),
        ({"store": {"files": "*", "query": "SELECT 1"}}, "with `sqlite` or `url`"),
        ({}, r"needs a \[\[database"),
        ({"database": {"kind": "mysql"}}, "did you mean mariadb"),
        ({"database": {}}, "kind"),
        ({"database": ONE | {"name": "a'b"}}, "name"),
        ({"database": [ONE, ONE]}, "`name` of its own"),
        ({"database": ONE, "store": {"url": "{database_uri}"}}, "did you mean database_url"),
        ({"database": ONE, "app": {"image": "mine", "port": 80}}, "cannot be used with app.image"),
    ],
)
def test_a_mistake_is_named_without_the_password(tmp_path, written, cause):
    with pytest.raises(InputError, match=cause) as error:
        parse_app({"app": {"command": "app {port}"}, "store": {"url": "{database_url}"}} | written, tmp_path / "e.toml")
    assert "hunter" not in str(error.value)


def test_a_secret_in_a_url_needs_no_encoding(tmp_path):
    instance = InstanceEnv(tmp_path, {"port2": "5"}, {"WORD": "a/b:c@d#%41{x}"}, {})
    bound = UrlStore("mysql://u:{WORD}@h:{port2}/n").bind(instance, "")
    assert (bound.address().password, bound.source) == ("a/b:c@d#%41{x}", "mysql://u@h:5/n")


async def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setattr(address, "find_spec", lambda name: None)
    with pytest.raises(PlatformError, match=r"pip install 'readproof\[mysql\]' \(from mysql://u@127.0.0.1/n\)"):
        await StoreReader("", Secrets({})).read([UrlStore("mysql://u:hunter@127.0.0.1/n")])
    with pytest.raises(PlatformError, match=r"pip install 'readproof\[postgresql\]'"):
        Postgresql(DatabaseSpec("postgresql"))


def test_each_database_has_placeholders_and_a_password_that_is_hidden_whole():
    specs = [DatabaseSpec("postgresql"), DatabaseSpec("mariadb", "shop")]
    secrets = Secrets(database_secrets(specs))
    first = Address("postgresql", "h", 1, "app", new_password(secrets), "app")
    values = placeholders(specs, [first, Address("mysql", "h", 2, "app", new_password(secrets), "shop")])
    assert Address.parse(values["database_url"]) == Address.parse(values["database_app_url"]) == first
    assert secrets.hide(values["database_shop_url"]) == "mysql://app:<secret:READPROOF_DATABASE_PASSWORD>@h:2/shop"
    assert secrets.reveal(secrets.hide(first.password)) != first.password
