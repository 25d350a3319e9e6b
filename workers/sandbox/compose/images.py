"""Building and pulling the images of a Compose project, once before its first instance."""

import copy
import os
from collections.abc import Mapping
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from readproof.common.errors import InputError, last_lines
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.scratch import scratch_folder
from readproof.workers.sandbox.compose.cli import find_program
from readproof.workers.sandbox.compose.credentials import Credentials
from readproof.workers.sandbox.docker.engine import Engine
from readproof.workers.sandbox.project import ComposeSpec, Model, filled, plain, with_values


async def with_images(spec: ComposeSpec, engine: Engine, socket: str, secrets: Mapping[str, str]) -> ComposeSpec:
    """With each image named by id, so that a tag which moves changes nothing, and with a name for every volume."""
    assert spec.project is not None
    model = copy.deepcopy(spec.project.model)
    spec = replace(spec, program=find_program())
    services = model["services"]
    for name, service in services.items():
        service.setdefault("image", f"{model['name']}-{name}")
    if built := [name for name, service in services.items() if "build" in service]:
        await _run(spec, model, socket, secrets, "build", *built)
    if missing := [name for name, service in services.items() if not await engine.image(service["image"])]:
        await _run(spec, model, socket, secrets, "pull", *missing)
    for name, service in services.items():
        if (image := await engine.image(service["image"])) is None:
            raise InputError(f"app.compose: the engine has no image {service['image']!r}, which {name} needs")
        service.pop("build", None)
        service |= {"image": image["Id"], "pull_policy": "never"}
        _name_volumes(name, model, image["Config"].get("Volumes") or {})
    for volume in model.get("volumes", {}).values():
        if volume.get("external") and not await engine.has_volume(plain(volume["name"])):
            raise InputError(f"app.compose: the engine has no volume {volume['name']!r}, which is marked as external")
    assert spec.project is not None
    return replace(spec, project=replace(spec.project, model=model))


def _name_volumes(name: str, model: Model, of_image: Mapping[str, object]) -> None:
    """Those that the image asks for, as a database's does, so that they are saved with the others."""
    service = model["services"][name]
    mounts = service.setdefault("volumes", [])
    taken = [*(mount["target"] for mount in mounts), *(entry.partition(":")[0] for entry in service.get("tmpfs", ()))]
    for number, target in enumerate(of_image):
        if PurePosixPath(target) not in map(PurePosixPath, taken) and not service.get("volumes_from"):
            mounts.append({"type": "volume", "source": (volume := f"{name}-image-{number}"), "target": target})
            model.setdefault("volumes", {})[volume] = {}


async def _run(spec: ComposeSpec, model: Model, socket: str, secrets: Mapping[str, str], *arguments: str) -> None:
    project = spec.project
    assert project is not None
    variables = {name: with_values(value, secrets) for name, value in project.variables.items()}
    with scratch_folder() as folder:
        (file := folder / "compose.json").write_bytes(msgspec.json.encode(filled(model, secrets)))
        command = [*spec.program, "--ansi=never", f"--project-directory={project.folder}", f"--file={file}", *arguments]
        env = {**os.environ, **variables, "DOCKER_HOST": f"unix://{socket}"}
        async with ManagedProcess(command, folder, env) as process:
            if await process.wait():
                output = last_lines(Credentials(model, secrets).hide(process.output()), 20)
                raise InputError(f"app.compose: `docker compose {' '.join(arguments)}` failed", output)
