"""What users stored with a release opens, whole, in every later one. Never write these fixtures again."""

import json
import shutil
from pathlib import Path

import anyio
import pytest
from starlette.testclient import TestClient

from readproof.cli.viewer.app import viewer_app
from readproof.common.files import read_json
from readproof.orchestrator.runner.questions import Question, reusing_first_format
from readproof.orchestrator.search.output.folder import ExplorationResult, SearchFolder
from readproof.orchestrator.search.propose.library import read_lessons
from testkit.command import in_process, verdicts

RELEASES = Path(__file__).parents[1] / "releases"
KEY = "--key=signing-key.pub"


@pytest.fixture(params=sorted(path.name for path in RELEASES.iterdir()), autouse=True)
def stored(request, runs):
    shutil.copytree(RELEASES / request.param / "journal", runs)
    shutil.copy(RELEASES / request.param / "signing-key.pub", runs.parent)


def test_every_run_verifies_and_an_edit_still_shows(runs):
    folders = [meta.parent for meta in runs.rglob("meta.json")]
    assert len(folders) == 8
    for folder in folders:
        done = in_process("verify", folder.name, "--runs", folder.parent, KEY)
        assert f"{folder.name} is intact:" in done.stdout, done.stderr
    file = runs / "scripted/verdicts.jsonl"
    file.write_text(file.read_text().replace('"duplicate"', '"verified"'))
    assert "was edited" in in_process("verify", "scripted", KEY).stderr


def test_reports_give_the_figures_that_they_gave():
    def figures(run):
        return json.loads(in_process("report", run, "--outcomes", "--format=json").stdout)["outcomes"]["all"]

    assert figures("scripted")["outcomes"] == {"verified": 1, "duplicate": 1, "wrong_record": 1}
    assert figures("scripted")["mean_score"] == -1 / 3
    assert figures("model")["right"] == 1
    assert round(figures("model")["cost_usd"], 4) == 0.02
    assert "fixed 6" in in_process("compare", "search-base", "search-final").stdout
    assert in_process("check", "search-base", "--baseline=search-final", "--min-pairs=6", KEY).returncode == 2
    assert in_process("check", "search-final", "--baseline=search-base", "--min-pairs=6", KEY).returncode == 0
    assert in_process("publish", "model", KEY).returncode == 0


def test_a_run_that_states_no_confinement_does_not_pass_for_confined():
    assert in_process("check", "model", KEY).returncode == 0
    done = in_process("check", "model", KEY, "--require-confined")
    assert done.returncode == 2
    assert "the receipts of 1 do not say" in done.stdout


def test_a_resumed_search_gets_the_replies_that_it_paid_for_though_the_prompts_have_changed(runs):
    async def pay(question):
        return "a new reply"

    replies = SearchFolder(runs / "search").replies
    tries = [one for file in replies.iterdir() if (one := json.loads(file.read_text()))["label"] == "r1-inv1"]
    first, second = sorted(tries, key=lambda one: len(one["prompt"]))
    ask, question = reusing_first_format(pay, replies), Question("r1-inv1", "other", "words", None, ())
    assert [anyio.run(ask, question) for _ in range(3)] == [first["reply"], second["reply"], "a new reply"]


def test_the_search_is_read_whole(runs):
    folder = SearchFolder(runs / "search")
    assert read_json(folder.explored, ExplorationResult).contests[0].winner.label == "r1-inv1"
    assert [lesson.cue for lesson in read_lessons(folder.library, "readback", "model")] == ["Similar rows"]
    assert ": 4 traces" in in_process("export", "search", "--traces=traces").stdout
    traces = [json.loads(path.read_text()) for path in Path("traces").glob("*/traces/*.json")]
    assert {(trace["outcome"], trace["score"]) for trace in traces} == {("verified", 1), ("wrong_record", -1)}


def test_the_viewer_shows_every_kind(runs):
    client = TestClient(viewer_app(runs, Path("signing-key.pub")), base_url="http://localhost")
    pages = {
        "/": "23 rollouts",
        "/searches/search": "0 → 6",
        "/runs/scripted": "mockmed/timeout@0",
        "/rollouts/model?case=mockmed/plain@0": "Save encounter",
    }
    for path, words in pages.items():
        assert words in client.get(path).text, path
    assert "Could not be read" not in client.get("/").text
    assert client.get("/pictures/model?case=mockmed/plain@0").content.startswith(b"\x89PNG")


def test_the_saved_reads_are_judged_as_they_were(runs):
    done = in_process("regrade", "scripted", "--run-id=again", KEY)
    assert "No outcome changed" in done.stdout, done.stderr
    assert len(verdicts(runs / "again")) == 3


def test_show_prints_the_steps_and_screens():
    shown = in_process("show", "scripted", "mockmed/timeout").stdout
    assert '  | [6] button "Save encounter"\n' in shown
    assert shown.count("action:   Click button “Save encounter”") == 2
    assert "\nOutcome: duplicate; the agent said saved\n" in shown
