"""The few calls of the Docker Engine API that we need."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import anyio
import httpcore
import httpx
import msgspec
from anyio.abc import ByteStream

from readproof.common.errors import InputError, PlatformError, describe

CALL_SECONDS = 60
PING_SECONDS = 10
_STDERR = 2


class NoEngine(InputError):
    """The error when there is no Docker engine that we can use."""


class EngineError(PlatformError):
    """A failed call to the engine. `status` is its HTTP status, or 0 if it did not answer."""

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(f"Docker: {cause}")
        self.status = status


def engine_socket() -> str:
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    if not host.startswith("unix://"):
        raise NoEngine(f"DOCKER_HOST is {host!r}, and readproof reaches an engine only through a unix:// socket")
    return host.removeprefix("unix://")


class Attachment(ByteStream):
    """A container's standard input and output, on the connection that the engine hands over."""

    def __init__(self, connection: httpcore.AsyncNetworkStream, on_stderr: Callable[[bytes], None]) -> None:
        self._connection = connection
        self._on_stderr = on_stderr
        self._buffer = bytearray()

    async def receive(self, max_bytes: int = 65536) -> bytes:
        """The engine sends both outputs on one stream, each piece behind its stream's number and its size."""
        while True:
            header = await self._receive_exactly(8)
            data = await self._receive_exactly(int.from_bytes(header[4:]))
            if header[0] != _STDERR:
                return data
            self._on_stderr(data)

    async def send(self, item: bytes) -> None:
        try:
            await self._connection.write(item)
        except httpcore.NetworkError:
            raise anyio.BrokenResourceError from None

    async def aclose(self) -> None:
        await self._connection.aclose()

    send_eof = aclose

    async def _receive_exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            data = b""
            with suppress(httpcore.NetworkError):
                data = await self._connection.read(65536)
            if not data:
                raise anyio.EndOfStream
            self._buffer += data
        data, self._buffer = bytes(self._buffer[:size]), self._buffer[size:]
        return data


class Engine:
    """A client of the Docker Engine API."""

    def __init__(self, client: httpx.AsyncClient, socket: str) -> None:
        self._client = client
        self.socket = socket

    async def image(self, name: str) -> dict[str, Any] | None:
        response = await self._call("GET", f"/images/{quote(name)}/json", fine=(404,))
        return None if response.is_error else dict(response.json())

    async def image_id(self, name: str) -> str | None:
        return str(found["Id"]) if (found := await self.image(name)) else None

    async def build(self, context: bytes, tag: str, arguments: dict[str, str]) -> None:
        """It has no deadline, since it may have to pull its base."""
        query = {"t": tag, "forcerm": "1", "networkmode": "none", "buildargs": _json(arguments)}
        headers = {"Content-Type": "application/x-tar"}
        response = await self._call("POST", "/build", params=query, content=context, headers=headers, timeout=None)
        # A failed build answers 200, and ends its stream of messages with the error.
        messages = msgspec.json.Decoder(dict[str, Any]).decode_lines(response.content)
        if error := messages[-1].get("error"):
            said = "".join(message.get("stream", "") for message in messages).split("\x1b[0m")
            raise EngineError(" ".join([error, *said[-2].splitlines()[-1:]] if len(said) > 1 else [error]))

    async def create(self, name: str, config: dict[str, Any]) -> None:
        await self._call("POST", "/containers/create", params={"name": name}, json=config)

    async def start(self, name: str) -> None:
        await self._call("POST", f"/containers/{name}/start")

    async def remove(self, name: str) -> None:
        """Returns once it is gone, whoever removed it."""
        query = {"force": "1", "v": "1"}
        response = await self._call("DELETE", f"/containers/{name}", params=query, fine=(404, 409))
        if response.status_code == 409:
            await self._call("POST", f"/containers/{name}/wait", params={"condition": "removed"}, fine=(404,))

    async def containers(self, label: str) -> list[dict[str, Any]]:
        """Running or not. `label` is a name, or `name=value`."""
        query = {"all": "1", "filters": _json({"label": [label]})}
        listed: list[dict[str, Any]] = (await self._call("GET", "/containers/json", params=query)).json()
        return listed

    async def state(self, name: str) -> dict[str, Any] | None:
        response = await self._call("GET", f"/containers/{name}/json", fine=(404,))
        return None if response.is_error else dict(response.json()["State"])

    async def wait(self, name: str) -> None:
        await self._call("POST", f"/containers/{name}/wait")

    async def pack(self, name: str, folder: str, archive: Path) -> None:
        """Save a folder of a container, which need not run, with what is mounted in it."""
        with _translated(), archive.open("wb") as file:
            async with self._client.stream("GET", f"/containers/{name}/archive", params={"path": folder}) as response:
                if response.is_error:
                    raise EngineError((await response.aread()).decode(errors="replace"), response.status_code)
                async for data in response.aiter_bytes():
                    file.write(data)

    async def unpack(self, name: str, archive: Path) -> None:
        """Into the root of a container."""

        async def contents() -> AsyncIterator[bytes]:
            async with await anyio.open_file(archive, "rb") as file:
                while data := await file.read(1 << 20):
                    yield data

        await self._call("PUT", f"/containers/{name}/archive", params={"path": "/"}, content=contents())

    async def create_network(
        self, name: str, subnet: str, internal: bool, options: dict[str, str], labels: dict[str, str]
    ) -> None:
        ranges = {"Config": [{"Subnet": subnet}]}
        config = {"Name": name, "Internal": internal, "IPAM": ranges, "Options": options, "Labels": labels}
        await self._call("POST", "/networks/create", json=config)

    async def create_volume(self, name: str, options: dict[str, str], labels: dict[str, str]) -> None:
        await self._call("POST", "/volumes/create", json={"Name": name, "DriverOpts": options, "Labels": labels})

    async def has_volume(self, name: str) -> bool:
        return not (await self._call("GET", f"/volumes/{quote(name)}", fine=(404,))).is_error

    async def listed(self, kind: str, label: str) -> list[dict[str, Any]]:
        """The "networks" or the "volumes" with a label."""
        found = (await self._call("GET", f"/{kind}", params={"filters": _json({"label": [label]})})).json()
        return list((found["Volumes"] if kind == "volumes" else found) or ())

    async def remove_listed(self, kind: str, name: str) -> None:
        await self._call("DELETE", f"/{kind}/{quote(name)}", fine=(404,))

    @asynccontextmanager
    async def attach(self, name: str, on_stderr: Callable[[bytes], None]) -> AsyncIterator[ByteStream]:
        """A container's standard input and output."""
        query = dict.fromkeys(("stream", "stdin", "stdout", "stderr"), "1")
        upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
        request = self._client.build_request("POST", f"/containers/{name}/attach", params=query, headers=upgrade)
        with _translated():
            response = await self._client.send(request, stream=True)
        try:
            if response.status_code != 101:
                raise EngineError(f"it refused to attach to the container ({response.status_code})")
            yield Attachment(response.extensions["network_stream"], on_stderr)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _call(self, method: str, path: str, *, fine: tuple[int, ...] = (), **options: Any) -> httpx.Response:
        with _translated():
            response = await self._client.request(method, path, **options)
        if response.is_error and response.status_code not in fine:
            cause = response.text
            with suppress(ValueError, KeyError):
                cause = response.json()["message"]
            raise EngineError(cause, response.status_code)
        return response


@asynccontextmanager
async def open_engine(socket: str) -> AsyncIterator[Engine]:
    limits = httpx.Limits(max_connections=None)
    transport = httpx.AsyncHTTPTransport(uds=socket, verify=False, limits=limits)
    client = httpx.AsyncClient(transport=transport, base_url="http://docker", timeout=CALL_SECONDS, trust_env=False)
    try:
        try:
            version = (await client.get("/_ping", timeout=PING_SECONDS)).headers["Api-Version"]
        except (httpx.HTTPError, KeyError) as error:
            cause = str(error) if isinstance(error, httpx.ConnectError) else "what listens there is not one"
            raise NoEngine(f"no Docker engine answers at {socket} ({cause})") from None
        # The engine's own version: old and new engines have none in common, and our calls are in all of them.
        client.base_url = httpx.URL(f"http://docker/v{version}")
        yield Engine(client, socket)
    finally:
        with anyio.CancelScope(shield=True):
            await client.aclose()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise EngineError(f"the engine did not answer ({describe(error)})") from None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
