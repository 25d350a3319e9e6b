"""The proposer that is a program of the user's, such as a coding agent. It edits a harness's files in a folder."""

import os
import shlex
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from msgspec import Struct

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, last_lines, visible
from readproof.common.files import read_json, read_text, save
from readproof.common.process.commands import Command, arguments
from readproof.common.process.scratch import scratch_folder
from readproof.journal.harness import MAX_FILE_CHARACTERS, MAX_PROCEDURES, MAX_SKILLS
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.questions import ModelClient
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import Brief, Candidate, harness_diff, sensitive_in
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.proposers import File, Proposal, UnusableProposal, lesson_of, sent_back
from readproof.orchestrator.search.propose.trajectories import ending, trajectory, worst_first
from readproof.workers.confinement.place import Place, open_confined
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.programs.variables import TELEMETRY_OFF, gateway_variables

REQUEST, NOTES, LESSON, HARNESS = "REQUEST.md", "NOTES.md", "LESSON.md", "harness"
STARTS = 2
_OURS = (REQUEST, NOTES, LESSON, HARNESS, "traces", "derived")
_MOST_FILES = MAX_SKILLS + MAX_PROCEDURES + 2
# How a shell exits when it finds no such program, or may not run it.
_NOT_RUN = (126, 127)


class _Result(Struct, frozen=True):
    """What one run of the command left, as it is stored in `replies/`. `problem` is why its harness is unreadable."""

    format: int
    label: str
    request: str
    files: dict[str, str]
    notes: str
    lesson: str
    output: str
    problem: str = ""


@dataclass(frozen=True)
class ProposerProgram:
    """How the command is run. `here` is the folder that its relative paths start from."""

    command: Command
    here: Path
    seconds: float
    confinement: ConfinementSpec
    # The names of our own variables that it must not get.
    withheld: frozenset[str]
    # Whether its model calls are led through the gateway.
    is_metered: bool


@dataclass(frozen=True)
class CommandProposer:
    """A proposer that runs a program in a folder with the request, the traces and the harness."""

    program: ProposerProgram
    client: ModelClient
    evidence_size: int
    # For each edit, the files of its last try. The next try goes on from those.
    _tried: dict[str, dict[str, str]] = field(default_factory=dict)

    async def propose(self, brief: Brief, rejections: list[str]) -> Proposal:
        files = self._tried.get(brief.label, brief.start.harness.files) if rejections else brief.start.harness.files
        task = f"{prompts.MISSIONS[brief.focus]} This is the edit {brief.name}.\n\n{prompts.EDIT_FILES}"
        result = await self._run(brief, task + sent_back(rejections), files)
        if result.problem:
            raise UnusableProposal(result.problem)
        self._tried[brief.label] = result.files
        edited = dict.fromkeys(brief.start.harness.files, "") | result.files
        return Proposal([File(path, text) for path, text in edited.items()], result.notes or result.output[-2_000:])

    async def reflect(self, brief: Brief, chosen: Candidate) -> Lesson | None:
        task = f"{prompts.WRITE_LESSON} {brief.name_of(chosen)} was kept."
        cue, _, advice = (await self._run(brief, task, brief.start.harness.files)).lesson.strip().partition("\n")
        return lesson_of(cue, advice) if advice else None

    async def _run(self, brief: Brief, task: str, harness: Mapping[str, str]) -> _Result:
        traces, index = _traces(brief)
        evidence = brief.about_edits(self.evidence_size)
        request = "\n\n".join(filter(None, [prompts.FOR_A_PROGRAM, f"# Your task\n{task}", *evidence, index])) + "\n"
        derived = {f"derived/{Path(path).name}": text for path, text in brief.derived.items()}
        given = {REQUEST: request, **{f"{HARNESS}/{path}": text for path, text in harness.items()}, **traces, **derived}
        stored = self.client.replies / f"{digest_value([brief.label, given])[:32]}.json"
        if not stored.exists():
            result = await self._start_until_it_ends(brief, given)
            stored.parent.mkdir(exist_ok=True)
            save(stored, result)
        return read_json(stored, _Result)

    async def _start_until_it_ends(self, brief: Brief, given: Mapping[str, str]) -> _Result:
        """A program that fails has proposed nothing, so that is not stored and a resume runs it again."""
        failure = ""
        for _ in range(STARTS):
            if self.client.budget.is_set():
                break
            async with self._variables(sensitive_in(brief.all_results)) as env, self._place() as place:
                with place.temporary_folder("proposer-") as name:
                    folder = await anyio.to_thread.run_sync(self._fill, Path(name), given)
                    code, output = await self._wait(place, folder, env)
                    if code == 0:
                        return _left_in(folder, brief.label, given[REQUEST], output)
            how = f"exited with {code}" if code is not None else f"ran for {self.program.seconds:g} seconds"
            failure = f"--proposer-command {how}{' (--proposer-timeout)' if code is None else ''}"
            failure += f": {last}" if (last := last_lines(output).rstrip(".")) else ""
            if code in _NOT_RUN:
                raise Halted("fault", f"{failure}. It runs in a folder of its own; {{here}} stands for yours")
        raise self.client.budget.halted(failure)

    async def _wait(self, place: Place, folder: Path, env: Mapping[str, str]) -> tuple[int | None, str]:
        command = arguments(self.program.command, {"python": sys.executable, "here": str(self.program.here)})
        with (folder / REQUEST).open("rb") as request:
            async with place.start(command, folder, env, {0: request.fileno()}) as process:
                with anyio.move_on_after(min(self.program.seconds, self.client.budget.seconds_left)):
                    await process.wait()
                return process.exit_code, visible(process.output()).strip()

    def _fill(self, folder: Path, given: Mapping[str, str]) -> Path:
        for path, text in given.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8", errors="replace")
        for name in _named_entries(self.program.command, self.program.here):
            (folder / name).symlink_to(self.program.here / name)
        return folder

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[Place]:
        spec, gateway = self.program.confinement, self.client.gateway
        urls = [gateway.url] if gateway and self.program.is_metered else []
        with scratch_folder() as scratch:
            opened = open_confined(spec, scratch, urls) if spec.confines else nullcontext(Place(folder=scratch))
            async with opened as place:
                yield place

    @asynccontextmanager
    async def _variables(self, sensitive: Sequence[str]) -> AsyncIterator[dict[str, str]]:
        """The user's own, since a coding agent signs in by them."""
        env = {name: value for name, value in os.environ.items() if name not in self.program.withheld} | TELEMETRY_OFF
        if not self.program.is_metered:
            yield env
            return
        async with self.client.account(sensitive) as (gateway, account):
            yield env | gateway_variables(gateway.url.removesuffix("/v1"), account.token, account.model.name)
        # An edit that the cap cut short would otherwise be stored as the proposer's answer.
        if account.failure:
            raise self.client.budget.halted(str(account.failure))


def _traces(brief: Brief) -> tuple[dict[str, str], str]:
    """Each rollout as a whole file, and the part of the request that lists them."""
    files, index = {}, ["# The traces"]
    groups = [("current", brief.results), *((f"edit-{n}", results) for n, (_, results) in enumerate(brief.tried, 1))]
    for group, results in groups:
        others = brief.by_case if group != "current" else {}
        for number, result in enumerate(worst_first(results, readback=brief.readback, others=others), 1):
            path, other = f"traces/{group}/{number:03}.txt", others.get((result.task, result.seed))
            files[path] = trajectory(result, readback=brief.readback, other=other) + "\n"
            index.append(f"- {path}: {' '.join(' '.join(ending(result, readback=brief.readback)).split())[:200]}")
    for number, (candidate, _) in enumerate(brief.tried, 1):
        files[f"traces/edit-{number}/harness.diff"] = harness_diff(brief.start.harness, candidate.harness)
        files |= {f"traces/edit-{number}/harness/{path}": text for path, text in candidate.harness.files.items()}
    return files, "\n".join(index)


def _named_entries(command: Command, here: Path) -> Iterator[str]:
    """The user's files and folders that the command names by a relative path. Links to them make such paths work."""
    with suppress(ValueError):
        paths = [Path(word) for word in (shlex.split(command) if isinstance(command, str) else command)]
        # Unlike pathlib's, this test takes any word, however long.
        found = {path.parts[0] for path in paths if not path.is_absolute() and os.path.isfile(here / path)}  # noqa: PTH113
        yield from sorted(found - {"..", *_OURS})


def _left_in(folder: Path, label: str, request: str, output: str) -> _Result:
    def read(path: Path) -> str:
        name = path.relative_to(folder).as_posix()
        # We are not confined, so a link could lead us to a file that the program may not read.
        if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{name} is not an ordinary file")
        try:
            text = read_text(path, MAX_FILE_CHARACTERS)
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
        if "\0" in text:
            raise InputError(f"{name} is not text")
        return text

    root, output = folder / HARNESS, output[-20_000:]
    try:
        # Editors and version control leave hidden files and backups.
        paths = [p for p in root.rglob("*") if (p.is_symlink() or not p.is_dir()) and not p.name.endswith("~")]
        paths = sorted(p for p in paths if not any(part.startswith(".") for part in p.relative_to(root).parts))
        if len(paths) > _MOST_FILES:
            raise InputError(f"{HARNESS}/ has {len(paths)} files, and a harness can have {_MOST_FILES}")
        files = {path.relative_to(root).as_posix().encode(errors="replace").decode(): read(path) for path in paths}
        notes, lesson = (read(folder / name) if (folder / name).exists() else "" for name in (NOTES, LESSON))
    except (InputError, OSError) as error:
        why = f"its files cannot be read: {error.strerror}" if isinstance(error, OSError) else visible(str(error))
        return _Result(2, label, request, {}, "", "", output, why.encode(errors="replace").decode())
    return _Result(2, label, request, files, notes.strip(), lesson, output)
