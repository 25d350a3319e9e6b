"""The flags that make up an experiment. `Experiment` holds their defaults and checks their values."""

from typing import Any

import click

from readproof.cli.options import FILE, F

_FLAGS: tuple[tuple[str, type, str, str], ...] = (
    ("--runs", str, "DIR", "The journal: one folder for each run.  [default: runs]"),
    ("--run-id", str, "ID", "Names the run. The same id resumes it.  [default: the time]"),
    ("--tasks", str, "A,B", "Tasks, or a family of them.  [default: mockmed]"),
    ("--repeats", int, "N", "Cases for each task, with seeds SEED, SEED+1, ...  [default: 1]"),
    ("--seed", int, "SEED", "The first seed.  [default: 0]"),
    ("--harness", str, "base|careful|DIR", "The agent's standing instructions.  [default: base]"),
    ("--agent", str, "scripted|noop", "Who drives the app.  [default: scripted]"),
    ("--slip", float, "RATE", "Share of rollouts in which the scripted agent errs.  [default: 0]"),
    ("--slip-seed", int, "N", "Draws other slips for the same cases.  [default: 0]"),
    ("--max-steps", int, "N", "Steps allowed in a rollout.  [default: 30]"),
    ("--max-seconds", float, "N", "Time allowed for a rollout.  [default: 300]"),
    ("--workers", int, "N", "Worker processes, each with a browser.  [default: one for two cores]"),
    ("--concurrency", int, "N", "Rollouts in flight over all workers.  [default: 6 for each]"),
    ("--sandbox", str, "process", "Where app copies run.  [default: process]"),
    ("--screenshots", str, "none|last|steps", "Which screens to keep as pictures.  [default: last]"),
    ("--chromium", str, "PATH", "The browser.  [default: $READPROOF_CHROMIUM, PATH, Playwright's cache]"),
)


def experiment_options(function: F) -> F:
    for flag, kind, metavar, text in reversed(_FLAGS):
        function = click.option(flag, type=kind, metavar=metavar, help=text)(function)
    return click.argument("file", metavar="[EXPERIMENT.toml]", required=False, type=FILE)(function)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed. Only those win over the experiment file."""
    return {name: value for name, value in flags.items() if value is not None}
