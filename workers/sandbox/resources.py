"""What one instance holds until it is destroyed."""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import anyio

OUTPUT_FILE = "readproof-output.log"


class Resources(AsyncExitStack):
    """The processes, ports and folders of one instance, which are given up in reverse order.

    If `keep_in` is set by then, a copy of its folder is left there, with `output` in a file.
    """

    def __init__(self) -> None:
        super().__init__()
        self.keep_in: Path | None = None
        self.output = ""

    def new_folder(self, scratch: Path, prefix: str = "instance-") -> Path:
        self.own(folder := Path(tempfile.mkdtemp(prefix=prefix, dir=scratch)))
        return folder

    def own(self, folder: Path) -> None:
        self.push_async_callback(anyio.to_thread.run_sync, self._remove, folder)

    def _remove(self, folder: Path) -> None:
        try:
            if self.keep_in:
                # A file that cannot be copied is no reason to keep none.
                with suppress(shutil.Error):
                    copy_tree(folder, self.keep_in)
                (self.keep_in / OUTPUT_FILE).write_text(self.output, "utf-8")
        finally:
            shutil.rmtree(folder)


def copy_tree(source: Path, target: Path, left_out: Collection[str] = ()) -> None:
    """Of a file, or of a folder less its sockets and pipes. `left_out` holds names and whole paths."""

    def copy_owner(original: Path) -> None:
        # A container's user must be able to write to the copy if it can to the original.
        if os.getuid() == 0:
            found = original.lstat() if original != source else source.stat()
            os.lchown(target / original.relative_to(source), found.st_uid, found.st_gid)

    def ignore(folder: str, names: list[str]) -> list[str]:
        paths = {name: Path(folder, name) for name in names}
        wanted = {name: path for name, path in paths.items() if name not in left_out and str(path) not in left_out}
        kinds: tuple[Callable[[Path], bool], ...] = (Path.is_symlink, Path.is_file, Path.is_dir)
        taken = {name: path for name, path in wanted.items() if any(is_kind(path) for is_kind in kinds)}
        copied.extend(taken.values())
        return [name for name in names if name not in taken]

    copied = [source]
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=ignore, dirs_exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
    for path in copied:
        copy_owner(path)
