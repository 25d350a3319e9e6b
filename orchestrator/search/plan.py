"""From an experiment to a search that can start: its settings checked, and its folder taken."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError
from readproof.common.files import read_json, save
from readproof.journal.lock import locked
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.models import gateway_spec, proposer_model
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.runner.claim import refuse_changes, require_ledger
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.search.output.folder import SearchFolder, SearchSetup
from readproof.orchestrator.search.propose.library import read_lessons
from readproof.orchestrator.search.shares import exploring_rollouts
from readproof.scorer.analysis.gate import GateThresholds
from readproof.scorer.analysis.stats import fewest_to_show

MAX_ID = 80
# Training seeds count up from --seed and stay far below this distance.
_HELD_OUT_GAP = 10**7


@dataclass(frozen=True)
class SearchPlan:
    """`experiment` has its defaults filled in. `base` is the plan of a run under the base harness."""

    experiment: Experiment
    base: Plan
    model: Model | None
    metering: GatewaySpec | None
    exploring_rollouts: float

    @property
    def id(self) -> str:
        return self.base.meta.run_id

    @property
    def folder(self) -> SearchFolder:
        return SearchFolder(self.base.folder.path)

    @property
    def settings(self) -> dict[str, Any]:
        """All that a resume must leave as it was."""
        keys = ("mode", "k", "rounds", "evidence", "proposer", "select", "as_published", "held_out", "evidence_size")
        own = {key: getattr(self.experiment, key) for key in keys}
        own |= {"max_rollouts": self.experiment.max_rollouts} if self.experiment.max_rollouts else {}
        model = {"proposer_model": self.model.name} if self.model else {}
        settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.base.meta.settings))
        rules = {"corpus": self.base.meta.corpus_version} if self.base.meta.experiment else {}
        return settings | own | model | rules

    @property
    def warnings(self) -> list[str]:
        """What will weaken its conclusion, and is best said before any money is spent."""
        tasks, held_out = self.base.meta.settings.tasks, self.experiment.held_out
        fewest, found = fewest_to_show(GateThresholds().alpha / 2), []
        if held_out and held_out * len(tasks) < fewest and not self.experiment.as_published:
            found.append(f"--held-out gives fewer than {fewest} cases, which can confirm no winner")
        if repeated := ", ".join(task for task in tasks if not self.base.suite.holds_out(task)):
            found.append(f"no rows are held out for {repeated}, whose held-out cases repeat the training ones")
        return found


def plan_search(experiment: Experiment, *, needs_model: bool = False, proposes: bool = True) -> SearchPlan:
    experiment = checked(experiment)
    has_model = bool(experiment.proposer_model or experiment.model)
    published = experiment.as_published
    experiment = replace(
        experiment,
        proposer=experiment.proposer or ("model" if has_model else "scripted"),
        select=experiment.select or ("model" if published and has_model else "reward"),
        evidence=experiment.evidence or ("screen" if published else "readback"),
        rounds=experiment.rounds or (1 if published else 3),
    )
    if published and (experiment.rounds != 1 or experiment.repeats != 1):
        raise InputError("--as-published is one round of one rollout for each candidate; drop --rounds and --repeats")
    base = make_plan(replace(experiment, rows="training"), load_suite(experiment))
    if experiment.proposer == "scripted" and base.meta.experiment and proposes:
        raise InputError("the scripted proposer knows only MockMed; give --model or --proposer-model")
    if len(base.meta.run_id) > MAX_ID:
        raise InputError(f"a search's id can have {MAX_ID} characters, since its runs are named after it")
    model = proposer_model(experiment) if needs_model or "model" in (experiment.proposer, experiment.select) else None
    models = [found for found in (base.model, model) if found]
    if has_model and not models:
        raise InputError("nothing would call the model; drop it, or use --agent, --proposer or --select model")
    metering = gateway_spec(experiment, *models) if models else None
    return SearchPlan(experiment, base, model, metering, exploring_rollouts(experiment, len(base.meta.settings.tasks)))


def earlier_setup(plan: SearchPlan) -> SearchSetup | None:
    """That of the search which this plan resumes. Raises if it can neither resume one nor start."""
    folder = plan.folder
    if not folder.setup.exists():
        if taken := [*[folder.path] * any(folder.path.glob("[!.]*")), *folder.path.parent.glob(f"{plan.id}-base")]:
            raise InputError(f"{taken[0]} is in the way of a new search; choose another --run-id")
        return None
    setup = read_json(folder.setup, SearchSetup)
    refuse_changes(f"search {plan.id!r}", setup.settings, plan.settings)
    if plan.metering and folder.runs.exists():
        require_ledger(folder.ledger)
    return setup


@contextmanager
def claim_search(plan: SearchPlan) -> Iterator[SearchSetup]:
    folder = plan.folder
    lessons = read_lessons(folder.library, str(plan.experiment.evidence), str(plan.experiment.proposer))
    with locked(folder.path), ExitStack() as undo:
        if (setup := earlier_setup(plan)) is None:
            # From the id, so that trying again under a new one does not meet the same held-out cases.
            offset = _HELD_OUT_GAP * (1 + int(digest_bytes(plan.id.encode())[:4], 16))
            setup = SearchSetup(1, plan.settings, plan.experiment.seed + offset, lessons)
            save(folder.setup, setup)
            # One that never got as far as a rollout is not left in the way of a corrected command.
            undo.callback(
                lambda: None if folder.runs.exists() or folder.replies.exists() else shutil.rmtree(folder.path)
            )
        yield setup
