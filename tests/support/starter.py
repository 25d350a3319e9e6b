"""The files that `readproof init` writes, for tests that change them."""

from pathlib import Path

FILE = Path("experiment.toml")
APP = Path("starter-app/app.py")
COMMAND = 'command = "{python} app.py {port}"'


def edit(old, new, file=FILE):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))
