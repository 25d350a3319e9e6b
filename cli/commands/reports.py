"""`report`, `compare` and `export`, which can take the place of `redcrown harness` in a CI job."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from readproof.cli.console.output import fail, say, show, warn
from readproof.cli.options.shared import FILE, format_option, policy_option, rulings_option, runs_option
from readproof.cli.text import outcomes as outcome_text
from readproof.cli.text import report as report_text
from readproof.cli.text.formatting import csv_table, markdown, markdown_table, plain_table, pretty_json
from readproof.common.errors import InputError, printable
from readproof.journal.counts import count_run
from readproof.journal.folder import RunFolder, RunNotFound
from readproof.journal.late_write import read_late_write
from readproof.journal.meta import read_meta
from readproof.journal.reader import FullRow, OutcomeRow, Run, VerdictRow, read_run
from readproof.scorer.analysis.compare import compare as compare_runs
from readproof.scorer.analysis.export import export as export_document
from readproof.scorer.analysis.outcomes import confinement_counts, count_confinement, outcome_view
from readproof.scorer.analysis.policy import PolicyError, read_policy
from readproof.scorer.analysis.rules import evaluate
from readproof.scorer.analysis.rulings import apply_rulings, read_rulings
from readproof.scorer.analysis.stats import JUDGED
from readproof.scorer.analysis.summary import summarise, summarise_alike


class _RedcrownCommand(click.Command):
    """A command that exits 2 on a mistyped flag, as jobs built around redcrown expect."""

    usage_exit_code = 2


def _find(runs: str, run_id: str) -> RunFolder:
    """Jobs built around redcrown look for the error of a missing run on stdout."""
    try:
        return RunFolder.find(runs, run_id)
    except RunNotFound as error:
        raise click.exceptions.Exit(_refuse(str(error), f"{error}; {error.hint}")) from None


def _refuse(for_jobs: str, for_people: str) -> int:
    """A terminal shows both streams, and there the second is enough."""
    if not sys.stdout.isatty():
        show([f"error: {for_jobs}"])
    return fail(for_people)


@click.command(cls=_RedcrownCommand)
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--outcomes", is_flag=True, help="Add outcomes, rates with intervals, score, reward and cost, by task.")
@click.option("--failures", is_flag=True, help="Add each failed case, and the command that runs it again.")
@policy_option
@click.option("--baseline", metavar="RUN", help="The run that a policy's no_regression rule compares with.")
@rulings_option
@format_option("text", "json", "markdown", "csv")
def report(
    run_id: str,
    runs: str,
    outcomes: bool,
    failures: bool,
    policy: Path | None,
    baseline: str | None,
    rulings: Path | None,
    form: str,
) -> int:
    """Summarise a run: cases by status, and checks worst first. For a search, repeat its conclusion.

    With --policy it exits 2 unless every rule passes. A --format other than text prints one thing: the
    policy's result (json), or else --outcomes or --failures.

    \b
    Examples:
      readproof report nightly --outcomes --failures
      readproof report nightly --outcomes --format csv > nightly.csv
      readproof report nightly --policy policy.json --baseline release
    """
    if policy is None and (baseline is not None or (form != "text" and not outcomes and not failures)):
        advice = "--baseline goes with --policy; --format goes with --policy, --outcomes or --failures"
        return _refuse("--baseline and --format need --policy", advice)
    if not (policy or outcomes or failures) and Path(runs, run_id, "summary.json").is_file():
        from readproof.cli.text.search import stored_search_lines

        show(stored_search_lines(runs, run_id))
        return 0
    if policy is not None and form != "text" and (form != "json" or outcomes or failures):
        raise InputError(f"--format {form} prints one thing: use it with either --policy (json only) or the others")
    if form == "csv" and outcomes and failures:
        raise InputError("--format csv holds one table: choose --outcomes or --failures")

    if not (policy or outcomes or failures or rulings):
        _print_summary(_find(runs, run_id))
        return 0
    kind = FullRow if failures else OutcomeRow if outcomes else VerdictRow
    if policy is None:
        run, notes = _read(_find(runs, run_id), kind, rulings)
        _print(run, notes, form, outcomes, failures)
        return 0

    try:
        requirements = read_policy(policy)
        run, notes = _read(_find_for_policy(runs, run_id, "run_not_found"), kind, rulings)
        base = None
        if baseline is not None:
            base, _ = _read(_find_for_policy(runs, baseline, "baseline_not_found"), VerdictRow, rulings)
        rules = list(evaluate(requirements, run, base))
    except PolicyError as error:
        show([report_text.policy_error_json(error.code) if form == "json" else f"error: {error.code}"])
        return fail(str(error))
    _print(run, notes, form, outcomes, failures)
    show([report_text.policy_json(rules, len(run.cases))] if form == "json" else ["", *report_text.policy_lines(rules)])
    return report_text.policy_exit_code(rules)


def _find_for_policy(runs: str, run_id: str, code: str) -> RunFolder:
    try:
        return RunFolder.find(runs, run_id)
    except RunNotFound as error:
        raise PolicyError(code, f"{error}; {error.hint}") from None


def _read(folder: RunFolder, kind: type[VerdictRow], rulings: Path | None) -> tuple[Run[Any], list[str]]:
    run = read_run(folder, kind, warn)
    _warn_of_late_write(folder)
    return run, report_text.note_lines(apply_rulings(run.cases, read_rulings(rulings)))


def _warn_of_late_write(folder: RunFolder) -> None:
    if warning := read_late_write(folder):
        warn(warning)


def _print_summary(folder: RunFolder) -> None:
    """What `_print` gives without any view, for which no single verdict is needed."""
    ours, alike = read_meta(folder), count_run(folder, warn)
    _warn_of_late_write(folder)
    show(report_text.summary_lines(summarise_alike(alike)))
    say(*_confinement_lines(count_confinement(alike) if ours else None))


def _print(run: Run[Any], notes: list[str], form: str, outcomes: bool, failures: bool) -> None:
    if form == "text":
        show([*report_text.summary_lines(summarise(run.cases.values())), *notes])
    else:
        say(*notes)
    if outcomes or failures:
        show(_views(run, form, outcomes, failures))
    # What redcrown also prints must stay as it is, and a CSV is one table.
    if not (outcomes or failures) or form == "csv":
        say(*_confinement_lines(confinement_counts(run)))


def _confinement_lines(counts: dict[str, int] | None) -> list[str]:
    return [f"Confinement: {outcome_text.confinement_words(counts)}."] if counts else []


def _views(run: Run[Any], form: str, outcomes: bool, failures: bool) -> Iterator[str]:
    from readproof.cli.text import failures as failure_text

    view = outcome_view(run) if outcomes else None
    failed = failure_text.failures(run) if failures else None
    name = run.folder.path.name
    if form == "json":
        about = {"format": 1, "run": name, "agent": run.ours.settings.agent.name if run.ours else None}
        views = {key: value for key, value in (("outcomes", view), ("failures", failed)) if value is not None}
        yield pretty_json(about | {"confinement": confinement_counts(run)} | views)
    elif form == "csv":
        yield from csv_table(outcome_text.csv_rows(view) if view else failure_text.failure_rows(failed or []))
    else:
        as_markdown = form == "markdown"
        title = outcome_text.heading(name, run.ours)
        yield f"### {markdown(title)}" if as_markdown else "\n" + printable(title)
        yield from map(markdown if as_markdown else printable, _confinement_lines(confinement_counts(run)))
        if view:
            yield ""
            yield from outcome_text.outcome_lines(view, markdown_table if as_markdown else plain_table)
        if failed is not None:
            yield ""
            yield from failure_text.failure_lines(failed, as_markdown=as_markdown)


@click.command(cls=_RedcrownCommand)
@click.argument("base_id", metavar="BASE")
@click.argument("head_id", metavar="HEAD")
@runs_option
@click.option("--allow-corpus-drift", is_flag=True, help="Compare the shared cases even if the corpora differ.")
@rulings_option
@format_option("text", "markdown", "json")
def compare(base_id: str, head_id: str, runs: str, allow_corpus_drift: bool, rulings: Path | None, form: str) -> int:
    """List what changed between two runs.

    That is what regressed, was fixed, or lost or gained a measurement. Exits 1 on any regression, even one that is
    only chance, and 2 if the corpora differ. To gate an agent whose results vary, use `readproof check`.

    \b
    Example:
      readproof compare main pr --format markdown
    """
    folders = [_find(runs, run_id) for run_id in (base_id, head_id)]
    ruled = read_rulings(rulings)
    base, head = (read_run(folder, VerdictRow, warn) for folder in folders)
    for run in (base, head):
        say(*report_text.note_lines(apply_rulings(run.cases, ruled)))
    if not any(row.status in JUDGED for row in head.cases.values()):
        warn(f"run {head_id!r} has no graded case, so nothing can regress; `readproof check` fails such a run")
    agents = [run.ours.settings.agent for run in (base, head) if run.ours]
    if len(agents) == 2 and any("agent_name" in agent.options for agent in agents):
        before, after = map(outcome_text.agent_words, agents)
        say(printable(f"Comparing {before} ({base_id}) with {after} ({head_id})."))
    result = compare_runs(base, head, allow_drift=allow_corpus_drift)
    if form == "json":
        sys.stdout.write(pretty_json(report_text.comparison_document(result)))
    else:
        show(report_text.comparison_lines(result, as_markdown=form == "markdown"))
    return result.exit_code


@click.command(cls=_RedcrownCommand)
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--out", metavar="FILE", help="Where to write.  [default: RUN.json]")
@click.option("--name", help="The experiment's name.  [default: RUN]")
@click.option("--label", help="The system under test.  [default: RUN]")
@click.option("--quality-bar", type=float, default=0.0, metavar="SHARE", help="The pass rate asked for.")
@click.option("--task-summary", default="", help="A line on what the cases ask.")
@click.option("--traces", type=FILE, metavar="DIR", help="Write whole traces of a run or a search here instead.")
@click.option("--atif", type=FILE, metavar="DIR", help="Write each rollout here instead, as a Harbor trajectory.")
@rulings_option
def export(
    run_id: str,
    runs: str,
    out: str | None,
    name: str | None,
    label: str | None,
    quality_bar: float,
    task_summary: str,
    traces: Path | None,
    atif: Path | None,
    rulings: Path | None,
) -> None:
    """Write a run as one JSON document, as whole traces, or in Harbor's trajectory format.

    `redcrown push` accepts the document. It holds the evidence lines.

    \b
    Examples:
      readproof export nightly --out nightly.json
      readproof export night --traces traces
      readproof export nightly --atif trajectories
    """
    if atif is not None:
        from readproof.scorer.analysis.atif import export_atif

        if traces or out or rulings:
            raise InputError("--atif cannot be combined with --traces, --out or --rulings; export once for each")
        count = export_atif(_find(runs, run_id), atif)
        show([f"wrote {atif}: {count} {'trajectory' if count == 1 else 'trajectories'}"])
        return
    if traces is not None:
        from readproof.orchestrator.search.output.traces import export_traces

        show([f"wrote {traces}: {export_traces(Path(runs), run_id, traces)} traces; start at index.md"])
        return
    if not math.isfinite(quality_bar):
        raise InputError("--quality-bar must be a number")
    run, notes = _read(_find(runs, run_id), FullRow, rulings)
    document = export_document(
        run,
        name=run_id if name is None else name,
        label=run_id if label is None else label,
        quality_bar=quality_bar,
        task_summary=task_summary,
    )
    out = out or f"{run.folder.path.name}.json"
    try:
        folder = run.folder
        own = (folder.meta, folder.head, folder.receipts, folder.ledger, folder.ledger_head, *folder.shards)
        if Path(out).resolve() in map(Path.resolve, own):
            raise InputError(f"{out} is part of the run; choose another --out")
        Path(out).write_text(pretty_json(document), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    noted = f", {len(notes)} ruling notes" if notes else ""
    show([f"wrote {out}: {len(run.cases)} cases{noted}", *notes])
