"""The folder that a program runs in: the harness, among symbolic links to everything in the agent's own folder.

The harness is never written among the user's files, so rollouts with different harnesses do not meet. The folders
above are mirrored too, so that a relative path leads to the same file as it does from the agent's folder.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import anyio

from readproof.journal.harness import MAIN, Harness
from readproof.workers.confinement.place import Place
from readproof.workers.programs import move_back

MOVE_SECONDS = 30

# Where coding agents look: Codex and most others, then Claude Code, then the Gemini CLI.
_INSTRUCTIONS = (MAIN, "CLAUDE.md", "GEMINI.md")
_SKILLS = (".agents/skills", ".claude/skills")
# Coding agents also read these, and those in the folders above, and would add them to the harness that is measured.
_NOT_LINKED = (*_INSTRUCTIONS, "AGENTS.override.md")


class WorkingFolder:
    """The working folder of one rollout, made under `root`. It stands for the agent's folder, `original`."""

    def __init__(self, root: Path, original: Path, harness: Harness) -> None:
        self._root = root
        self._original = original.resolve()
        self._files = {self._original / name: text for name, text in _harness_files(harness)}
        self._folders = {folder for file in self._files for folder in file.parents}
        self._linked: set[Path] = set()
        self.path = self._mirrored(self._original)

    def make(self) -> None:
        for folder in sorted(self._folders):
            self._mirrored(folder).mkdir()
            for entry in _entries(folder):
                if not self._is_ours(entry) and entry.name not in _NOT_LINKED:
                    self._mirrored(entry).symlink_to(entry)
                    self._linked.add(entry)
        for file, text in self._files.items():
            self._mirrored(file).write_text(text, encoding="utf-8")

    async def keep_new_files(self, place: Place) -> str:
        """Move what the program made to where it would be, had the program run in the agent's folder.

        That is done in the program's own place, so that it reaches nothing that the program could not.
        Returns a line for each file that could not be moved.
        """
        if not (moves := list(self._moves())):
            return ""
        with tempfile.TemporaryFile() as plan:
            plan.write(json.dumps(moves).encode())
            plan.seek(0)
            command = [sys.executable, "-I", "-S", move_back.__file__]
            async with place.start(command, Path("/"), {}, {0: plan.fileno()}) as mover:
                with anyio.move_on_after(MOVE_SECONDS):
                    await mover.wait()
                return mover.output()

    def _moves(self) -> Iterator[tuple[str, str, bool]]:
        for folder in self._folders:
            for made in _entries(self._mirrored(folder)):
                entry = folder / made.name
                is_our_link = entry in self._linked and made.is_symlink()
                if not (is_our_link or self._is_ours(entry) or entry.name in _NOT_LINKED):
                    yield str(made), str(entry), entry in self._linked

    def _is_ours(self, entry: Path) -> bool:
        return entry in self._files or entry in self._folders

    def _mirrored(self, path: Path) -> Path:
        return self._root / path.relative_to("/")


def _entries(folder: Path) -> list[Path]:
    """None where there is no such folder, or we may not list it."""
    with suppress(OSError):
        return [folder / name for name in os.listdir(folder)]  # noqa: PTH208
    return []


def _harness_files(harness: Harness) -> Iterator[tuple[str, str]]:
    yield from ((name, harness.files[MAIN]) for name in _INSTRUCTIONS)
    for name, text in harness.skills.items():
        yield f"skills/{name}/SKILL.md", text
        yield from ((f"{folder}/{name}/SKILL.md", _with_front_matter(name, text)) for folder in _SKILLS)


def _with_front_matter(name: str, text: str) -> str:
    """Coding agents pass over a skill that does not start with its name and description."""
    if text.startswith("---\n"):
        return text
    description = text.partition("\n")[0].lstrip("# ")[:200] or name
    return f"---\nname: {json.dumps(name)}\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n\n{text}"
