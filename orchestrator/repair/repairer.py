"""A repair from start to end: find where the script halts, search for a patch, and write the proposal."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from readproof.common.errors import InputError
from readproof.common.files import read_json, read_text, replace_file, save
from readproof.journal.lock import locked
from readproof.orchestrator.config.experiment import REPAIR_ROLLOUTS, Experiment, checked
from readproof.orchestrator.config.models import gateway_spec, proposer_model
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.config.toml import MAX_TOML_BYTES
from readproof.orchestrator.repair import proposal
from readproof.orchestrator.repair.moves import BrokenStep
from readproof.orchestrator.repair.patches import PARALLEL_PATCHES, find_patch
from readproof.orchestrator.repair.record import Repair, RepairFolder, TriedPatch
from readproof.orchestrator.repair.runner import PatchTester, ScriptRunner, retrace
from readproof.orchestrator.runner.budget import Budget, Halted
from readproof.orchestrator.runner.claim import refuse_changes, require_ledger
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.questions import ModelClient
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.runner.session import open_session

_ONLY_STOPS = "only tasks to stop halt, and any steps that change nothing would pass those"
_A_CHECK = "the halted step is a check, the store is right without it, and only you know what it was for"


async def repair(experiment: Experiment, *, on_progress: Callable[[TriedPatch], None], stop: anyio.Event) -> Repair:
    """The agent is always the script. If the experiment has a model, that chooses which steps to try."""
    experiment = replace(checked(experiment), agent="replay", agent_command=None, slip=0, vision=False)
    base = make_plan(replace(experiment, cases=1), load_suite(experiment))
    file = experiment.script
    original = read_text(Path(file), MAX_TOML_BYTES) if file else proposal.script_text(base.agent.scripts)
    model = proposer_model(experiment) if experiment.model or experiment.proposer_model else None
    gateway_config = gateway_spec(experiment, model) if model else None
    settings = msgspec.json.decode(msgspec.json.encode(base.meta.settings)) | {"corpus": base.meta.corpus_version}
    folder, started = RepairFolder(base.folder.path), Repair(repair_id=base.meta.run_id, settings=settings)
    claim = _claim_repair(folder, started, file)
    async with open_session(experiment, base, claim, stop, gateway_config, cases=PARALLEL_PATCHES) as pool:
        budget = Budget(stop, pool.gateway, None, experiment.max_rollouts or REPAIR_ROLLOUTS)
        client = ModelClient(pool.gateway, model, folder.replies, budget)
        record = await _repair(ScriptRunner(experiment, base, pool, budget), client, started, original, on_progress)
        record = replace(record, rollouts=budget.rollouts_used, spent_usd=budget.spent_usd, warnings=pool.warnings)
        save(folder.record, record)
    return record


async def _repair(
    runner: ScriptRunner, client: ModelClient, record: Repair, original: str, on_tried: Callable[[TriedPatch], None]
) -> Repair:
    experiment, suite, scripts = runner.experiment, runner.base.suite, runner.base.agent.scripts
    folder = RepairFolder(runner.base.folder.path)
    # An earlier start's proposal must not pass for this one's.
    save(folder.record, record)
    for path in (folder.proposed, folder.diff):
        path.unlink(missing_ok=True)
    try:
        _, results = await runner.run(scripts, experiment.seed, 1 + experiment.confirm)
    except Halted as halt:
        return replace(record, ended_early=str(halt))
    halts = list(_broken_steps(results, runner.base))
    record = replace(record, halts=_failures(h.rollout for h in halts), unmended=_failures(results), ended_early=None)
    writing = [one for one in halts if suite.case(one.rollout.task, one.rollout.seed).expected.writes]
    if not writing:
        return replace(record, declined=_ONLY_STOPS if halts else None)

    broken = writing[0]
    places = {one.rollout.task: one.index for one in reversed(writing) if one.step == broken.step}
    # Tasks that share a script are changed together.
    places |= {task: places[twin] for task in scripts for twin in list(places) if scripts[task] is scripts[twin]}
    to_fix = {(one.rollout.task, one.rollout.seed) for one in writing if places.get(one.rollout.task) == one.index}
    excused = {(result.task, result.seed) for result in results if not result.right} - to_fix
    tester = PatchTester(runner, client, broken, places, excused, on_tried)
    try:
        patch = await find_patch(tester, experiment.bridge_steps)
    except Halted as halt:
        return replace(record, tried=tester.tried, ended_early=str(halt))
    if patch is None:
        is_a_check = broken.step.see is not None and tester.tried[0].right
        return replace(record, tried=tester.tried, declined=_A_CHECK if is_a_check else None)

    proposed = proposal.proposed_text(original, places, patch)
    diff = proposal.diff(original, proposed, (experiment.script or "solutions", str(folder.proposed)))
    replace_file(folder.proposed, proposed.encode())
    replace_file(folder.diff, diff.encode())
    unchanged = [result for result in results if result.task not in places]
    return replace(record, bridge=patch, tried=tester.tried, unmended=_failures([*tester.confirmed, *unchanged]))


def _broken_steps(results: Iterable[RolloutResult], base: Plan) -> Iterator[BrokenStep]:
    for result in results:
        script, parameters = base.agent.scripts[result.task], base.suite.parameters(result.task, result.seed)
        _, halted_at = retrace(script, parameters, result)
        if halted_at:
            yield BrokenStep(script, halted_at - 1, result, parameters)


def _failures(results: Iterable[RolloutResult]) -> dict[str, str]:
    """Why each task first failed."""
    failures: dict[str, str] = {}
    for result in results:
        if not result.right:
            failures.setdefault(result.task, f"{result.detail or f'it ends in {result.outcome}'} (seed {result.seed})")
    return failures


@contextmanager
def _claim_repair(folder: RepairFolder, started: Repair, script: str | None) -> Iterator[None]:
    if script and Path(script).resolve().is_relative_to(folder.path.resolve()):
        raise InputError(f"{script} is in this repair's own folder, and would be overwritten; choose another --run-id")
    with locked(folder.path):
        if folder.replies.exists():
            require_ledger(folder.ledger)
        if folder.record.exists():
            refuse_changes(f"repair {started.repair_id!r}", read_json(folder.record, Repair).settings, started.settings)
        elif any(folder.path.glob("[!.]*")):
            raise InputError(f"{folder.path} holds files but is not a repair; choose another --run-id")
        else:
            save(folder.record, started)
        try:
            yield
        finally:
            if not folder.runs.exists():
                shutil.rmtree(folder.path)
