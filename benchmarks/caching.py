"""How much of the model agent's input is read from the cache of a mock that follows each provider's rules.

python -m benchmarks.caching [--rollouts 20] [--harness-tokens 0] [any flag of run]
"""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.command import timed_run
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import load_suite
from testkit.provider import KEYS, PRICE, Provider

MODELS = ("openai/gpt-6-sol", "anthropic/claude-sonnet-5", "gemini/gemini-3.5-flash")
SHORTEST_CACHED = 1_024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=20)
    parser.add_argument("--harness-tokens", type=int, default=0, help="Pad the careful harness by about this much.")
    arguments, flags = parser.parse_known_args()
    os.environ |= KEYS
    with tempfile.TemporaryDirectory() as harness:
        text = load_suite(Experiment()).harness("careful").text + "\nBe careful." * (arguments.harness_tokens // 3)
        Path(harness, "AGENTS.md").write_text(text)
        for model in MODELS:
            with Provider() as mock:
                mock.cache_from = SHORTEST_CACHED
                own = mock.flags(model.partition("/")[0], model=model, max_spend=100)
                timed_run(arguments.rollouts, *own, f"--harness={harness}", "--concurrency=1", *flags)
            sent, read, made = (
                sum(getattr(call, tokens) for call in mock.calls)
                for tokens in ("input_tokens", "cache_read", "output_tokens")
            )
            uncached = (sent * PRICE[0] + made * PRICE[1]) / 10**6
            print(
                f"{model}: {len(mock.calls)} calls of {sent // len(mock.calls):,} input tokens, "
                f"{read / sent:.0%} of them cached; the bill is {mock.bill / uncached:.0%} of that with no cache"
            )


if __name__ == "__main__":
    main()
