"""The address of a database on a server, from a URL in any of the usual spellings."""

import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Literal, Self
from urllib.parse import unquote, urlsplit

Dialect = Literal["postgresql", "mysql"]

# As libpq, SQLAlchemy, Django, Rails, Doctrine and JDBC name them. A driver's name may follow, after a plus.
_SCHEMES: dict[str, Dialect] = {
    **dict.fromkeys(("postgresql", "postgres", "postgis", "pgsql", "psql"), "postgresql"),
    **dict.fromkeys(("mysql", "mysql2", "mysqli", "mariadb", "trilogy"), "mysql"),
}
_URL = re.compile(r"(?:jdbc:)?([a-z0-9]+)(?:\+\w+)?:(//.*)", re.I | re.S)
_DRIVERS: dict[Dialect, str] = {"postgresql": "psycopg", "mysql": "pymysql"}
# These tune an app's own driver or pool, and say nothing of where the database is.
_OF_THE_APP = frozenset(
    "charset encoding characterencoding useunicode parsetime loc servertimezone serverversion schema currentschema "
    "pgbouncer pool pool_timeout connection_limit conn_max_age reconnect".split()
)
_FORM = "postgresql://user:password@host:port/name, or the same with mysql://"


@dataclass(frozen=True)
class Address:
    """Where a database is, and how to log in to it. As text it has no password."""

    dialect: Dialect
    host: str
    port: int | None
    user: str
    password: str = field(repr=False)
    name: str
    options: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises `ValueError`, which never quotes the URL, since any part of a malformed one may be its password."""
        dialect = dialect_of(url)
        try:
            parts = urlsplit("//" + url.strip().partition("//")[2])
            port = parts.port
            if "@" in parts.path or parts.fragment or ("@" in parts.query and not parts.path):
                raise ValueError
        except ValueError:
            raise ValueError(
                f"it must have the form {_FORM}; in a password, write / ? # [ ] as %2F %3F %23 %5B %5D"
            ) from None
        # Not `parse_qsl`, which would take the plus in a password for a space.
        pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
        options = {unquote(key): unquote(value) for key, _, value in pairs if key.lower() not in _OF_THE_APP}
        # `hostname` is in lower case, which the folder of a socket may not be.
        host = parts.netloc.rpartition("@")[2].partition(":")[0] if "[" not in parts.netloc else parts.hostname
        return cls(
            dialect,
            options.pop("host", unquote(host or "")),
            port,
            options.pop("user", unquote(parts.username or "")),
            options.pop("password", unquote(parts.password or "")),
            options.pop("dbname", unquote(parts.path.strip("/"))),
            options,
        )

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        return f"{self.dialect}://{user}{f'[{self.host}]' if ':' in self.host else self.host}{port}/{self.name}"


def dialect_of(url: str) -> Dialect:
    scheme = found[1].lower() if (found := _URL.fullmatch(url.strip())) else ""
    if scheme not in _SCHEMES:
        hint = '; name a SQLite file as sqlite = "app.db"' if scheme.startswith("sqlite") else ""
        raise ValueError(f"it must have the form {_FORM}{hint}")
    return _SCHEMES[scheme]


def require_driver(dialect: Dialect) -> None:
    if find_spec(_DRIVERS[dialect]) is None:
        raise ValueError(f"it needs the package {_DRIVERS[dialect]}: pip install 'readproof[{dialect}]'")
