"""A repair from start to end: find where the script halts, bridge that, and write the proposal."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.files import read_json, read_text, replace_file, save
from readproof.common.logs import open_log
from readproof.journal.lock import locked
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.models import gateway_spec, proposer_model
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.config.toml import MAX_TOML_BYTES
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.pool.spec import PoolSpec
from readproof.orchestrator.repair import proposal
from readproof.orchestrator.repair.patches import WAVE, BrokenStep, find_patch
from readproof.orchestrator.repair.record import UNFINISHED, Repair, RepairFolder, TriedPatch
from readproof.orchestrator.repair.runner import PatchRunner, ScriptRunner
from readproof.orchestrator.runner.claim import refuse_changes, require_ledger
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.results import Halted, RolloutResult
from readproof.orchestrator.runner.run import open_session
from readproof.workers.agents.replay import Script, halted_at

_ONLY_STOPS = "only tasks to stop halt, and any steps that change nothing would pass those"
_A_CHECK = "the halted step is a check, the store is right without it, and only you know what it was for"


async def repair(experiment: Experiment, *, on_progress: Callable[[TriedPatch], None], stop: anyio.Event) -> Repair:
    """With a model, that chooses which steps to try. The agent is always the script."""
    experiment = replace(checked(experiment), agent="replay", agent_command=None, slip=0, vision=False)
    base = make_plan(replace(experiment, cases=1), load_suite(experiment))
    file = experiment.script
    original = read_text(Path(file), MAX_TOML_BYTES) if file else proposal.script_text(base.agent.scripts)
    model = proposer_model(experiment) if experiment.model or experiment.proposer_model else None
    metering = gateway_spec(experiment, model) if model else None
    if model:
        model.key()
    spec, folder = await PoolSpec.of(experiment, base, WAVE, stop), RepairFolder(base.folder.path)
    with _claimed(folder, base, file) as started, open_log(folder.log) as log:
        if folder.replies.exists():
            require_ledger(folder.ledger)
        async with open_session(base, spec, metering, folder.ledger, log) as fleet:
            stage = ScriptRunner(experiment, base, fleet, stop)
            result = await _mend(stage, replace(started, ended_early=None), model, original, on_progress)
        spent = float(fleet.gateway.ledger.spent) if fleet.gateway else None
        result = replace(result, rollouts=stage.rollouts, spent_usd=spent, warnings=fleet.warnings)
        save(folder.record, result)
    return result


async def _mend(
    stage: ScriptRunner, result: Repair, model: Model | None, original: str, on_tried: Callable[[TriedPatch], None]
) -> Repair:
    base, scripts = stage.base, stage.base.agent.scripts
    # An earlier start's proposal must not pass for this one's.
    save(stage.folder.record, replace(result, ended_early=UNFINISHED))
    for path in (stage.folder.proposed, stage.folder.diff):
        path.unlink(missing_ok=True)
    try:
        _, trials = await stage.run_all(scripts)
    except Halted as halt:
        return replace(result, ended_early=str(halt))
    halted = [(trial, index) for trial in trials if (index := _index(trial, base)) is not None]
    result = replace(result, halts=_failures(trial for trial, _ in halted), unmended=_failures(trials))
    writing = [(trial, index) for trial, index in halted if base.suite.case(trial.task, trial.seed).expected.writes]
    if not writing:
        return replace(result, declined=_ONLY_STOPS if halted else None)

    lead, index = writing[0]
    gap = BrokenStep(lead.task, scripts[lead.task], index, base.suite.parameters(lead.task, lead.seed))
    places = {trial.task: index for trial, index in reversed(writing) if scripts[trial.task][index] == gap.step}
    # Tasks that share a script are changed together.
    places |= {task: places[twin] for task in scripts for twin in list(places) if scripts[task] is scripts[twin]}
    to_mend = {(trial.task, trial.seed) for trial, index in writing if places.get(trial.task) == index}
    excused = {(trial.task, trial.seed) for trial in trials if not trial.right} - to_mend
    staging = PatchRunner(stage, gap, lead, places, excused, model, on_tried)
    try:
        bridge = await find_patch(gap, stage.experiment.bridge_steps, staging)
    except Halted as halt:
        return replace(result, tried=staging.tried, ended_early=str(halt))
    if bridge is not None:
        _propose(stage, original, places, bridge)
        result = replace(result, unmended=_failures([*staging.confirmed, *(t for t in trials if t.task not in places)]))
    elif gap.step.see is not None and staging.tried[0].right:
        result = replace(result, declined=_A_CHECK)
    return replace(result, bridge=bridge, tried=staging.tried)


def _failures(trials: Iterable[RolloutResult]) -> dict[str, str]:
    """The first of each task."""
    failures: dict[str, str] = {}
    for trial in trials:
        if not trial.right:
            failures.setdefault(trial.task, f"{trial.detail or f'it ends in {trial.outcome}'} (seed {trial.seed})")
    return failures


def _index(trial: RolloutResult, base: Plan) -> int | None:
    number = halted_at(trial.detail)
    return number - 1 if number and number <= len(base.agent.scripts[trial.task]) else None


def _propose(stage: ScriptRunner, original: str, places: dict[str, int], bridge: Script) -> None:
    proposed, folder = proposal.proposed_text(original, places, bridge), stage.folder
    names = (stage.experiment.script or "solutions", str(folder.proposed))
    replace_file(folder.proposed, proposed.encode())
    replace_file(folder.diff, proposal.diff(original, proposed, names).encode())


@contextmanager
def _claimed(folder: RepairFolder, base: Plan, script: str | None) -> Iterator[Repair]:
    if script and Path(script).resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{script} is in this repair's own folder, and would be overwritten; choose another --run-id")
    with locked(folder.path):
        settings = msgspec.json.decode(msgspec.json.encode(base.meta.settings)) | {"corpus": base.meta.corpus_version}
        started = Repair(repair_id=base.meta.run_id, settings=settings)
        if folder.record.exists():
            refuse_changes(f"repair {started.repair_id!r}", read_json(folder.record, Repair).settings, settings)
        elif any(folder.path.glob("[!.]*")):
            raise InputError(f"{folder.path} holds files but is not a repair; choose another --run-id")
        else:
            save(folder.record, started)
        try:
            yield started
        finally:
            if not folder.runs.exists():
                shutil.rmtree(folder.path)
