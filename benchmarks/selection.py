"""How often the search adopts the right harness, in a seeded simulation with a coin-flipping agent.

python -m benchmarks.selection [SEARCHES]
"""

import sys
from statistics import fmean

import anyio

from testkit.simulation import per_task, simulate


def scenarios():
    """The base and the one edit that differs from it, each in words and as its chances of being right."""
    for others in (1.0, 0.9):
        for weak in (0.0, 0.5):
            words, base = f"{weak:.0%} on one task, {others:.0%} on five", (weak, *[others] * 5)
            yield words, base, "fixes the task", others
            yield words, base, "changes nothing", None
            yield words, base, "fixes it and breaks another", (others, weak, *[others] * 4)
    for base in (0.5, 0.6, 0.75):
        yield f"{base:.0%} on all", base, "gains 20 points", round(base + 0.2, 2)
        yield f"{base:.0%} on all", base, "changes nothing", None
    yield "90% on all", 0.9, "gains 10 points", 1.0
    yield "0% on all", 0.0, "gains 60 points", 0.6
    yield "0% on all", 0.0, "changes nothing", None
    yield "100% on all", 1.0, "changes nothing", None


async def main(searches=200):
    print("| The base is right | One edit | Adopted | Rollouts | Of those, held out |")
    for base_words, base, edit_words, edit in scenarios():
        # A search that races on every task takes far longer to simulate.
        count = searches if isinstance(base, tuple) else max(1, searches // 2)
        choices = [await simulate(seed, base, edit) for seed in range(count)]
        # Where an edit gains, only adopting that gain counts. Elsewhere every adoption is a false one.
        gains = edit is not None and sum(per_task(edit)) > sum(per_task(base)) + 1e-9
        adopted = fmean(one.adopted == per_task(edit) if gains else one.adopted is not None for one in choices)
        exploring, held_out = fmean(one.exploring for one in choices), fmean(one.held_out for one in choices)
        figures = f"{adopted:.1%} | {exploring + held_out:.0f} | {held_out:.0f}"
        print(f"| {base_words} | {edit_words} | {figures} |", flush=True)


if __name__ == "__main__":
    anyio.run(main, *map(int, sys.argv[1:]))
