"""The image that readproof builds. It is made from what is installed here, so both sandboxes run the same code."""

import io
import os
import sys
import tarfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from readproof.common.digests import digest_bytes, digest_value
from readproof.common.errors import InputError
from readproof.workers.sandbox.app import AppSpec
from readproof.workers.sandbox.docker.engine import Engine, EngineError

_HERE = Path(__file__).parent


async def ensure_image(engine: Engine, app: AppSpec) -> str:
    """The id of an image with the tunnel and the app's `packages`. It is built unless one like it is there."""
    base = os.environ.get("READPROOF_BASE_IMAGE") or "python:{}.{}-slim".format(*sys.version_info)
    arguments = {"BASE_IMAGE": base, "MODULES": ",".join(["inside", *app.preload])}
    files = {"Dockerfile": _HERE / "Dockerfile", "app/inside.py": _HERE / "inside.py"}
    for package in ("readproof.common.process.reaper", "readproof.common.process.portable", *app.packages):
        files.update(_files_of(package))
    contents = {name: path.read_bytes() for name, path in sorted(files.items())}
    tag = f"readproof-copy:{digest_value([arguments, {n: digest_bytes(data) for n, data in contents.items()}])[:16]}"
    if found := await engine.image_id(tag):
        return found
    try:
        await engine.build(_archive(contents), tag, arguments)
    except EngineError as error:
        raise InputError(
            f"the app's image could not be built on {base}: {error}; "
            "READPROOF_BASE_IMAGE names another base, which needs Python 3.11 or later"
        ) from None
    return await engine.image_id(tag) or tag


def _files_of(name: str) -> Iterator[tuple[str, Path]]:
    """A module, or a package with its data. Compiled parts are left out, since they need not suit the base."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        spec = None
    if spec is None or not (spec.submodule_search_locations or str(spec.origin).endswith(".py")):
        raise InputError(f"app.packages: {name} is not a pure-Python package that is installed beside readproof")
    place = f"app/{name.replace('.', '/')}"
    if spec.submodule_search_locations is None:
        yield f"{place}.py", Path(str(spec.origin))
    for folder in map(Path, spec.submodule_search_locations or ()):
        for path in folder.rglob("*"):
            if path.is_file() and path.suffix not in (".pyc", ".so"):
                yield f"{place}/{path.relative_to(folder)}", path


def _archive(contents: dict[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()
