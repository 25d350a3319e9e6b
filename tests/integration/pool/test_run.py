"""Planning, bounds and resuming, through the Python API."""

import json
import shutil

import anyio
import pytest

from readproof.orchestrator import Experiment, InputError, run
from testkit.command import read_jsonl, verdicts


def test_two_harnesses_over_the_same_cases_share_a_corpus(journal):
    base, careful = (json.loads((journal / name / "meta.json").read_text()) for name in ("base", "careful"))
    assert base["corpus_version"] == careful["corpus_version"]
    assert base["target"]["commit"] != careful["target"]["commit"]
    assert [line["graded"] for line in read_jsonl(journal / "base" / "log.jsonl") if line["event"] == "run ended"] == [
        18
    ]


async def test_a_stopped_run_resumes_without_running_anything_twice(tmp_path):
    stop = anyio.Event()
    experiment = Experiment(runs=tmp_path, run_id="r", concurrency=2, screenshots="none")
    first = await run(experiment, on_progress=lambda progress: progress.verdict and stop.set(), stop=stop)
    assert first.graded == 2
    assert first.ended_early == "it was asked to stop"
    with (first.path / "verdicts.jsonl").open("ab") as file:
        file.write(b'{"case_id": "mockmed/so')
    second = await run(Experiment(runs=tmp_path, run_id="r", concurrency=4, screenshots="last"))
    assert second.graded == 6
    assert second.ended_early is None
    assert [row["attempt"] for row in verdicts(second.path)] == [1] * 6


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"harness": "careful"}, "the harness changed"),
        ({"agent": "noop"}, "agent changed from scripted to noop"),
        ({"tasks": ("mockmed/plain",)}, "tasks changed"),
        ({"seed": 1}, "seed changed from 0 to 1"),
        ({"max_steps": 5}, "max_steps changed from 30 to 5"),
        ({"slip": 0.5}, "slip changed from unset to 0.5"),
    ],
)
async def test_a_run_does_not_resume_under_other_settings(journal, change, named):
    with pytest.raises(InputError, match=named):
        await run(Experiment(runs=journal, run_id="base", repeats=3, **change))


async def test_a_damaged_run_is_not_resumed_and_not_touched(journal, tmp_path):
    lines = shutil.copytree(journal / "base", tmp_path / "base") / "verdicts.jsonl"
    lines.write_bytes(damaged := b"oops\n" + lines.read_bytes())
    with pytest.raises(InputError, match=r"verdicts\.jsonl line 1"):
        await run(Experiment(runs=tmp_path, run_id="base", repeats=3))
    assert lines.read_bytes() == damaged


async def test_somebodys_folder_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    with pytest.raises(InputError, match="is not a run"):
        await run(Experiment(runs=tmp_path, run_id="mine"))
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["notes.txt"]
