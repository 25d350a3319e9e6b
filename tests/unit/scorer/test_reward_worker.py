"""The reward worker with several verdicts at once."""

import errno
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest

from readproof.common.files import AppendLog
from readproof.journal.case import Case, Expected
from readproof.journal.outcomes import Termination
from readproof.scorer.receipts import statements
from readproof.scorer.receipts.chain import verify
from readproof.scorer.reward import __main__ as worker
from readproof.scorer.reward.protocol import CloseRun, Grade, LoadKey, ReadBaseline, RolloutRef
from readproof.scorer.stores import sql
from readproof.scorer.stores.large.parts import PartReader
from readproof.scorer.stores.sqlite import SqliteStore
from testkit.command import verdicts
from tests.support.signed import SignedRun


@pytest.mark.parametrize(
    ("owner", "phase"),
    [(PartReader, "read"), (worker, "save_snapshot"), (worker, "judge"), (statements, "evidence_digests")],
)
async def test_a_verdict_does_not_wait_for_a_slow_one(tmp_path, home, monkeypatch, owner, phase):
    monkeypatch.setattr(sql, "LARGE_BYTES", 0)
    run, service, grades = SignedRun(tmp_path / "run", 2), worker.RewardService(), {}
    await service._handle(LoadKey(str(home), b"", {}), None)
    for name in ("slow", "quick"):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute("CREATE TABLE t AS SELECT 1 AS id")
        rollout = RolloutRef(str(run.folder.path), Case(name, "t", 0, "", Expected()), 1)
        await service._handle(ReadBaseline(rollout, stores := (SqliteStore(str(tmp_path / name)),)), None)
        grades[name] = Grade(rollout, Termination("reported", "stopped"), stores)
    work, stalled, go_on = getattr(owner, phase), threading.Event(), threading.Event()

    def stall_once(*arguments):
        if not stalled.is_set():
            stalled.set()
            assert go_on.wait(60)
        return work(*arguments)

    monkeypatch.setattr(owner, phase, stall_once)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(service._handle, grades["slow"], None)
        assert await anyio.to_thread.run_sync(stalled.wait, 60)
        await service._handle(grades["quick"], None)
        go_on.set()
    await service._handle(CloseRun(str(run.folder.path)), None)
    assert [row["case_id"] for row in verdicts(run.folder.path)] == ["quick", "slow"]
    assert verify(run.folder, run.key.public_key()).graded == 2


@pytest.mark.parametrize("disk_is_full", [False, True])
async def test_verdicts_that_are_ready_together_are_written_together(tmp_path, home, monkeypatch, disk_is_full):
    run, service, answers, appended = SignedRun(tmp_path / "run", 5), worker.RewardService(), {}, []
    await service._handle(LoadKey(str(home), b"", {}), None)
    append, names = AppendLog.append, list("abcde")

    async def without_a_thread(function, *arguments):
        return function(*arguments)

    def counted(log, lines):
        appended.append(len(lines.splitlines()))
        if disk_is_full and len(appended) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(log, lines)

    async def grade(name):
        rollout = RolloutRef(str(run.folder.path), Case(name, "t", 0, "", Expected()), 1)
        try:
            answers[name] = (await service._handle(Grade(rollout, Termination("platform")), None)).case_id
            assert name in [row["case_id"] for row in verdicts(run.folder.path)]
        except OSError as error:
            answers[name] = error.errno

    monkeypatch.setattr(worker, "run_sync", without_a_thread)
    monkeypatch.setattr(AppendLog, "append", counted)
    async with anyio.create_task_group() as tasks:
        for name in names:
            tasks.start_soon(grade, name)
    assert appended == [5, 5]
    assert answers == {name: errno.ENOSPC if disk_is_full else name for name in names}
    await grade("c")
    await service._handle(CloseRun(str(run.folder.path)), None)
    assert answers["c"] == "c"
    assert verify(run.folder, run.key.public_key()).verdicts == 5
