"""`[app] compose`: reading the user's project through Compose, and checking that copies of it can run side by side."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from readproof.common.errors import InputError, last_lines, nearest
from readproof.common.process.commands import fill
from readproof.scorer.judging.values.secrecy import without_credentials
from readproof.scorer.stores.files import FileStore
from readproof.scorer.stores.kinds import Store
from readproof.scorer.stores.sqlite import SqliteStore
from readproof.scorer.stores.url import UrlStore
from readproof.workers.sandbox.app import LOOPBACK_NAMES, AppSpec
from readproof.workers.sandbox.compose import cli
from readproof.workers.sandbox.compose.isolation import place_of
from readproof.workers.sandbox.project import (
    MOUNTS,
    VOLUMES,
    ComposeSpec,
    Model,
    Port,
    Project,
    marker,
    mounts,
    placeholder_stem,
    plain,
)

_CONFIG_SECONDS = 120
_USUAL_NAME = re.compile(r"(docker-)?compose\.ya?ml")
# Those of databases, caches, queues and mail, which serve no pages.
NOT_WEB = (25, 1025, 1433, 3306, 5432, 5672, 6379, 9092, 9200, 11211, 27017)
_AUTHORITY = re.compile(r"(?P<head>[^/]*//([^/]*@)?)(?P<host>[\w.-]+)(:(?P<port>\d+))?(?=[/?]|$)")


def compose_files(written: str | tuple[str, ...], folder: Path) -> tuple[str, ...]:
    """As `docker compose` does, a file with the usual name is joined by the override file beside it."""
    files = [(folder / name).absolute() for name in ([written] if isinstance(written, str) else written)]
    if missing := [file for file in files if not os.path.isfile(file)]:  # noqa: PTH113 - it takes any word
        raise InputError(f"app.compose: there is no file {missing[0]}")
    if isinstance(written, str) and _USUAL_NAME.fullmatch(files[0].name):
        overrides = (files[0].with_suffix(f".override.{suffix}") for suffix in ("yml", "yaml"))
        files += [override for override in overrides if override.is_file()][:1]
    return tuple(map(os.path.normpath, files))


def with_project(app: AppSpec, secrets: Collection[str]) -> AppSpec:
    """With its project read, and with stores that name a service's port or path led to the instance's own."""
    spec = app.compose
    assert spec is not None
    folder = Path(spec.files[0]).parent
    given = _variables(app, secrets)
    model = _read(spec, given)
    _check(model, spec)
    _simplify_mounts(model)
    copies, published = _copies(model, folder), list(_published(model))
    stores = tuple(_led(store, model, copies, published) for store in app.stores)
    app = replace(app, stores=stores, env=_variables_of_stores(app.stores, model) | app.env)
    main = _main_port(model, spec, published)
    for_browser = (port for port in published if port.usual and port.number not in NOT_WEB)
    ports = {port.placeholder: port for port in (*_named_ports(app, model), *for_browser)}
    paths = [Path(store.path if isinstance(store, SqliteStore) else store.pattern) for store in _in_files(stores)]
    from_variables = (
        part.get("environment") for kind in ("secrets", "configs") for part in model.get(kind, {}).values()
    )
    known = os.environ | given
    project = Project(
        model=model,
        folder=str(folder),
        ports=(main, *(port for name, port in ports.items() if name != main.placeholder)),
        copies=copies,
        store_volumes=tuple({path.parts[1]: None for path in paths if path.parts[0] == VOLUMES}),
        variables={name: known[name] for name in from_variables if name in known},
        sources=tuple(dict.fromkeys(_sources(model, spec))),
    )
    for port in project.ports:
        if model["services"][port.service].get("network_mode") == "none":
            raise InputError(f"app.compose: the service {port.service} has no network, so its port cannot be reached")
    return replace(app, compose=replace(spec, project=project))


def _variables(app: AppSpec, secrets: Collection[str]) -> dict[str, str]:
    """What the project is given beside the user's own variables. What is not known yet stands as a marker."""
    later = {name: marker(name) for name in (*secrets, "READPROOF_PARAMETERS", "READPROOF_CREDENTIAL_SHA256")}
    values = later | {"url": marker("url"), "here": app.here, "python": sys.executable}
    return later | {name: fill(value, values) for name, value in app.env.items()}


def _read(spec: ComposeSpec, variables: dict[str, str]) -> Model:
    command = [*cli.find_program(), *(f"--file={file}" for file in spec.files), "config", "--format=json"]
    try:
        done = cli.run(command, variables, _CONFIG_SECONDS)
    except subprocess.TimeoutExpired:
        raise InputError(f"app.compose: Compose did not read {spec.files[0]} in {_CONFIG_SECONDS} seconds") from None
    if done.returncode:
        # It quotes the line of a .env file that it cannot read.
        cause = without_credentials(re.sub(r"(variable name|quoted value) .*", r"\1", last_lines(done.stderr)))
        raise InputError(f"app.compose: Compose refuses {spec.files[0]}: {cause}")
    model = msgspec.json.decode(done.stdout, type=Model)
    if not model.get("services"):
        raise InputError(f"app.compose: {spec.files[0]} has no service; COMPOSE_PROFILES in app.env chooses profiles")
    return model


def _check(model: Model, spec: ComposeSpec) -> None:
    services = model["services"]
    for key, name in (("service", spec.service), *(("wait_for", name) for name in spec.wait_for)):
        if name is not None and name not in services:
            hint = nearest(name, services) or f"; its services are {', '.join(services)}"
            raise InputError(f"app.{key}: the Compose project has no service {name!r}{hint}")
    for name, service in services.items():
        service.pop("profiles", None)
        if service.get("network_mode") == "bridge":
            del service["network_mode"]
            service["networks"] = {"default": None}
        shared = [f"{key}: {service[key]}" for key in ("network_mode", "pid", "ipc") if _is_outside(service.get(key))]
        shared += [f"volumes_from: {entry}" for entry in service.get("volumes_from", ()) if _is_outside(entry)]
        shared += ["network_mode: host"] if service.get("network_mode") == "host" else []
        shared += [key for key in ("external_links", "provider") if service.get(key)]
        if shared:
            raise InputError(
                f"app.compose: the service {name} has `{shared[0]}`, which all of its copies would share; "
                "change that in a second file, and list both in app.compose"
            )


def _is_outside(reference: str | None) -> bool:
    return (reference or "").startswith("container:")


def _simplify_mounts(model: Model) -> None:
    """Every volume gets a name, and one that only stands for a folder of this machine becomes a bind mount."""
    volumes = model.setdefault("volumes", {})
    for name, service in model["services"].items():
        for number, mount in enumerate(service.get("volumes", ())):
            if mount["type"] == "volume" and not mount.get("source"):
                mount["source"] = f"{name}-anonymous-{number}"
                volumes[mount["source"]] = {}
    for mount in mounts(model, "volume"):
        options = volumes[mount["source"]].get("driver_opts", {})
        if "bind" in options.get("o", "").split(",") and "device" in options:
            mount |= {"type": "bind", "source": options["device"]}
            mount.pop("volume", None)
    used = {mount["source"] for mount in mounts(model, "volume")}
    model["volumes"] = {name: volume for name, volume in volumes.items() if name in used}


def _copies(model: Model, folder: Path) -> dict[str, str]:
    """A socket or a device cannot be copied. A path that is not there yet would be made by the engine."""
    written = {Path(plain(m["source"])) for m in mounts(model, "bind") if not m.get("read_only") or _is_absent(m)}
    paths = sorted(path for path in written if path.is_file() or path.is_dir() or not path.exists())
    if whole := [path for path in paths if path in (Path.home(), *Path.home().parents)]:
        raise InputError(f"app.compose: a service can write to all of {whole[0]}; mount less, or mount it read-only")
    tops = [path for path in paths if not any(parent in paths for parent in path.parents)]
    return {
        str(path): str(path.relative_to(folder)) if path.is_relative_to(folder) else f"{MOUNTS}/{number}/{path.name}"
        for number, path in enumerate(tops)
    }


def _is_absent(mount: dict[str, Any]) -> bool:
    return not Path(plain(mount["source"])).exists()


def _published(model: Model) -> Iterator[Port]:
    for name, service in model["services"].items():
        for port in service.get("ports", ()):
            if port.get("protocol", "tcp") == "tcp":
                usual = str(port.get("published", ""))
                yield Port(name, port["target"], int(usual) or None if usual.isdigit() else None)


def _main_port(model: Model, spec: ComposeSpec, published: list[Port]) -> Port:
    ports = [port for port in published if spec.service in (None, port.service)]
    if spec.port:
        ports = [p for p in ports if p.number == spec.port] or [p for p in ports if p.usual == spec.port]
        if not ports and (spec.service or len(model["services"]) == 1):
            return Port(spec.service or next(iter(model["services"])), spec.port)
    else:
        ports = [port for port in ports if port.number not in NOT_WEB]
    if len({port.placeholder for port in ports}) == 1:
        return ports[0]
    found = ", ".join(f"{port.number} of {port.service}" for port in published) or "none"
    raise InputError(
        "app.compose: say what serves the app's pages, with `service` and the `port` inside its container; "
        f"the published ports are: {found}"
    )


def _named_ports(app: AppSpec, model: Model) -> Iterator[Port]:
    """Those that a command or a store names, as in {db_5432}."""
    services = {placeholder_stem(name): name for name in model["services"]}
    users = (app.prepare, app.setup, app.reset, app.settle, app.client, app.env, app.stores)
    for stem, number in re.findall(r"(?<!\$)\{(\w+)_(\d{1,5})\}", str(users)):
        if stem in services and 0 < int(number) < 65536:
            yield Port(services[stem], int(number))


def _led(store: Store, model: Model, copies: dict[str, str], published: list[Port]) -> Store:
    if isinstance(store, UrlStore):
        return replace(store, url=_own_url(store.url, model, published))
    if isinstance(store, SqliteStore):
        return replace(store, path=_own_path(store.path, model, copies))
    if isinstance(store, FileStore):
        return replace(store, pattern=_own_path(store.pattern, model, copies))
    return store


def _in_files(stores: tuple[Store, ...]) -> list[SqliteStore | FileStore]:
    return [store for store in stores if isinstance(store, SqliteStore | FileStore)]


def _service_at(host: str, model: Model) -> str | None:
    names = (name for name, service in model["services"].items() if host in (name, service.get("container_name")))
    return next(names, None)


def _own_url(url: str, model: Model, published: list[Port]) -> str:
    """Taken as it is, the project's usual address would lead to the developer's own database."""
    if not (found := _AUTHORITY.match(url)):
        return url
    number = int(found["port"] or (5432 if re.match("(jdbc:)?p", url, re.I) else 3306))
    if service := _service_at(found["host"], model):
        port = Port(service, number)
    elif found["host"] in LOOPBACK_NAMES and (usual := [port for port in published if port.usual == number]):
        port = usual[0]
    else:
        raise InputError(
            f"store.url: {found['host']}:{number} is not in the Compose project, so its instances would share it; "
            f"give a service as the host, which is one of {', '.join(model['services'])}"
        )
    return f"{found['head']}127.0.0.1:{{{port.placeholder}}}{url[found.end() :]}"


def _variables_of_stores(stores: tuple[Store, ...], model: Model) -> dict[str, str]:
    """A store's URL can name the services' variables, so that it need not repeat a password. Its own service wins."""
    variables = {}
    for store in (store for store in stores if isinstance(store, UrlStore)):
        own = (found := _AUTHORITY.match(store.url)) and _service_at(found["host"], model)
        for service in (*model["services"], *([own] if own else ())):
            for name, value in model["services"][service].get("environment", {}).items():
                if name in store.placeholders and value is not None:
                    variables[name] = re.sub(marker(r"(\w+)"), r"{\1}", plain(value))
    return variables


def _own_path(written: str, model: Model, copies: dict[str, str]) -> str:
    """From SERVICE:/PATH, or from a path under the project's folder, to a path in the instance's folder."""
    name, is_inside, inside = written.partition(":/")
    if not is_inside:
        if any(PurePosixPath(written).is_relative_to(place) for place in copies.values()):
            return written
        raise InputError(f"store: no service can write to {written}; name a file in a container as SERVICE:/PATH")
    if name not in model["services"]:
        raise InputError(f"store: the Compose project has no service {name!r}{nearest(name, model['services'])}")
    path = PurePosixPath("/", inside)
    holding = [mount for mount in model["services"][name].get("volumes", ()) if path.is_relative_to(mount["target"])]
    if mount := max(holding, key=lambda mount: len(mount["target"]), default=None):
        rest = path.relative_to(mount["target"])
        if mount["type"] == "volume":
            return str(PurePosixPath(VOLUMES, mount["source"], rest))
        if mount["type"] == "bind" and (place := place_of(Path(plain(mount["source"])), copies)):
            return str(place / rest)
    raise InputError(f"store: {path} of {name} is in no volume or writable mount, so it cannot be read from outside")


def _sources(model: Model, spec: ComposeSpec) -> Iterator[str]:
    builds = (service["build"] for service in model["services"].values() if "build" in service)
    paths: list[str | Path] = [
        *spec.files,
        Path(spec.files[0]).with_name(".env"),
        *(Path(plain(build.get("context", "")), build.get("dockerfile", "Dockerfile")) for build in builds),
        *(plain(mount["source"]) for mount in mounts(model, "bind")),
    ]
    return (str(path) for path in map(Path, paths) if path.is_absolute() and (path.is_file() or path.is_dir()))
