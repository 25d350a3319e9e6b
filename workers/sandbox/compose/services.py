"""The containers of one instance of a Compose project: starting them, and telling how they are."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from readproof.common.errors import PlatformError, last_lines
from readproof.common.process.commands import InstanceEnv
from readproof.common.process.managed import ManagedProcess
from readproof.workers.sandbox.docker.engine import Engine, EngineError

_POLL_SECONDS = 0.25
_LATE_SECONDS = 2
_LOG_SECONDS = 20
_LOG_LINES = 200
_PROJECT, _SERVICE, _ONE_OFF = (f"com.docker.compose.{name}" for name in ("project", "service", "oneoff"))

# Of each container: its service, and its state as the engine gives it.
_States = list[tuple[str, dict[str, Any]]]


@asynccontextmanager
async def _outlasted(process: ManagedProcess) -> AsyncIterator[ManagedProcess]:
    """The engine goes on making a container that a killed Compose asked for, and could finish after our removal."""
    is_killed = False
    try:
        async with process:
            try:
                yield process
            finally:
                is_killed = process.exit_code is None
    finally:
        if is_killed:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(_LATE_SECONDS)


class Services:
    """The server of one instance. `main` is the service that serves its pages, at `port` on our loopback."""

    def __init__(self, engine: Engine, env: InstanceEnv, main: str, wait_for: Collection[str]) -> None:
        self.port = int(env.placeholders["port"])
        self._engine = engine
        self._env = env
        self._main = main
        self._wait_for = wait_for
        # The service whose log tells the most.
        self._blamed = main

    async def up(self, seconds: float) -> None:
        """Return once each service is healthy, or runs if it has no health check, or has exited with 0."""
        waiting, failure, said = "", None, ""
        async with _outlasted(self._compose("up", "--detach")) as process:
            with anyio.move_on_after(seconds):
                while True:
                    code, states = process.exit_code, await self._states()
                    if failure := self._failure(states):
                        break
                    if code:
                        failure, said = "`docker compose up` failed", process.output()
                        break
                    if not (waiting := self._waiting(states)) and code == 0:
                        return
                    await anyio.sleep(_POLL_SECONDS)
        failure = failure or f"after {seconds:g} seconds (app.start_seconds), {waiting or 'Compose was still at work'}"
        raise PlatformError(f"the app did not start: {failure}", said or await self.output())

    async def stop(self) -> list[str]:
        """Stop them cleanly. Returns the services that had already finished."""
        states = await self._states()
        async with self._compose("stop") as process:
            if await process.wait():
                raise PlatformError("the app did not start: `docker compose stop` failed", process.output())
        return sorted({name for name, _ in states} - {name for name, state in states if state["Status"] != "exited"})

    async def failure(self) -> str | None:
        try:
            states = await self._states()
        except EngineError as error:
            return str(error)
        if self._main not in dict(states):
            return f"the container of its service {self._main} is gone"
        return self._failure(states)

    async def output(self) -> str:
        """Both of its streams, and what its health check last said."""
        lines = []
        with anyio.move_on_after(_LOG_SECONDS), suppress(EngineError):
            async with self._compose("logs", "--no-color", f"--tail={_LOG_LINES}", self._blamed) as process:
                await process.wait()
                lines.append(process.output().rstrip())
            health = dict(await self._states()).get(self._blamed, {}).get("Health") or {}
            if checks := health.get("Log") if health.get("Status") != "healthy" else None:
                said = " ".join(last_lines(checks[-1]["Output"], 3).split())
                lines.append(f"Its health check exited with {checks[-1]['ExitCode']}: {said}".removesuffix(": "))
        return "\n".join(lines)

    def is_ours(self) -> bool:
        """The engine would not have started it if another process had the port."""
        return True

    def _compose(self, *arguments: str) -> ManagedProcess:
        return ManagedProcess([self._env.placeholders["compose"], "--ansi=never", *arguments], self._env.folder, {})

    async def _states(self) -> _States:
        states = []
        for container in await self._engine.containers(f"{_PROJECT}={self._env.placeholders['container']}"):
            if container["Labels"].get(_ONE_OFF) != "True" and (state := await self._engine.state(container["Id"])):
                states.append((container["Labels"][_SERVICE], state))
        return sorted(states, key=lambda pair: pair[0])

    def _failure(self, states: _States) -> str | None:
        for name, state in states:
            if state["Status"] in ("exited", "dead") and (state["ExitCode"] or name == self._main):
                self._blamed = name
                return f"its service {name} exited with {state['ExitCode']}"
            if state["Status"] == "running" and _health(state) == "unhealthy":
                self._blamed = name
                return f"its service {name} is unhealthy"
        return None

    def _waiting(self, states: _States) -> str:
        """For what. A container that has only been created is itself waiting for another."""
        for name, state in states:
            cause = None
            if state["Status"] == "restarting":
                cause = f"kept exiting with {state['ExitCode']}"
            elif state["Status"] == "running" and _health(state) == "starting":
                cause = "was not yet healthy"
            elif state["Status"] == "running" and name in self._wait_for:
                cause = "had not finished"
            if cause:
                self._blamed = name
                return f"its service {name} {cause}"
        self._blamed = self._main
        return ""


def _health(state: dict[str, Any]) -> str | None:
    status: str | None = (state.get("Health") or {}).get("Status")
    return status
