"""Which changes keep a store from settling, and how `settle` is written."""

import itertools
from pathlib import Path

import pytest

from readproof.common.errors import InputError
from readproof.journal.case import Case, Expected, Noise, Write
from readproof.journal.folder import RunFolder
from readproof.journal.snapshot import Snapshot, Table, save_evidence
from readproof.orchestrator.config.app import app_digest, parse_app
from readproof.scorer.reward.protocol import AwaitQuiet, RolloutRef
from readproof.scorer.reward.quiet import await_quiet

NOISE = (Noise("clock", ("update",), ("beats",)), Noise("sessions", ("insert",)), Noise("visits", ("insert",)))
CASE = Case("add@0", "add", 0, "", Expected((Write("insert", "visits", {"note": "seen"}),), noise=NOISE))


def store(**tables):
    tables = {"clock": [{"id": 1, "beats": 0}], "visits": [], "sessions": []} | tables
    return Snapshot({name: Table(rows, ("id",)) for name, rows in tables.items()})


async def watch(tmp_path, at_read, limit):
    async def read():
        return at_read(next(reads))

    reads, folder = itertools.count(), RunFolder(tmp_path).rollout(CASE.case_id, 1)
    save_evidence(folder.before, store())
    return await await_quiet(AwaitQuiet(RolloutRef(str(tmp_path), CASE, 1), (), 0.02, limit), folder, read)


async def test_noise_does_not_keep_a_store_from_settling(tmp_path):
    activity = await watch(tmp_path, lambda n: store(clock=[{"id": 1, "beats": n}], sessions=[{"id": 1, "at": n}]), 0)
    assert (activity.settled, activity.found) == (True, "")


async def test_the_wait_starts_again_at_each_change(tmp_path):
    activity = await watch(tmp_path, lambda n: store(visits=[{"id": i, "note": "seen"} for i in range(min(n, 12))]), 60)
    assert activity.settled
    assert "insert visits id=11" in activity.found


async def test_an_undeclared_heartbeat_is_given_up_at_the_limit(tmp_path):
    activity = await watch(tmp_path, lambda n: store(clock=[{"id": 1, "beats": 0, "at": n}]), 0.05)
    assert not activity.settled
    assert "update clock" in activity.found


def digest(**keys):
    written = {"app": {"command": "serve {port}", **keys}, "store": {"sqlite": "db"}}
    return app_digest(parse_app(written, Path("e.toml")), written["app"])


def test_verdicts_that_were_read_with_another_wait_do_not_mix():
    assert digest() == digest(settle=0) == digest(settle_limit=5)
    assert len({digest(), digest(settle=2), digest(settle=2.5), digest(settle="./idle"), digest(settle=["idle"])}) == 5


@pytest.mark.parametrize("settle", ["3", "3s", "", [], -1, True, float("nan"), float("inf")])
def test_a_settle_that_is_neither_seconds_nor_a_command_is_refused(settle):
    with pytest.raises(InputError, match=r"app\.settle"):
        digest(settle=settle)
