"""From an experiment to the cases of a run. Bad input is found here, before anything starts."""

import logging
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import chain, count
from pathlib import Path

from msgspec import json, structs

from readproof.common.digests import canonical, digest_lines
from readproof.common.errors import InputError
from readproof.common.files import require_utf8_path
from readproof.journal.case import Case, Sensitive
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import DESKTOP_SURFACES, FORMAT, Limits, Meta, Settings, Target
from readproof.journal.outcomes import REWARDS
from readproof.orchestrator.config.agents import AgentPlan, plan_agent
from readproof.orchestrator.config.app import app_digest
from readproof.orchestrator.config.browser import has_display
from readproof.orchestrator.config.compose import with_project
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.harness import enforced_parts, idle_guards
from readproof.orchestrator.config.models import agent_model, with_output_limit
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.pool.executors.containers import local_image_id
from readproof.workers.drivers.browser.spec import BrowserSpec
from readproof.workers.protocol import Enforced, Screenshots

MAX_CASES = 1_000_000


@dataclass(frozen=True)
class Plan:
    """Everything that one run is to do, checked: its folder, cases, harness, agent and model."""

    folder: RunFolder
    meta: Meta
    suite: Suite
    harness: Harness
    agent: AgentPlan
    screenshots: Screenshots
    model: Model | None
    enforced: Enforced = Enforced()  # noqa: RUF009 - it is frozen

    @property
    def address(self) -> str:
        """How the reward worker knows this run."""
        return str(self.folder.path.absolute())

    def cases(self) -> Iterator[Case]:
        return cases_of(self.suite, self.meta.settings)

    def attempt_after(self, case: Case, graded: int) -> int:
        """An interrupted attempt has a folder but no verdict. It keeps its number and its steps."""
        return next(n for n in count(graded + 1) if not self.folder.rollout(case.case_id, n).path.exists())


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def make_plan(
    experiment: Experiment,
    suite: Suite,
    harness: Harness | None = None,
    *,
    counts: dict[str, int] | None = None,
    search: str | None = None,
    agent: AgentPlan | None = None,
) -> Plan:
    """If `harness` is given, the experiment's is only a name for it. `counts` and `agent` override its own."""
    for path in filter(None, (experiment.runs, experiment.file)):
        require_utf8_path(Path(path).absolute())
    run_id = new_run_id() if experiment.run_id is None else experiment.run_id
    folder = RunFolder.named(Path(experiment.runs), run_id)
    harness = harness or suite.harness(experiment.harness)
    tasks = suite.select(experiment.tasks)
    suite, app = identified(suite)
    if experiment.sandbox == "docker" and not (suite.app.image or suite.app.packages or suite.app.compose):
        raise InputError("--sandbox docker needs app.image or app.packages; without them, use --sandbox process")
    if experiment.surface in DESKTOP_SURFACES and suite.app.client is None:
        raise InputError(f"--surface {experiment.surface} needs app.client, the command of the app's desktop program")
    if experiment.surface in DESKTOP_SURFACES and (unshown := suite.browser_only.intersection(tasks)):
        raise InputError(f"the app's desktop program cannot show task {min(unshown)}; use --surface dom or pixels")
    if experiment.keep_failed and suite.app.staging:
        raise InputError("--keep-failed keeps instances that readproof starts, and app.url names a running server")
    _check_browser(experiment, suite)
    experiment = with_output_limit(experiment)
    agent = agent or plan_agent(experiment, suite, tasks)
    model = agent_model(experiment) if agent.calls_model else None
    suite = suite.with_rows(experiment.rows)
    counts = counts or {task: experiment.cases or experiment.repeats * suite.rows(task) for task in tasks}
    if (total := sum(counts.values())) > MAX_CASES:
        raise InputError(f"that is {total:,} cases, and a run holds at most {MAX_CASES:,}; lower --repeats")
    settings = Settings(
        tasks=tasks,
        seed=experiment.seed,
        repeats=(most := max(counts.values())),
        app=app,
        harness=harness.digest,
        agent=agent.settings,
        limits=Limits(experiment.max_steps, experiment.max_seconds),
        counts={task: cases for task, cases in counts.items() if cases != most},
        surface=experiment.surface,
        browser=json.decode(json.encode(structs.replace(suite.browser, allow=()))),
        rows=experiment.rows if suite.has_rows else "all",
    )
    meta = Meta(
        readproof_format=FORMAT,
        readproof_version=version("readproof"),
        run_id=run_id,
        created_at=now(),
        corpus_version=corpus_version(suite, settings),
        cases=total,
        target=Target(harness.digest[:12], experiment.harness),
        settings=settings,
        rewards={outcome.value: reward for outcome, reward in REWARDS.items()},
        send_unscrubbed=experiment.send_unscrubbed if model else None,
        experiment=suite.file,
        search=search,
        agent_folder=experiment.agent_folder,
    )
    if (
        model
        and experiment.scrub
        and not experiment.scrubber
        and not any(c.sensitive != Sensitive() for c in cases_of(suite, settings))
    ):
        raise InputError("--scrub hides the values that [sensitive] declares, and the experiment declares none")
    enforced = enforced_parts(harness)
    if enforced.guards.guards and not search:
        for idle in idle_guards(enforced.guards, [suite.case(task, experiment.seed).instruction for task in tasks]):
            logging.getLogger("readproof").warning("%s.", idle)
    return Plan(folder, meta, suite, harness, agent, experiment.screenshots, model, enforced)


def _check_browser(experiment: Experiment, suite: Suite) -> None:
    looks = structs.replace(suite.browser, allow=())
    asked = {"--headed": experiment.headed, "--trace": experiment.trace, "[browser]": looks != BrowserSpec()}
    if experiment.surface in DESKTOP_SURFACES and (name := next(filter(asked.get, asked), None)):
        raise InputError(f"{name} is for a browser, and --surface {experiment.surface} has none")
    if experiment.trace and suite.rules.secrets:
        names = ", ".join(suite.rules.secrets)
        raise InputError(f"--trace would save the secrets ({names}), which cannot be masked in a trace; drop --trace")
    if experiment.headed and not has_display():
        raise InputError("--headed needs a screen, and DISPLAY is not set; use --trace or --screenshots steps instead")


def identified(suite: Suite) -> tuple[Suite, str]:
    """The suite with its app's digest, its Compose project read, and its image named by id, whatever the tag does."""
    if suite.digest:
        return suite, suite.digest
    app = suite.app
    if app.image:
        app = structs.replace(app, image=structs.replace(app.image, name=local_image_id(app.image.name)))
    if app.compose:
        app = with_project(app, suite.rules.secrets)
    digest = app_digest(app, suite.written_app)
    return replace(suite, app=app, digest=digest), digest


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def corpus_version(suite: Suite, settings: Settings) -> str:
    return digest_lines(chain([settings.app.encode()], map(canonical, cases_of(suite, settings))))[:16]


def cases_of(suite: Suite, settings: Settings) -> Iterator[Case]:
    """Every task once before any is repeated, so that an early end leaves the tasks evenly sampled.

    A run that plans no cases is identified, and checked, by each row of each task once.
    """
    if not settings.repeats:
        rows = {task: suite.rows(task) for task in settings.tasks}
        settings = structs.replace(settings, repeats=max(rows.values()), counts=rows)
    for number in range(settings.repeats):
        for task in settings.tasks:
            if number < settings.cases_of(task):
                yield suite.case(task, settings.seed + number)
