"""What a worker is told about a Compose project."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import Any

from msgspec import Struct

# Every network of every instance is a part of this, so that a confined agent can be kept from all of them.
NETWORKS = IPv4Network("10.213.0.0/16")
# In an instance's folder: the copies of mounted paths from outside the project's folder, and volumes that hold a store.
MOUNTS, VOLUMES = ".mounts", ".volumes"

# A project as `docker compose config` prints it, in which a dollar sign is doubled.
Model = dict[str, Any]


class Port(Struct, frozen=True):
    """A TCP port inside a service's container. `usual` is where the project itself publishes it, if that is fixed."""

    service: str
    number: int
    usual: int | None = None

    @property
    def placeholder(self) -> str:
        return f"{placeholder_stem(self.service)}_{self.number}"


class Project(Struct, frozen=True):
    """A Compose project that has been read and checked."""

    model: Model
    folder: str
    # The port of the app's pages, and then each other one that the browser, a store or a command uses.
    ports: tuple[Port, ...]
    # For each path on this machine that a service can write to, where in an instance's folder its copy is.
    copies: dict[str, str]
    # The volumes that hold a store's files, and so are kept in the instance's folder.
    store_volumes: tuple[str, ...]
    # The variables from which Compose takes the project's own secrets and configs.
    variables: dict[str, str]
    # The paths on this machine that it is made from.
    sources: tuple[str, ...]

    @property
    def image(self) -> str:
        """That of the service which serves the pages."""
        return str(self.model["services"][self.ports[0].service]["image"])


class ComposeSpec(Struct, frozen=True):
    """The keys of `[app]` that describe a Compose project. `project` is None until a plan has been made."""

    files: tuple[str, ...]
    service: str | None
    port: int | None
    wait_for: tuple[str, ...]
    # The names and paths that are not copied with a mounted folder.
    left_out: tuple[str, ...]
    project: Project | None = None
    # The command that runs Compose, which each machine finds for itself.
    program: tuple[str, ...] = ()


def placeholder_stem(service: str) -> str:
    return re.sub(r"\W", "_", service)


def marker(name: str) -> str:
    """What stands in a model for a secret, or for a value that differs between instances."""
    return f"readproof-value-of-{name}-here"


def has_marker(text: str) -> bool:
    return re.search(marker(r"\w+"), text) is not None


def with_values(text: str, values: Mapping[str, str]) -> str:
    return re.sub(marker(r"(\w+)"), lambda found: values.get(found[1], found[0]), text)


def filled(model: Any, values: Mapping[str, str]) -> Any:
    """A copy of a model, or of a part of one, with values in place of its markers."""
    if isinstance(model, dict):
        return {key: filled(part, values) for key, part in model.items()}
    if isinstance(model, list):
        return [filled(part, values) for part in model]
    if isinstance(model, str):
        return with_values(model, {name: value.replace("$", "$$") for name, value in values.items()})
    return model


def plain(text: str) -> str:
    """A text of a model as a container gets it."""
    return text.replace("$$", "$")


def mounts(model: Model, kind: str) -> list[dict[str, Any]]:
    """The mounts of all services that are of one type: bind or volume."""
    found = (mount for service in model["services"].values() for mount in service.get("volumes", ()))
    return [mount for mount in found if mount["type"] == kind]
