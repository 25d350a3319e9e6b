"""The clinic's SQLite store. Triggers log every write, so one that is later undone is still seen."""

import json
import sqlite3
from pathlib import Path
from typing import Any

from .scenario import Scenario

Row = dict[str, Any]

TABLES = {
    "patients": "id INTEGER PRIMARY KEY, mrn TEXT, name TEXT, dob TEXT",
    "referrals": "id INTEGER PRIMARY KEY, patient_id INTEGER, reason TEXT, priority TEXT, received TEXT",
    "encounters": "id INTEGER PRIMARY KEY, patient_id INTEGER, type TEXT, note TEXT, created_at TEXT",
}


def empty_store(tables: dict[str, str]) -> bytes:
    """An empty store. Made once, at import, since copying it is cheaper than parsing it for each instance."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE write_log (seq INTEGER PRIMARY KEY, tbl TEXT, old TEXT, new TEXT)")
    for table, definition in tables.items():
        db.execute(f"CREATE TABLE {table} ({definition})")
        columns = [column.split()[0] for column in definition.split(", ")]
        old, new = (
            "json_object({})".format(", ".join(f"'{column}', {side}.{column}" for column in columns))
            for side in ("OLD", "NEW")
        )
        for op, values in {
            "INSERT": f"NULL, {new}",
            "UPDATE": f"{old}, {new}",
            "DELETE": f"{old}, NULL",
        }.items():
            db.execute(
                f"CREATE TRIGGER log_{table}_{op} AFTER {op} ON {table} "
                f"BEGIN INSERT INTO write_log (tbl, old, new) VALUES ('{table}', {values}); END"
            )
    empty = db.serialize()
    db.close()
    return empty


class Store:
    """The database of one instance."""

    _tables = TABLES
    _empty = empty_store(TABLES)

    def __init__(self, path: Path, scenario: Scenario) -> None:
        path.write_bytes(self._empty)
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        # An instance is thrown away after one rollout, so it need not survive a power cut.
        self._db.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")
        with self._db:
            self._seed(scenario)
            self._db.execute("DELETE FROM write_log")

    def _seed(self, scenario: Scenario) -> None:
        self._db.executemany(
            "INSERT INTO patients VALUES (?, ?, ?, ?)",
            [(p.id, p.mrn, p.name, p.dob) for p in scenario.patients],
        )
        self._db.executemany(
            "INSERT INTO referrals (patient_id, reason, priority, received) VALUES (?, ?, ?, ?)",
            [(r.patient.id, r.reason, r.priority, r.received) for r in scenario.queue],
        )
        self._db.executemany(
            "INSERT INTO encounters (patient_id, type, note, created_at) VALUES (?, ?, ?, ?)",
            [(e.patient.id, e.type, e.note, e.created_at) for e in scenario.history],
        )

    def queue(self, search: str) -> list[Row]:
        return self._rows(
            "SELECT p.*, reason, priority, received FROM referrals r JOIN patients p ON p.id = patient_id "
            "WHERE instr(lower(name || ' ' || mrn || ' ' || dob), lower(?)) ORDER BY r.id",
            search.strip(),
        )

    def patient(self, patient_id: int) -> Row | None:
        rows = self._rows(
            "SELECT p.*, reason FROM patients p LEFT JOIN referrals ON p.id = patient_id WHERE p.id = ?",
            patient_id,
        )
        return rows[0] if rows else None

    def encounters(self, patient_id: int) -> list[Row]:
        return self._rows("SELECT * FROM encounters WHERE patient_id = ? ORDER BY id DESC", patient_id)

    def insert(self, table: str, **values: object) -> int | None:
        """Returns the new row's id."""
        statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
        with self._db:
            return self._db.execute(statement, tuple(values.values())).lastrowid

    def delete_encounter(self, patient_id: int, encounter_id: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM encounters WHERE patient_id = ? AND id = ?", (patient_id, encounter_id))

    def dump(self) -> Row:
        """Every table and the write log, as `/api/db` gives them."""
        return {
            "tables": {name: {"key": ["id"], "rows": self._rows(f"SELECT * FROM {name}")} for name in self._tables},
            "log": [
                {"table": row["tbl"], **{side: json.loads(row[side] or "null") for side in ("old", "new")}}
                for row in self._rows("SELECT * FROM write_log ORDER BY seq")
            ],
        }

    def _rows(self, query: str, *values: object) -> list[Row]:
        return [dict(row) for row in self._db.execute(query, values)]
