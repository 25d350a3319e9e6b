"""The store that is a set of plain files."""

from pathlib import Path
from typing import Any, ClassVar, Self

import anyio
from msgspec.structs import replace

from readproof.common.process.commands import InstanceEnv
from readproof.journal.snapshot import Snapshot, Table
from readproof.scorer.stores.base import BaseStore, StoreAccess, check_size, folder_path, plain_value


class FileStore(BaseStore, frozen=True, tag="FileStore"):
    """The files in the instance's folder that `pattern` matches, as a table with a row for each."""

    settings: ClassVar[dict[str, Any]] = {"files": str}
    in_folder: ClassVar[bool] = True

    pattern: str
    folder: str = ""

    @classmethod
    def parse(cls, section: Any, place: str) -> Self:
        return cls(folder_path(section.files, f"{place}.files"))

    def bind(self, instance: InstanceEnv, origin: str) -> Self:
        return replace(self, folder=str(instance.folder))

    @property
    def source(self) -> str:
        return self.pattern

    async def read(self, access: StoreAccess) -> Snapshot:
        return Snapshot({self.table or "files": await anyio.to_thread.run_sync(self._read_table)})

    def paths(self) -> list[Path]:
        return sorted(filter(Path.is_file, Path(self.folder).glob(self.pattern)))

    def _read_table(self) -> Table:
        folder, rows, size = Path(self.folder), [], 0
        for path in self.paths():
            size += path.stat().st_size
            check_size(size, lambda: f"match fewer files for table {self.table or 'files'}")
            name = bytes(path.relative_to(folder)).decode(errors="backslashreplace")
            rows.append({"path": name, "text": plain_value(path.read_bytes())})
        return Table(rows, ("path",))
