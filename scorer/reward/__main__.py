"""The reward worker's process. It ends when the orchestrator hangs up, never in the middle of a write."""

import shutil
import sys

import anyio

from readproof.scorer.reward.service import RewardService


async def main() -> None:
    await RewardService().channel.serve()


if __name__ == "__main__":
    anyio.run(main)
    # The orchestrator removes this scratch folder, unless it was killed.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
