"""A program that acts through READPROOF_MCP_URL, with the official client."""

from typing import get_args

import pytest

from readproof.journal.steps import Action
from testkit.command import read_jsonl, readproof, verdicts
from tests.support.cluster import two_nodes
from tests.support.programs import PROGRAMS, Rollout
from tests.support.surfaces import needs

AGENT = f"{{python}} {PROGRAMS / 'mcp_agent.py'}"


def test_a_program_recovers_from_bad_calls_and_its_report_stands(runs):
    rollout = Rollout(runs, f"{AGENT} clumsy; exit 7", "--harness=careful")
    assert rollout.verdict["outcome"] == "verified", rollout.log
    offered, *answers = rollout.printed
    assert set(offered["tools"]) == {"observe", *(kind.__struct_config__.tag for kind in get_args(Action))} - {
        "point",
        "call",
    }
    assert offered["tools"]["type"]["required"] == ["control", "text"]
    assert offered["harness"] == (rollout.run / "harness" / "AGENTS.md").read_text()

    assert all(answer["failed"] for answer in answers[:4])
    for answer, cause in zip(answers, ("`control`", "999", "no tool 'fly'", "'finished'"), strict=False):
        assert cause in answer["text"].splitlines()[0]
    assert [(answer["tool"], answer["failed"]) for answer in answers[-2:]] == [("done", False), ("observe", True)]

    taken = [step["action"] and step["action"]["do"] for step in rollout.steps]
    assert taken == [None, "click", None, None, *["scroll"] * 3, *["click"] * 3, "type", "click", "done"]
    assert [step["number"] for step in rollout.steps] == list(range(1, rollout.verdict["steps"] + 1))
    assert rollout.steps[7]["reason"] == "I need Open chart."


def test_the_limit_of_steps_ends_a_client_of_the_older_protocol(runs):
    rollout = Rollout(runs, f"{AGENT} endless", "--max-steps=3", "--agent-env=MODE=legacy", "--vision")
    assert [rollout.verdict[key] for key in ("ended", "steps", "said")] == ["step_limit", 3, None]
    offered, *answers = rollout.printed
    assert "point" in offered["tools"]
    assert [(answer["failed"], answer["parts"]) for answer in answers] == [(False, 2)] * 2 + [(True, 1)] * 3
    assert "limit of 3 steps" in answers[-1]["text"]


@pytest.mark.long
@pytest.mark.parametrize("surface", ["pixels", "desktop", "rdp"])
def test_the_tools_read_a_picture_on_the_other_surfaces(runs, surface):
    needs(surface)
    rollout = Rollout(runs, f"{AGENT} looks", f"--surface={surface}", task="mockmed/missing")
    assert rollout.verdict["status"] == "PASS", rollout.log
    assert '] text "Open chart"' in rollout.printed[1]["text"]
    assert not any(answer["failed"] for answer in rollout.printed[1:])


@pytest.mark.long
def test_a_strictly_confined_program_reaches_its_tools(runs):
    rollout = Rollout(runs, f"{AGENT} careful", "--confine=strict")
    assert (rollout.verdict["outcome"], rollout.verdict["confinement"]) == ("verified", "strict"), rollout.log


@pytest.mark.long
def test_the_time_limit_ends_a_program_that_keeps_looking(runs):
    rollout = Rollout(runs, f"{AGENT} stares", "--max-seconds=15")
    assert (rollout.verdict["outcome"], rollout.verdict["ended"]) == ("unfinished", "time_limit")
    assert '"observe"' in rollout.log


@pytest.mark.long
def test_a_program_on_a_ray_node_reaches_its_tools_and_the_gateway(provider, runs):
    provider.brain = str
    body = '{"model": "any", "messages": [{"role": "user", "content": "Hello"}]}'
    call = "import openai, json, sys; openai.OpenAI().chat.completions.create(**json.loads(sys.argv[1]))"
    command = f"{{python}} -c '{call}' '{body}' && {AGENT} careful"
    flags = ("--executor=ray", "--workers=1", "--tasks=mockmed/plain", *provider.flags(max_spend=1))
    with two_nodes() as cluster:
        done = readproof("run", "--run-id=r", f"--agent-command={command}", *flags, env=cluster.env)
    assert [row["outcome"] for row in verdicts(runs / "r")] == ["verified"], done.stdout + done.stderr
    (folder,) = runs.glob("r/rollouts/*/1")
    assert read_jsonl(folder / "steps.jsonl")[0]["calls"][0]["reply"] == "Hello"
    assert '"done"' in (folder / "agent.log").read_text()
