"""One rollout of an agent that is a program: what it is given, how it is followed, and how it ends."""

import importlib
import secrets
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from readproof.common.concurrency import task_group
from readproof.common.errors import last_lines
from readproof.common.process.commands import arguments
from readproof.common.process.managed import ManagedProcess
from readproof.common.process.ports import HOST
from readproof.journal.outcomes import AgentReport, Termination
from readproof.workers.agents.base import NO_REPORT, REPORT_REFUSED, Briefing, Program
from readproof.workers.confinement.place import Place
from readproof.workers.context import WorkerContext
from readproof.workers.drivers.base import AppTarget, Driver
from readproof.workers.drivers.browser.cdp import CdpBrowser
from readproof.workers.episode import Episode
from readproof.workers.episode_tools import EpisodeTools
from readproof.workers.programs.folder import WorkingFolder
from readproof.workers.programs.output import Output
from readproof.workers.programs.relay import relay_calls
from readproof.workers.programs.variables import TELEMETRY_OFF, gateway_variables
from readproof.workers.trail import Trail

# How long a program may go on after a tool call has ended its episode. Many ask the model for a last word.
EXIT_SECONDS = 10
# How a shell exits when it finds no such program, or may not run it. That says nothing about the agent.
_NOT_RUN = (126, 127)


class ExternalAgent:
    """A program that acts through our MCP server, or drives the browser or display by itself.

    It runs in the same place as that browser or display.
    """

    _place: Place
    _driver: Driver
    _mcp: socket.socket
    _gateway: socket.socket

    def __init__(self, program: Program, briefing: Briefing, context: WorkerContext) -> None:
        self._program = program
        self._briefing = briefing
        self._context = context
        # Unconfined, another rollout's program could find the port.
        self._mcp_path = f"/{secrets.token_hex(8)}/mcp"

    @asynccontextmanager
    async def surface(self, target: AppTarget) -> AsyncIterator[Driver]:
        with socket.create_server((HOST, 0)) as self._mcp, socket.create_server((HOST, 0)) as self._gateway:
            ours = filter(None, (target.direct_origin, target.proxy, _origin(self._mcp), _origin(self._gateway)))
            async with (
                self._context.open_place(*ours) as self._place,
                self._context.external_surface(replace(target, place=self._place)) as self._driver,
            ):
                yield self._driver

    async def run(self, episode: Episode) -> Termination:
        here, harness = self._program.folder, self._briefing.harness
        command = arguments(self._program.command, {"python": sys.executable, "here": here})
        with self._place.temporary_folder("agent-") as own, tempfile.TemporaryFile() as printed:
            harness.write(Path(own, "harness"))
            folder, output = WorkingFolder(Path(own, "work"), Path(here), harness), Output(printed)
            await anyio.to_thread.run_sync(folder.make)
            env, trail = self._variables(own), Trail(episode, output)
            episode.mask.note_credentials(env.items())
            if isinstance(self._driver, CdpBrowser):
                self._driver.watch_addresses(episode.traffic.note_address)
            await trail.start()
            try:
                async with self._place.start(command, folder.path, env, output.descriptors) as process:
                    code = await self._follow(process, episode, trail)
            finally:
                episode.log = output.log()
            episode.log += await folder.keep_new_files(self._place)

            if episode.termination:
                return episode.termination
            # Masked before it is cut, which could leave half of a secret.
            log = episode.mask.text(episode.log)
            await trail.end(last_lines(log, 100))
            if output.report() and not trail.reported:
                return REPORT_REFUSED
            return _termination(trail.reported, code, log) or episode.timed_out

    async def _follow(self, process: ManagedProcess, episode: Episode, trail: Trail) -> int | None:
        """Serve the program until it exits or its time is up. Returns its exit code, if it has one by then."""
        tools = EpisodeTools(episode, trail, partial(self._take_over, episode), self._briefing)
        running = anyio.CancelScope(deadline=episode.deadline)

        async def let_it_exit() -> None:
            await tools.ended.wait()
            running.deadline = anyio.current_time() + (0 if episode.fault else EXIT_SECONDS)

        async with task_group() as tasks:
            tasks.start_soon(let_it_exit)
            tasks.start_soon(trail.follow)
            tasks.start_soon(self._serve_tools, tools)
            if gateway := self._briefing.gateway:
                tasks.start_soon(relay_calls, self._gateway, gateway.url, trail.before_call, trail.note_refusal)
            with running:
                await process.wait()
            code, tools.closed = process.exit_code, True
            await process.stop()
            async with trail.turn:
                tasks.cancel_scope.cancel()
        # The time limit may have hidden that a page hung. From here on it is no fault if the program closed it.
        driver, episode.driver = episode.driver, self._driver
        await driver.check_alive()
        return code

    async def _serve_tools(self, tools: EpisodeTools) -> None:
        await anyio.wait_readable(self._mcp)
        server = await anyio.to_thread.run_sync(importlib.import_module, "readproof.workers.programs.server")
        await server.serve(tools.offered(), tools.call, self._mcp, self._mcp_path)

    async def _take_over(self, episode: Episode) -> None:
        driver = await self._driver.take_over() if isinstance(self._driver, CdpBrowser) else self._driver
        episode.driver = self._context.present(driver)

    def _variables(self, own: str) -> dict[str, str]:
        briefing, gateway = self._briefing, self._briefing.gateway
        is_strict = self._context.confinement.mode == "strict"
        return {
            **TELEMETRY_OFF,
            # The home folder is then read-only, and many frameworks write there as they start.
            **({"XDG_CONFIG_HOME": own, "XDG_STATE_HOME": own} if is_strict else {}),
            **self._context.secrets.values,
            **briefing.options.get("variables", {}),
            **(gateway_variables(_origin(self._gateway), gateway.token, briefing.options["model"]) if gateway else {}),
            **self._driver.env,
            "READPROOF_INSTRUCTION": briefing.instruction,
            "READPROOF_HARNESS": f"{own}/harness",
            "READPROOF_MCP_URL": _origin(self._mcp) + self._mcp_path,
            "TMPDIR": own,
        }


def _origin(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


def _termination(report: AgentReport | None, code: int | None, log: str) -> Termination | None:
    """None if it neither reported nor exited."""
    if report:
        return Termination("reported", report)
    if code in _NOT_RUN:
        return Termination("platform", detail=f"the agent's command could not be run: {last_lines(log)}")
    if code:
        return Termination("agent_crash", detail=f"the agent exited with {code}: {last_lines(log)}")
    return NO_REPORT if code == 0 else None
