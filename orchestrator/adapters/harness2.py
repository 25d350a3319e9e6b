"""Harness²'s own recursion and selection, run on our rollouts. Harness² is imported only when it is used."""

import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from readproof.common.errors import InputError, nearest
from readproof.common.files import save
from readproof.journal.harness import GUARDS, MAIN, PROCEDURES, Harness
from readproof.orchestrator.adapters.harness2_evidence import joined, prompt_for, read_evidence
from readproof.orchestrator.adapters.harness2_gui import GuiAdapter, as_harness, as_tree, core
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.context import blocking_search
from readproof.orchestrator.search.output.folder import slug
from readproof.orchestrator.search.plan import scripted_proposer
from readproof.orchestrator.search.propose.evidence import FOCUSES
from readproof.orchestrator.search.propose.prompts import PROPOSAL_FORM, PROPOSAL_SCHEMA
from readproof.orchestrator.search.propose.proposers import Proposal
from readproof.workers.agents.prompt import parse_reply

__all__ = ["Adapted", "GatewayProposer", "GuiAdapter", "gui_adapter", "reward_selection", "run_task"]

_MODES = {"parallel": "agg", "sequential": "seq"}
_READING = "You have no tools. The files of context/ follow the mission, less those that only repeat another."
_EDITING = f"""\
{_READING} Whatever the mission says of editing files and of a notes block, reply with one JSON object: \
{PROPOSAL_FORM} Paths start inside context/harness/."""

_WRITABLE = re.compile(
    r"AGENTS\.md|skills/[a-z0-9][a-z0-9_-]{0,63}/SKILL\.md|guards\.toml|procedures/[A-Za-z0-9][A-Za-z0-9_-]{0,63}\.toml"
)


@dataclass(frozen=True)
class Adapted:
    """The result of `run_task`: the harness that Harness² chose for one task, and the rollouts behind it."""

    best: Path  # The folder of the chosen harness, or of the base if nothing could be chosen.
    chosen: RolloutResult | None
    trials: dict[str, RolloutResult]  # Each rollout, under its label in Harness².
    recursion: Any  # Harness²'s `ModeResult`.
    selection: Any  # Harness²'s `Selection`.
    shortened: dict[str, dict[str, int]] = field(default_factory=dict)  # As `GatewayProposer` has it.


class GatewayProposer:
    """A proposer and selector for Harness² that makes each of its sessions one call through our gateway.

    It does not extend Harness²'s `Proposer`, so no path through it can start a coding agent. `scope` is part of the
    name under which a reply is stored, and is never sent. `shortened` has, for each session whose evidence did not
    fit, the full length of each file that was cut.
    """

    def __init__(self, adapter: GuiAdapter, scope: str) -> None:
        if adapter.experiment.proposer == "command":
            raise InputError("proposer_command works only in readproof's own search; give Harness² a proposer_model")
        self._adapter = adapter
        self._scope = scope
        self._unusable: dict[Path, str] = {}
        self.shortened: dict[str, dict[str, int]] = {}
        scripted = adapter.experiment.proposer == "scripted"
        self._scripted = scripted_proposer(adapter.plan.base.suite) if scripted else None
        self.spec = adapter.spec.channels["proposer"]

    def call(self, mission: str, context_dir: Path, label: str, *, harvest: str | None = None, **_: object) -> Any:
        """Our errors are not `ProposerError`s, so they end `run_mode` and are not taken for a failed stage."""
        self._adapter.raise_if_stopped()
        reply, trees, surface = core("proposer").Reply, core("tree"), self._adapter.substrate.surface()
        if not harvest:
            return reply(label, self._ask(label, _READING, mission, context_dir, None), ok=True, attempts=1)
        harness = as_harness(trees.read_tree(surface, context_dir / "harness"))
        try:
            proposal = self._proposal(label, mission, context_dir, harness)
        except ValueError as error:
            # Harness² tries again when no workspace comes back, but cannot know why none did.
            self._unusable[context_dir] = f"\n\nYour last reply could not be used: {str(error)[:200]}."
            return reply(label, "", ok=True, attempts=1)
        workspace = trees.write_tree(surface, as_tree(proposal.applied_to(harness.files)), context_dir.with_name(label))
        return reply(label, f"<notes>{proposal.notes[:2_000]}</notes>", ok=True, attempts=1, workspace=workspace)

    def _proposal(self, label: str, mission: str, context_dir: Path, harness: Harness) -> Proposal:
        if self._scripted:
            return self._scripted.edit(harness, joined(read_evidence(context_dir)), FOCUSES.get(label[:3], "compose"))
        mission += self._unusable.pop(context_dir, "")
        proposal = parse_reply(self._ask(label, _EDITING, mission, context_dir, PROPOSAL_SCHEMA), Proposal)
        for file in proposal.files:
            # Before anything is written, since the model chooses these paths.
            if not _WRITABLE.fullmatch(file.path):
                allowed = f"{MAIN}, skills/<lower-case name>/SKILL.md, {GUARDS} or {PROCEDURES}/<name>.toml"
                raise ValueError(f"{file.path[:80]!r} is not {allowed}")
        return proposal

    def _ask(self, label: str, system: str, mission: str, context_dir: Path, schema: dict[str, Any] | None) -> str:
        prompt = prompt_for(mission, context_dir, self._adapter.experiment)
        if prompt.shortened:
            if not self.shortened:
                logging.getLogger("readproof").warning(
                    "the evidence for %s does not fit, and is shortened, unlike in the published method; "
                    "raise evidence_size if you set it, or else max_input_tokens",
                    label,
                )
            self.shortened[label] = prompt.shortened
        return self._adapter.ask(f"{self._scope}/{label}", system, prompt.text, schema)


@contextmanager
def gui_adapter(experiment: Experiment) -> Iterator[GuiAdapter]:
    # First, so that a missing Harness² starts no worker and leaves no folder.
    for name in ("recursion", "selection"):
        core(name)
    with blocking_search(experiment) as (portal, search):
        yield GuiAdapter(portal, search)


def run_task(adapter: GuiAdapter, task: str) -> Adapted:
    """Adapt the base harness to one task, with the experiment's `mode`, `k`, `proposer` and `select`."""
    if task not in adapter.tasks():
        raise InputError(f"{task!r} is not one of the experiment's tasks{nearest(task, adapter.tasks())}")
    k, mode = adapter.experiment.k, _MODES[adapter.experiment.mode]
    work_dir = adapter.folder / slug(task)
    proposer = GatewayProposer(adapter, task)
    base = _base_rollouts(adapter, task, k)
    base_tree = as_tree(adapter.plan.base.harness)
    result = core("recursion").run_mode(
        mode,
        task,
        k,
        base,
        adapter=adapter,
        prop=proposer,
        work_dir=work_dir,
        run_id_of=str,
        base_tree=base_tree,
        propose_workers=2 * k,
        rollout_workers=2 * k,
    )
    adapter.raise_if_stopped()
    # Harness² calls a search ok even when all its rollouts died.
    if dead := next((view for view in result.rollouts.values() if not view.ok), None):
        raise Halted("fault", f"rollout {dead.label} could not be run: {dead.error}")
    selection = _select(adapter, proposer, result, base, work_dir)
    trials = {label: trial for label, view in result.rollouts.items() if (trial := adapter.trial(view.run_dir))}
    best = work_dir / "best"
    shutil.rmtree(best, ignore_errors=True)
    as_harness(result.trees.get(selection.chosen_label, base_tree)).write(best)
    outcomes = {label: trial.outcome for label, trial in trials.items()}
    record = {"evidence": adapter.experiment.evidence, "outcomes": outcomes, "selection": selection.to_dict()}
    shortened = dict(sorted(proposer.shortened.items()))
    save(work_dir / "result.json", {"format": 1} | record | {"recursion": result.to_dict(), "shortened": shortened})
    return Adapted(best, trials.get(selection.chosen_label), trials, result, selection, shortened)


def reward_selection(task_id: str, k: int, mode: str, candidates: Mapping[str, Any], *, adapter: GuiAdapter) -> Any:
    """A `Selection` made from the store and not by a model. The earlier of equals wins, and an ungraded one never."""
    results = {label: adapter.trial(view.run_dir) for label, view in candidates.items()}
    scores = {label: result.score for label, result in results.items() if result and result.verdict_score is not None}
    dropped = [label for label in candidates if label not in scores]
    selection = core("selection").Selection(
        task_id, mode, k, dropped=dropped, n_candidates=len(scores), evidence="reward"
    )
    if not scores:
        selection.error = "no candidate's rollout was scored"
        return selection
    label = max(scores, key=scores.__getitem__)
    selection.ok = True
    selection.chosen_label = label
    selection.chosen_run_id = candidates[label].run_id
    selection.chosen_is_base = label.startswith("base")
    selection.why = f"none did better by read-back than {scores[label]:g}"
    return selection


def _base_rollouts(adapter: GuiAdapter, task: str, k: int) -> list[Any]:
    def run(label: str) -> Any:
        run_dir = adapter.execute(task, None, label)
        return core("spec").RunView(label, label, run_dir, ok=True, delivered=adapter.delivered(run_dir))

    with ThreadPoolExecutor(k) as threads:
        return list(threads.map(run, [f"base{number}" for number in range(1, k + 1)]))


def _select(adapter: GuiAdapter, proposer: GatewayProposer, result: Any, base: list[Any], work_dir: Path) -> Any:
    selection, experiment = core("selection"), adapter.experiment
    which = (result.task_id, result.k, result.mode)
    finals = selection.selection_pool(result.mode, result.k, result.rollouts, base)
    if experiment.select == "reward":
        # The base comes first, so that an edit has to beat it. As published, the base cannot be chosen.
        rivals = {} if experiment.as_published else {view.label: view for view in base}
        return reward_selection(*which, rivals | finals, adapter=adapter)
    if not any(view.delivered for view in finals.values()):
        # Harness² can fall back on trajectories here, but those may show the store.
        finals = {label: replace(view, delivered=True) for label, view in finals.items()}
    if result.k == 1:
        return selection.trivial_selection(*which, finals, adapter=adapter, work_dir=work_dir)
    return selection.run_selection(
        *which, finals, adapter=adapter, prop=proposer, work_dir=work_dir, pool_kind="finals"
    )
