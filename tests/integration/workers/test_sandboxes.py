"""The conformance suite of the App interface, and then what only the Docker sandbox does."""

import random
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx
import pytest
from msgspec.structs import replace

from readproof.common.errors import PlatformError
from readproof.common.process.reaper import CLEAN_UP
from readproof.common.process.scratch import scratch_folder
from readproof.orchestrator.config.app import parse_app
from readproof.orchestrator.config.compose import with_project
from readproof.orchestrator.pool.executors.containers import prepare
from readproof.workers.context import open_sandbox
from readproof.workers.protocol import WorkerConfig
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.docker.launchers import SPARES
from readproof.workers.sandbox.proxy import open_proxy
from testkit.command import descendants
from testkit.docker import containers, docker, inspect, leftovers
from tests.support import toy_app
from tests.support.toy import TOY, TOY_APP


@pytest.fixture(params=["command", "fork", "docker", pytest.param("compose", marks=pytest.mark.long)])
def sandbox(request, run_id):
    if needs := {"docker": "engine", "compose": "compose_program"}.get(request.param):
        request.getfixturevalue(needs)
    yield request.param
    assert not needs or leftovers(run_id) == []


@pytest.fixture(params=["command", "fork", "docker", pytest.param("compose", marks=pytest.mark.long), "staging"])
def any_app(request):
    """Also a staging server, for what does not depend on who started the instance."""
    if needs := {"docker": "engine", "compose": "compose_program"}.get(request.param):
        request.getfixturevalue(needs)
    return request.param


async def until(condition):
    with anyio.fail_after(60):
        while not (value := condition()):  # noqa: ASYNC110
            await anyio.sleep(0.02)
    return value


def app_of(kind, **keys):
    if kind in ("compose", "staging"):
        app = parse_app({"app": keys, "store": TOY["store"]}, Path(toy_app.__file__).with_name("toy.toml"))
        return with_project(app, ()) if app.compose else app
    return replace(TOY_APP, preload=()) if kind == "command" else TOY_APP


@asynccontextmanager
async def opened(kind, run_id):
    if kind == "staging":
        async with opened("command", run_id) as host, visited(host) as (_, running):
            app = app_of(kind, url=running.site.url, reset="true", disposable=True)
            async with open_sandbox(WorkerConfig(run_id, app), host.scratch) as box:
                yield box
        return
    config = WorkerConfig(run_id, app_of(kind, compose="compose.yaml"))
    config = await prepare(config) if kind in ("docker", "compose") else config
    with scratch_folder() as scratch:
        async with open_sandbox(config, scratch) as box:
            yield box
        assert [path for path in scratch.iterdir() if path.name != CLEAN_UP] == []
        assert descendants(having="toy_app") + descendants(having="reaper http.server") == []


@asynccontextmanager
async def visited(box, task="good"):
    instance = await box.start(InstanceSpec({"task": task}, ""))
    try:
        async with httpx.AsyncClient(base_url="http://{}:{}".format(*instance.address), trust_env=False) as client:
            yield client, instance
    finally:
        assert await instance.destroy() is None


async def notes(client, instance):
    return (await client.get(instance.stores[0].url)).json()["tables"]["notes"]["rows"]


async def test_an_instance_is_fresh_apart_from_the_others_and_gone_once_destroyed(sandbox, run_id):
    async with opened(sandbox, run_id) as box:
        async with visited(box) as (client, instance), visited(box) as other:
            await client.post("/right")
            assert len(await notes(client, instance)) == 1
            assert await notes(*other) == []
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(instance.address)
        async with visited(box) as later:
            assert await notes(*later) == []


async def test_any_bytes_pass_both_ways_on_connections_at_once(any_app, run_id):
    async def echo(seed):
        # With the keys that detach a terminal from a container.
        body = b"\x10\x11\r\n\x04" + random.Random(seed).randbytes(1_000_000)
        assert (await client.put("/", content=body)).content == body

    async with opened(any_app, run_id) as box, visited(box) as (client, _), anyio.create_task_group() as tasks:
        for seed in range(6):
            tasks.start_soon(echo, seed)


async def test_a_write_whose_sender_has_gone_is_waited_for(any_app, run_id):
    async def drain():
        drained.append(await proxy.drain())

    drained = []
    async with opened(any_app, run_id) as box, visited(box) as (client, instance), open_proxy() as proxy:
        proxy.lead_to(instance.address, instance.stores)
        async with await anyio.connect_tcp("127.0.0.1", httpx.URL(proxy.origin).port) as browser:
            await browser.send(b"POST /slow HTTP/1.1\r\n\r\n")
            await until(proxy.is_waiting)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(drain)
            assert await notes(client, instance) == []
            assert drained == []
            await client.get("/release")
        assert drained == [True]
        assert len(await notes(client, instance)) == 1


async def test_the_proxy_hides_a_store_from_the_browser(run_id):
    async with opened("fork", run_id) as box, visited(box) as (client, instance), open_proxy() as proxy:
        proxy.lead_to(instance.address, instance.stores)
        assert (await client.get(f"{proxy.origin}/")).status_code == 200
        assert (await client.get(f"{proxy.origin}/db")).status_code == 404


async def test_an_instance_that_dies_or_never_serves_fails_at_once_and_alone(sandbox, run_id):
    async with opened(sandbox, run_id) as box, visited(box) as healthy:
        with pytest.raises(PlatformError, match="the app did not start: its") as refusal:
            await box.start(InstanceSpec({"task": "stillborn"}, ""))
        assert "this instance cannot start" in refusal.value.output
        async with visited(box) as (client, instance):
            with pytest.raises((httpx.NetworkError, httpx.RemoteProtocolError)):
                await client.get("/exit")
            with anyio.fail_after(60):
                while not await instance.failure():  # noqa: ASYNC110
                    await anyio.sleep(0.02)
        assert await notes(*healthy) == []


async def test_a_start_that_is_cancelled_at_any_moment_leaves_nothing(sandbox, run_id):
    cancelled = 0
    async with opened(sandbox, run_id) as box:
        for seconds in (0, 0.001, 0.01, 0.05, 0.2, *((0.5, 1, 2) if sandbox == "compose" else ())):
            with anyio.move_on_after(seconds) as scope:
                await (await box.start(InstanceSpec({"task": "good"}, ""))).destroy()
            cancelled += scope.cancelled_caught
        assert sandbox != "docker" or len(containers(run_id)) <= SPARES
    assert cancelled


async def test_a_container_is_confined(engine, run_id):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        async with opened("docker", run_id) as box, visited(box) as (client, _):
            assert (await client.get(f"/surroundings/{ours.getsockname()[1]}")).json() == {
                "uid": 65534,
                "capabilities": 0,
                "no_new_privileges": True,
                "root_read_only": True,
                "routes": [],
                "reaches_host": False,
            }
            found = inspect(containers(run_id, "running")[0])
            assert found["HostConfig"]["PidsLimit"] == 128
            assert found["Mounts"] == []
            with pytest.raises((httpx.NetworkError, httpx.RemoteProtocolError)):
                await client.get("/hog", timeout=60)


async def test_containers_wait_ready_and_one_that_dies_waiting_costs_nothing(engine, run_id):
    async with opened("docker", run_id) as box:
        await until(lambda: len(containers(run_id, "running")) == SPARES)
        docker("kill", *containers(run_id, "running"))
        await until(lambda: all(spare.ended for spare in box._launch._spares._waiting))
        async with visited(box) as visit:
            assert await notes(*visit) == []
