"""The disk guard keeps free what rollouts have been seen to write."""

import shutil

from readproof.journal.folder import RunFolder
from readproof.orchestrator.pool.room import SPARE_BYTES, DiskRoom
from readproof.scorer.reward.protocol import StoreSize


def test_the_room_grows_with_the_largest_rollout_and_a_baseline_file_counts_until_it_is_saved(tmp_path, monkeypatch):
    room, run, usage = DiskRoom(), RunFolder(tmp_path), shutil.disk_usage(tmp_path)

    def needs(size):
        lacks = []
        for free in (size - 1, size):
            monkeypatch.setattr(shutil, "disk_usage", lambda path, free=free: usage._replace(free=free))
            lacks.append(bool(room.lack(run, 3)))
        return lacks == [True, False]

    assert needs(3 * SPARE_BYTES)
    room.note_store(StoreSize(1, 1, read_bytes=100, baseline_bytes=7000))
    assert needs(3 * (SPARE_BYTES + 200) + 7000)
    run.baselines.mkdir()
    run.baseline("0" * 64).touch()
    for attempt, size in enumerate([5000, 10]):
        (rollout := run.rollout("case", attempt)).path.mkdir(parents=True)
        rollout.screenshot(1).write_bytes(bytes(size))
        room.note_rollout(rollout)
    room.note_rollout(run.rollout("never started", 1))
    assert needs(3 * (SPARE_BYTES + 5000))
