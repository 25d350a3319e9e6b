"""Checking a read by parts against the plain read of every row."""

from msgspec.structs import replace

from readproof.common.digests import canonical
from readproof.common.secrets import Secrets
from readproof.journal.folder import RunFolder
from readproof.journal.snapshot import load_snapshot, save_snapshot
from readproof.scorer.judging.changes import difference
from readproof.scorer.stores.reader import StoreReader

SECRETS = Secrets({"PIN": "hunter2"})


def content(read):
    """Without the order of rows, and with 1 apart from 1.0."""
    return {name: replace(table, rows=sorted(map(canonical, table.rows))) for name, table in read.tables.items()}


class BothWays:
    """A reader that reads a store in both ways, and asserts that they show the same rows and the same changes."""

    def __init__(self, folder):
        self.run = RunFolder(folder / "run")
        self._reader = StoreReader("", SECRETS)
        self._reads = []

    async def read(self, store):
        """Returns the read by parts, as it was saved."""
        path = self.run.rollout("case", len(self._reads)).before
        save_snapshot(path, await self._reader.read([store], by_parts=True))
        fast, plain = load_snapshot(path), await StoreReader("", SECRETS).read([store])
        assert content(fast) == content(plain)
        assert [len(table.rows) for table in fast.tables.values()] == [len(t.rows) for t in plain.tables.values()]
        for earlier_fast, earlier_plain in self._reads[:1] + self._reads[1:][-1:]:
            changes = canonical(difference(earlier_plain, plain, {}))
            assert canonical(difference(earlier_fast, fast, {})) == changes
        self._reads.append((fast, plain))
        return fast
