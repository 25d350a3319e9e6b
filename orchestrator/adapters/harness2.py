"""Harness²'s own recursion and selection, run on our rollouts. Harness² is imported only when it is used."""

import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from readproof.common.errors import InputError, nearest
from readproof.common.files import save
from readproof.journal.harness import Harness
from readproof.orchestrator.adapters.harness2_gui import GuiAdapter
from readproof.orchestrator.adapters.harness2_proposer import GatewayProposer
from readproof.orchestrator.adapters.harness2_surface import core
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.runner.results import Halted, RolloutResult
from readproof.orchestrator.search.evaluator import blocking_evaluator
from readproof.orchestrator.search.output.results import slug

__all__ = ["Adapted", "GatewayProposer", "GuiAdapter", "gui_adapter", "reward_selection", "run_task"]

_MODES = {"parallel": "agg", "sequential": "seq"}


@dataclass(frozen=True)
class Adapted:
    """`recursion` and `selection` are Harness²'s `ModeResult` and `Selection`. `trials` go by its labels.

    If nothing could be chosen, `chosen` is None and the folder `best` holds the base.
    """

    best: Path
    chosen: RolloutResult | None
    trials: dict[str, RolloutResult]
    recursion: Any
    selection: Any


@contextmanager
def gui_adapter(experiment: Experiment) -> Iterator[GuiAdapter]:
    # First, so that a missing Harness² starts no worker and leaves no folder.
    for name in ("recursion", "selection"):
        core(name)
    with blocking_evaluator(experiment) as (portal, lab):
        yield GuiAdapter(portal, lab)


def run_task(adapter: GuiAdapter, task: str) -> Adapted:
    """Adapt the base harness to one task, with the experiment's `mode`, `k`, `proposer` and `select`."""
    if task not in adapter.tasks():
        raise InputError(f"{task!r} is not one of the experiment's tasks{nearest(task, adapter.tasks())}")
    k, mode = adapter.experiment.k, _MODES[adapter.experiment.mode]
    work_dir = adapter.folder / slug(task)
    proposer = GatewayProposer(adapter, task)
    base = _base_rollouts(adapter, task, k)
    base_harness = Harness.read(adapter.base_harness())
    result = core("recursion").run_mode(
        mode,
        task,
        k,
        base,
        adapter=adapter,
        prop=proposer,
        work_dir=work_dir,
        run_id_of=str,
        base_tree=base_harness.files,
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
    Harness(result.trees.get(selection.chosen_label, base_harness.files)).write(best)
    outcomes = {label: trial.outcome for label, trial in trials.items()}
    record = {"evidence": adapter.experiment.evidence, "outcomes": outcomes, "selection": selection.to_dict()}
    save(work_dir / "result.json", {"format": 1} | record | {"recursion": result.to_dict()})
    return Adapted(best, trials.get(selection.chosen_label), trials, result, selection)


def reward_selection(task_id: str, k: int, mode: str, candidates: Mapping[str, Any], *, adapter: GuiAdapter) -> Any:
    """A `Selection` made from the store and not by a model. The earlier of equals wins, and an unscored one never."""
    trials = {label: adapter.trial(view.run_dir) for label, view in candidates.items()}
    merits = {label: trial.merit for label, trial in trials.items() if trial and trial.reward is not None}
    dropped = [label for label in candidates if label not in merits]
    selection = core("selection").Selection(
        task_id, mode, k, dropped=dropped, n_candidates=len(merits), evidence="reward"
    )
    if not merits:
        selection.error = "no candidate's rollout was scored"
        return selection
    label = max(merits, key=merits.__getitem__)
    selection.ok = True
    selection.chosen_label = label
    selection.chosen_run_id = candidates[label].run_id
    selection.chosen_is_base = label.startswith("base")
    selection.why = f"none did better by read-back than {merits[label]:g}"
    return selection


def _base_rollouts(adapter: GuiAdapter, task: str, k: int) -> list[Any]:
    def roll(label: str) -> Any:
        run_dir = adapter.execute(task, None, label)
        return core("spec").RunView(label, label, run_dir, ok=True, delivered=adapter.delivered(run_dir))

    with ThreadPoolExecutor(k) as threads:
        return list(threads.map(roll, [f"base{number}" for number in range(1, k + 1)]))


def _select(adapter: GuiAdapter, proposer: GatewayProposer, result: Any, base: list[Any], work_dir: Path) -> Any:
    selection, experiment = core("selection"), adapter.experiment
    which = (result.task_id, result.k, result.mode)
    finals = selection.selection_pool(result.mode, result.k, result.rollouts, base)
    if experiment.select == "reward":
        # The base comes first, so that an edit has to beat it. As published it is not in the pool.
        rivals = {} if experiment.as_published else {view.label: view for view in base}
        return reward_selection(*which, rivals | finals, adapter=adapter)
    if result.k == 1:
        return selection.trivial_selection(*which, finals, adapter=adapter, work_dir=work_dir)
    return selection.run_selection(
        *which, finals, adapter=adapter, prop=proposer, work_dir=work_dir, pool_kind="finals"
    )
