"""The template: what `prepare` leaves, which one worker makes and all then copy their instances from."""

import fcntl
import os
import shutil
import site
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.process.scratch import cached_folder, in_use, using
from readproof.workers.sandbox.app import AppSpec
from readproof.workers.sandbox.databases.servers import SERVER_KINDS
from readproof.workers.sandbox.resources import Resources

_POLL_SECONDS = 0.05
_PREFIX = "template-"
# In a template: the folder that each instance starts as a copy of.
FILES = "files"

# Fills an empty folder, and returns what else its users must know of it.
Make = Callable[[Path], Awaitable[list[str]]]


class Made(Struct, frozen=True):
    """A template that is whole. If it is shared, `files` is a digest of how its files were left."""

    folder: str
    facts: list[str]
    files: str = ""


class Template:
    """A template that one worker has to itself, under `place`.

    It is used where it was made, since `prepare` may have written its own path into a file.
    """

    def __init__(self, place: Path) -> None:
        self._place = place
        self._made: Made | None = None
        self._getting = anyio.Lock()

    async def get(self, make: Make, if_it_fails: Resources) -> Made:
        async with self._getting:
            self._made = self._made or await self._obtain(make, if_it_fails)
            return self._made

    async def _obtain(self, make: Make, if_it_fails: Resources) -> Made:
        # Under a new name, since the programs of a worker that was killed here may not be dead yet.
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._place))
        try:
            return Made(str(folder), await make(folder))
        except BaseException:
            # Out of the way of the next worker, which would remove it before a copy is kept.
            failed = folder.rename(folder.with_name(f"failed-{folder.name}"))
            if_it_fails.push_async_callback(anyio.to_thread.run_sync, lambda: shutil.rmtree(failed))
            if (failed / FILES).is_dir():
                if_it_fails.own(failed / FILES)
            raise


class SharedTemplate(Template):
    """One worker's use of a template that the first to need it makes for all. It lasts as long as `held`."""

    def __init__(self, place: Path, held: ExitStack) -> None:
        super().__init__(place)
        self._note = place / "template.json"
        self._held = held

    async def _obtain(self, make: Make, if_it_fails: Resources) -> Made:
        async with _alone(self._place / "template.lock"):
            if (made := await anyio.to_thread.run_sync(self._intact)) is None:
                await anyio.to_thread.run_sync(self._remove_stale)
                made = await super()._obtain(make, if_it_fails)
                made = replace(made, files=await anyio.to_thread.run_sync(_state_of, Path(made.folder)))
                self._note.write_bytes(msgspec.json.encode(made))
            self._held.enter_context(using(Path(made.folder)))
            return made

    def _intact(self) -> Made | None:
        """An instance can write to it through such a path, and a cleaner of temporary files can thin it out."""
        with suppress(OSError, msgspec.DecodeError):
            made = msgspec.json.decode(self._note.read_bytes(), type=Made)
            if made.files == _state_of(Path(made.folder)):
                return made
        return None

    def _remove_stale(self) -> None:
        for folder in self._place.glob(f"{_PREFIX}*"):
            if not in_use(folder):
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def open_template(app: AppSpec, scratch: Path, shared: str | None, cache_key: str | None) -> Iterator[Template]:
    """In the cache if there is a key for that, or else in the command's `shared` folder, or else the worker's own."""
    with ExitStack() as held:
        if cache_key:
            key = digest_value([cache_key, _this_machine(app)])
            yield SharedTemplate(held.enter_context(cached_folder(scratch.parent, key)), held)
        else:
            yield SharedTemplate(Path(shared), held) if shared else Template(scratch)


def _this_machine(app: AppSpec) -> list[object]:
    """What decides the result of `prepare` and is in no file of the experiment. Installing a package changes a time."""
    names = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "LC_", "PYTHON")
    variables = {name: value for name, value in os.environ.items() if name.startswith(names)}
    servers = [SERVER_KINDS[spec.kind](spec).program for spec in app.databases]
    paths = map(Path, [sys.executable, *site.getsitepackages(), site.getusersitepackages(), *servers])
    return [version("readproof"), variables, {str(path): path.stat().st_mtime_ns for path in paths if path.exists()}]


def _state_of(folder: Path) -> str:
    """Raises `OSError` if it is gone. Python writes its compiled modules wherever it finds the sources."""
    files = {".": (0, folder.stat().st_mode)}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(parent, name) for name in names):
            files[repr(path)] = ((found := path.lstat()).st_size, found.st_mtime_ns)
    return digest_value(files)


@asynccontextmanager
async def _alone(path: Path) -> AsyncIterator[None]:
    """Polled, since a thread that waits for the lock could not be cancelled. A kill frees it."""
    with await anyio.to_thread.run_sync(path.open, "ab") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await anyio.sleep(_POLL_SECONDS)
        yield
