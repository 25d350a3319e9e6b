"""What is kept of a program that drives the browser by itself, and where it is shown."""

import json
import shutil
import subprocess
from contextlib import chdir

import pytest
from starlette.testclient import TestClient

from readproof.cli.viewer.app import viewer_app
from readproof.journal.folder import RunFolder
from readproof.orchestrator.runner.results import read_results
from readproof.orchestrator.search.propose.trajectories import trajectory
from testkit.command import assert_one_clear_line, in_process
from testkit.provider import KEYS, Provider
from tests.support.docs import ROOT
from tests.support.programs import PROGRAMS, Rollout
from tests.support.starter import FILE, edit

SECRET = "open sesame"
HARBOR = ROOT / ".venv/harbor/bin/python"


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    with chdir(folder), pytest.MonkeyPatch.context() as patch, Provider(lambda prompt: f"About: {prompt}") as provider:
        for name, value in (KEYS | {"APP_PASSWORD": SECRET}).items():
            patch.setenv(name, value)
        in_process("init")
        edit("# [secrets]\n# ", "[secrets]\n")
        flags = (folder / FILE, "--cases=1", "--max-steps=1", "--agent-name=Ada's bot", *provider.flags(max_spend=5))
        return Rollout(folder / "runs", f"{{python}} {PROGRAMS / 'cdp_agent.py'}", *flags, task="add-note")


def test_each_navigation_write_and_call_is_a_step_with_the_screen_before_it(traced):
    opened, typed, saved, *_ = traced.steps
    assert [step["screen"]["url"] for step in (opened, typed, saved)] == ["/", "/1", "/1"]
    assert opened["requests"] == [{"method": "GET", "url": "/1", "status": 200}]
    assert typed["requests"] == []
    assert "It is <secret:APP_PASSWORD>." in [control.get("value") for control in saved["screen"]["controls"]]
    write, redirected = saved["requests"]
    assert (write["method"], write["status"], redirected["url"]) == ("POST", 303, "/1")
    assert dict(write["fields"]) == {"topic": "B", "text": "It is <secret:APP_PASSWORD>.", "password": "••••••••"}
    assert [step["action"] for step in traced.steps if step["action"]] == [{"do": "done", "report": "saved"}]
    assert (traced.verdict["ended"], traced.verdict["steps"]) == ("reported", len(traced.steps))
    for step in (opened, typed, saved):
        assert (traced.folder / f"step-{step['number']:03}.png").read_bytes().startswith(b"\x89PNG")
    assert "The dialog gave yes" in traced.log


def test_a_single_page_app_has_navigations_too_even_with_no_model(runs):
    rollout = Rollout(runs, f"{{python}} {PROGRAMS / 'wanderer.py'}", "--screenshots=none")
    first, chart, form, back = (request for step in rollout.steps for request in step["requests"])
    assert (form["url"], back["url"]) == (f"{chart['url']}/encounters/new", chart["url"])
    assert (first["status"], chart["in_page"]) == (200, True)
    assert (len(rollout.steps), list(rollout.folder.glob("*.png"))) == (5, [])


def test_each_step_has_its_new_prompt_its_reply_and_its_cost(traced):
    first, second, third = (step["calls"] for step in traced.steps[:3])
    assert first[0]["prompt"][0] == {"role": "system", "text": "Sign in with <secret:APP_PASSWORD>."}
    assert [(call["prompt"], call["reply"]) for call in third] == [
        ([{"role": "user", "text": "Do I save?"}], "About: Do I save?")
    ]
    assert second[0]["cost_usd"] == pytest.approx(traced.steps[1]["cost_usd"])
    costs = [call["cost_usd"] for step in traced.steps for call in step["calls"]]
    assert (len(costs), sum(costs)) == (4, pytest.approx(traced.verdict["cost_usd"]))


def test_the_whole_log_is_kept_without_credentials_and_is_signed(traced, runs):
    assert traced.log.startswith("The first line has <secret:APP_PASSWORD> and ••••••••.\n")
    assert "\n".join(f"line {number}" for number in range(30_000)) in traced.log
    for file in (traced.folder / "steps.jsonl", traced.folder / "agent.log"):
        assert SECRET not in file.read_text()
        assert "hunter22" not in file.read_text()
    shutil.copytree(traced.run, runs / "r")
    assert in_process("verify", "r").returncode == 0
    next(runs.glob("r/rollouts/*/1/agent.log")).write_text("Nothing happened.")
    assert "agent.log" in in_process("verify", "r").stderr


def test_the_viewer_shows_all_of_it_and_a_published_page_no_prompt(traced, tmp_path):
    client, case = TestClient(viewer_app(traced.run.parent, None), "http://127.0.0.1"), traced.verdict["case_id"]
    page = client.get("/rollouts/r", params={"case": case}).text
    for words in ("Open /1", "Write: POST /1", "About: Do I save?", "&lt;img src=x&gt;", "line 29999"):
        assert words in page
    assert client.get("/logs/r", params={"case": case}).text == traced.log
    assert "Ada&#39;s bot with openai/mock-1" in client.get("/").text

    assert in_process("publish", traced.run, "--out", tmp_path / "p.html").returncode == 0
    published = (tmp_path / "p.html").read_text()
    assert "Write: POST /1" in published
    assert "Do I save?" not in published


def test_a_search_is_told_what_the_model_said_and_what_was_written(traced):
    (result,) = read_results(RunFolder(traced.run))
    assert '[MODEL] About: Do I save?\n[ACTION] POST /1 → 303 topic="B"' in trajectory(result, readback=True)


def test_the_export_has_each_message_and_the_whole_cost(traced, tmp_path):
    assert in_process("export", traced.run, "--atif", tmp_path).stdout == f"wrote {tmp_path}: 1 trajectory\n"
    (file,) = tmp_path.glob("*/trajectory.json")
    exported = json.loads(file.read_text())
    assert (exported["agent"]["name"], exported["extra"]["outcome"]) == ("Ada's bot", traced.verdict["outcome"])
    (reply,) = [step for step in exported["steps"] if step["message"] == "About: Do I save?"]
    assert exported["steps"][reply["step_id"] - 2]["message"] == "Do I save?"
    assert reply["observation"]["results"][0]["content"].startswith("POST /1 → 303")
    paid = sum(step["metrics"]["cost_usd"] for step in exported["steps"] if "metrics" in step)
    assert paid == pytest.approx(traced.verdict["cost_usd"]) == exported["final_metrics"]["total_cost_usd"]
    assert file.with_name("agent.log").read_text() == traced.log
    assert_one_clear_line(in_process("export", traced.run, "--atif", tmp_path), "is not empty")


@pytest.mark.long
def test_harbors_validator_accepts_every_kind_of_run(traced, runs, tmp_path):
    if not HARBOR.exists():
        pytest.skip("needs Harbor: run scripts/get-long-test-tools")
    by_tools = Rollout(runs, f"{{python}} {PROGRAMS / 'mcp_agent.py'} clumsy", "--screenshots=steps")
    released = [meta.parent for meta in (ROOT / "tests/releases").rglob("meta.json")]
    for number, run in enumerate([traced.run, by_tools.run, *released]):
        assert in_process("export", run, "--atif", tmp_path / "out" / str(number)).returncode == 0
    files = sorted(tmp_path.glob("out/*/*/trajectory.json"))
    assert len(files) > len(released) + 2
    (broken := files[0].with_name("broken.json")).write_text(files[0].read_text().replace(".png", ".gone"))
    check = (
        "import sys, pathlib; from harbor.utils.trajectory_validator import validate_trajectory\n"
        "print(*(file for file in sys.argv[1:] if not validate_trajectory(pathlib.Path(file))))"
    )
    refused = subprocess.run([HARBOR, "-c", check, *files, broken], capture_output=True, text=True, check=True)
    assert refused.stdout.split() == [str(broken)]
