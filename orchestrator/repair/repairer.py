"""A repair from start to end: find where the script halts, bridge that, and write the proposal."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
from msgspec.structs import replace

from readproof.orchestrator.claim import locked, require_ledger
from readproof.orchestrator.executor import FleetSpec
from readproof.orchestrator.experiment import Experiment, checked
from readproof.orchestrator.gateway.model import Model
from readproof.orchestrator.logs import open_log
from readproof.orchestrator.models import gateway_spec, proposer_model
from readproof.orchestrator.plan import Plan, make_plan
from readproof.orchestrator.repair import proposal
from readproof.orchestrator.repair.bridges import WAVE, Gap, find_bridge
from readproof.orchestrator.repair.record import Repair, RepairFolder, Tried
from readproof.orchestrator.repair.staging import GapStaging, Stage
from readproof.orchestrator.runner import open_machinery
from readproof.orchestrator.search.seam import Halted, Trial
from readproof.orchestrator.suite import load_suite
from readproof.scorer import disk
from readproof.scorer.errors import InputError
from readproof.workers.agents.replay import Script, halted_at


async def repair(experiment: Experiment, *, on_progress: Callable[[Tried], None], stop: anyio.Event) -> Repair:
    """With a model, that chooses which steps to try. The agent is always the script."""
    experiment = replace(checked(experiment), agent="replay", agent_command=None, slip=0, vision=False)
    base = make_plan(replace(experiment, cases=1), load_suite(experiment))
    original = proposal.original_text(experiment.script, base.agent.scripts)
    model = proposer_model(experiment) if experiment.model or experiment.proposer_model else None
    metering = gateway_spec(experiment, model) if model else None
    if model:
        model.key()
    spec, folder = await FleetSpec.of(experiment, base, WAVE), RepairFolder(base.folder.path)
    with _claimed(folder, base, experiment.script), open_log(base.folder.log) as log:
        if folder.replies.exists():
            require_ledger(base.folder.ledger)
        async with open_machinery(base, spec, metering, base.folder.ledger, log) as fleet:
            stage = Stage(experiment, base, fleet, stop)
            result = await _mend(stage, model, original, on_progress)
        spent = float(fleet.gateway.ledger.spent) if fleet.gateway else None
        result = replace(result, rollouts=stage.rollouts, spent_usd=spent, warnings=fleet.warnings)
        disk.save(folder.record, result)
    return result


async def _mend(stage: Stage, model: Model | None, original: str, on_tried: Callable[[Tried], None]) -> Repair:
    base, result = stage.base, Repair(repair_id=stage.base.meta.run_id, ended_early=None)
    try:
        _, trials = await stage.run(base.agent.scripts, stage.experiment.seed, 1)
    except Halted as halt:
        return replace(result, ended_early=str(halt))
    failures = {
        trial.task: trial.detail or f"it does not halt, and ends in {trial.outcome}"
        for trial in trials
        if not trial.right
    }
    halted = [trial for trial in trials if not trial.right and _index(trial, base) is not None]
    result = replace(result, halts={trial.task: trial.detail for trial in halted}, unmended=failures)
    if not halted:
        return result

    # One that has to write, if there is any: doing nothing would pass a task to stop.
    lead = max(halted, key=lambda trial: bool(base.suite.case(trial.task, trial.seed).expected.writes))
    scripts, parameters = base.agent.scripts, base.suite.parameters(lead.task, lead.seed)
    gap = Gap(lead.task, scripts[lead.task], _index(lead, base) or 0, parameters)
    indexes = {trial.task: _index(trial, base) or 0 for trial in halted}
    places = {task: index for task, index in indexes.items() if scripts[task][index] == gap.step}
    passing = [trial.task for trial in trials if trial.right]
    # Tasks that share a script are changed together, so those that passed are tried again.
    places |= {task: places[twin] for task in passing for twin in list(places) if scripts[task] is scripts[twin]}
    staging = GapStaging(stage, gap, lead, places, model, on_tried)
    try:
        bridge = await find_bridge(gap, stage.experiment.bridge_steps, staging)
    except Halted as halt:
        return replace(result, tried=staging.tried, ended_early=str(halt))
    if bridge is not None:
        _propose(stage, original, places, bridge)
        result = replace(result, unmended={task: why for task, why in failures.items() if task not in places})
    return replace(result, bridge=bridge, tried=staging.tried)


def _index(trial: Trial, base: Plan) -> int | None:
    number = halted_at(trial.detail)
    return number - 1 if number and number <= len(base.agent.scripts[trial.task]) else None


def _propose(stage: Stage, original: str, places: dict[str, int], bridge: Script) -> None:
    proposed, folder = proposal.proposed_text(original, places, bridge), stage.folder
    names = (stage.experiment.script or "solutions", str(folder.proposed))
    disk.replace(folder.proposed, proposed.encode())
    disk.replace(folder.diff, proposal.diff(original, proposed, names).encode())


@contextmanager
def _claimed(folder: RepairFolder, base: Plan, script: str | None) -> Iterator[None]:
    if script and Path(script).resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{script} is in this repair's own folder, and would be overwritten; choose another --run-id")
    with locked(folder.path):
        if not folder.record.exists() and any(folder.path.glob("[!.]*")):
            raise InputError(f"{folder.path} holds files but is not a repair; choose another --run-id")
        disk.save(folder.record, Repair(repair_id=base.meta.run_id))
        # An earlier start's proposal must not pass for this one's.
        for path in (folder.proposed, folder.diff):
            path.unlink(missing_ok=True)
        try:
            yield
        finally:
            if not folder.runs.exists():
                shutil.rmtree(folder.path)
