"""A harness: the agent's standing instructions, guards and procedures, as a folder of text files."""

import re
from pathlib import Path

from msgspec import Struct

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.common.files import read_text, replace_file

MAIN = "AGENTS.md"
GUARDS = "guards.toml"
PROCEDURES = "procedures"
MAX_FILE_CHARACTERS = 200_000
MAX_SKILLS = 200
MAX_PROCEDURES = 50


class Harness(Struct, frozen=True):
    """An agent's standing instructions.

    `files` has the text of `AGENTS.md`, each `skills/<name>/SKILL.md`, `guards.toml` and each `procedures/<name>.toml`.
    """

    files: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Harness":
        try:
            if not folder.is_dir():
                raise InputError(f"harness {str(folder)!r} is not a folder")
            if not (folder / MAIN).is_file():
                raise InputError(f"harness {folder} has no {MAIN}")
            skills = sorted(folder.glob("skills/*/SKILL.md"))
            # Editors and macOS leave hidden files of the same ending beside the real ones.
            procedures = sorted(folder.glob(f"{PROCEDURES}/[!.]*.toml"))
            guards = [folder / GUARDS] if (folder / GUARDS).exists() else []
        except OSError as error:
            raise InputError(f"cannot read harness {folder}: {error.strerror}") from None
        for kind, found, most in (("skills", skills, MAX_SKILLS), (PROCEDURES, procedures, MAX_PROCEDURES)):
            if len(found) > most:
                raise InputError(f"harness {folder} has {len(found)} {kind}; the limit is {most}")
        files = {
            path.relative_to(folder).as_posix(): tidy(read_text(path, MAX_FILE_CHARACTERS))
            for path in (folder / MAIN, *skills, *guards, *procedures)
        }
        if not files[MAIN].strip():
            raise InputError(f"harness {folder} is empty: {MAIN} has no text")
        return cls(files)

    def write(self, folder: Path) -> None:
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            replace_file(folder / name, text.encode())

    @property
    def digest(self) -> str:
        return digest_value(self.files)

    @property
    def skills(self) -> dict[str, str]:
        """The text of each skill, by its name."""
        return {Path(path).parent.name: text for path, text in sorted(self.files.items()) if path.startswith("skills/")}

    def mentions(self, name: str) -> bool:
        return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", self.files.get(MAIN, "")))

    @property
    def text(self) -> str:
        """What an agent is told: `AGENTS.md`, then each skill that it names."""
        named = (f"## Skill: {name}\n\n{text}" for name, text in self.skills.items() if self.mentions(name))
        return "\n".join([self.files[MAIN], *named])


def tidy(text: str) -> str:
    """Editors differ in the blank lines they leave, and that must not make it another harness."""
    return re.sub(r"\n(?:[ \t]*\n)+", "\n\n", re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))).strip() + "\n"
