"""The rows that go with a deleted record, of which one record can have more than another."""

from collections import Counter
from collections.abc import Mapping, Sequence

from readproof.journal.snapshot import Change, Snapshot
from readproof.orchestrator.record.replaying.saves import Place, Save
from readproof.scorer.judging.values.comparison import same

# A table, and its column that leads to the deleted record.
Link = tuple[str, str]


class Cascade:
    """What a recording's delete takes with it through foreign keys. `record` is None if it deletes nothing."""

    def __init__(self, saves: Sequence[Save], read: Snapshot) -> None:
        deletes = (save.place for save in saves if save.is_plain and save.place.op == "delete")
        self.record = next((place for place in deletes if len(read.tables[place.table].key) == 1), None)
        self._read = read

    def key(self, changes: Mapping[Place, Change]) -> object:
        if self.record is None or self.record not in changes:
            return None
        return changes[self.record].states[0].get(self._read.tables[self.record.table].key[0])

    def dependants(self, changes: Mapping[Place, Change]) -> dict[Place, Link]:
        if self.record is None or (key := self.key(changes)) is None:
            return {}
        return {
            place: (place.table, column)
            for place, change in changes.items()
            if place.op == "delete" and place.table != self.record.table
            for column, target in self._read.tables[place.table].references.items()
            if target == self.record.table and same(key, change.states[0].get(column))
        }

    def uneven(self, replays: Sequence[Mapping[Place, Change]]) -> list[Link]:
        """Those through which not every replay deleted the same number of rows, so that no list of writes fits all."""
        counts = [Counter(self.dependants(changes).values()) for changes in replays]
        return sorted({link for one in counts for link in one if any(other[link] != one[link] for other in counts)})
