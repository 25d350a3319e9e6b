"""The copy of a Compose project that one instance runs, which shares no name, port or data with any other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readproof.common.process.ports import HOST
from readproof.workers.sandbox.project import VOLUMES, Model, Port, Project, filled, plain

# The network through which a port is published, for a service whose own are all internal.
_OUTSIDE = "readproof-outside"


@dataclass(frozen=True)
class Copy:
    """What sets one copy of a project apart: its name, folder and labels, and the port of ours for each of its own."""

    name: str
    folder: Path
    labels: dict[str, str]
    ports: Mapping[Port, int]

    def named(self, part: str) -> str:
        return f"{self.name}_{part}"


def isolated(project: Project, copy: Copy, values: Mapping[str, str], finished: Collection[str]) -> Model:
    """Its networks and volumes are external, since we make them. The `finished` services are left out."""
    model: Model = filled(project.model, values)
    services = model["services"]
    for name in finished:
        _leave_out(name, services)
    for name, service in services.items():
        _isolate(name, service, project, copy)
    for port, ours in copy.ports.items():
        # A service can live in the network of another, which must then publish its ports.
        service = services[services[port.service].get("network_mode", port.service).removeprefix("service:")]
        service["ports"].append({"target": port.number, "published": str(ours), "host_ip": HOST})
        service.pop("scale", None)
        service.get("deploy", {}).pop("replicas", None)
        if all(is_internal(project.model, network) for network in service["networks"]):
            service["networks"][_OUTSIDE] = {}
    services[project.ports[0].service]["container_name"] = copy.name
    networks = {network for service in services.values() for network in service.get("networks", ())}
    for kind, names in (("networks", networks), ("volumes", model.get("volumes", ()))):
        model[kind] = {name: {"name": copy.named(name), "external": True} for name in names}
    return model | {"name": copy.name}


def is_internal(model: Model, network: str) -> bool:
    return bool(model.get("networks", {}).get(network, {}).get("internal"))


def network_options(network: str) -> dict[str, str]:
    """The added network must not be a way out for a service that had none."""
    return {"com.docker.network.bridge.enable_ip_masquerade": "false"} if network == _OUTSIDE else {}


def volume_options(project: Project, copy: Copy, volume: str) -> dict[str, str]:
    """Unlike a bind mount, a volume that is kept in a folder is still filled from the image, as the project expects."""
    if volume in project.store_volumes:
        (folder := copy.folder / VOLUMES / volume).mkdir(parents=True, exist_ok=True)
        return {"type": "none", "o": "bind", "device": str(folder)}
    options = project.model["volumes"][volume].get("driver_opts", {})
    return options if options.get("type") == "tmpfs" else {}


def _isolate(name: str, service: dict[str, Any], project: Project, copy: Copy) -> None:
    service["ports"] = []
    service["labels"] = service.get("labels", {}) | {key: text.replace("$", "$$") for key, text in copy.labels.items()}
    # The engine would start it again after a reboot.
    if service.get("restart") in ("always", "unless-stopped"):
        service["restart"] = "on-failure"
    for key in ("logging", "profiles", "develop", "mac_address"):
        service.pop(key, None)
    # Other services may call it by that name.
    alias = [service.pop("container_name")] if "container_name" in service else []
    for network, settings in service.get("networks", {}).items():
        service["networks"][network] = {"aliases": [*(settings or {}).get("aliases", ()), *alias]}
    for mount in service.get("volumes", ()):
        if mount["type"] == "bind" and (place := place_of(Path(plain(mount["source"])), project.copies)):
            mount["source"] = str(copy.folder / place).replace("$", "$$")


def place_of(path: Path, copies: Mapping[str, str]) -> Path | None:
    """Where in an instance's folder the copy of a path is, if it has one."""
    copied = (Path(place, path.relative_to(source)) for source, place in copies.items() if path.is_relative_to(source))
    return next(copied, None)


def _leave_out(name: str, services: dict[str, dict[str, Any]]) -> None:
    """Whoever waited for it now waits for what it did."""
    lenders = (entry.partition(":")[0] for service in services.values() for entry in service.get("volumes_from", ()))
    if name in lenders:
        return
    needs = services.pop(name).get("depends_on", {})
    for service in services.values():
        if service.get("depends_on", {}).pop(name, None):
            service["depends_on"] = service["depends_on"] | needs
