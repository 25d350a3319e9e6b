"""The client of an episode for an agent that is a program of its own."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

import anyio

from readproof.common.errors import last_lines
from readproof.common.process.commands import arguments
from readproof.common.secrets import Secrets
from readproof.journal.outcomes import Termination
from readproof.journal.steps import Done
from readproof.workers.agents.base import NO_REPORT, Briefing, Decision, Program
from readproof.workers.confinement.place import Place
from readproof.workers.episode import Episode

_REPORT = re.compile(r"^readproof: *(saved|stopped)\s*$", re.M | re.I)
# How a shell exits when it finds no such program, or may not run it. That says nothing about the agent.
_NOT_RUN = (126, 127)


class ExternalAgent:
    """A program that drives the episode's browser or display by itself, and reports on its standard output."""

    def __init__(self, program: Program, briefing: Briefing, secrets: Secrets) -> None:
        self._program = program
        self._briefing = briefing
        self._secrets = secrets

    async def run(self, episode: Episode, place: Place) -> Termination:
        code, here = None, self._program.folder
        command = arguments(self._program.command, {"python": sys.executable, "here": here})
        with place.temporary_folder("agent-") as folder:
            self._briefing.harness.write(Path(folder, "harness"))
            async with place.start(command, Path(here), self._env(folder, episode.driver.env)) as process:
                with anyio.CancelScope(deadline=episode.deadline):
                    code = await process.wait()
                output = self._secrets.hide(process.output())

        termination = _termination(code, output) or episode.timed_out
        # We cannot see its steps. The one that is saved has the screen that it left and the end of its output.
        await episode.observe()
        await episode.step(Decision(Done(termination.said) if termination.said else None, last_lines(output, 100)))
        return termination

    def _env(self, folder: str, driver_env: Mapping[str, str]) -> dict[str, str]:
        env = self._secrets.values | {
            "READPROOF_INSTRUCTION": self._briefing.instruction,
            "READPROOF_HARNESS": f"{folder}/harness",
            "TMPDIR": folder,
            **driver_env,
        }
        if gateway := self._briefing.gateway:
            env |= {"OPENAI_BASE_URL": gateway.url, "OPENAI_API_KEY": gateway.token}
        return env


def _termination(code: int | None, output: str) -> Termination | None:
    """None if it neither reported nor exited."""
    if reports := _REPORT.findall(output):
        return Termination("reported", reports[-1].lower())
    if code in _NOT_RUN:
        return Termination("platform", detail=f"the agent's command could not be run: {last_lines(output)}")
    if code:
        return Termination("agent_crash", detail=f"the agent exited with {code}: {last_lines(output)}")
    return NO_REPORT if code == 0 else None
