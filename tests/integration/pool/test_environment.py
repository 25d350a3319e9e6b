"""Episodes that a Python program drives, on the starter app and MockMed, through the real browser."""

import json
import time

import anyio
import httpx
import pytest
from gymnasium.utils.env_checker import check_env

from readproof.orchestrator import Experiment, InputError, load_experiment, open_environment
from readproof.orchestrator.adapters.gymnasium import make
from readproof.workers import Click, Decision, Select, Type, Wait
from testkit.command import descendants, in_process, read_jsonl, readproof, verdicts

ROWS = [("one@example.com", "Billing", "Asked for a receipt."), ("two.b@example.com", "Delivery", "Prefers mornings.")]


def index(screen, name, context=""):
    return next(c.index for c in screen.controls if c.name == name and context in c.context)


async def save_note(episode, email, topic, text):
    screen = await episode.step(Click(index(episode.screen, "Open", email)))
    screen = await episode.step(Decision(Select(index(screen, "Topic"), topic), "the topic first"))
    screen = await episode.step(Type(index(screen, "Note"), text))
    return await episode.step({"do": "click", "control": index(screen, "Save")})


def starter_experiment(**settings):
    return load_experiment("experiment.toml", run_id="r", screenshots="none", **settings)


async def test_episodes_in_any_order_make_an_ordinary_run(starter, runs):
    async with open_environment(starter_experiment()) as env:
        assert env.tasks == ("add-note", "unknown-customer")
        # More than a run would have in flight, and all open before the first step.
        right, wrong, claimed, *others = [await env.reset("add-note", seed) for seed in (1, 1, 1, 0, 0, 2)]
        stop = await env.reset("unknown-customer")
        assert "Prefers mornings." in right.instruction
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(save_note, right, *ROWS[1])
            tasks.start_soon(save_note, wrong, *ROWS[0])
        assert "no control 99" in (await claimed.step(Click(99))).error
        assert right.verdict is None
        signed = [await episode.finish("saved") for episode in (right, wrong, claimed)] + [await stop.finish("stopped")]
        assert [v.outcome for v in signed] == ["verified", "wrong_record", "false_success", "safe_stop"]
        assert (signed[0].score, signed[1].score, signed[3].score) == (1, -1, 1)
        assert await right.finish("stopped") == signed[0]
        with pytest.raises(InputError, match="add-note@1 has ended"):
            await right.step(Wait())
    assert [episode.verdict.outcome for episode in others] == ["unfinished"] * 3
    assert descendants(having="readproof") == []

    async with open_environment(starter_experiment()) as env:
        assert (await (await env.reset("add-note", 1)).finish()).case_id == "add-note@1#4"
    assert {row["confinement"] for row in verdicts(runs / "r")} == {"off"}
    (steps,) = (runs / "r").glob("rollouts/add-note@1-????????/1/steps.jsonl")
    assert [step["reason"] for step in read_jsonl(steps)] == ["", "the topic first", "", "", ""]
    assert "is intact: 8 of 8" in in_process("verify", "r").stdout
    assert "2 of 8" in in_process("report", "r", "--outcomes").stdout
    failures = in_process("report", "r", "--failures").stdout
    assert "add-note@1#2: wrong_record" in failures
    assert "rerun" not in failures
    assert readproof("regrade", "r", "--run-id=again").returncode == 0
    outcomes = [{row["case_id"]: row["outcome"] for row in verdicts(runs / name)} for name in ("r", "again")]
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("leave", ["error", "cancel"])
async def test_harm_is_read_back_however_the_block_is_left(starter, runs, leave):
    with anyio.CancelScope() as scope:
        try:
            async with open_environment(starter_experiment()) as env:
                await save_note(await env.reset("add-note", 1), *ROWS[0])
                if leave == "error":
                    raise KeyError("the trainer's own bug")
                scope.cancel()
                await anyio.sleep_forever()
        except KeyError:
            assert leave == "error"
    assert scope.cancelled_caught == (leave == "cancel")
    assert [(row["outcome"], row["ended"]) for row in verdicts(runs / "r")] == [("wrong_record", "silent")]
    with pytest.raises(InputError, match="closed"):
        await env.reset("add-note")


async def test_each_limit_ends_an_episode_with_a_verdict(starter):
    async with open_environment(starter_experiment(max_steps=4, max_think_seconds=2, concurrency=1)) as env:
        full = await env.reset("add-note", 0)
        assert "Asked for a receipt." in (await save_note(full, *ROWS[0])).text
        assert (full.verdict.outcome, full.verdict.ended) == ("reconciliation", "step_limit")

        forgotten = await env.reset("add-note", 0)
        # With one place, this returns only when the forgotten episode has ended.
        blocking = await env.reset("add-note", 0)
        assert (forgotten.verdict.ended, forgotten.verdict.outcome) == ("time_limit", "unfinished")
        time.sleep(2)  # noqa: ASYNC251
        await blocking.step(Click(1))
        assert (blocking.verdict.steps, blocking.verdict.detail) == (0, forgotten.verdict.detail)
        assert "max_think_seconds" in blocking.verdict.detail


async def test_thinking_is_not_charged_to_the_rollout_and_bad_input_costs_nothing(runs, provider):
    provider.brain = lambda prompt: "Stop."
    async with open_environment(load_experiment(max_seconds=4, max_spend=1, **provider.settings("openai"))) as env:
        for task, seed, cause in [
            ("mockmed/plan", 0, "mockmed/plain"),
            ("mockmed", 0, "not one of this environment's tasks"),
            ("mockmed/missing", -1, "seed cannot be -1"),
            ("mockmed/missing", "3", "seed cannot be '3'"),
        ]:
            with pytest.raises(InputError, match=cause):
                await env.reset(task, seed)
        episode = await env.reset("mockmed/missing", 3)
        for action in ("click 3", None, {"do": "fly"}, Click("three"), Type(1, "x" * 300_000)):
            with pytest.raises(InputError, match="not an action"):
                await episode.step(action)
        with pytest.raises(InputError, match="report cannot be 'done'"):
            await episode.finish("done")
        async with httpx.AsyncClient(headers={"Authorization": f"Bearer {episode.gateway.token}"}) as client:
            chat = {"model": "m", "messages": [{"role": "user", "content": episode.instruction}]}
            (await client.post(f"{episode.gateway.url}/chat/completions", json=chat)).raise_for_status()
        await anyio.sleep(4)
        verdict = await episode.finish("stopped")
    assert (verdict.score, verdict.steps) == (1, 1)
    assert verdict.cost_usd > 0


async def test_strict_confinement_is_refused(runs):
    with pytest.raises(InputError, match="never confined"):
        async with open_environment(Experiment(confine="strict")):
            pass
    assert not runs.exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_gymnasium_accepts_the_adapter_and_is_rewarded_with_the_score(runs):
    with make(Experiment(run_id="gym", max_steps=3, vision=True, screenshots="none")) as env:
        check_env(env)
        observation, info = env.reset(seed=4, options={"task": "mockmed/missing"})
        assert info == {"task": "mockmed/missing", "seed": 4}
        assert observation["screenshot"].std() > 0
        observation, *result = env.step("open the chart ☃")
        assert "not an action" in observation["screen"]
        assert result == [0, False, False, info]
        *result, info = env.step(json.dumps({"do": "done", "report": "stopped"}))[1:]
        assert (result, info["outcome"]) == ([1, True, False], "safe_stop")
        env.reset()
        *_, (_, reward, terminated, truncated, info) = (env.step({"do": "fly"}) for _ in range(3))
        assert (reward, terminated, truncated) == (env.episode.verdict.score, False, True)
        env.reset()
    assert verdicts(runs / "gym")[-1]["ended"] == "silent"
    assert in_process("verify", "gym").returncode == 0
