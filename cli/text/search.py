"""What `search` prints at its end, and with `--dry-run`."""

from collections.abc import Iterator
from pathlib import Path

from readproof.cli.output import command
from readproof.cli.text.outcomes import agent_words
from readproof.cli.text.tables import plain_table
from readproof.orchestrator import Experiment
from readproof.orchestrator.search.folder import SearchSummary
from readproof.orchestrator.search.setup import SearchPlan
from readproof.orchestrator.search.shares import EXPLORING_SHARE
from readproof.scorer.errors import printable
from readproof.scorer.journal.ledger import dollars
from readproof.scorer.journal.meta import AgentSettings


def method_line(settings: dict[str, object]) -> str:
    published = ", as published" if settings["as_published"] else ""
    return (
        f"{settings['mode']} mode, k = {settings['k']}, {settings['evidence']} evidence, "
        f"selected by {settings['select']}{published}"
    )


def search_lines(summary: SearchSummary, experiment: Experiment) -> Iterator[str]:
    settings, folder = summary.settings, Path(experiment.runs, summary.search_id)
    agent = agent_words(AgentSettings(**settings["agent"]))
    proposer = settings["proposer_model"] if settings["proposer"] == "model" else "the scripted proposer"
    yield f"Search {summary.search_id}: {agent} and {proposer}; {method_line(settings)}\n"
    first: dict[str, str] = {}
    rows: list[tuple[object, ...]] = [("candidate", "right in training", "harmful", "unscored", "")]
    for candidate in summary.candidates:
        scores, twin = candidate.training, first.setdefault(candidate.digest, candidate.label)
        remark = "sent back" if candidate.error else f"same as {twin}" if twin != candidate.label else ""
        rows.append((candidate.label, f"{scores.right} of {scores.rollouts}", scores.harmful, scores.unscored, remark))
    yield from plain_table(rows)
    spent = (
        "" if summary.spent_usd is None else f"; spent {dollars(summary.spent_usd)} of {dollars(experiment.max_spend)}"
    )
    yield printable(f"Exploring: {summary.exploration}. {summary.rollouts} rollouts in all{spent}.").join(("\n", "\n"))
    if len(summary.results) > 1:
        yield from (f"{result.tasks[0]}: {result.conclusion}" for result in summary.results)
    yield printable(summary.conclusion)
    if not summary.results:
        yield f"Next: run the same command with --run-id {summary.search_id} to go on, with higher limits if need be."
        return
    if summary.ended_early:
        yield printable(f"Ended early: {summary.ended_early}.")
    if summary.adopted and len(summary.results) == 1:
        yield ""
        yield from map(printable, (folder / "best.diff").read_text(encoding="utf-8").splitlines())
    yield printable(f"The harness to use is in {folder / 'best'}.").join(("\n", ""))
    yield f"Next: {command('report', summary.final_run, '--outcomes', runs=experiment.runs)}"


def plan_lines(plan: SearchPlan) -> Iterator[str]:
    experiment = plan.experiment
    yield "Dry run: nothing was started, written or sent."
    yield printable(f"  search:     {plan.folder.path}")
    yield f"  tasks:      {', '.join(plan.base.meta.settings.tasks)}"
    yield f"  method:     {method_line(plan.settings)}"
    yield f"  candidates: at most {3 * experiment.k} in each of {experiment.rounds} rounds"
    yield f"  agent:      {plan.base.model.name if plan.base.model else plan.base.meta.settings.agent.name}"
    yield f"  proposer:   {plan.model.name if plan.model and experiment.proposer == 'model' else 'scripted'}"
    if limit := experiment.max_rollouts:
        yield f"  rollouts:   at most {limit:,}, of which {plan.exploring_rollouts:,} for exploring"
    if plan.metering:
        yield f"  worst case: {dollars(plan.metering.cap)}, which is the cap"
    if plan.base.model or experiment.max_hours:
        yield f"  set aside:  {1 - EXPLORING_SHARE:.0%} of the limits, for the held-out runs"
