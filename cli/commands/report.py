"""`readproof report`"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from readproof.cli.console.drop_in import DropIn, missing_run_on_stdout, note_lines, refuse
from readproof.cli.console.output import fail, say, show, warn
from readproof.cli.options.shared import format_option, policy_option, rulings_option, runs_option
from readproof.cli.text import failures as failure_text
from readproof.cli.text import outcomes as outcome_text
from readproof.cli.text import policy as policy_text
from readproof.cli.text.summary import summary_lines
from readproof.cli.text.tables import csv_table, markdown, markdown_table, plain_table, pretty_json
from readproof.common.errors import InputError, printable
from readproof.journal.folder import RunFolder, RunNotFound
from readproof.journal.reader import FullRow, OutcomeRow, Run, VerdictRow, read_run
from readproof.scorer.analysis.outcomes import outcome_view
from readproof.scorer.analysis.policy import PolicyError, read_policy
from readproof.scorer.analysis.rules import evaluate
from readproof.scorer.analysis.rulings import apply_rulings, read_rulings
from readproof.scorer.analysis.summary import summarise


@click.command(cls=DropIn)
@click.argument("run_id", metavar="RUN")
@runs_option
@click.option("--outcomes", is_flag=True, help="Add outcomes, rates with intervals, reward and cost, by task.")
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
        return refuse("--baseline and --format need --policy", advice)
    if not (policy or outcomes or failures) and Path(runs, run_id, "summary.json").is_file():
        from readproof.cli.text.search import stored_search_lines

        show(stored_search_lines(runs, run_id))
        return 0
    if policy is not None and form != "text" and (form != "json" or outcomes or failures):
        raise InputError(f"--format {form} prints one thing: use it with either --policy (json only) or the others")
    if form == "csv" and outcomes and failures:
        raise InputError("--format csv holds one table: choose --outcomes or --failures")

    kind = FullRow if failures else OutcomeRow if outcomes else VerdictRow
    if policy is None:
        with missing_run_on_stdout():
            run, notes = _read(RunFolder.find(runs, run_id), kind, rulings)
        _print(run, notes, form, outcomes, failures)
        return 0

    try:
        requirements = read_policy(policy)
        run, notes = _read(_find(runs, run_id, "run_not_found"), kind, rulings)
        base = None if baseline is None else _read(_find(runs, baseline, "baseline_not_found"), VerdictRow, rulings)[0]
        rules = list(evaluate(requirements, run, base))
    except PolicyError as error:
        show([policy_text.policy_error_json(error.code) if form == "json" else f"error: {error.code}"])
        return fail(str(error))
    _print(run, notes, form, outcomes, failures)
    show([policy_text.policy_json(rules, len(run.cases))] if form == "json" else ["", *policy_text.policy_lines(rules)])
    return policy_text.policy_exit_code(rules)


def _find(runs: str, run_id: str, code: str) -> RunFolder:
    try:
        return RunFolder.find(runs, run_id)
    except RunNotFound as error:
        raise PolicyError(code, f"{error}; {error.hint}") from None


def _read(folder: RunFolder, kind: type[VerdictRow], rulings: Path | None) -> tuple[Run[Any], list[str]]:
    run = read_run(folder, kind, warn)
    return run, note_lines(apply_rulings(run.cases, read_rulings(rulings)))


def _print(run: Run[Any], notes: list[str], form: str, outcomes: bool, failures: bool) -> None:
    if form == "text":
        show([*summary_lines(summarise(run.cases.values())), *notes])
    else:
        for note in notes:
            say(note)
    if outcomes or failures:
        show(_views(run, form, outcomes, failures))


def _views(run: Run[Any], form: str, outcomes: bool, failures: bool) -> Iterator[str]:
    view = outcome_view(run) if outcomes else None
    failed = failure_text.failures(run) if failures else None
    name = run.folder.path.name
    if form == "json":
        about = {"format": 1, "run": name, "agent": run.ours.settings.agent.name if run.ours else None}
        views = {key: value for key, value in (("outcomes", view), ("failures", failed)) if value is not None}
        yield pretty_json(about | views)
    elif form == "csv":
        yield from csv_table(outcome_text.csv_rows(view) if view else failure_text.failure_rows(failed or []))
    else:
        as_markdown = form == "markdown"
        title = outcome_text.heading(name, run.ours)
        yield f"### {markdown(title)}" if as_markdown else "\n" + printable(title)
        if view:
            yield ""
            yield from outcome_text.outcome_lines(view, markdown_table if as_markdown else plain_table)
        if failed is not None:
            yield ""
            yield from failure_text.failure_lines(failed, as_markdown=as_markdown)
