"""How often the search adopts the right harness, in a seeded simulation with a coin-flipping agent.

python -m benchmarks.selection
"""

from statistics import fmean

import anyio

from testkit.simulation import simulate

SEARCHES = 1_000


async def main():
    print("| base | 8 candidates | adopted by the search | rollouts | by one rollout a task | rollouts |")
    for base in (0.5, 0.6, 0.75):
        for name, best in (("all equal to it", base), ("one 20 points better", round(base + 0.2, 2))):
            results = [await simulate(seed, base, [best] + [base] * 7) for seed in range(SEARCHES)]
            cells = []
            for choices in zip(*results, strict=True):
                hits = sum(one.adopted.text.endswith(f"rate {best}\n") for one in choices if one.adopted)
                cells += [f"{hits / SEARCHES:.1%}", f"{fmean(one.rollouts for one in choices):.0f}"]
            print(f"| {base:.0%} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    anyio.run(main)
