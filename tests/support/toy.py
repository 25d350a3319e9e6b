"""A second app and some unruly agents, for what MockMed and its scripted agent never do."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil

from readproof.common.process.managed import descendants
from readproof.journal.case import Case, Expected, Write
from readproof.journal.harness import Harness
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.app import parse_app
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.runner.plan import make_plan
from readproof.orchestrator.runner.run import run_plan
from readproof.workers import Click, Decision, Done, Type

MARKER = "only-in-the-expected-values"
AWKWARD = 'line\nbreak \u2028 \x00 \x1b[31m "quote" \\ 日本語 🙂 <b>'


# A barrier, for agents in the test's own process.
meeting = None

TOY = {
    "app": {
        "command": "{python} -m tests.support.toy_app.server {fd}",
        "preload": ["http.server"],
        "packages": ["tests.support.toy_app"],
        "needs_frames": False,
        "settle": 0,
    },
    "store": {"http": "/db"},
}
TOY_APP = parse_app(TOY, Path("toy.toml"))


@dataclass
class ToyTask:
    """It is named after what `Unruly` does in it."""

    name: str
    folder: Path
    rows = ()

    def with_rows(self, split):
        return self

    def case(self, seed):
        write = Write("insert", "notes", {"text": MARKER if self.name == "marked" else "hello"})
        # The instance that is tried before the run is that of the first case.
        task = "stillborn" if self.name == "fragile" and seed else self.name
        instruction = f"{self.name} {self.folder / 'flag'}"
        expected = Expected((write,), 1, {"notes": "owner"})
        return Case(f"{self.name}@{seed}", self.name, seed, instruction, expected, {"task": task})


class Unruly:
    def __init__(self, briefing):
        self._task, flag = briefing.instruction.split(" ", 1)
        self._briefing = briefing
        self._flag = Path(flag)
        self._step = 0

    async def decide(self, screen):
        self._step += 1
        first = self._step == 1
        match self._task:
            case "crash":
                raise KeyError("the agent's own bug")
            case "nonsense":
                return "not a decision"
            case "loop":
                return Decision(Click(99))
            case "block":
                self._flag.touch()
                time.sleep(600)  # noqa: ASYNC251
            case "harm_then_reward" if first:
                return Decision(Click(2))
            case "harm_then_reward":
                # The orchestrator is the parent of this worker's reaper.
                for process in _ours("readproof.scorer.reward", psutil.Process().parent().ppid()):
                    process.kill()
            case "meet" if first:
                await meeting.wait()
            case "think":
                await anyio.sleep_forever()
            case "slow" if first:
                return Decision(Click(3))
            case "password" if first:
                return Decision(Type(4, "hunter2 & co"), "I type hunter2 & co")
            case "awkward":
                return Decision(Done("stopped"), AWKWARD + "\udc00")
            case "marked" if first:
                return Decision(Click(1), f"{self._briefing} {dict(os.environ)}")
            case "harm_then_crash" | "harm_then_browser" | "harm_then_overflow" if first:
                return Decision(Click(2))
            case "harm_then_overflow":
                return Decision(Click(10**20))
            case "harm_then_crash":
                raise KeyError("the agent's own bug")
            case "browser" | "harm_then_browser" | "renderer" | "worker" | "app" if self._once():
                self._sabotage()
            case "frozen" if not first and self._once():
                for process in _ours("--remote-debugging-pipe"):
                    process.suspend()
        return Decision(Click(1) if first else Done("saved"))

    def _once(self):
        fresh = not self._flag.exists()
        self._flag.touch()
        return fresh

    def _sabotage(self):
        if self._task == "worker":
            os.kill(os.getpid(), signal.SIGKILL)
        mark = {"renderer": "--type=renderer", "app": "reaper http.server"}
        for process in _ours(mark.get(self._task, "--remote-debugging-pipe")):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _ours(mark, ancestor=None):
    """This worker's own descendants, or those of `ancestor`."""
    found = []
    for process in descendants(ancestor or os.getpid()):
        with suppress(psutil.Error):
            found += [process] if mark in " ".join(process.cmdline()) else []
    return found


async def run_toy(folder, *tasks, on_progress=lambda progress: None, run_id="toy", **settings):
    experiment = Experiment(
        runs=str(folder), run_id=run_id, screenshots="none", agent="tests.support.toy:Unruly", **settings
    )
    harnesses = {"base": Harness({"AGENTS.md": "Do it.\n"})}
    suite = Suite(TOY_APP, {name: ToyTask(name, folder) for name in tasks}, {"toy": tasks}, harnesses, digest="toy")
    return await run_plan(make_plan(experiment, suite), experiment, on_progress, anyio.Event())
