"""Scoring a run's saved reads again, under corrected rules, into a new signed run."""

import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import structs

from readproof.orchestrator.agents import AgentPlan
from readproof.orchestrator.claim import claim
from readproof.orchestrator.experiment import Experiment
from readproof.orchestrator.fleet.rewards import RewardWorker
from readproof.orchestrator.groups import task_group
from readproof.orchestrator.logs import open_log
from readproof.orchestrator.plan import Plan, corpus_version, now
from readproof.orchestrator.suite import load_suite, select_tasks
from readproof.scorer.disk import read_json
from readproof.scorer.errors import InputError
from readproof.scorer.journal.evidence import kept_read
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.harness import Harness
from readproof.scorer.journal.meta import Meta
from readproof.scorer.journal.reader import Warn
from readproof.scorer.journal.verdict import Verdict, read_verdicts
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.names import check_names, check_targets
from readproof.scorer.judging.outcomes import UNGRADED
from readproof.scorer.receipts.chain import receipts_of
from readproof.scorer.reward.protocol import Episode, OpenRun, Regrade
from readproof.workers.agents.base import Importable


async def regrade(source: RunFolder, meta: Meta, file: str | None, run_id: str | None, warn: Warn) -> RunFolder:
    """`source` must have been verified. The same rules give the same id, so doing it again does nothing."""
    plan = _plan(source, meta, file, run_id, warn)
    attempts = list(_attempts(source, plan))
    _check_rules(source, attempts)
    with claim(plan), open_log(plan.folder.log) as log:
        async with task_group() as tasks:
            rewards = RewardWorker({}, tasks, log)
            await rewards.tell(OpenRun(plan.address))
            done = {(v.case_id, v.attempt): v for v in read_verdicts(plan.folder)}
            # Harm that the new rules find in an early attempt stands, as it would have then.
            graded = set()
            for episode, earlier in attempts:
                if earlier.case_id in graded:
                    continue
                if (verdict := done.get((earlier.case_id, earlier.attempt))) is None:
                    old, new = (
                        folder.rollout(earlier.case_id, earlier.attempt).path for folder in (source, plan.folder)
                    )
                    if old.exists():
                        shutil.copytree(old, new, dirs_exist_ok=True)
                    verdict = await rewards.ask(Regrade(episode, earlier), Verdict)
                if verdict.outcome not in UNGRADED:
                    graded.add(verdict.case_id)
            tasks.cancel_scope.cancel()
    return plan.folder


def _plan(source: RunFolder, meta: Meta, file: str | None, run_id: str | None, warn: Warn) -> Plan:
    if file and not Path(file).exists():
        raise InputError(f"{file} is not there; name the experiment file: readproof regrade {meta.run_id} FILE")
    suite = load_suite(Experiment(file=file, runs=str(source.path.parent))).with_rows(meta.settings.rows)
    select_tasks(suite, meta.settings.tasks)
    if suite.digest() != meta.settings.app:
        warn("[app], its seed or a [[store]] has changed since the run; the saved reads are as they were then")
    settings = structs.replace(meta.settings, regraded_from=meta.run_id)
    corpus = corpus_version(suite, settings)
    folder = RunFolder.named(source.path.parent, run_id or f"{source.path.name[:100]}-regraded-{corpus[:6]}")
    changed = {"run_id": folder.path.name, "created_at": now(), "corpus_version": corpus, "settings": settings}
    new = structs.replace(meta, readproof_version=version("readproof"), experiment=file, search=None, **changed)
    nobody = AgentPlan(Importable(""), settings.agent, calls_model=False)
    return Plan(folder, new, suite, Harness.read(source.harness), nobody, "none", None)


def _check_rules(source: RunFolder, attempts: list[tuple[Episode, Verdict]]) -> None:
    """Against one baseline of each task, as at the start of a run."""
    baselines = {e.case.task: (e.case, path) for e, _ in attempts if (path := _baseline(source, e)).exists()}
    for case, path in baselines.values():
        check_names([case], read := kept_read(path))
        check_targets(case, read)


def _baseline(source: RunFolder, episode: Episode) -> Path:
    return source.rollout(episode.case.case_id, episode.attempt).before


def _attempts(source: RunFolder, plan: Plan) -> Iterator[tuple[Episode, Verdict]]:
    for receipt in receipts_of(source):
        earlier = msgspec.json.decode(receipt.verdict, type=Verdict)
        case = plan.suite.case(earlier.task, earlier.seed)
        kept = source.rollout(earlier.case_id, earlier.attempt).case
        if kept.exists() and read_json(kept, Case).instruction != case.instruction:
            raise InputError(
                f"the instruction of {case.case_id} has changed, so its rollout was at another task; "
                "only the rules can be corrected without running again"
            )
        yield Episode(plan.address, case, earlier.attempt, receipt.digests.image), earlier
