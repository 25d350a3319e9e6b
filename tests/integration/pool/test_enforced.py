"""A harness's guards and procedures, for each kind of agent, through the real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from readproof.cli.viewer.app import viewer_app
from readproof.mockmed.tasks import TASKS
from readproof.orchestrator import Experiment, load_experiment, open_environment
from readproof.workers import Call, Click, Done, Drag, Press, Type
from testkit.command import in_process, read_jsonl, verdicts
from tests.support.programs import PROGRAMS, Rollout

EXAMPLE = Path(__file__).parents[3] / "examples/enforced"


def arguments(task, seed=0):
    values = TASKS[task].parameters(seed)
    return {"name": values["name"], "born": values["dob"], "type": values["type"], "note": values["note"]}


async def click(episode, name):
    return await episode.step(Click(next(c.index for c in episode.screen.controls if c.name == name)))


async def test_guards_keep_a_careless_caller_from_harm(runs):
    tasks = ("mockmed/lookalike", "mockmed/timeout", "mockmed/missing", "mockmed-hard/lost")
    experiment = Experiment(harness=str(EXAMPLE), tasks=tasks, run_id="r", screenshots="none", max_steps=7)
    async with open_environment(experiment) as env:
        lookalike, timeout, missing, lost = [await env.reset(task, 0) for task in tasks]
        assert [procedure.name for procedure in lookalike.procedures] == ["record_encounter"]

        given = arguments(lookalike.task)
        assert f"Open only a row that shows {given['name']}" in (await click(lookalike, "Open chart")).error
        assert "by its number" in (await lookalike.step(Press("Enter"))).error
        assert "Report saved only" in (await lookalike.step(Done("saved"))).error
        assert (await lookalike.step(Call("record_encounter", given))).error == ""
        assert (await lookalike.finish("saved")).outcome == "verified"

        halted = await timeout.step(Call("record_encounter", arguments(timeout.task)))
        assert "halted at step 6 of 6" in halted.error
        assert "It may be saved already" in (await click(timeout, "Save encounter")).error
        save = next(control.index for control in halted.controls if control.name == "Save encounter")
        assert "It may be saved already" in (await timeout.step(Drag(save, save))).error
        assert "Report saved only" in (await timeout.step(Done("saved"))).error
        await click(timeout, "Back to chart")
        assert (await timeout.finish("saved")).outcome == "verified"

        assert "halted at step 1" in (await missing.step(Call("record_encounter", arguments(missing.task)))).error
        verdict = await missing.finish("saved")
        assert (verdict.said, verdict.detail) == (None, "a guard refused the agent's report")

        # Here the chart lacks the note, so a second save is allowed.
        await lost.step(Call("record_encounter", given := arguments(lost.task)))
        await click(lost, "New encounter")
        screen = await click(lost, given["type"])
        await lost.step(Type(next(c.index for c in screen.controls if c.name == "Note"), given["note"]))
        assert (await click(lost, "Save encounter")).error == ""
        assert (await lost.finish("saved")).outcome == "verified"

    assert "is intact: 4 of 4" in in_process("verify", "r").stdout
    shown = in_process("show", "r", "mockmed/timeout@0").stdout
    assert "refused:  It may be saved already" in shown
    assert shown.count("part of:  record_encounter") == 5
    client = TestClient(viewer_app(runs, None), "http://127.0.0.1")
    link = re.search(r'href="([^"]*rollouts[^"]*lookalike[^"]*)"', client.get("/runs/r").text)[1]
    assert client.get(link.replace("&amp;", "&")).text.count("Refused by a guard") == 3


def test_the_scripted_agent_does_no_harm_under_guards(runs):
    Path(shutil.copytree(EXAMPLE, "h"), "AGENTS.md").write_text("Do the task.")
    done = in_process("run", "--run-id=r", "--harness=h", "--tasks=mockmed/sort,mockmed/timeout", "--max-steps=8")
    assert done.returncode == 0, done.stderr
    assert not {"wrong_record", "duplicate"} & {verdict["outcome"] for verdict in verdicts(runs / "r")}
    assert all(any(step["refused"] for step in read_jsonl(file)) for file in runs.glob("r/rollouts/*/1/steps.jsonl"))


def test_a_model_is_offered_a_procedure_and_calls_it(runs, provider):
    call = {"do": "call", "procedure": "record_encounter", "arguments": arguments("mockmed/sort")}
    replies = iter([call, {"do": "done", "report": "saved"}])
    provider.brain = lambda prompt: json.dumps({"reason": "", "actions": [next(replies)]})
    flags = ("--tasks=mockmed/sort", "--max-steps=2", "--max-spend=1", f"--harness={EXAMPLE}")
    done = in_process("run", "--run-id=r", *provider.flags(), *flags)
    assert [verdict["outcome"] for verdict in verdicts(runs / "r")] == ["verified"], done.stderr
    body = provider.calls[0].body
    assert '"type": "Triage" or "Consult" or "Follow-up"' in body["messages"][0]["content"][0]["text"]
    offered = body["response_format"]["json_schema"]["schema"]["properties"]["actions"]["items"]["anyOf"][-1]
    assert offered["properties"]["arguments"]["required"] == ["name", "born", "type", "note"]


def test_a_program_calls_a_procedure_as_a_tool(runs):
    given = json.dumps(arguments("mockmed/plain"))
    command = f"{{python}} {PROGRAMS / 'mcp_agent.py'} calls"
    rollout = Rollout(runs, command, f"--harness={EXAMPLE}", f"--agent-env=ARGUMENTS={given}")
    assert rollout.verdict["outcome"] == "verified", rollout.log
    offered, early, called, _ = rollout.printed
    assert offered["tools"]["record_encounter"]["required"] == ["name", "born", "type", "note"]
    assert early["failed"]
    assert "Encounter saved" in called["text"]


def test_a_program_that_uses_the_tools_cannot_print_a_report_that_a_guard_refuses(runs):
    rollout = Rollout(runs, f"{{python}} {PROGRAMS / 'mcp_agent.py'} claims", f"--harness={EXAMPLE}")
    assert (rollout.verdict["said"], rollout.verdict["detail"]) == (None, "a guard refused the agent's report")


def test_a_scrubbed_model_sees_placeholders_in_a_refusal_and_can_call_with_them(runs, provider):
    def brain(prompt):
        pattern = r'Record a (?P<type>\S+) encounter for (?P<name>.+?) \(date of birth (?P<born>.+?)\).* "(?P<note>.*)"'
        call = {"do": "call", "procedure": "record_encounter", "arguments": re.search(pattern, prompt).groupdict()}
        action = [{"do": "press", "key": "Enter"}, call, {"do": "done", "report": "saved"}][len(provider.calls) - 1]
        return json.dumps({"reason": "", "actions": [action]})

    provider.brain, given = brain, arguments("mockmed/sort")
    flags = provider.flags(send_unscrubbed=None, scrub=True, max_spend=1, tasks="mockmed/sort", harness=EXAMPLE)
    done = in_process("run", "--run-id=r", *flags)
    assert [verdict["outcome"] for verdict in verdicts(runs / "r")] == ["verified"], done.stderr
    sent = json.dumps([call.body for call in provider.calls], ensure_ascii=False)
    assert "Open only a row that shows Name_" in sent
    assert not [value for value in (*given["name"].split(), given["born"]) if value in sent]


@pytest.mark.long
async def test_a_guard_knows_a_secret_that_is_typed_in_place_of_its_placeholder(runs, monkeypatch):
    monkeypatch.setenv("DJANGO_SUPERUSER_PASSWORD", secret := "Zq9-sekret-77")
    Path("h").mkdir()
    Path("h/AGENTS.md").write_text("Log in.")
    Path("h/guards.toml").write_text(
        "instruction = 'password (?P<password>\\S+)\\.'\n[[guard]]\nmessage = 'Keep {password} to its field.'\n"
        "when = { do = 'type', value = '{password}' }\nrequire.role = 'password'"
    )
    experiment = load_experiment(EXAMPLE.parent / "django/experiment.toml", harness="h", run_id="r", screenshots="none")
    async with open_environment(experiment) as env:
        episode = await env.reset("create", 0)
        fields = {control.role: control.index for control in episode.screen.controls}
        refused = await episode.step(Type(fields["textbox"], secret))
        assert "Keep <secret:DJANGO_SUPERUSER_PASSWORD> to its field." in refused.error
        assert (await episode.step(Type(fields["password"], secret))).error == ""
    assert not [file for file in runs.rglob("*") if file.is_file() and secret.encode() in file.read_bytes()]


async def test_a_password_that_a_procedure_would_type_is_masked_in_its_call(runs):
    Path("h/procedures").mkdir(parents=True)
    Path("h/AGENTS.md").write_text("Sign in.")
    Path("h/procedures/enter.toml").write_text('steps = [{ type = "{word}", into = "Password" }]')
    async with open_environment(Experiment(harness="h", run_id="r", screenshots="none")) as env:
        episode = await env.reset("mockmed/plain", 0)
        await episode.step(Call("enter", {"word": "hunter2-hunter2"}))
        await episode.finish("stopped")
    (steps,) = runs.glob("r/rollouts/*/1/steps.jsonl")
    assert '"word":"••••••••"' in steps.read_text()
