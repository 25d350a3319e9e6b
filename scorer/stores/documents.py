"""The JSON that an endpoint or a command gives, as tables."""

from typing import Any

import msgspec

from readproof.journal.snapshot import Row, Snapshot, Table


def parse(body: bytes, table: str) -> Snapshot:
    """A list of rows; an object of such lists; or our own form, with keys and a write log."""
    document: Any = msgspec.json.decode(body.decode("utf-8-sig"))
    if isinstance(document, dict) and isinstance(document.get("tables"), dict):
        return msgspec.convert(document, Snapshot)
    if not isinstance(document, dict):
        if not table:
            raise ValueError('it is one list of rows, so it needs a name: add table = "..." to its [[store]]')
        document = {table: document}
    return Snapshot({name: _table(name, value) for name, value in document.items()})


def _table(name: str, value: object) -> Table:
    # PostgreSQL's json_agg gives null for no rows. Anything else beside the lists, such as a count, can change too.
    if not isinstance(value, list | None):
        return Table([{"name": name} | value if isinstance(value, dict) else {"name": name, "value": value}], ("name",))
    rows: list[Row] = [item if isinstance(item, dict) else {"value": item} for item in value or ()]
    return Table(rows, ("id",) if rows and all("id" in row for row in rows) else ())
