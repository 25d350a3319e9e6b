"""A second app and some unruly agents, for what MockMed and its scripted agent never do."""

import os
import signal
import time
from pathlib import Path

import anyio
import psutil

from readproof.journal.case import Case, Expected, Write
from readproof.journal.steps import Click, Done, Type
from readproof.mockmed.tasks import MockMed
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.plan import make_plan
from readproof.orchestrator.runner.run import run_plan
from readproof.workers.agents.base import Decision
from readproof.workers.sandbox.app import ForkedApp

MARKER = "only-in-the-expected-values"
AWKWARD = 'line\nbreak \u2028 \x00 \x1b[31m "quote" \\ 日本語 🙂 <b>'


class Toy(MockMed):
    """Each task is named after what `Unruly` does in it."""

    app = ForkedApp("tests.support.toy_app.server:serve", "/", "/db")

    def __init__(self, tasks, flag):
        self._tasks = tuple(tasks)
        self._flag = flag

    def families(self):
        return {"toy": self._tasks}

    def digest(self):
        return "toy"

    def case(self, task, seed):
        write = Write("insert", "notes", {"text": MARKER if task == "marked" else "hello"})
        expected = Expected((write,), 1, {"notes": "owner"})
        return Case(f"{task}@{seed}", task, seed, f"{task} {self._flag}", expected, {"task": task, "delay": 4})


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
                for process in psutil.Process().parent().children():
                    if "readproof.scorer.reward" in process.cmdline():
                        process.kill()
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
            case "harm_then_crash" | "harm_then_browser" if first:
                return Decision(Click(2))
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
        mark = {"renderer": "--type=renderer", "app": "forkserver"}
        for process in _ours(mark.get(self._task, "--remote-debugging-pipe")):
            process.kill()


def _ours(mark):
    """This worker's own descendants."""
    family = psutil.Process().children(recursive=True)
    return [p for p in family if p.status() != psutil.STATUS_ZOMBIE and mark in " ".join(p.cmdline())]


async def run_toy(folder, *tasks, on_progress=lambda progress: None, run_id="toy", **settings):
    experiment = Experiment(
        runs=str(folder), run_id=run_id, screenshots="none", agent="tests.support.toy:Unruly", **settings
    )
    return await run_plan(make_plan(experiment, Toy(tasks, folder / "flag")), experiment, on_progress, anyio.Event())
