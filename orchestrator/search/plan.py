"""From an experiment to a search that can start: its settings checked, and its folder taken."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.errors import InputError
from readproof.common.files import read_json, save
from readproof.journal.lock import locked
from readproof.orchestrator.config.agents import is_from_file
from readproof.orchestrator.config.builtin import DEFAULT
from readproof.orchestrator.config.confinement import program_confinement
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.models import gateway_spec, proposer_model, with_output_limit
from readproof.orchestrator.config.suite import Suite, load_suite
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.gateway import GatewaySpec
from readproof.orchestrator.runner.claim import refuse_changes, require_ledger
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.search.explore import Method, choose_method
from readproof.orchestrator.search.output.folder import SearchFolder, SearchSetup
from readproof.orchestrator.search.propose.command import ProposerProgram
from readproof.orchestrator.search.propose.library import Subject, read_lessons
from readproof.orchestrator.search.propose.proposers import ScriptedProposer
from readproof.orchestrator.search.select.confirm import FEWEST_TO_CONFIRM
from readproof.workers.confinement.trial import possible_confinement

MAX_ID = 80
# Training seeds count up from --seed and stay far below this offset.
_HELD_OUT_OFFSET = 10**7


@dataclass(frozen=True)
class SearchPlan:
    """A search's settings, checked and with their defaults filled in."""

    id: str
    folder: SearchFolder
    tasks: tuple[str, ...]
    experiment: Experiment
    method: Method
    base: Plan  # The plan of a run under the base harness.
    model: Model | None  # The one that proposes or selects.
    gateway_config: GatewaySpec | None
    exploring_rollouts: float  # The part of --max-rollouts for training cases.

    @property
    def settings(self) -> dict[str, Any]:
        """All that a resume must leave as it was."""
        keys = ("mode", "k", "rounds", "evidence", "proposer", "select", "as_published", "held_out", "evidence_size")
        own = {key: getattr(self.experiment, key) for key in keys}
        own |= {"max_rollouts": self.experiment.max_rollouts} if self.experiment.max_rollouts else {}
        own |= {"proposer_command": self.command_line} if self.experiment.proposer == "command" else {}
        model = {"proposer_model": self.model.name} if self.model else {}
        settings: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self.base.meta.settings))
        rules = {"corpus": self.base.meta.corpus_version} if self.base.suite.has_rows else {}
        return settings | own | model | rules

    @property
    def command_line(self) -> str:
        """That of the proposer's program."""
        command = self.experiment.proposer_command or ""
        return command if isinstance(command, str) else shlex.join(command)

    @property
    def warnings(self) -> list[str]:
        """What will weaken its conclusion, and is best said before any money is spent."""
        held_out, found = self.experiment.held_out, []
        if self.method.tests_winner and held_out and held_out * len(self.tasks) < FEWEST_TO_CONFIRM:
            found.append(f"--held-out gives fewer than {FEWEST_TO_CONFIRM} cases, which can confirm no winner")
        if repeated := ", ".join(task for task in self.tasks if not self.base.suite.holds_out(task)):
            found.append(f"no rows are held out for {repeated}, whose held-out cases repeat the training ones")
        agent, proposer = self.base.meta.settings.agent.name, self.experiment.proposer
        if agent == "scripted" and proposer != "scripted":
            found.append(
                f"a {proposer} proposes for the scripted agent, which obeys only a few keywords and calls no "
                "procedure, so the result says nothing about a real agent; give --model to improve a model's harness"
            )
        if agent in ("replay", "noop"):
            found.append(f"the {agent} agent reads no instructions and calls no procedure; give --model or --agent")
        if proposer == "command" and self.gateway_config and not self.experiment.proposer_model:
            found.append(
                "the model calls of --proposer-command are neither capped nor scrubbed; "
                "give --proposer-model to lead them through the gateway"
            )
        return found


def plan_search(experiment: Experiment, *, proposes: bool = True) -> SearchPlan:
    """Another optimiser brings its own proposer, and passes False for `proposes`."""
    experiment = with_output_limit(checked(experiment))
    has_model = bool(experiment.proposer_model or experiment.model)
    method = choose_method(experiment)
    experiment = replace(experiment, proposer=_proposer_name(experiment, has_model=has_model))
    experiment = method.with_defaults(experiment)
    base = make_plan(replace(experiment, rows="training"), load_suite(experiment))
    if experiment.proposer == "scripted" and proposes:
        scripted_proposer(base.suite)  # It raises for an app that has none.
    if len(base.meta.run_id) > MAX_ID:
        raise InputError(f"a search's id can have {MAX_ID} characters, since its runs are named after it")
    is_metered = experiment.proposer == "command" and experiment.proposer_model
    model = proposer_model(experiment) if is_metered or "model" in (experiment.proposer, experiment.select) else None
    models = [found for found in (base.model, model) if found]
    if has_model and not models:
        raise InputError("nothing would call the model; drop it, or use --agent, --proposer or --select model")
    gateway_config = gateway_spec(experiment, *models) if models else None
    folder, tasks = SearchFolder(base.folder.path), base.meta.settings.tasks
    rollouts = method.exploring_rollouts(experiment, len(tasks))
    return SearchPlan(base.meta.run_id, folder, tasks, experiment, method, base, model, gateway_config, rollouts)


def _proposer_name(experiment: Experiment, *, has_model: bool) -> str:
    command, name = experiment.proposer_command, experiment.proposer
    if name == "command" and not command:
        raise InputError('--proposer command needs --proposer-command, such as "codex exec -"')
    if command and name not in (None, "command") and not is_from_file(experiment, "proposer_command"):
        raise InputError(f"--proposer-command works only with --proposer command, and here the proposer is {name}")
    return name or ("command" if command else "model" if has_model else "scripted")


async def proposer_program(plan: SearchPlan) -> tuple[ProposerProgram, str | None]:
    """With a warning, if this machine cannot confine it."""
    experiment, suite = plan.experiment, plan.base.suite
    here = (Path(str(experiment.file)).parent if is_from_file(experiment, "proposer_command") else Path()).absolute()
    spec, _ = await possible_confinement(program_confinement(experiment, suite, here))
    seen = "--proposer-command is not confined on this machine, so it could read the held-out rows in your files"
    # The commands of the app are given its secrets, and a model has no need of them.
    withheld = {*suite.rules.secrets, *(name for name in os.environ if name.startswith("READPROOF_")), "TMPDIR", "PWD"}
    command, is_metered = experiment.proposer_command or "", bool(experiment.proposer_model)
    program = ProposerProgram(command, here, experiment.proposer_timeout, spec, frozenset(withheld), is_metered)
    return program, seen if experiment.confine != "off" and not spec.confines else None


def scripted_proposer(suite: Suite) -> ScriptedProposer:
    if suite.scripted_rules is None:
        raise InputError(
            f"the scripted proposer knows only {DEFAULT.title}; give --model, --proposer-model or --proposer-command"
        )
    return ScriptedProposer(suite.scripted_rules)


def earlier_setup(plan: SearchPlan) -> SearchSetup | None:
    """The setup of the search that this plan resumes, if any. Raises if it can neither resume one nor start."""
    folder = plan.folder
    if not folder.setup.exists():
        taken = folder.path if any(folder.path.glob("[!.]*")) else folder.path.with_name(f"{plan.id}-base")
        if taken.exists():
            raise InputError(f"{taken} is in the way of a new search; choose another --run-id")
        return None
    setup = read_json(folder.setup, SearchSetup)
    refuse_changes(f"search {plan.id!r}", setup.settings, plan.settings)
    if plan.gateway_config and folder.runs.exists():
        require_ledger(folder.ledger)
    return setup


@contextmanager
def claim_search(plan: SearchPlan) -> Iterator[None]:
    folder = plan.folder
    evidence, proposer = str(plan.experiment.evidence), str(plan.experiment.proposer)
    lessons = read_lessons(folder.library, evidence, proposer, Subject.of(plan.settings))
    with locked(folder.path):
        if earlier_setup(plan):
            yield
            return
        # It comes from the id, so that trying again under a new id is not judged on the same held-out cases.
        offset = _HELD_OUT_OFFSET * (1 + int(digest_bytes(plan.id.encode())[:4], 16))
        save(folder.setup, SearchSetup(2, plan.settings, plan.experiment.seed + offset, lessons))
        try:
            yield
        finally:
            # A search that never got as far as a rollout is not left in the way of a corrected command.
            if not folder.runs.exists() and not folder.replies.exists():
                shutil.rmtree(folder.path)
