"""Tables of text."""

from collections.abc import Sequence

from readproof.scorer.errors import printable


def plain_table(rows: Sequence[Sequence[object]]) -> list[str]:
    """The first row is the header. The first column is set to the left, and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in cells]
