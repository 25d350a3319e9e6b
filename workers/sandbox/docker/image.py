"""The image of an app copy. It is built from what is installed here, so both sandboxes run the same code."""

import io
import os
import re
import sys
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from readproof.common.digests import digest_bytes, digest_value
from readproof.common.errors import InputError
from readproof.workers.sandbox.app import App, ForkedApp
from readproof.workers.sandbox.docker.engine import Engine, EngineError

_HERE = Path(__file__).parent


async def ensure_image(engine: Engine, app: App) -> str:
    """The image's id. It is built unless one of the same contents is there.

    For an app with an image of its own, this one holds only the tunnel.
    """
    base = os.environ.get("READPROOF_BASE_IMAGE") or "python:{}.{}-slim".format(*sys.version_info)
    arguments = {"BASE_IMAGE": base, "APP": "inside"}
    own = {"Dockerfile": _HERE / "Dockerfile", "app/inside.py": _HERE / "inside.py"}
    libraries = {}
    if isinstance(app, ForkedApp):
        arguments["APP"], libraries = app.serve, _with_requirements(app.requires)
        own |= _package_of(app.serve)
    contents = {name: digest_bytes(path.read_bytes()) for name, path in own.items()}
    versions = {name: library.version for name, library in libraries.items()}
    tag = f"readproof-copy:{digest_value([arguments, contents, versions])[:16]}"
    if found := await engine.image_id(tag):
        return found
    try:
        await engine.build(_archive(own | dict(_files_of(libraries.values()))), tag, arguments)
    except EngineError as error:
        raise InputError(
            f"the app's image could not be built on {base}: {error}; "
            "READPROOF_BASE_IMAGE names another base, which needs Python 3.11 or later"
        ) from None
    return await engine.image_id(tag) or tag


def _package_of(import_path: str) -> Iterator[tuple[str, Path]]:
    package = import_path.partition(":")[0].rpartition(".")[0]
    spec = find_spec(package)
    assert spec and spec.origin
    folder = Path(spec.origin).parent
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".pyc":
            yield f"app/{package.replace('.', '/')}/{path.relative_to(folder)}", path


def _with_requirements(names: Iterable[str]) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    wanted = list(names)
    while wanted:
        # One that is not installed is for another platform or another Python.
        with suppress(metadata.PackageNotFoundError):
            library = metadata.distribution(wanted.pop())
            if found.setdefault(library.name, library) is library:
                wanted += [re.split(r"[^\w.-]", line)[0] for line in library.requires or () if "extra ==" not in line]
    return found


def _files_of(libraries: Iterable[metadata.Distribution]) -> Iterator[tuple[str, Path]]:
    """Without compiled parts, which need not suit the base."""
    for library in libraries:
        for file in library.files or ():
            if file.suffix not in (".pyc", ".so") and ".." not in file.parts:
                yield f"app/{file}", Path(file.locate())


def _archive(files: dict[str, Path]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, path in sorted(files.items()):
            data = path.read_bytes()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()
