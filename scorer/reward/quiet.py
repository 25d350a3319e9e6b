"""Reading a store again and again, until it has stopped changing."""

from collections.abc import Awaitable, Callable

import anyio
from anyio.to_thread import run_sync

from readproof.common.errors import printable
from readproof.journal.case import Expected
from readproof.journal.folder import RolloutFolder
from readproof.journal.snapshot import Change, Snapshot, load_snapshot
from readproof.scorer.judging.changes import difference, regroup
from readproof.scorer.judging.evidence import Evidence
from readproof.scorer.judging.rules import is_noise
from readproof.scorer.reward.protocol import Activity, AwaitQuiet

# Few, since a read can be a whole process, and can hold a lock that the app is waiting for.
_READS_PER_WAIT = 5


async def await_quiet(request: AwaitQuiet, folder: RolloutFolder, read: Callable[[], Awaitable[Snapshot]]) -> Activity:
    expected, started = request.rollout.case.expected, anyio.current_time()
    baseline, evidence = (
        await run_sync(load_snapshot, folder.before),
        Evidence(expected, request.rollout.case.sensitive),
    )
    last = await run_sync(load_snapshot, folder.after) if folder.after.exists() else await read()
    activity, quiet_at = Activity(settled=True), anyio.current_time() + request.seconds
    while True:
        await anyio.sleep_until(min(quiet_at, anyio.current_time() + request.seconds / _READS_PER_WAIT))
        # A read shows the store as it was at some moment after the read began.
        began, now = anyio.current_time(), await read()
        if change := await run_sync(_change_that_counts, expected, baseline, last, now):
            seconds = anyio.current_time() - started
            activity = Activity(seconds <= request.limit, seconds, printable(evidence.change(change)))
            quiet_at = anyio.current_time() + request.seconds
        if began >= quiet_at or not activity.settled:
            return activity
        last = now


def _change_that_counts(expected: Expected, baseline: Snapshot, last: Snapshot, now: Snapshot) -> Change | None:
    """One of the changes from `last` to `now` that is not noise, if there is any."""
    if (last.tables, last.log) == (now.tables, now.log) or not (changes := changes_that_count(expected, last, now)):
        return None
    # A row that was added as noise stays noise, however often it is then updated.
    then, since = (changes_that_count(expected, baseline, read) for read in (last, now))
    return changes[0] if then != since else None


def changes_that_count(expected: Expected, before: Snapshot, after: Snapshot) -> list[Change]:
    changes = regroup(difference(before, after, expected.owners), expected, before, after)
    return [change for change in changes if not is_noise(change, expected)]
