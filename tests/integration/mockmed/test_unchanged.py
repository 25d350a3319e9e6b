"""MockMed is the app that release 0.1.0 had, so runs of both can be compared and resumed.

If it is changed on purpose, it needs a new digest, and the runs of earlier releases no longer resume.
"""

import json
from pathlib import Path

import pytest

from readproof.orchestrator import Experiment, run
from readproof.orchestrator.runner.run import plan_run
from testkit.command import read_jsonl, verdicts

STORED = Path(__file__).parents[2] / "releases/0.1.0/mockmed"


def read_json(path):
    return json.loads(path.read_text())


def screens_and_actions(rollout):
    return [(step["screen"], step["action"]) for step in read_jsonl(rollout / "steps.jsonl")]


def judgements(run):
    return {row["case_id"]: (row["outcome"], row["found"], row["checks"]) for row in verdicts(run)}


@pytest.mark.parametrize(("family", "version"), read_json(STORED / "corpus-versions.json").items())
def test_each_family_has_the_corpus_version_that_it_had(family, version):
    assert plan_run(Experiment(tasks=(family,), repeats=20)).meta.corpus_version == version


@pytest.mark.parametrize(
    ("name", "agent"), [("solutions", {"agent": "replay"}), ("detours", {"script": "detours.toml"})]
)
async def test_it_shows_the_same_screens_and_stores_the_same_rows(tmp_path, monkeypatch, name, agent):
    monkeypatch.chdir(STORED)
    old = STORED / "runs" / name
    settings = read_json(old / "meta.json")["settings"]
    new = (await run(Experiment(runs=tmp_path, tasks=tuple(settings["tasks"]), screenshots="none", **agent))).path
    assert read_json(new / "meta.json")["settings"] == settings | {"browser": {}}
    assert judgements(new) == judgements(old)
    assert len(verdicts(old)) == len(settings["tasks"])
    for case in old.glob("rollouts/*"):
        # On a busy machine a platform error can cost an attempt.
        then, now = case / "1", max((new / "rollouts" / case.name).iterdir())
        assert screens_and_actions(now) == screens_and_actions(then), case.name
        for file in ("case.json", "before.json", "after.json"):
            untimed = {key: value for key, value in read_json(now / file).items() if key != "read_at"}
            assert untimed == read_json(then / file), f"{case.name}: {file}"
