"""Running PostgreSQL."""

import ctypes
import os
import shutil
from dataclasses import replace
from pathlib import Path
from signal import SIGINT, SIGQUIT

from readproof.scorer.stores.address import Address
from readproof.workers.sandbox.databases.base import DatabaseServer

# The data is thrown away, so nothing need reach the disk. Shared memory is kept where a kill does not leave it behind.
_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "autovacuum": "off",
    "restart_after_crash": "off",
    "shared_buffers": "32MB",
    "max_wal_size": "64MB",
    # Otherwise a template keeps its used log files, and each instance copies them.
    "wal_recycle": "off",
    "dynamic_shared_memory_type": "mmap",
}
_NOBODY = 65534
# PostgreSQL does not run as root. As nobody, it needs this one power to get through root's folders, to its programs and
# its data. Without the secure bit, its checks of whether it may open a file would not count that power.
_AS_NOBODY = (
    *(f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups", "--no-new-privs"),
    *("--securebits=+no_setuid_fixup", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
)
_SEGMENT_LINE = 6
_IPC_RMID = 0


class Postgresql(DatabaseServer):
    """PostgreSQL, with the app's user as its superuser."""

    dialect = "postgresql"
    server_program, init_program = "postgres", "initdb"
    package_folders = (
        "/usr/lib/postgresql/*/bin",
        "/usr/pgsql-*/bin",
        "/usr/local/pgsql/bin",
        "/Applications/Postgres.app/Contents/Versions/*/bin",
    )
    how_to_install = "install the package postgresql with apt-get, conda or brew"
    save_signal, discard_signal = SIGINT, SIGQUIT

    def init_command(self, folder: Path, password: str) -> list[str]:
        (folder / "password").write_text(password)
        return [
            *self._as_owner(folder),
            *(self._init, f"--pgdata={folder / 'data'}", "--no-sync", "--wal-segsize=1"),
            *(f"--username={self.spec.user}", f"--pwfile={folder / 'password'}", "--auth=scram-sha-256"),
            *("--encoding=UTF8", f"--locale={'en_US.UTF-8' if os.uname().sysname == 'Darwin' else 'C.UTF-8'}"),
        ]

    def command(self, folder: Path, address: Address) -> list[str]:
        only_there = {"listen_addresses": address.host, "port": address.port, "unix_socket_directories": ""}
        settings = (f"--{name}={value}" for name, value in (_SETTINGS | self.spec.settings | only_there).items())
        return [*self._as_owner(folder), self._server, "-D", str(folder / "data"), *settings]

    def take_over(self, folder: Path, address: Address, earlier_password: str) -> None:
        # Imported here, since it needs the extra.
        from readproof.scorer.stores.postgresql import connected, quoted

        _free_segment_at_exit(folder / "data")
        with connected(replace(address, name="postgres", password=earlier_password)) as db:
            if not db.execute("SELECT FROM pg_database WHERE datname = %s", [address.name]).rowcount:
                db.execute(f"CREATE DATABASE {quoted(address.name)}")
            db.execute(f"ALTER ROLE {quoted(address.user)} PASSWORD '{address.password}'")

    def finish_template(self, folder: Path, address: Address) -> None:
        from readproof.scorer.stores.large.inherited import template_mark
        from readproof.scorer.stores.postgresql import connected

        with connected(address) as db:
            with (folder / "data/postgresql.conf").open("a") as settings:
                settings.write(f"\ncluster_name = '{template_mark(db)}'\n")
            # Otherwise each instance's first read would write to every page, to note that its rows were committed.
            db.execute("VACUUM (SKIP_LOCKED)")

    def _as_owner(self, folder: Path) -> list[str]:
        """Gives the data folder to the user that the server runs as. Returns what starts a command as that user."""
        (data := folder / "data").mkdir(mode=0o700, exist_ok=True)
        if os.geteuid():
            return []
        if (setpriv := shutil.which("setpriv")) is None:
            raise self.failure("as root it needs setpriv, from util-linux; install that, or run as another user")
        try:
            os.chown(data, _NOBODY, _NOBODY)
        except OSError as error:
            raise self.failure(f"root could not hand it to the user nobody: {error.strerror}") from None
        return [setpriv, *_AS_NOBODY]


def _free_segment_at_exit(data: Path) -> None:
    """The server always makes one segment of System V shared memory, which would outlast a kill until a reboot."""
    try:
        _, segment = (data / "postmaster.pid").read_text().splitlines()[_SEGMENT_LINE].split()
    except (OSError, IndexError, ValueError):
        raise ValueError("it has not finished starting") from None
    ctypes.CDLL(None).shmctl(int(segment), _IPC_RMID, None)
