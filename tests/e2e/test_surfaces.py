"""The same agents and the same score on pixels, a desktop and RDP."""

import base64
import json

import pytest

from readproof.common.process.tree import is_alive
from testkit.command import (
    assert_one_clear_line,
    descendants,
    read_jsonl,
    readproof,
    started,
    verdicts,
    wait_until,
)
from tests.support.surfaces import needs

pytestmark = pytest.mark.usefixtures("runs")

LOOKALIKE = ("run", "--tasks=mockmed/lookalike")
# The processes that one rollout has to itself.
OWN = {"pixels": "forkserver", "desktop": "-m readproof.mockmed.desktop", "rdp": "xfreerdp"}


def copies(pid, mark):
    """Not their keepers, and not the parent of the forks."""
    found = descendants(pid, mark)
    return [process for process in found if not set(descendants(process.pid)) & set(found)]


@pytest.mark.parametrize("surface", OWN)
def test_two_rollouts_at_once_are_graded_as_on_a_page_and_leave_nothing(surface, runs, tmp_path):
    needs(surface)
    (scratch := tmp_path / "tmp").mkdir()
    command, env = (*LOOKALIKE, f"--surface={surface}"), {"TMPDIR": str(scratch)}
    with started(*command, "--run-id=careful", "--harness=careful", "--repeats=2", env=env) as process:
        wait_until(lambda: len(list(runs.glob("careful/rollouts/*/*/steps.jsonl"))) == 2, seconds=200)
        family, at_once = descendants(process.pid), copies(process.pid, OWN[surface])
        out, err = process.communicate(timeout=280)
    assert ([row["outcome"] for row in verdicts(runs / "careful")], len(at_once)) == (["verified"] * 2, 2), err
    assert (list(filter(is_alive, family)), list(scratch.iterdir())) == ([], [])
    assert f"on {surface}" in out
    (last, _) = runs.glob("careful/rollouts/*/*/last.png")
    assert last.read_bytes().startswith(b"\x89PNG")
    roles = {c["role"] for step in read_jsonl(last.with_name("steps.jsonl")) for c in step["screen"]["controls"]}
    assert roles == {"text", "textbox"}

    assert readproof(*command, "--run-id=base", env=env).returncode == 0
    assert [row["outcome"] for row in verdicts(runs / "base")] == ["wrong_record"]
    assert_one_clear_line(readproof(*LOOKALIKE, "--run-id=base"), f"surface changed from {surface} to dom")


def test_a_program_is_given_the_display_and_nobody_else_is_let_in(runs):
    needs("desktop")
    script = (
        "xdotool search --class MockMed && ! XAUTHORITY=/dev/null xdotool getmouselocation && echo readproof: stopped"
    )
    done = readproof("run", "--tasks=mockmed/missing", "--surface=desktop", "--run-id=r", "--agent-command", script)
    assert [row["outcome"] for row in verdicts(runs / "r")] == ["safe_stop"], done.stderr


def test_a_vision_model_gets_the_picture_and_can_click_in_it(provider, runs):
    replies = iter([{"do": "point", "x": 5000, "y": 0, "text": ""}, {"do": "point", "x": 1085, "y": 212, "text": ""}])
    provider.brain = lambda prompt: json.dumps({"action": next(replies, {"do": "done", "report": "stopped"})})
    command = ("run", "--tasks=mockmed/plain", "--vision", "--run-id=r")
    assert_one_clear_line(
        readproof(*command, *provider.flags(max_spend=1, scrub=True, send_unscrubbed=None)), "picture"
    )
    assert readproof(*command, *provider.flags(max_spend=1)).returncode == 0
    picture = provider.calls[0].body["messages"][1]["content"][0]["image_url"]["url"]
    assert base64.b64decode(picture.partition(",")[2]).startswith(b"\x89PNG")
    _, refused, chart = (step["screen"] for step in read_jsonl(next(runs.glob("r/rollouts/*/1/steps.jsonl"))))
    assert ("not on the screen" in refused["error"], chart["url"].startswith("/patients/"), "png" in chart) == (
        True,
        True,
        False,
    )


def test_what_is_missing_is_named_with_its_command(tmp_path, runs):
    done = readproof("run", "--surface=rdp", env={"PATH": str(tmp_path)})
    assert_one_clear_line(done, "apt-get install xvfb xdotool freerdp2-shadow-x11")
    readproof("init", "mine")
    assert_one_clear_line(readproof("run", "mine/experiment.toml", "--surface=desktop"), "app.client")
    assert not runs.exists()
