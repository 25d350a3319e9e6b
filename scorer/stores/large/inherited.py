"""Recognising the rows that a PostgreSQL server has from its template, without reading their values.

PostgreSQL never changes a row where it lies. Every write makes a new version, whose `xmin` is the number of the
transaction that wrote it. Two copies of a template give the same numbers to different writes, but every number that
they give is at or above the template's *horizon*. So a row with a lower `xmin` is the one that the template has in that
place, and two ranges of pages that show only such rows, in the same places, have the same values.

Three things could break that, and each makes `Inherited.of` give None:

- A rewrite, such as VACUUM FULL, moves rows and keeps their `xmin`. It writes to the table's row in the catalog.
- DDL changes how the same bytes are read. It writes to the catalog's rows for the table, its columns or their types.
- Transaction numbers come round again.
"""

import hashlib
import re
import secrets
from dataclasses import dataclass
from typing import Any, Self

from psycopg import Connection

from readproof.common.digests import canonical

_MARK = re.compile(r"readproof-[0-9a-f]{32}-(\d+)")
# `xmin` has 32 bits, and `age` compares them correctly over half of their range.
_MOST_TRANSACTIONS = 2**30
_SERVER = "SELECT current_setting('cluster_name'), txid_snapshot_xmax(txid_current_snapshot())"
# The ids of the database and of the table's relations, if all that describes them is as in the template. `xmax` also
# shows DDL that is newer than the snapshot, which a query obeys all the same.
_UNALTERED = """
    WITH RECURSIVE relations (id) AS (
        SELECT %(table)s::regclass::oid UNION SELECT relid::oid FROM pg_partition_tree(%(table)s)
    ), used (id) AS (
        SELECT atttypid FROM pg_attribute WHERE attrelid = ANY (ARRAY(TABLE relations)) AND attnum > 0
        UNION SELECT unnest(ARRAY[typelem, typbasetype]) FROM pg_type JOIN used ON oid = id
    ), entries (made, ended, is_plain) AS (
        SELECT xmin, xmax, true FROM pg_database WHERE datname = current_database()
        UNION ALL SELECT (SELECT xmin FROM pg_class WHERE oid = id), (SELECT xmax FROM pg_class WHERE oid = id), true
        FROM relations
        UNION ALL SELECT xmin, xmax, attgenerated != 'v' FROM pg_attribute WHERE attrelid = ANY (ARRAY(TABLE relations))
        UNION ALL SELECT xmin, xmax, true FROM pg_enum WHERE enumtypid = ANY (ARRAY(TABLE used))
        -- How a value of any other type is read can depend on more than these entries.
        UNION ALL SELECT xmin, xmax, typtype IN ('d', 'e') OR typinput = 'array_in'::regproc
            OR oid < 10000 AND typtype IN ('b', 'r', 'm') AND typname !~ '^(reg|aclitem)'
        FROM pg_type WHERE oid = ANY (ARRAY(TABLE used))
        UNION ALL SELECT xmin, xmax, false FROM pg_cast
        WHERE castsource = ANY (ARRAY(TABLE used)) AND castsource >= 10000 AND casttarget = 'json'::regtype
    )
    SELECT (SELECT oid FROM pg_database WHERE datname = current_database()) || ARRAY(TABLE relations ORDER BY 1)
    FROM entries HAVING every(coalesce(is_plain AND age(made) > age(%(horizon)s::xid) AND ended = '0', false))
"""


def template_mark(db: Connection[Any]) -> str:
    """The `cluster_name` for all copies of a server that is about to become a template. No session can set that."""
    ((_, horizon),) = db.execute(_SERVER)
    return f"readproof-{secrets.token_hex(16)}-{horizon}"


@dataclass(frozen=True)
class Inherited:
    """A table that is defined and stored as in the template. `identity` is the same in all copies, and nowhere else."""

    identity: bytes
    horizon: int
    is_partitioned: bool

    @classmethod
    def of(cls, db: Connection[Any], table: str) -> Self | None:
        ((mark, next_transaction),) = db.execute(_SERVER)
        if not (marked := _MARK.fullmatch(mark)) or not 0 <= next_transaction - int(marked[1]) < _MOST_TRANSACTIONS:
            return None
        horizon = int(marked[1]) % 2**32
        for (ids,) in db.execute(_UNALTERED, {"table": table, "horizon": str(horizon)}):
            return cls(hashlib.sha256(canonical([mark, ids])).digest(), horizon, len(ids) > 2)
        return None

    @property
    def places(self) -> str:
        """The SQL aggregate that digests the places of some rows. It is null unless they are all the template's."""
        place = "oidsend(tableoid) || tidsend(ctid)" if self.is_partitioned else "tidsend(ctid)"
        return f"CASE WHEN min(age(xmin)) > age('{self.horizon}'::xid) THEN sha256(string_agg({place}, NULL)) END"
