"""What `record` prints at its end: what it decided and why, what the audit found, and what to do next."""

from collections.abc import Iterator
from pathlib import Path

from readproof.cli.text.audit import applied_lines, result_lines
from readproof.cli.text.formatting import command, counted
from readproof.common.errors import printable
from readproof.orchestrator.record.recorder import Recorded
from readproof.orchestrator.record.replaying.choices import ROWS


def record_lines(recorded: Recorded, file: Path) -> Iterator[str]:
    return map(printable, _record_lines(recorded, file))


def _record_lines(recorded: Recorded, file: Path) -> Iterator[str]:
    draft, audit, task = recorded.draft, recorded.audit, recorded.draft.tasks[0]
    yield f"Decided, from {counted(recorded.replays, 'replay')} on fresh instances:"
    yield from (f"  {reason}" for reason in recorded.reasons)
    yield ""
    yield from applied_lines(audit, "Added by the audit, from what varies between right runs and what does not:")
    yield from result_lines(audit)
    yield ""
    yield "The draft of the instruction:"
    yield from (f"  {line}" for line in task.instruction.splitlines())
    yield ""
    tasks = ", ".join(f"{one.name} ({counted(len(one.rows), 'row')})" for one in draft.tasks)
    if not audit.clean:
        yield f"The audit is not clean, so {file} is unchanged. A copy with {tasks} is in {recorded.file}."
        yield f"Correct that, check it with `{command('audit', recorded.file)}`, and put it in the file's place."
        return
    yield f"The audit is clean. Written into {file}: {tasks}."
    if len(task.rows) < ROWS:
        yield f"A search's held-out test wants {ROWS} different rows. More records in the seed would give more."
    yield from (f"A password that you typed is the secret {name}. Export it before each run." for name in draft.secrets)
    yield f"Next: {command('run', file)}"
