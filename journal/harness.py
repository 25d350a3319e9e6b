"""A harness: the agent's standing instructions, as a folder of markdown files."""

import re
from pathlib import Path

from msgspec import Struct

from readproof.common.digests import digest_value
from readproof.common.errors import InputError
from readproof.common.files import read_text, replace_file

MAIN = "AGENTS.md"
MAX_FILE_CHARACTERS = 200_000
MAX_SKILLS = 200


class Harness(Struct, frozen=True):
    """An agent's standing instructions. `files` maps `AGENTS.md` and each `skills/<name>/SKILL.md` to its text."""

    files: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Harness":
        try:
            if not folder.is_dir():
                raise InputError(f"harness {str(folder)!r} is not a folder")
            if not (folder / MAIN).is_file():
                raise InputError(f"harness {folder} has no {MAIN}")
            skills = sorted(folder.glob("skills/*/SKILL.md"))
        except OSError as error:
            raise InputError(f"cannot read harness {folder}: {error.strerror}") from None
        if len(skills) > MAX_SKILLS:
            raise InputError(f"harness {folder} has {len(skills)} skills; the limit is {MAX_SKILLS}")
        files = {
            path.relative_to(folder).as_posix(): tidy(read_text(path, MAX_FILE_CHARACTERS))
            for path in (folder / MAIN, *skills)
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
    def text(self) -> str:
        """What an agent is told: `AGENTS.md`, then each skill that it names."""
        main = self.files[MAIN]
        parts = [main]
        for path, text in sorted(self.files.items()):
            name = Path(path).parent.name
            if path != MAIN and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", main):
                parts.append(f"## Skill: {name}\n\n{text}")
        return "\n".join(parts)


def tidy(text: str) -> str:
    """Editors differ in the blank lines they leave, and that must not make it another harness."""
    return re.sub(r"\n(?:[ \t]*\n)+", "\n\n", re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))).strip() + "\n"
