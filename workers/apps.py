"""The kinds of app that a sandbox can make copies of. `client` is the desktop program of one that has such."""

from msgspec import Struct

from readproof.scorer.stores.kinds import Store
from readproof.workers.commands import Command


class ForkedApp(Struct, frozen=True, tag=True):
    """`serve` is the import path of a function that serves one copy, in a fork or a container.

    In a container it has its own package and the pure-Python distributions that it `requires`.
    An app that does nothing on animation frames, transitions or scrolling can say `needs_frames=False`.
    """

    serve: str
    entry_path: str
    store_path: str
    needs_frames: bool = True
    requires: tuple[str, ...] = ()
    client: Command | None = None


class Image(Struct, frozen=True):
    """`mount` is where the copy's folder appears, if it does."""

    name: str
    port: int
    mount: str | None
    confined: bool
    memory_mb: int


class OwnApp(Struct, frozen=True, tag=True):
    """The user's app: a command or an image. `here` is the folder of the experiment file.

    `seed_files` are paths under `seed`, folders first.
    """

    command: Command | None
    image: Image | None
    here: str
    seed: str
    seed_files: tuple[str, ...]
    prepare: Command | None
    setup: Command | None
    ready_path: str
    entry_path: str
    env: dict[str, str]
    start_seconds: float
    stores: tuple[Store, ...]
    needs_frames: bool = True
    client: Command | None = None


App = ForkedApp | OwnApp
