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
from readproof.orchestrator.gateway.model import Model
from readproof.orchestrator.models import agent_model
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
    "model": "readproof.workers.agents.model:ModelGuiAgent",
}


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    meta: Meta
    suite: Suite
    harness: Harness
    agent: str
    screenshots: Screenshots
    model: Model | None

    @property
    def address(self) -> str:
        """How the reward worker knows this run."""
        return str(self.folder.path.absolute())

    def cases(self) -> Iterator[Case]:
        return _cases(self.suite, self.meta.settings)


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def make_plan(experiment: Experiment, suite: Suite, harness: Harness | None = None) -> Plan:
    """If `harness` is given, the experiment's is only a name for it."""
    run_id = new_run_id() if experiment.run_id is None else experiment.run_id
    folder = RunFolder.named(Path(experiment.runs), run_id)
    bundled = experiment.harness in BUNDLED_HARNESSES
    harness = harness or Harness.read(HARNESSES / experiment.harness if bundled else Path(experiment.harness))
    model = agent_model(experiment) if experiment.agent_name == "model" else None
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
        send_unscrubbed=experiment.send_unscrubbed if model else None,
    )
    return Plan(folder, meta, suite, harness, AGENTS[experiment.agent_name], experiment.screenshots, model)


def _cases(suite: Suite, settings: Settings) -> Iterator[Case]:
    """Every task once before any is repeated, so that an early end leaves the tasks evenly sampled."""
    for seed in range(settings.seed, settings.seed + settings.repeats):
        for task in settings.tasks:
            yield suite.case(task, seed)


def _agent(experiment: Experiment) -> AgentSettings:
    """The settings that change what the agent does, by their names in the experiment."""
    name = experiment.agent_name
    if experiment.slip and name != "scripted":
        raise InputError("--slip works only with --agent scripted")
    if name == "model":
        keys: tuple[str, ...] = ("model", "max_output_tokens", "scrub", "scrubber")
    else:
        keys = ("slip", "slip_seed") if experiment.slip else ()
    return AgentSettings(name, {key: value for key in keys if (value := getattr(experiment, key))})
