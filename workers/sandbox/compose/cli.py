"""Finding the Compose program, and running it in the user's own environment."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from readproof.common.errors import InputError

_PROGRAMS = (("docker", "compose"), ("docker-compose",))
_ANSWER_SECONDS = 30


def find_program() -> tuple[str, ...]:
    found = "neither `docker compose` nor docker-compose runs here"
    for program in _PROGRAMS:
        with suppress(OSError, subprocess.SubprocessError):
            version = run([*program, "version", "--short"], {}, _ANSWER_SECONDS)
            if version.stdout.startswith("1."):
                found = f"docker-compose here is {version.stdout.strip()}"
            elif version.returncode == 0:
                return program
    raise InputError(f"app.compose needs Docker Compose 2 or later, and {found}; install Docker's Compose plugin")


def run(command: Sequence[str], env: Mapping[str, str], seconds: float | None) -> subprocess.CompletedProcess[str]:
    """A project can name any of the user's variables, and a build needs their logins to registries."""
    return subprocess.run(
        command,
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=seconds,
        check=False,
    )
