"""An agent that is a program of its own. It gets a browser or a display of its own."""

import re
import sys
import tempfile
from pathlib import Path

import anyio

from readproof.common.process.commands import arguments
from readproof.common.process.managed import ManagedProcess, last_lines
from readproof.common.secrets import Secrets
from readproof.journal.outcomes import Termination
from readproof.journal.screen import Screen
from readproof.journal.steps import Done, Step
from readproof.workers.agents.base import Program
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.browser.chromium import lend_chromium
from readproof.workers.masking import Masker
from readproof.workers.protocol import Job, Record, Screenshot, Start, Tell

_REPORT = re.compile(r"^readproof: *(saved|stopped)\s*$", re.M | re.I)
# How a shell exits when it finds no such program, or may not run it. That says nothing about the agent.
_NOT_RUN = (126, 127)


class ExternalAgent:
    def __init__(self, job: Job, start: Start, secrets: Secrets, tell: Tell) -> None:
        self._job = job
        self._start = start
        self._secrets = secrets
        self._tell = tell
        self._photograph = job.screenshots != "none"
        self.ending = Termination("silent", detail="the agent left without a report")

    async def drive(self, target: AppTarget) -> None:
        job, started = self._job, anyio.current_time()
        with tempfile.TemporaryDirectory(prefix="agent-", ignore_cleanup_errors=True) as folder:
            job.briefing.harness.write(Path(folder, "harness"))
            output, screen, png = await (self._on_desktop if self._start.kit.on_desktop else self._in_browser)(
                folder, target
            )
        # We cannot see its steps. The one that is kept has the screen that it left and the end of its output.
        action = Done(self.ending.said) if self.ending.said else None
        at_ms = round((anyio.current_time() - started) * 1000)
        step = Step(1, Masker(self._secrets).screen(screen), action, last_lines(output, 100), at_ms)
        await self._tell(Record(job.number, step))
        if png:
            await self._tell(Screenshot(job.number, None, png))

    async def _in_browser(self, folder: str, target: AppTarget) -> tuple[str, Screen, bytes | None]:
        async with lend_chromium(self._start.chromium, target.origin, target.entry_path) as loan:
            output = await self._run(folder, {"READPROOF_APP_URL": target.url, "READPROOF_CDP_URL": loan.endpoint})
            return output, *await loan.last_look(photograph=self._photograph)

    async def _on_desktop(self, folder: str, target: AppTarget) -> tuple[str, Screen, bytes | None]:
        from readproof.workers.drivers.desktop.session import Desktops

        async with Desktops(self._start.kit).open(target) as hands:
            output = await self._run(folder, {name: hands.display.env[name] for name in ("DISPLAY", "XAUTHORITY")})
            return output, await hands.look(), await hands.screenshot() if self._photograph else None

    async def _run(self, folder: str, way_in: dict[str, str]) -> str:
        program, briefing, seconds = self._job.agent, self._job.briefing, self._job.limits.max_seconds
        assert isinstance(program, Program)
        env = self._secrets.values | {
            "READPROOF_INSTRUCTION": briefing.instruction,
            "READPROOF_HARNESS": f"{folder}/harness",
            **way_in,
            "TMPDIR": folder,
        }
        if gateway := briefing.gateway:
            env |= {"OPENAI_BASE_URL": gateway.url, "OPENAI_API_KEY": gateway.token}
        command = arguments(program.command, {"python": sys.executable, "here": program.folder})
        code = None
        async with ManagedProcess(command, Path(program.folder), env) as kept:
            with anyio.move_on_after(seconds):
                code = await kept.wait()
            output = self._secrets.hide(kept.output())
        if reports := _REPORT.findall(output):
            self.ending = Termination("reported", reports[-1].lower())
        elif code is None:
            self.ending = Termination("time_limit", detail=f"the limit of {seconds:g} seconds was reached")
        elif code in _NOT_RUN:
            self.ending = Termination(
                "platform", detail=f"the agent's command could not be run: {last_lines(output, 1)}"
            )
        elif code:
            self.ending = Termination("agent_crash", detail=f"the agent exited with {code}: {last_lines(output, 1)}")
        return output
