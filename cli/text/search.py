"""What `search` prints at its end."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from readproof.cli.text.formatting import command, plain_table
from readproof.cli.text.outcomes import agent_words
from readproof.common.errors import printable
from readproof.common.files import read_json
from readproof.journal.ledger import dollars, read_ledger
from readproof.journal.meta import AgentSettings
from readproof.orchestrator import Experiment
from readproof.orchestrator.search.output.folder import SearchFolder, SearchSummary


def method_line(settings: dict[str, object]) -> str:
    published = ", as published" if settings["as_published"] else ""
    return (
        f"{settings['mode']} mode, k = {settings['k']}, {settings['evidence']} evidence, "
        f"selected by {settings['select']}{published}"
    )


def search_lines(summary: SearchSummary, experiment: Experiment) -> Iterator[str]:
    settings, folder = summary.settings, Path(experiment.runs, summary.search_id)
    agent = agent_words(AgentSettings(**settings["agent"]))
    if settings["agent"]["name"] == "model":
        agent += " as the agent"
    named = settings.get(f"proposer_{settings['proposer']}")
    proposer = f"{printable(named)} as the proposer" if named else "the scripted proposer"
    yield f"Search {summary.search_id}: {agent} and {proposer}; {method_line(settings)}\n"
    first: dict[str, str] = {}
    rows: list[tuple[object, ...]] = [
        ("candidate", "right in training", "harmful", "unscored", "mean score", "fixed", "broke", "")
    ]
    for candidate in summary.candidates:
        scores, twin = candidate.training, first.setdefault(candidate.digest, candidate.label)
        remark = "sent back" if candidate.error else f"same as {twin}" if twin != candidate.label else ""
        mean = "" if scores.mean_score is None else f"{scores.mean_score:+.2f}"
        changes = (candidate.from_parent.fixed, candidate.from_parent.broken) if candidate.from_parent else ("", "")
        figures = (f"{scores.right} of {scores.rollouts}", scores.harmful, scores.unscored, mean, *changes)
        rows.append((candidate.label, *(("",) * len(figures) if candidate.error else figures), remark))
    yield from plain_table(rows)
    if any(candidate.from_parent for candidate in summary.candidates):
        yield "Candidates are run on different cases, often on failed ones, so their rates cannot be compared."
        yield '"Fixed" and "broke" compare each with the candidate that it edits, on the cases that both were run on.'
    spent = (
        "" if summary.spent_usd is None else f"; spent {dollars(summary.spent_usd)} of {dollars(experiment.max_spend)}"
    )
    yield from ("", printable(f"Exploring: {summary.exploration}. {summary.rollouts} rollouts in all{spent}."), "")
    if len(summary.results) > 1:
        yield from (f"{result.tasks[0]}: {result.conclusion}" for result in summary.results)
    yield printable(summary.conclusion)
    if (edits := [candidate for candidate in summary.candidates if candidate.parents]) and all(e.error for e in edits):
        stronger = "" if settings["proposer"] == "command" else " A stronger --proposer-model may do better."
        yield f"No edit was tried, since every proposal was sent back.{stronger}"
        yield printable(f"Its replies are in {folder / 'replies'}.")
    if not summary.results:
        yield f"Next: run the same command with --run-id {summary.search_id} to go on. If a limit ended it, raise that."
        return
    if summary.ended_early:
        yield printable(f"Ended early: {summary.ended_early}.")
    if summary.adopted and len(summary.results) == 1:
        yield ""
        yield from map(printable, (folder / "best.diff").read_text(encoding="utf-8").splitlines())
    yield from ("", printable(f"The harness to use is in {folder / 'best'}."))
    yield f"Next: {command('report', summary.final_run, '--outcomes', runs=experiment.runs)}"


def stored_search_lines(runs: str, search_id: str) -> Iterator[str]:
    folder = SearchFolder(Path(runs, search_id))
    summary, header = read_json(folder.summary, SearchSummary), read_ledger(folder.ledger).header
    experiment = Experiment(runs=str(folder.path.parent), max_spend=header.max_spend if header else None)
    return search_lines(replace(summary, search_id=folder.path.name), experiment)
