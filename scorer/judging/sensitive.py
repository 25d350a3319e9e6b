"""The values of a case that a scrubber must hide."""

from readproof.scorer.judging.case import Case
from readproof.scorer.judging.changes import Snapshot


def sensitive_values(case: Case, read: Snapshot) -> list[str]:
    stored = (
        row.get(column)
        for table, columns in case.sensitive.columns.items()
        for row in (read.tables[table].rows if table in read.tables else ())
        for column in columns
    )
    return sorted({str(value) for value in stored if value is not None} | set(case.sensitive.values))
