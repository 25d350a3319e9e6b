"""The cap against a mock provider's own bill, with 4 workers and 32 rollouts at once, under each fault.

python -m benchmarks.cap
"""

import os
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

from readproof.journal.ledger import read_ledger
from testkit.command import started, wait_until
from testkit.provider import KEYS, Provider

CAP = Decimal("1.25")
# The faults begin once the rollouts are all under way.
CALM_CALLS = 60


def without_usage(call):
    call.answer["usage"] = [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}][call.number % 3]
    call.output_tokens = 512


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


def trial(fault, flags, kills):
    with (
        Provider(meddle=lambda call: call.number > CALM_CALLS and fault(call)) as mock,
        tempfile.TemporaryDirectory() as runs,
    ):
        mock.latency = 4
        command = ["run", f"--runs={runs}", "--run-id=r", "--repeats=20", "--screenshots=none", "--max-steps=8", *flags]
        command += ["--workers=4", "--concurrency=32", *mock.flags(max_spend=CAP)]
        env = KEYS | {"READPROOF_HOME": runs, "TMPDIR": runs}
        for _ in range(kills):
            enough = len(mock.calls) + CALM_CALLS
            with started(*command, env=env) as process:
                wait_until(lambda enough=enough: len(mock.calls) > enough and mock.in_flight > 8, seconds=300)
                process.kill()
        with started(*command, env=env) as process:
            process.communicate()
        return mock, read_ledger(Path(runs, "r", "ledger.jsonl")).spent, process.returncode


def main():
    print(f"{os.cpu_count()} cores; a mock provider; the cap is ${CAP}")
    print("| fault | calls | most at once | provider's bill | ledger | exit |")
    passed = []
    for name, (fault, flags, kills) in FAULTS.items():
        mock, spent, code = trial(fault, flags, kills)
        print(
            f"| {name} | {len(mock.calls)} | {mock.most_in_flight} | ${mock.bill:.3f} | ${spent:.3f} | {code} |",
            flush=True,
        )
        if mock.bill > spent or (spent > CAP and fault is not ignoring_the_limit):
            passed.append(name)
    sys.exit(f"the bill passed the ledger or the cap: {passed}" if passed else 0)


if __name__ == "__main__":
    main()
