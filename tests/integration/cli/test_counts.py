"""A run that is counted in shares, by forks, has the cases, warnings and errors of one that is read line by line."""

import json
import os
from random import Random

import pytest

from readproof.common.errors import InputError
from readproof.common.process.portable import FORKS_ARE_SAFE
from readproof.journal import counts
from readproof.journal.folder import RunFolder
from readproof.journal.reader import VerdictRow, read_run
from readproof.scorer.analysis.summary import summarise, summarise_alike
from tests.support.journals import rows, write_run

pytestmark = [
    pytest.mark.skipif(not FORKS_ARE_SAFE, reason="it forks"),
    # Other tests leave idle threads in this process.
    pytest.mark.filterwarnings("ignore:.*use of fork"),
]


@pytest.fixture(autouse=True)
def three_shares(monkeypatch):
    monkeypatch.setattr(counts, "most_shares", lambda: 3)
    monkeypatch.setattr(counts, "_SHARE_BYTES", 1)
    monkeypatch.setattr(counts, "_BLOCK_BYTES", 300)


def both_ways(folder):
    """What each gives or raises, with its warnings."""

    def seen(read):
        warnings = []
        try:
            summary = read(warnings.append)
        except InputError as error:
            return str(error), warnings
        return summary, list(summary.groups), warnings

    return (
        seen(lambda warn: summarise_alike(counts.count_run(RunFolder(folder), warn))),
        seen(lambda warn: summarise(read_run(RunFolder(folder), VerdictRow, warn).cases.values())),
    )


@pytest.mark.parametrize("seed", range(12))
def test_retries_in_any_share_or_shard_count_once(tmp_path, monkeypatch, seed):
    random = Random(seed)
    monkeypatch.setattr(counts, "read_run", None)
    for shard in ("verdicts-a.jsonl", "verdicts.jsonl"):
        lines = [
            row
            | {"case_id": f"c{random.randrange(30 if seed % 2 else 10**9)}", "group": random.choice([None, *"abcdef"])}
            | random.choice([{}, {"status": None}, {"recorded_at": "1"}, {"recorded_at": "2"}])
            for row in rows(random.choices("PFHRBE", k=random.randrange(40)))
        ]
        write_run(tmp_path, "r", lines).rename(tmp_path / "r" / shard)
    counted, read = both_ways(tmp_path / "r")
    assert counted == read


def test_a_line_is_in_one_share_wherever_they_meet(tmp_path):
    path = write_run(tmp_path, "r", "PFPF")
    for at in range(1, size := path.stat().st_size):
        first, second = counts._read_share(path, (0, at)), counts._read_share(path, (at, size))
        assert first.id_hashes + second.id_hashes == list(map(hash, ["c0", "c1", "c2", "c3"]))


@pytest.mark.parametrize("at", [0, 10, 20])
@pytest.mark.parametrize(
    "line",
    [
        '{"case_id": "x", "che',
        '{"case_id": "x", "checks": []} {"case_id": "y", "checks": []}',
        '{"case_id": "", "checks": []}',
        '{"case_id": "x", "checks": [{"name": "a", "status": "passed"}]}',
        '{"case_id": "x", "checks": [], "status": "GREEN"}',
        '{"case_id": "c3", "checks": [], "recorded_at": 5, "group": 1}',
        '{"case_id": "x", "checks": [], "pillar": "old"}',
        '{"case_id": "x", "dimensions": {"a": true}}',
        '{"case_id": "x", "checks": [], "cost_usd": NaN}',
        " \r",
    ],
)
def test_an_unusual_line_in_any_share_is_treated_as_ever(tmp_path, line, at):
    lines = list(map(json.dumps, rows("PF" * 10)))
    write_run(tmp_path, "r", "").write_text("\n".join([*lines[:at], line, *lines[at:]]))
    counted, read = both_ways(tmp_path / "r")
    assert counted == read


def test_a_fork_that_dies_costs_only_time(tmp_path, monkeypatch):
    write_run(tmp_path, "r", "PF" * 10)
    read_share = counts._read_share
    monkeypatch.setattr(counts, "_read_share", lambda path, share: os._exit(1) if share[0] else read_share(path, share))
    assert sum(one.cases for one in counts.count_run(RunFolder(tmp_path / "r"), print)) == 20
