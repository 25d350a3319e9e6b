"""Testing an experiment's scoring before money is spent on it."""

import tempfile
from collections import defaultdict
from contextlib import nullcontext

import anyio
from msgspec import Struct
from msgspec.structs import replace

from readproof.common.errors import nearest
from readproof.journal.case import Noise
from readproof.journal.snapshot import load_snapshot
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.orchestrator.config.experiment import Experiment, checked
from readproof.orchestrator.config.suite import Suite, load_suite
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import Plan, make_plan
from readproof.orchestrator.runner.schedule import OnProgress, run_schedule
from readproof.orchestrator.runner.session import open_session
from readproof.scorer.judging.changes import difference
from readproof.scorer.judging.findings import merged_lines
from readproof.scorer.judging.mutations import false_accepts


class Audit(Struct, frozen=True):
    """What an audit found. `false_accepts` maps each mutation that passed to the tasks in which it did."""

    cases: int
    unsolved: list[Verdict]
    passed_idle: list[Verdict]
    mutations: int
    false_accepts: dict[str, list[str]]
    noise: list[str]
    ended_early: str | None
    warnings: tuple[str, ...]

    @property
    def clean(self) -> bool:
        return not (self.unsolved or self.passed_idle or self.false_accepts or self.ended_early)


async def audit(experiment: Experiment, *, on_progress: OnProgress, stop: anyio.Event) -> Audit:
    """With a run id, its two runs are kept, as ID-solution and ID-noop."""
    experiment = replace(checked(experiment), model=None, slip=0, vision=False, screenshots="none")
    suite = load_suite(experiment)
    with nullcontext(experiment.runs) if experiment.run_id else tempfile.TemporaryDirectory() as runs:
        stem = replace(experiment, runs=runs, agent_command=None)
        solved = make_plan(replace(stem, agent="replay", run_id=f"{stem.run_id or 'audit'}-solution"), suite)
        idle = make_plan(
            replace(stem, agent="noop", script=None, cases=1, run_id=f"{stem.run_id or 'audit'}-noop"), solved.suite
        )
        async with open_session(experiment, solved, claim(solved), stop) as pool:
            with claim(idle):
                schedules = [await run_schedule(pool, plan, on_progress, stop) for plan in (solved, idle)]
        solutions, idles = _latest(solved), _latest(idle)
        tried, accepted = _mutate(solved, solutions)
        unused = _unused_noise(solved, solutions) + _unused_codes(suite)
    return Audit(
        cases=solved.meta.cases,
        unsolved=[verdict for verdict in solutions.values() if verdict.status != "PASS"],
        passed_idle=[verdict for verdict in idles.values() if verdict.status in ("PASS", "PARTIAL")],
        mutations=tried,
        false_accepts=accepted,
        noise=merged_lines(line for verdict in (*solutions.values(), *idles.values()) for line in verdict.declare),
        ended_early=schedules[0].ended_early or schedules[1].ended_early,
        warnings=(*pool.warnings, *unused),
    )


def _latest(plan: Plan) -> dict[str, Verdict]:
    return dict(sorted({verdict.case_id: verdict for verdict in read_verdicts(plan.folder)}.items()))


def _mutate(plan: Plan, solutions: dict[str, Verdict]) -> tuple[int, dict[str, list[str]]]:
    written = {write.table for task in plan.suite.tasks for write in plan.suite.case(task, 0).expected.writes}
    total, accepted = 0, defaultdict[str, set[str]](set)
    for case in plan.cases():
        if (verdict := solutions.get(case.case_id)) and verdict.status == "PASS":
            rollout = plan.folder.rollout(case.case_id, verdict.attempt)
            tried, passed = false_accepts(
                case.expected, load_snapshot(rollout.before), load_snapshot(rollout.after), written
            )
            total += tried
            for mutation in passed:
                accepted[mutation].add(case.task)
    return total, {mutation: sorted(tasks) for mutation, tasks in accepted.items()}


def _unused_noise(plan: Plan, solutions: dict[str, Verdict]) -> list[str]:
    """Mutations add rows only to tables of records, so they would not show such a rule to be too wide."""
    unused: dict[Noise, bool] = {}
    for case in plan.cases():
        if (verdict := solutions.get(case.case_id)) is None or verdict.status != "PASS":
            return []
        if rules := [rule for rule in case.expected.noise if rule.ops == ("insert",) and not rule.columns]:
            rollout = plan.folder.rollout(case.case_id, verdict.attempt)
            changes = difference(load_snapshot(rollout.before), load_snapshot(rollout.after), {})
            for rule in rules:
                unused[rule] = unused.get(rule, True) and not any(rule.covers(c.table, c.op) for c in changes)
    return [
        f"[noise] lets an agent add any row to {rule.table}, though no solution adds one"
        for rule in unused
        if unused[rule]
    ]


def _unused_codes(suite: Suite) -> list[str]:
    """A misspelt name would otherwise show only as wrong values."""
    writes = [write for task in suite.tasks for write in suite.case(task, 0).expected.writes]
    used = {f"{write.table}.{column}" for write in writes for column in write.values | write.where}
    names = map(".".join, suite.rules.codes)
    return [f"no task expects a value for codes.{name}{nearest(name, used)}" for name in names if name not in used]
