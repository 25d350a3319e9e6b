"""What one gateway and one reward worker can do when no browser holds them back.

python -m benchmarks.ceilings [--seconds 10]
"""

import argparse
import http.client
import json
import multiprocessing
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import msgspec

from benchmarks.command import TASKS
from readproof.common.logs import open_log
from readproof.common.secrets import Secrets
from readproof.journal.folder import RunFolder
from readproof.journal.ledger import Payer
from readproof.journal.outcomes import Termination
from readproof.journal.screen import render
from readproof.journal.steps import Step
from readproof.journal.verdict import Verdict
from readproof.orchestrator import Experiment, load_experiment, run
from readproof.orchestrator.config.models import gateway_spec
from readproof.orchestrator.gateway.endpoint import open_gateway
from readproof.orchestrator.pool.rewards import RewardClient
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.run import plan_run
from readproof.scorer.reward.protocol import Baseline, Grade, ReadBaseline, RolloutRef
from readproof.workers.agents.prompt import preamble, reply_schema
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.command import open_command_launcher
from readproof.workers.sandbox.instances import Sandbox
from testkit.provider import KEYS, Provider

AT_ONCE = 16


def provider_and_callers(line, body: bytes, seconds: float) -> None:
    """In a process of its own, so that the gateway has one to itself."""

    def call_until(deadline: float) -> int:
        connection, calls = http.client.HTTPConnection(url.netloc), 0
        while time.monotonic() < deadline:
            connection.request("POST", f"{url.path}/chat/completions", body, {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            assert response.status == 200, response.read()
            calls += bool(response.read())
        return calls

    with Provider(brain=lambda prompt: '{"action": {"do": "wait"}}') as mock, ThreadPoolExecutor(AT_ONCE) as pool:
        line.send(mock.settings(max_spend=1000, send_unscrubbed=None, scrub=True))
        address, token = line.recv()
        url = urlsplit(address)
        line.send(sum(pool.map(call_until, [time.monotonic() + seconds] * AT_ONCE)))


async def gateway_rate(folder: Path, steps: list[Step], seconds: float) -> float:
    """With scrubbing, and with each call's reservation and charge synced to the ledger."""
    case = next(plan_run(Experiment(tasks=TASKS[:1])).cases())
    messages = [("system", preamble()), ("user", f"{case.instruction}\n{render(steps[0].screen)}")]
    request = {
        "messages": [{"role": role, "content": text} for role, text in messages],
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": reply_schema()}},
    }
    ours, theirs = multiprocessing.Pipe()
    arguments = (theirs, json.dumps(request).encode(), seconds)
    multiprocessing.get_context("spawn").Process(target=provider_and_callers, args=arguments).start()
    experiment = load_experiment(**ours.recv())
    model = plan_run(experiment).model
    with open_log(folder / "gateway.log") as log:
        async with open_gateway(gateway_spec(experiment, model), folder / "ledger.jsonl", log) as gateway:
            account = gateway.open_account(Payer(case.task, "bench", case.case_id, 1), model)
            gateway.declare_sensitive(account, case.sensitive.values)
            ours.send((gateway.url, account.token))
            return await anyio.to_thread.run_sync(ours.recv) / seconds


async def verdict_rate(folder: Path, steps: list[Step], seconds: float) -> float:
    """Each is two reads of a real instance, a rollout's steps, the judgement, a signature and the syncs."""
    plan = plan_run(Experiment(runs=str(folder), run_id="verdicts", tasks=TASKS[:1], repeats=20_000))
    first, cases = next(plan.cases()), plan.cases()
    app, lines = plan.suite.app, msgspec.json.Encoder().encode_lines(steps)

    async def one() -> None:
        case = msgspec.structs.replace(first, case_id=next(cases).case_id)
        rollout = RolloutRef(plan.address, case, 1)
        await rewards.ask(ReadBaseline(rollout, instance.stores), Baseline)
        plan.folder.rollout(case.case_id, 1).steps.write_bytes(lines)
        grade = Grade(rollout, Termination("reported", "saved"), instance.stores, steps=len(steps))
        assert (await rewards.ask(grade, Verdict)).outcome == "false_success"

    with claim(plan), open_log(plan.folder.log) as log:
        async with open_command_launcher(app, folder) as launch, anyio.create_task_group() as tasks:
            rewards = RewardClient({}, tasks, log)
            spec = InstanceSpec(first.setup, await rewards.credential_digest())
            instance = await Sandbox(app, Secrets({}), folder, launch).start(spec)
            rate = await saturated(one, seconds)
            await instance.destroy()
            tasks.cancel_scope.cancel()
    return rate


async def saturated(work: Callable[[], Awaitable[None]], seconds: float) -> float:
    started, done = time.monotonic(), 0

    async def repeat() -> None:
        nonlocal done
        while time.monotonic() < started + seconds:
            await work()
            done += 1

    async with anyio.create_task_group() as tasks:
        for _ in range(AT_ONCE):
            tasks.start_soon(repeat)
    return done / (time.monotonic() - started)


async def main(folder: Path, seconds: float) -> None:
    cpu = []
    work = {"tasks": TASKS, "repeats": 30, "harness": "careful", "screenshots": "none"}
    result = await run(Experiment(runs=str(folder), **work), on_progress=lambda _: cpu.append(time.process_time()))
    each = (cpu[-1] - cpu[0]) / result.graded
    lines = RunFolder(result.path).rollout(f"{TASKS[0]}@0", 1).steps.read_bytes()
    steps = msgspec.json.Decoder(Step).decode_lines(lines)
    calls, verdicts = await gateway_rate(folder, steps, seconds), await verdict_rate(folder, steps, seconds)
    print(f"the gateway: {calls:.0f} calls a second, against a mock provider")
    print(f"the reward worker: {verdicts:.0f} verdicts a second")
    print(
        f"the orchestrator: {1000 * each:.1f} ms of CPU for each rollout, besides the gateway, which is in its process"
    )
    print(f"so at most {min(verdicts, 1 / each):.0f} rollouts a second with no model,", end=" ")
    print(f"and {min(verdicts, 1 / (each + len(steps) / calls)):.0f} with {len(steps)} calls each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= KEYS | {"READPROOF_HOME": scratch}
        anyio.run(main, Path(scratch), parser.parse_args().seconds)
