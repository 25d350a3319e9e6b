"""Flags that would have no effect. The keys of a file are not checked, since one file serves every command."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from readproof.cli.console.output import warn
from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import AGENTS, SETTINGS, Experiment, load_experiment

_MODEL_LIMITS = (
    "max_spend",
    "max_input_tokens",
    "max_output_tokens",
    "reasoning_effort",
    "call_timeout",
    "max_calls",
    "max_rollout_calls",
)
_PRIVACY = ("scrub", "scrubber", "send_unscrubbed")


class _Unused(NamedTuple):
    """Settings that have no effect, and why. They are `harmless` if the result is still the one that was asked for."""

    names: tuple[str, ...]
    cause: str
    harmless: bool = False


def check_flags(command: str, file: Path | None, typed: dict[str, Any]) -> None:
    """Refuse a flag that cannot be obeyed, and warn of one that only has nothing to act on."""
    experiment = load_experiment(file, **typed)
    # The command that started a run must be able to finish it.
    resumes = bool(experiment.run_id) and os.path.isdir(f"{experiment.runs}/{experiment.run_id}")  # noqa: PTH112
    found = [*_by_settings(command, experiment), *_by_suite(command, experiment, typed)]
    for names, cause, harmless in sorted(found, key=lambda unused: unused.harmless):
        if flags := [SETTINGS[name].flag for name in names if typed.get(name, False) is not False]:
            message = f"{' and '.join(flags)} {'has' if len(flags) == 1 else 'have'} no effect, since {cause}"
            if not harmless and not resumes:
                raise InputError(message)
            warn(message)


def _by_settings(command: str, experiment: Experiment) -> Iterator[_Unused]:
    if not experiment.model and experiment.agent != "model":
        yield _Unused(("price", "base_url", "limit_field"), "there is no --model; name one, or leave that out")
    if not (experiment.model or experiment.proposer_model or "model" in (experiment.agent, experiment.proposer)):
        yield _Unused(
            ("proposer_price", "proposer_base_url"), "there is no --proposer-model; name one, or leave that out"
        )
        yield _Unused((*_MODEL_LIMITS, *_PRIVACY, "proposer_output_tokens"), "no model is called", harmless=True)
    if command == "run" and experiment.cases and experiment.repeats > 1:
        yield _Unused(("repeats",), f"cases is {experiment.cases}, which fixes the number of cases; give only one")
    if command == "search":
        yield _Unused(("cases",), "a search sets its own number of cases; use --repeats and --held-out")
    if command == "search" and experiment.rows != "training":
        yield _Unused(("rows",), "a search explores on training rows and confirms on held-out ones; leave it out")
    if not experiment.proposer_command:
        yield _Unused(("proposer_timeout",), "there is no --proposer-command", harmless=True)
    if experiment.executor == "local":
        yield _Unused(("ray_address",), "the executor is local; give --executor ray, or leave it out")
    if not experiment.slip:
        yield _Unused(("slip_seed",), "there is no --slip", harmless=True)


def _by_suite(command: str, experiment: Experiment, typed: dict[str, Any]) -> Iterator[_Unused]:
    if typed.keys().isdisjoint({"sandbox", "rows", "harness", "agent_folder"}):
        return
    from readproof.orchestrator.config.agents import agent_name
    from readproof.orchestrator.config.suite import load_suite

    suite = load_suite(experiment)
    if suite.app.image and experiment.sandbox == "process":
        yield _Unused(
            ("sandbox",), "app.image always runs in a container; leave it out, or give the app a command alone"
        )
    if suite.app.compose and experiment.sandbox == "process":
        yield _Unused(("sandbox",), "app.compose always runs in containers; leave it out")
    if suite.app.staging and experiment.sandbox == "process":
        yield _Unused(("sandbox",), "app.url names a server that is running already; leave it out")
    if command == "run" and experiment.rows != "all" and not suite.has_rows:
        yield _Unused(("rows",), "these tasks have no rows; for other cases, give another --seed")
    agent = agent_name(experiment, suite)
    if agent in AGENTS and agent != "command":
        yield _Unused(("agent_folder",), f"the {agent} agent is readproof's own", harmless=True)
    if agent in ("replay", "noop") and "harness" in typed:
        # A harness that cannot be read is an error all the same, and that is said first.
        suite.harness(experiment.harness)
        yield _Unused(("harness",), f"the {agent} agent reads no instructions", harmless=True)
