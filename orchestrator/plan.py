"""From an experiment to the cases of a run. Bad input is found here, before anything starts."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain
from pathlib import Path

from readproof.mockmed.tasks import HARNESSES
from readproof.orchestrator.experiment import BUNDLED_HARNESSES, Experiment
from readproof.orchestrator.suite import Suite, select_tasks
from readproof.scorer.digests import canonical, digest_lines
from readproof.scorer.errors import InputError
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.harness import Harness
from readproof.scorer.journal.meta import FORMAT, AgentSettings, Limits, Meta, Settings, Target
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.outcomes import REWARDS
from readproof.workers.protocol import Screenshots

MAX_CASES = 1_000_000

AGENTS = {
    "scripted": "readproof.mockmed.scripted:ScriptedGuiAgent",
    "noop": "readproof.workers.agents.noop:NoopAgent",
}


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    meta: Meta
    suite: Suite
    harness: Harness
    agent: str
    screenshots: Screenshots

    def cases(self) -> Iterator[Case]:
        return _cases(self.suite, self.meta.settings)


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def make_plan(experiment: Experiment, suite: Suite) -> Plan:
    run_id = new_run_id() if experiment.run_id is None else experiment.run_id
    folder = RunFolder.named(Path(experiment.runs), run_id)
    bundled = experiment.harness in BUNDLED_HARNESSES
    harness = Harness.read(HARNESSES / experiment.harness if bundled else Path(experiment.harness))
    settings = Settings(
        tasks=select_tasks(suite, experiment.tasks),
        seed=experiment.seed,
        repeats=experiment.repeats,
        app=suite.digest(),
        harness=harness.digest,
        agent=_agent(experiment),
        limits=Limits(experiment.max_steps, experiment.max_seconds),
    )
    count = len(settings.tasks) * settings.repeats
    if count > MAX_CASES:
        raise InputError(f"that is {count:,} cases, and a run holds at most {MAX_CASES:,}; lower --repeats")
    corpus = digest_lines(chain([settings.app.encode()], map(canonical, _cases(suite, settings))))
    meta = Meta(
        readproof_format=FORMAT,
        readproof_version=version("readproof"),
        run_id=run_id,
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
        corpus_version=corpus[:16],
        cases=count,
        target=Target(harness.digest[:12], experiment.harness),
        settings=settings,
        rewards={outcome.value: reward for outcome, reward in REWARDS.items()},
    )
    return Plan(folder, meta, suite, harness, AGENTS[experiment.agent], experiment.screenshots)


def _cases(suite: Suite, settings: Settings) -> Iterator[Case]:
    """Every task once before any is repeated, so that an early end leaves the tasks evenly sampled."""
    for seed in range(settings.seed, settings.seed + settings.repeats):
        for task in settings.tasks:
            yield suite.case(task, seed)


def _agent(experiment: Experiment) -> AgentSettings:
    if not experiment.slip:
        return AgentSettings(experiment.agent)
    if experiment.agent != "scripted":
        raise InputError("--slip works only with --agent scripted")
    return AgentSettings("scripted", {"slip": experiment.slip, "slip_seed": experiment.slip_seed})
