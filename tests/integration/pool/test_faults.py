"""Agents that misbehave and machinery that breaks, through real workers and through workers in this process."""

import asyncio
import json
import tempfile
from pathlib import Path

import httpx
import pytest

from readproof.journal.folder import RunFolder
from readproof.journal.screen import MASK
from readproof.orchestrator.pool import pool, rewards
from readproof.orchestrator.pool.executors import base
from readproof.scorer.receipts.chain import verify
from readproof.scorer.receipts.keys import signing_key
from readproof.workers.sandbox.proxy import AppProxy
from testkit.command import descendants, read_jsonl, verdicts
from tests.support import toy
from tests.support.toy import AWKWARD, MARKER, run_toy
from tests.support.toy_worker import use_in_process_workers


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, tmp_path_factory, monkeypatch, home):
    scratch = tmp_path_factory.mktemp("tmp")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    earlier = set(descendants())
    yield
    assert set(descendants()) <= earlier
    assert list(scratch.iterdir()) == []
    verify(RunFolder(tmp_path / "toy"), signing_key(home).public_key())


@pytest.fixture
def in_process_workers(monkeypatch):
    use_in_process_workers(monkeypatch)


def steps(tmp_path, task):
    return read_jsonl(RunFolder(tmp_path / "toy").rollout(f"{task}@0", 1).steps)


def history(result):
    return [(row["attempt"], row["outcome"]) for row in verdicts(result.path)]


def workers_started(result):
    log = read_jsonl(result.path / "log.jsonl")
    return sum(line["event"] == "process started" and line["process"] == "a worker" for line in log)


@pytest.mark.parametrize("worker", ["real", "in process"])
async def test_what_the_agent_does_is_a_result_and_is_not_tried_again(tmp_path, monkeypatch, worker):
    """This is also what holds the workers in this process to the real ones."""
    if worker != "real":
        use_in_process_workers(monkeypatch)
    result = await run_toy(tmp_path, "good", "crash", "nonsense", "loop", "harm_then_crash", max_steps=3)
    assert sorted((row["task"], row["outcome"], row["ended"], row["steps"]) for row in verdicts(result.path)) == [
        ("crash", "unfinished", "agent_crash", 0),
        ("good", "verified", "reported", 2),
        ("harm_then_crash", "wrong_record", "agent_crash", 1),
        ("loop", "unfinished", "step_limit", 3),
        ("nonsense", "unfinished", "agent_crash", 0),
    ]
    assert "no control 99" in steps(tmp_path, "loop")[1]["screen"]["error"]
    assert result.ended_early is None
    assert workers_started(result) == 1


async def test_a_slow_write_that_commits_after_the_deadline_is_read(tmp_path, monkeypatch, in_process_workers):
    drain = AppProxy.drain

    async def let_the_app_commit_only_now(proxy):
        async with httpx.AsyncClient(trust_env=False) as client:
            await client.get(f"{proxy.origin}/release")
        return await drain(proxy)

    monkeypatch.setattr(AppProxy, "drain", let_the_app_commit_only_now)
    result = await run_toy(tmp_path, "slow", "think", max_seconds=1)
    assert sorted((row["task"], row["outcome"], row["ended"]) for row in verdicts(result.path)) == [
        ("slow", "reconciliation", "time_limit"),
        ("think", "unfinished", "time_limit"),
    ]


async def test_any_text_round_trips_and_secrets_stay_out(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-provider-key")
    await run_toy(tmp_path, "awkward", "password", "marked")
    (step,) = steps(tmp_path, "awkward")
    assert step["reason"] == AWKWARD + "?"
    assert "half \ufffd pair" in step["screen"]["text"]
    assert steps(tmp_path, "password")[0]["action"]["text"] == MASK
    assert "hunter2" not in json.dumps(steps(tmp_path, "password"))
    all_it_had = json.dumps(steps(tmp_path, "marked"))
    assert "Briefing(" in all_it_had
    assert not any(secret in all_it_had for secret in (MARKER, "a-provider-key", "READPROOF_HOME"))


@pytest.mark.parametrize(
    "part", ["renderer", "browser", "worker", "app", pytest.param("frozen", marks=pytest.mark.long)]
)
async def test_a_broken_part_costs_one_attempt_and_its_worker_is_replaced(tmp_path, part):
    result = await run_toy(tmp_path, part)
    assert history(result)[0] == (1, "platform_error")
    assert history(result)[-1][1] == "verified"
    assert result.ended_early is None
    assert result.outcomes == {"verified": 1}
    assert workers_started(result) == 2


async def test_harm_that_was_read_is_not_retried_away(tmp_path):
    assert history(await run_toy(tmp_path, "harm_then_browser")) == [(1, "wrong_record")]


async def test_harm_is_read_even_if_a_later_step_cannot_be_sent(tmp_path, in_process_workers):
    assert history(await run_toy(tmp_path, "harm_then_overflow")) == [(1, "wrong_record")]


async def test_the_reward_worker_is_replaced(tmp_path, in_process_workers):
    def kill_it_once(progress):
        if progress.verdict and progress.verdict.case_id == "good@0":
            for process in descendants(having="readproof.scorer.reward"):
                process.kill()

    result = await run_toy(tmp_path, "good", repeats=3, concurrency=1, on_progress=kill_it_once)
    assert result.outcomes == {"verified": 3}


async def test_harm_is_read_even_if_the_reward_worker_dies_during_the_rollout(tmp_path):
    assert history(await run_toy(tmp_path, "harm_then_reward")) == [(1, "wrong_record")]


@pytest.mark.parametrize("part", ["readproof.scorer.reward", "readproof.workers"])
async def test_a_process_that_hangs_is_replaced(tmp_path, monkeypatch, part):
    def freeze_it_once(progress):
        if progress.verdict and (progress.verdict.case_id, progress.verdict.attempt) == ("good@0", 1):
            next(process for process in descendants() if part in process.cmdline()).suspend()
            monkeypatch.setattr(base, "SILENCE_SECONDS", 3)

    monkeypatch.setattr(rewards, "EXIT_SECONDS", 0.1)
    monkeypatch.setattr(base, "PING_SECONDS", 0.2)
    result = await run_toy(tmp_path, "good", repeats=2, concurrency=1, on_progress=freeze_it_once)
    assert result.outcomes == {"verified": 2}
    assert "process hangs" in (result.path / "log.jsonl").read_text()


async def test_browsers_are_recycled_at_no_cost_to_any_rollout(tmp_path, monkeypatch, in_process_workers):
    monkeypatch.setattr(pool, "ROLLOUTS_PER_BROWSER", 3)
    result = await run_toy(tmp_path, "good", repeats=8, concurrency=2, workers=1)
    assert history(result) == [(1, "verified")] * 8
    assert workers_started(result) == 3


async def test_a_long_string_of_faults_stops_the_run_with_the_cause(tmp_path, in_process_workers):
    result = await run_toy(tmp_path, "fragile", repeats=1000, concurrency=4)
    assert "4 cases in a row failed every try (the last: the app did not start" in result.ended_early
    assert len(history(result)) <= 1 + 24


async def test_a_hundred_failing_rollouts_never_have_more_instances_than_the_concurrency(tmp_path, in_process_workers):
    counts = []

    def count(progress):
        counts.append(len(list(Path(tempfile.gettempdir()).glob("*/*/instance-*"))))

    result = await run_toy(tmp_path, "crash", repeats=100, concurrency=4, on_progress=count)
    assert result.outcomes == {"unfinished": 100}
    assert 1 <= max(counts) <= 4


async def test_a_case_that_never_works_is_given_up_and_the_others_are_graded(tmp_path, in_process_workers):
    result = await run_toy(tmp_path, "good", "stillborn")
    assert result.outcomes == {"platform_error": 1, "verified": 1}
    assert [row["attempt"] for row in verdicts(result.path) if row["task"] == "stillborn"] == [1, 2, 3]
    assert "platform errors are left" in result.ended_early


async def test_rollouts_are_spread_over_workers_and_never_pass_the_concurrency(tmp_path, monkeypatch):
    workers = use_in_process_workers(monkeypatch)
    # Each agent waits until three are deciding at once, so the bound is reached however slow the machine is.
    monkeypatch.setattr(toy, "meeting", asyncio.Barrier(3))
    result = await run_toy(tmp_path, "meet", repeats=12, workers=2, concurrency=3)
    assert result.graded == 12
    assert workers.most_in_flight == 3
    assert len(workers.used) == 2
