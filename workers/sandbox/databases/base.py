"""What every kind of database server does, and how its programs are found."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from signal import Signals
from typing import ClassVar

from readproof.common.errors import PlatformError
from readproof.common.process.managed import ManagedProcess
from readproof.scorer.stores.address import Address, Dialect, require_driver
from readproof.workers.sandbox.databases.spec import DatabaseSpec

# Where Homebrew keeps its formulas: on Apple silicon, on Intel and on Linux.
_HOMEBREW = ("/opt/homebrew/opt", "/usr/local/opt", "/home/linuxbrew/.linuxbrew/opt")
_ERROR_LINE = re.compile(r"^(?:.*\[ERROR\]|(?:FATAL )?ERROR:).*", re.M)


class DatabaseServer:
    """The programs of one kind of server on this machine, and the way to run them."""

    dialect: ClassVar[Dialect]
    server_program: ClassVar[str]
    # The program that makes a new data folder.
    init_program: ClassVar[str]
    # Patterns of the folders that packages put them in, which are not on PATH.
    package_folders: ClassVar[tuple[str, ...]]
    how_to_install: ClassVar[str]
    # On the first it writes all its data and exits. On the second it only gives back what it has from the system.
    save_signal: ClassVar[Signals]
    discard_signal: ClassVar[Signals]

    def __init__(self, spec: DatabaseSpec) -> None:
        self.spec = spec
        try:
            require_driver(self.dialect)
        except ValueError as error:
            raise self.failure(str(error)) from None
        self._server, self._init = self._find_programs()

    @property
    def program(self) -> str:
        return self._server

    def init_command(self, folder: Path, password: str) -> list[str]:
        """The command that fills `folder`, which is empty, with the files of a new server."""
        raise NotImplementedError

    def command(self, folder: Path, address: Address) -> list[str]:
        """The command that serves the files in `folder`, at that address only."""
        raise NotImplementedError

    def take_over(self, folder: Path, address: Address, earlier_password: str) -> None:
        """Make a server that has just started ready for an app. Raises `ValueError` while it takes no connections."""
        raise NotImplementedError

    def finish_template(self, folder: Path, address: Address) -> None:
        """Do once, on a prepared server, what makes its copies cheaper to read. They work without it."""

    def failure(self, cause: str, process: ManagedProcess | None = None) -> PlatformError:
        output = process.output() if process else ""
        # MariaDB's installer follows its errors with a page of general advice, and only the end of an output is shown.
        output = "\n".join(_ERROR_LINE.findall(output)) or output
        return PlatformError(f"the {self.spec.kind} database did not start: {cause}", output)

    def _find_programs(self) -> tuple[str, str]:
        """Both are of one installation, since a server opens only the files of its own version."""
        for folder in [self.spec.programs] if self.spec.programs else self._folders():
            if (found := shutil.which(self.server_program, path=_with_siblings(folder))) is None:
                continue
            server = Path(found).resolve()
            if init := shutil.which(self.init_program, path=_with_siblings(server.parent)):
                return str(server), init
        programs = f"its programs {self.server_program} and {self.init_program}"
        if self.spec.programs:
            raise self.failure(f"{programs} are not in {self.spec.programs} (database.programs)")
        raise self.failure(f"{programs} were not found; {self.how_to_install}, or name their folder as `programs`")

    def _folders(self) -> Iterator[str]:
        yield from os.get_exec_path()
        # A conda environment that has not been activated.
        yield str(Path(sys.base_prefix, "bin"))
        for pattern in (*self.package_folders, *(f"{prefix}/{self.spec.kind}*/bin" for prefix in _HOMEBREW)):
            yield from sorted(glob(pattern), key=_version, reverse=True)  # noqa: PTH207


def _with_siblings(folder: str | Path) -> str:
    """An installation may spread its programs over these."""
    places = (folder, Path(folder, "bin"), *(Path(folder).parent / name for name in ("bin", "sbin", "scripts")))
    return os.pathsep.join(map(str, places))


def _version(folder: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder)]
