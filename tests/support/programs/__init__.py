"""Agents that are programs, and a way to run one once."""

import json
from pathlib import Path

from testkit.command import in_process, read_jsonl, verdicts

PROGRAMS = Path(__file__).parent


class Rollout:
    """The one rollout of a run of `command` on a task of MockMed, or of an experiment file among the flags."""

    def __init__(self, runs, command, *flags, task="mockmed/plain"):
        self.command = ("run", f"--runs={runs}", "--run-id=r", f"--tasks={task}", f"--agent-command={command}")
        self.done = in_process(*self.command, *flags)
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        self.run = runs / "r"
        (self.verdict,) = verdicts(self.run)
        (self.folder,) = self.run.glob("rollouts/*/1")
        self.steps = read_jsonl(self.folder / "steps.jsonl")
        self.log = (self.folder / "agent.log").read_text()

    @property
    def printed(self):
        return [json.loads(line) for line in self.log.splitlines() if line.startswith("{")]
