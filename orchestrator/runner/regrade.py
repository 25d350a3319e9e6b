"""Scoring a run's saved reads again, under corrected rules, into a new signed run."""

import shutil
from collections.abc import Iterator
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import structs

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.common.logs import open_log
from readproof.journal.baseline import read_baseline
from readproof.journal.case import Case
from readproof.journal.conditions import Clock
from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import Meta
from readproof.journal.outcomes import UNGRADED
from readproof.journal.reader import Warn
from readproof.journal.snapshot import load_snapshot, save_snapshot
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.orchestrator.config.agents import AgentPlan
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.pool.rewards import RewardClient
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, corpus_version, identified, now
from readproof.scorer.judging.binding import conditions_of
from readproof.scorer.judging.validation import check_names, check_targets
from readproof.scorer.receipts.chain import receipts_of
from readproof.scorer.reward.protocol import OpenRun, Regrade, RolloutRef
from readproof.workers.agents.base import Importable

# The longest that a rollout is taken to have waited for its verdict.
_GRADING = timedelta(seconds=30)


async def regrade(source: RunFolder, meta: Meta, file: str | None, run_id: str | None, warn: Warn) -> RunFolder:
    """`source` must have been verified. The same rules give the same id, so doing it again does nothing."""
    plan = _plan(source, meta, file, run_id, warn)
    attempts = list(_attempts(source, plan))
    _check_rules(source, attempts)
    with claim(plan), open_log(plan.folder.log) as log:
        async with task_group() as tasks:
            rewards = RewardClient({}, tasks, log)
            await rewards.tell(OpenRun(plan.address))
            for digest in {digest for receipt in receipts_of(source) for digest in receipt.digests.baselines}:
                read_baseline(source.baseline(digest)).save(plan.folder.baseline(digest))
            done = {(v.case_id, v.attempt): v for v in read_verdicts(plan.folder)}
            # Harm that the new rules find in an early attempt stands, as it would have then.
            graded = set()
            for request in attempts:
                earlier = request.earlier
                if earlier.case_id in graded:
                    continue
                if (verdict := done.get((earlier.case_id, earlier.attempt))) is None:
                    old, new = (
                        folder.rollout(earlier.case_id, earlier.attempt).path for folder in (source, plan.folder)
                    )
                    if old.exists():
                        shutil.copytree(old, new, dirs_exist_ok=True)
                        _add_times(plan.folder.rollout(earlier.case_id, earlier.attempt), request, meta)
                    verdict = await rewards.ask(request, Verdict)
                if verdict.outcome not in UNGRADED:
                    graded.add(verdict.case_id)
            tasks.cancel_scope.cancel()
    return plan.folder


def _plan(source: RunFolder, meta: Meta, file: str | None, run_id: str | None, warn: Warn) -> Plan:
    if file and not Path(file).exists():
        raise InputError(f"{file} is not there; name the experiment file: readproof regrade {meta.run_id} FILE")
    suite = load_suite(Experiment(file=file, runs=str(source.path.parent))).with_rows(meta.settings.rows)
    suite.select(meta.settings.tasks)
    if identified(suite)[1] != meta.settings.app:
        warn("[app], its seed or a [[store]] has changed since the run; the saved reads are as they were then")
    settings = structs.replace(meta.settings, regraded_from=meta.run_id)
    corpus = corpus_version(suite, settings)
    folder = RunFolder.named(source.path.parent, run_id or f"{source.path.name[:100]}-regraded-{corpus[:6]}")
    changed = {"run_id": folder.path.name, "created_at": now(), "corpus_version": corpus, "settings": settings}
    new = structs.replace(meta, readproof_version=version("readproof"), experiment=file, search=None, **changed)
    nobody = AgentPlan(Importable(""), settings.agent, calls_model=False)
    return Plan(folder, new, suite, Harness.read(source.harness), nobody, "none", None)


def _add_times(rollout: RolloutFolder, request: Regrade, source: Meta) -> None:
    """The reads of release 0.1.0 have no times for `now` and `today`, but its signed verdict gives them."""
    if not any(isinstance(condition, Clock) for condition in conditions_of(request.rollout.case.expected)):
        return
    ended = datetime.fromisoformat(request.earlier.recorded_at)
    began = ended - timedelta(milliseconds=request.earlier.elapsed_ms) - _GRADING
    for path, read_at in ((rollout.before, began), (rollout.after, ended)):
        if path.exists() and (read := load_snapshot(path)).read_at is None:
            if first := source.settings.regraded_from:
                raise InputError(f"{source.run_id} does not say when its rollouts ran; regrade {first} instead")
            save_snapshot(path, structs.replace(read, read_at=read_at))


def _check_rules(source: RunFolder, attempts: list[Regrade]) -> None:
    """Against one baseline of each task, as at the start of a run."""
    paths = ((a.rollout.case, source.rollout(a.earlier.case_id, a.earlier.attempt).before) for a in attempts)
    baselines = {case.task: (case, path) for case, path in paths if path.exists()}
    for case, path in baselines.values():
        check_names([case], read := load_snapshot(path))
        check_targets(case, read)


def _attempts(source: RunFolder, plan: Plan) -> Iterator[Regrade]:
    for receipt in receipts_of(source):
        earlier = msgspec.json.decode(receipt.verdict, type=Verdict)
        case = structs.replace(plan.suite.case(earlier.task, earlier.seed), case_id=earlier.case_id)
        saved = source.rollout(earlier.case_id, earlier.attempt).case
        if saved.exists() and read_json(saved, Case).instruction != case.instruction:
            raise InputError(
                f"the instruction of {case.case_id} has changed, so its rollout was at another task; "
                "only the rules can be corrected without running again"
            )
        yield Regrade(RolloutRef(plan.address, case, earlier.attempt), earlier, receipt.digests.image)
