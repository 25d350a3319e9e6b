"""Running MariaDB."""

import os
from pathlib import Path
from signal import SIGKILL, SIGTERM

from readproof.scorer.stores.address import Address
from readproof.workers.sandbox.databases.base import DatabaseServer

# Small, since every instance has a copy of the files and a server. Nothing need reach the disk.
_SETTINGS = {
    "character-set-server": "utf8mb4",
    "innodb-log-file-size": "8M",
    "innodb-log-buffer-size": "2M",
    "innodb-buffer-pool-size": "64M",
    "innodb-data-file-path": "ibdata1:6M:autoextend",
    "innodb-temp-data-file-path": "ibtmp1:3M:autoextend",
    "innodb-autoextend-increment": 4,
    "innodb-undo-tablespaces": 0,
    "innodb-doublewrite": 0,
    "innodb-flush-log-at-trx-commit": 0,
    "innodb-use-native-aio": 0,
    "key-buffer-size": "8M",
    "aria-pagecache-buffer-size": "8M",
    "loose-debug-no-sync": 1,
    "loose-ssl": 0,
}


class Mariadb(DatabaseServer):
    """MariaDB, with every privilege given to the app's user."""

    dialect = "mysql"
    server_program, init_program = "mariadbd", "mariadb-install-db"
    package_folders = ("/usr/sbin", "/usr/libexec", "/usr/local/mysql/bin")
    how_to_install = "install mariadb-server-core and mariadb-client-core with apt-get, or mariadb with brew"
    save_signal, discard_signal = SIGTERM, SIGKILL

    def init_command(self, folder: Path, password: str) -> list[str]:
        # Root's own account then opens only through a Unix socket, and the server has none.
        accounts = ("--auth-root-authentication-method=socket", "--skip-test-db")
        return [self._init, *self._options(), *accounts]

    def command(self, folder: Path, address: Address) -> list[str]:
        account = f"'{address.user}'@'%'"
        (start := folder / "start.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS `{address.name}`;\n"
            f"GRANT ALL ON *.* TO {account} IDENTIFIED BY '{address.password}' WITH GRANT OPTION;\n"
        )
        only_there = (f"--bind-address={address.host}", f"--port={address.port}", "--socket=")
        # SQL can then write no file into another instance's folder.
        files = (f"--init-file={start}", f"--secure-file-priv={folder}", f"--pid-file={folder / 'pid'}")
        return [self._server, *self._options(), *only_there, *files, f"--tmpdir={folder}"]

    def take_over(self, folder: Path, address: Address, earlier_password: str) -> None:
        # Imported here, since it needs the extra.
        from readproof.scorer.stores.mysql import connected

        with connected(address):
            pass

    def _options(self) -> list[str]:
        settings = _SETTINGS | {name.replace("_", "-"): value for name, value in self.spec.settings.items()}
        return [
            # The machine's own settings are for its own server.
            *("--no-defaults", "--datadir=./data", "--skip-name-resolve"),
            *(() if os.geteuid() else ("--user=root",)),
            *(f"--{name}={value}" for name, value in settings.items()),
        ]
