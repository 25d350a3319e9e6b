"""The outcome view, as text, markdown and CSV."""

from collections.abc import Callable, Iterator, Mapping

from readproof.cli.text.formatting import Rows, counted
from readproof.journal.ledger import dollars
from readproof.journal.meta import AgentSettings, Meta
from readproof.journal.outcomes import UNGRADED, Outcome
from readproof.journal.verdict import NOT_STATED, Verdict
from readproof.scorer.analysis.outcomes import OutcomeView, Tally

_CONFINEMENT_WORDS = {
    "driver": "driver (the agent could act only on the screen)",
    "off": "off (the agent was NOT confined, and could reach the store)",
    NOT_STATED: "not stated (the release that ran it did not record this)",
}
# These columns come after those of release 0.1.0, which a spreadsheet may refer to by position.
_LAST_COLUMNS = ("mean_score", "with_score")


def agent_words(agent: AgentSettings) -> str:
    model, name = agent.options.get("model"), agent.options.get("agent_name")
    if agent.name == "model" and not name:
        return str(model)
    return f"{name or f'the {agent.name} agent'}{f' with {model}' if model else ''}"


def verdict_line(verdict: Verdict) -> str:
    return f"{verdict.case_id}: {verdict.outcome}{f' ({verdict.detail})' if verdict.detail else ''}"


def heading(run_id: str, meta: Meta | None) -> str:
    if meta is None:
        return f"Run {run_id}"
    who = agent_words(meta.settings.agent)
    surface = "" if meta.settings.surface == "dom" else f" on {meta.settings.surface}"
    regraded = f", regraded from {meta.settings.regraded_from}" if meta.settings.regraded_from else ""
    return f"Run {run_id}: {who}{surface} under the harness {meta.target.harness}{regraded}"


def confinement_words(counts: Mapping[str, int]) -> str:
    """`counts` has the graded rollouts by their confinement."""
    parts = (f"{_CONFINEMENT_WORDS.get(name, name)} in {counted(n, 'graded rollout')}" for name, n in counts.items())
    return ", ".join(sorted(parts)) or "no rollout was graded"


def count_rows(view: OutcomeView) -> Rows:
    tallies = (*view.tasks, view.all)
    counts = [tally.outcomes | _not_run(tally) for tally in tallies] if view.all.outcomes else [{}] * len(tallies)
    return [
        ("task", "right", *counts[-1]),
        *(
            (tally.task, f"{tally.right} of {tally.cases}", *(seen.get(name, ".") for name in counts[-1]))
            for tally, seen in zip(tallies, counts, strict=True)
        ),
    ]


def _not_run(tally: Tally) -> dict[str, int]:
    left = tally.ungraded - sum(tally.outcomes.get(outcome, 0) for outcome in UNGRADED)
    return {"not run": left} if left > 0 else {}


def outcome_lines(view: OutcomeView, table: Callable[[Rows], list[str]]) -> Iterator[str]:
    yield from table(count_rows(view))
    yield ""
    figures = [_figures(tally) for tally in (*view.tasks, view.all)]
    yield from table([list(figures[0]), *(list(row.values()) for row in figures)])


def csv_rows(view: OutcomeView) -> Rows:
    rows = [_csv_cells(tally) for tally in (*view.tasks, view.all)]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _csv_cells(tally: Tally) -> dict[str, object]:
    first = [name for name in Tally.__struct_fields__ if name not in ("outcomes", *_LAST_COLUMNS)]
    return (
        {name: getattr(tally, name) for name in first}
        | {outcome.value: tally.outcomes.get(outcome, 0) for outcome in Outcome}
        | {name: getattr(tally, name) for name in _LAST_COLUMNS}
    )


def _figures(tally: Tally) -> dict[str, object]:
    """A row of the table of rates, by the headings of its columns."""
    return {
        "task": tally.task,
        "right": "none" if tally.rate is None else percent(tally.rate),
        "95% interval": f"{percent(tally.low)} to {percent(tally.high)}",
        "ungraded": tally.ungraded,
        "mean score": "none" if tally.mean_score is None else f"{tally.mean_score:+.2f} over {tally.with_score}",
        "mean reward": "none" if tally.mean_reward is None else f"{tally.mean_reward:+.2f} over {tally.scored}",
        "unscored": tally.unscored,
        'false "saved"': f"{tally.saved_but_not} of {tally.said_saved}",
        "retries": tally.retries,
        "cost": dollars(tally.cost_usd),
    }


def percent(share: float) -> str:
    """Rounding never turns "nearly all" into all, or "hardly any" into none."""
    return f"{share if share in (0, 1) else min(max(share, 0.001), 0.999):.1%}"
