"""What every sandbox must do, and then what only the Docker one does."""

import random
import socket
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest

from readproof.common.process.scratch import scratch_folder
from readproof.common.secrets import Secrets
from readproof.orchestrator.pool.executors.containers import prepare
from readproof.workers.context import open_sandbox
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.docker.sandbox import SPARES
from readproof.workers.sandbox.proxy import open_proxy
from testkit.command import descendants
from testkit.docker import containers, docker, inspect
from tests.support.toy import Toy


@asynccontextmanager
async def opened(kind, run_id):
    with scratch_folder() as scratch:
        docker = await prepare(Toy.app, run_id) if kind == "docker" else None
        async with open_sandbox(Toy.app, docker, Secrets({}), scratch) as box:
            yield box
        assert (list(scratch.iterdir()), descendants(having="forkserver")) == ([], [])


@asynccontextmanager
async def visited(box, task="good"):
    copy = await box.start(InstanceSpec({"task": task, "delay": 0.5}, ""))
    try:
        async with httpx.AsyncClient(base_url="http://{}:{}".format(*copy.address), trust_env=False) as client:
            yield client, copy
    finally:
        assert await copy.destroy() is None


async def notes(client, copy):
    return (await client.get(copy.stores[0].url)).json()["tables"]["notes"]["rows"]


async def test_a_copy_is_fresh_apart_from_the_others_and_gone_once_destroyed(sandbox, run_id):
    async with opened(sandbox, run_id) as box:
        async with visited(box) as (client, copy), visited(box) as other:
            await client.post("/right")
            assert (len(await notes(client, copy)), await notes(*other)) == (1, [])
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(copy.address)
        async with visited(box) as later:
            assert await notes(*later) == []


async def test_any_bytes_pass_both_ways_on_connections_at_once(sandbox, run_id):
    async def echo(seed):
        # With the keys that detach a terminal from a container.
        body = b"\x10\x11\r\n\x04" + random.Random(seed).randbytes(1_000_000)
        assert (await client.put("/", content=body)).content == body

    async with opened(sandbox, run_id) as box, visited(box) as (client, _), anyio.create_task_group() as tasks:
        for seed in range(6):
            tasks.start_soon(echo, seed)


async def test_a_write_whose_sender_has_gone_is_waited_for(sandbox, run_id):
    async with opened(sandbox, run_id) as box, visited(box) as (client, copy), open_proxy() as relay:
        relay.lead_to(copy)
        with pytest.raises(httpx.ReadTimeout):
            await client.post(f"{relay.origin}/slow", timeout=httpx.Timeout(5, read=0.1))
        assert (await relay.drain(), len(await notes(client, copy))) == (True, 1)


async def test_a_copy_that_dies_or_never_serves_fails_at_once_and_alone(sandbox, run_id):
    async with opened(sandbox, run_id) as box, visited(box) as healthy:
        for task, path in (("stillborn", "/"), ("good", "/exit")):
            async with visited(box, task) as (client, _):
                with pytest.raises((httpx.NetworkError, httpx.RemoteProtocolError)):
                    await client.get(path)
        assert await notes(*healthy) == []


async def test_a_start_that_is_cancelled_at_any_moment_leaves_nothing(sandbox, run_id):
    cancelled = 0
    async with opened(sandbox, run_id) as box:
        for seconds in (0, 0.001, 0.01, 0.05, 0.2):
            with anyio.move_on_after(seconds) as scope:
                await (await box.start(InstanceSpec({"task": "good"}, ""))).destroy()
            cancelled += scope.cancelled_caught
        assert sandbox == "process" or len(containers(run_id)) <= SPARES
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
            assert (found["HostConfig"]["PidsLimit"], found["Mounts"]) == (128, [])
            with pytest.raises((httpx.NetworkError, httpx.RemoteProtocolError)):
                await client.get("/hog", timeout=60)


async def test_containers_wait_ready_and_one_that_dies_waiting_costs_nothing(engine, run_id):
    async with opened("docker", run_id) as box:
        with anyio.fail_after(60):
            while len(spares := containers(run_id, "running")) < SPARES:  # noqa: ASYNC110
                await anyio.sleep(0.1)
            docker("kill", *spares)
            while containers(run_id):  # noqa: ASYNC110
                await anyio.sleep(0.1)
        await anyio.sleep(0.2)
        async with visited(box) as visit:
            assert await notes(*visit) == []
