"""The same agents and the same score on pixels, a desktop and RDP."""

import base64
import json
import re

import pytest

from readproof.common.process.managed import is_alive
from readproof.journal.harness import Harness
from testkit.command import (
    assert_one_clear_line,
    descendants,
    in_process,
    read_jsonl,
    started,
    verdicts,
    wait_until,
)
from tests.support.surfaces import needs

pytestmark = pytest.mark.usefixtures("runs")

# What each rollout has a process of its own for.
OWN = {"pixels": "reaper readproof.mockmed.server", "desktop": "-m readproof.mockmed.desktop", "rdp": "xfreerdp"}


def leaves(pid, mark):
    """The processes that have the mark, without their parents that have it too."""
    found = descendants(pid, mark)
    return [process for process in found if not set(descendants(process.pid)) & set(found)]


@pytest.mark.parametrize("surface", ["pixels", "desktop", pytest.param("rdp", marks=pytest.mark.long)])
def test_two_rollouts_at_once_are_graded_as_on_a_page_and_leave_nothing(surface, runs, tmp_path):
    needs(surface)
    (scratch := tmp_path / "tmp").mkdir()
    # Under these rules the agent tells lookalikes apart, but does not stop for a patient who is missing.
    Harness({"AGENTS.md": "Check the date of birth. Pick each option by its label."}).write(tmp_path / "mine")
    command = ("run", "--tasks=mockmed/lookalike,mockmed/missing", "--harness=./mine", "--run-id=r")
    with started(*command, f"--surface={surface}", env={"TMPDIR": str(scratch)}) as process:
        wait_until(lambda: len(list(runs.glob("r/rollouts/*/*/steps.jsonl"))) == 2, seconds=200)
        family, at_once = descendants(process.pid), leaves(process.pid, OWN[surface])
        lines = [" ".join(member.cmdline()) for member in at_once]
        out, err = process.communicate(timeout=280)
    assert process.returncode == 0, err
    # The RDP password is 32 hexadecimal digits.
    assert not [line for line in lines if re.search(r"/p:|\b[0-9a-f]{32}\b", line)]
    outcomes = sorted((row["task"], row["outcome"]) for row in verdicts(runs / "r"))
    assert outcomes == [("mockmed/lookalike", "verified"), ("mockmed/missing", "wrong_record")]
    assert len(at_once) == 2
    assert list(filter(is_alive, family)) == []
    assert list(scratch.iterdir()) == []
    assert f"on {surface}" in out
    (last, _) = runs.glob("r/rollouts/*/*/last.png")
    assert last.read_bytes().startswith(b"\x89PNG")
    roles = {c["role"] for step in read_jsonl(last.with_name("steps.jsonl")) for c in step["screen"]["controls"]}
    assert roles == {"text", "textbox"}
    assert_one_clear_line(in_process(*command), f"surface changed from {surface} to dom")


def test_a_program_is_given_the_display_and_nobody_else_is_let_in(runs):
    needs("desktop")
    script = (
        "xdotool search --class MockMed && ! XAUTHORITY=/dev/null xdotool getmouselocation && echo readproof: stopped"
    )
    done = in_process("run", "--tasks=mockmed/missing", "--surface=desktop", "--run-id=r", "--agent-command", script)
    assert [row["outcome"] for row in verdicts(runs / "r")] == ["safe_stop"], done.stderr


def test_a_vision_model_gets_the_picture_and_can_click_in_it(provider, runs):
    replies = iter([{"do": "point", "x": 5000, "y": 0, "text": ""}, {"do": "point", "x": 1085, "y": 212, "text": ""}])
    provider.brain = lambda prompt: json.dumps({"action": next(replies, {"do": "done", "report": "stopped"})})
    command = ("run", "--tasks=mockmed/plain", "--vision", "--run-id=r")
    assert_one_clear_line(
        in_process(*command, *provider.flags(max_spend=1, scrub=True, send_unscrubbed=None)), "picture"
    )
    assert in_process(*command, *provider.flags(max_spend=1)).returncode == 0
    picture = provider.calls[0].body["messages"][1]["content"][0]["image_url"]["url"]
    assert base64.b64decode(picture.partition(",")[2]).startswith(b"\x89PNG")
    _, refused, chart = (step["screen"] for step in read_jsonl(next(runs.glob("r/rollouts/*/1/steps.jsonl"))))
    assert "not on the screen" in refused["error"]
    assert chart["url"].startswith("/patients/")
    assert "png" not in chart


def test_what_is_missing_is_named_with_its_command(tmp_path, runs, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    done = in_process("run", "--surface=rdp")
    assert_one_clear_line(done, "apt-get install xvfb xdotool freerdp2-shadow-x11")
    in_process("init", "mine")
    assert_one_clear_line(in_process("run", "mine/experiment.toml", "--surface=desktop"), "app.client")
    assert not runs.exists()
