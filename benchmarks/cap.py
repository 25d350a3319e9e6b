"""The cap against a mock provider's own bill, with 32 calls at once: under each fault, and streamed in each dialect.

python -m benchmarks.cap [--only faults|streams]
"""

import argparse
import os
import shlex
import sys
import tempfile
from decimal import Decimal
from itertools import product
from pathlib import Path

from readproof.journal.ledger import read_ledger
from testkit.command import started, wait_until
from testkit.provider import KEYS, Provider

CAP = Decimal("1.25")
# The faults begin once the rollouts are all under way.
CALM_CALLS = 60
# A kill costs the whole reservation of each call in flight, and the cap must last for two.
CALLS_BEFORE_KILL = 15
OUTPUT_LIMIT = 512


def without_usage(call):
    call.answer["usage"] = [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}][call.number % 3]
    call.output_tokens = OUTPUT_LIMIT


def reasoning_outside(call):
    call.output_tokens += 400
    call.answer["usage"]["total_tokens"] += 400
    call.answer["usage"]["completion_tokens_details"] = {"reasoning_tokens": 400}


def flaky(call):
    if call.number % 3 == 0:
        call.refuse(429 if call.number % 2 else 503, {"message": "busy"}, retry_after="1")
        call.billed = call.status == 503


def ignoring_the_limit(call):
    call.output_tokens = call.answer["usage"]["completion_tokens"] = 5_000


FAULTS = {
    "none": (lambda call: None, [], 0),
    "no usage, and the longest replies": (without_usage, [], 0),
    "reasoning outside the output count": (reasoning_outside, [], 0),
    "429s and billed 503s": (flaky, [], 0),
    "cancelled in flight and in backoff": (flaky, ["--max-seconds=25"], 0),
    "bodies that drip": (lambda call: setattr(call, "drip", True), ["--call-timeout=8"], 0),
    "out of credit": (lambda call: call.refuse(429, {"type": "insufficient_quota"}), [], 0),
    "killed twice, and resumed": (lambda call: None, [], 2),
    "the output limit is ignored": (ignoring_the_limit, [], 0),
}


def stopping_half_way(call):
    if call.number % 3 == 0:
        setattr(call, ("cut", "ends_early", "fails")[call.number // 3 % 3], True)


PROVIDERS = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini"}
STREAMS = {
    "whole": (lambda call: None, ""),
    "cut half-way by the provider": (stopping_half_way, ""),
    "dropped by the agent": (lambda call: None, "hang-up"),
}


def spend(mock, flags, kills=0):
    """Run until the cap. Returns what the ledger counted, and the exit code."""
    with tempfile.TemporaryDirectory() as runs:
        command = ["run", f"--runs={runs}", "--run-id=r", "--repeats=20", "--screenshots=none", *flags]
        command.append(f"--max-output-tokens={OUTPUT_LIMIT}")
        env = KEYS | {"READPROOF_HOME": runs, "TMPDIR": runs}
        for _ in range(kills):
            enough = len(mock.calls) + CALLS_BEFORE_KILL
            with started(*command, env=env) as process:
                wait_until(lambda enough=enough: len(mock.calls) > enough and mock.in_flight > 2, seconds=300)
                process.kill()
        with started(*command, env=env) as process:
            process.communicate()
        return read_ledger(Path(runs, "r", "ledger.jsonl")).spent, process.returncode


def faults():
    """readproof's own model agent, in 32 rollouts at once."""
    for name, (fault, flags, kills) in FAULTS.items():
        with Provider(meddle=lambda call, fault=fault: call.number > CALM_CALLS and fault(call)) as mock:
            mock.latency = 4
            flags = ["--max-steps=8", "--workers=4", "--concurrency=32", *mock.flags(max_spend=CAP), *flags]
            spent, code = spend(mock, flags, kills)
        yield name, mock, spent, code, spent <= CAP or fault is ignoring_the_limit


def streams():
    """A program in 4 rollouts at once. Every reply thinks, and is as long as it is allowed to be."""
    for (dialect, kind), (name, (fault, option)) in product(PROVIDERS.items(), STREAMS.items()):
        with Provider(lambda prompt: "And so on. " * 1000, fault) as mock:
            mock.latency, mock.reasoning_tokens, mock.cache_from = 1, OUTPUT_LIMIT // 2, 1024
            caller = f"{{python}} {shlex.quote(str(Path(__file__).with_name('cap_caller.py')))} {dialect} {option}"
            flags = [f"--agent-command={caller}", "--max-rollout-calls=1000", "--concurrency=4"]
            spent, code = spend(mock, flags + mock.flags(kind, max_spend=CAP, price="3,15,0.3"))
        streamed = all(call.request.streamed and call.request.dialect == dialect for call in mock.calls)
        # A run that stopped early would keep to any cap.
        yield f"{dialect}, {name}", mock, spent, code, streamed and CAP * Decimal("0.9") < spent <= CAP


def main():
    parts = {"faults": faults, "streams": streams}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    print(f"{os.cpu_count()} cores; a mock provider; the cap is ${CAP}")
    print("| trial | calls | most at once | provider's bill | ledger | exit |")
    failed = []
    for part in [only] if only else parts:
        for name, mock, spent, code, held in parts[part]():
            row = (name, len(mock.calls), mock.most_in_flight, f"${mock.bill:.3f}", f"${spent:.3f}", code)
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if not held or mock.bill > spent or mock.rejections:
                failed.append(name)
    sys.exit(f"the bill passed the ledger, the ledger missed the cap, or a call was invalid: {failed}" if failed else 0)


if __name__ == "__main__":
    main()
