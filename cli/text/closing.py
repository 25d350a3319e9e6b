"""What `run` prints at its end: outcomes by task, and what to do next."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from readproof.cli.output import command, warn
from readproof.cli.text.tables import plain_table
from readproof.orchestrator import Experiment, RunResult
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.reader import read_run
from readproof.scorer.journal.rows import Row
from readproof.scorer.judging.outcomes import Outcome


class _Row(Row, gc=False):
    outcome: Any = None


def closing_lines(experiment: Experiment, result: RunResult) -> Iterator[str]:
    by_task: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in read_run(RunFolder(result.path), _Row, warn).cases.values():
        by_task[row.group].update([row.outcome, row.status, "cases"])
    seen = [outcome.value for outcome in Outcome if outcome in result.outcomes]
    tasks = [*sorted(by_task.items()), ("all", sum(by_task.values(), Counter[str]()))]
    yield f"Run {result.run_id}: the {experiment.agent} agent under the harness {experiment.harness}"
    yield ""
    yield from plain_table(
        [
            ("task", "right", *seen),
            *(
                (task, f"{counts['PASS']} of {counts['cases']}", *(counts[name] or "." for name in seen))
                for task, counts in tasks
            ),
        ]
    )
    yield ""
    if result.ended_early:
        yield f"Ended early, with {result.graded} of {result.planned} cases graded: {result.ended_early}."
        yield f"Next: run the same command with --run-id {result.run_id} to go on."
    else:
        yield f"Next: {command('report', result.run_id, runs=experiment.runs)}"
