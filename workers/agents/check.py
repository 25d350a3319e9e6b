"""Finding out before a run whether a user's class can be an agent. Run as a module, it checks the class it is given."""

import inspect
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from readproof.common.errors import InputError, describe, last_lines
from readproof.common.process.managed import PYTHON_MODULE
from readproof.common.process.scratch import scratch_folder
from readproof.workers.agents.base import Importable
from readproof.workers.confinement.place import open_confined
from readproof.workers.confinement.spec import ConfinementSpec


def check_class(name: str, source: Importable) -> None:
    """This imports its module. `name` is what the user called it."""
    try:
        factory = source.load()
        inspect.signature(factory).bind("briefing")
        if inspect.isclass(factory) and not inspect.iscoroutinefunction(getattr(factory, "decide", None)):
            raise TypeError("it has no `async def decide(self, screen)`")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code can fail in any way
        raise InputError(f"agent {name!r} cannot be used: {describe(error)}; it is called with a briefing") from None


async def check_confined_class(name: str, source: Importable, spec: ConfinementSpec) -> None:
    """Importing a module runs its code, which must not get around confinement in that way."""
    command = [*PYTHON_MODULE, __name__, name, source.path, spec.folder]
    with scratch_folder() as scratch:
        async with open_confined(spec, scratch, ()) as place, place.start(command, Path(spec.folder), {}) as process:
            if code := await process.wait():
                raise InputError(last_lines(process.output(), 1) or f"agent {name!r} exited with {code} on import")


def module_file(name: str, source: Importable) -> Path | None:
    """Found as an import would find it, but without running it or the packages above it."""
    module = source.path.rpartition(":")[0]
    if loaded := sys.modules.get(module):
        file = getattr(loaded, "__file__", None)
        return Path(file) if file else None
    top, *inner = module.split(".")
    found = (find_spec(top) or PathFinder.find_spec(top, [source.folder or "."])) if top else None
    for part in inner:
        found = found and PathFinder.find_spec(part, list(found.submodule_search_locations or ()))
    if found is None:
        raise InputError(f"agent {name!r} cannot be used: there is no module {module!r} in {source.folder}")
    return Path(found.origin) if found.origin and found.has_location else None


if __name__ == "__main__":
    try:
        check_class(sys.argv[1], Importable(*sys.argv[2:]))
    except InputError as error:
        # On a line of its own, whatever the module has printed.
        sys.exit(f"\n{error}")
