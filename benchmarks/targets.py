"""The table of readproof's speed against its targets, measured beside release 0.1.0 where that can do the work.

python -m benchmarks.targets [GROUP ...] [--rounds 1]
"""

import argparse
import os
import platform
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import journal, large_store, scale, waiting
from benchmarks.ceilings import __main__ as ceilings
from benchmarks.speed import rates
from benchmarks.speed.others import released_readproof


class Row(NamedTuple):
    """One figure, of today's code and of the release, and the least or the most that it is meant to be."""

    measure: str
    form: str
    ours: float
    release: float | None = None
    least: float | None = None
    most: float | None = None

    def __str__(self) -> str:
        target = result = ""
        if self.least is not None:
            target, result = f"at least {self.least:g}", "met" if self.ours >= self.least else "**missed**"
        elif self.most is not None:
            target, result = f"at most {self.most:,g}", "met" if self.ours <= self.most else "**missed**"
        release = "" if self.release is None else format(self.release, self.form)
        return f"| {self.measure} | {self.ours:{self.form}} | {release} | {target} | {result} |"


def mockmed(rounds: int) -> Iterator[Row]:
    rate = rates.measure("mockmed", rounds)
    ours, release, peer = rate["readproof"], rate["release"], rate["peer"]
    yield Row("MockMed: rollouts a second", ".2f", ours, release)
    yield Row("... times release 0.1.0", ".2f", ours / release, least=1)
    yield Row(f"... times openadapt-flow, which makes {peer:.2f}", ".1f", ours / peer, release / peer, least=10)
    yield Row("... with `--screenshots last`", ".2f", rate["screenshots"])
    yield Row("... bare Playwright on a trivial page", ".2f", rate["floor"])
    if "docker" in rate:
        ours, release = rate["docker"], rate["release in docker"]
        yield Row("MockMed in a container for each rollout: rollouts a second", ".2f", ours, release)
        yield Row("... times openadapt-flow", ".1f", ours / peer, release / peer, least=3)


def django(rounds: int) -> Iterator[Row]:
    rate = rates.measure("django", rounds)
    yield Row("Django: rollouts a second", ".2f", rate["readproof"], rate["release"])
    yield Row("... times release 0.1.0", ".2f", rate["readproof"] / rate["release"], least=3)
    yield Row("... bare Playwright on a running server", ".2f", rate["floor"])


def resets(rounds: int) -> Iterator[Row]:
    for app, name in {"wagtail": "Wagtail", "compose": "Django on PostgreSQL"}.items():
        if rate := rates.measure(app, rounds):
            yield Row(f"{name} with `reset`: rollouts a second", ".2f", rate["reset"])
            yield Row(
                f"... times a fresh start, which makes {rate['fresh']:.2f}",
                ".1f",
                rate["reset"] / rate["fresh"],
                least=5,
            )


def stores(rounds: int) -> Iterator[Row]:
    for store, name in {"sqlite": "SQLite", "postgresql": "PostgreSQL"}.items():
        small, large = (growth := large_store.measure(store)).small, growth.large
        print(f"{store}, a thousand rows: {small}\n{store}, a million: {large}")
        yield Row(f"{name}, a million rows: seconds for a rollout", ".2f", large.seconds)
        yield Row("... times that of a thousand rows", ".1f", large.seconds / small.seconds, most=2)
        yield Row("... times the memory", ".1f", large.peak_mib / small.peak_mib, most=2)
        yield Row("... KB of journal for a rollout", ".0f", large.journal_bytes / 1e3, most=100)
    ours, release = (
        large_store.cost(one, "sqlite", 100_000, 4) for one in (large_store.READPROOF, released_readproof())
    )
    yield Row("SQLite, 100,000 rows: seconds for a rollout", ".2f", ours.seconds, release.seconds)
    yield Row("... KB of journal for a rollout", ",.0f", ours.journal_bytes / 1e3, release.journal_bytes / 1e3)


def model(rounds: int) -> Iterator[Row]:
    ours, release = waiting.measure(), waiting.measure(program=released_readproof())
    yield Row("32 in flight, 2 s a call: % of the ideal rate", ".0f", 100 * ours.whole, 100 * release.whole, least=95)
    yield Row("... after the first quarter", ".0f", 100 * ours.steady, 100 * release.steady)
    yield Row("... most memory, in MiB", ",.0f", ours.peak_mib, release.peak_mib, most=1024)
    cpu = (1000 * one.orchestrator_seconds for one in (ours, release))
    yield Row("... the orchestrator's CPU for a rollout, in ms", ".0f", *cpu)
    cost = ceilings.measure()
    yield Row("One orchestrator on its own core: rollouts a second", ".0f", 1 / cost.orchestrator, least=100)


def reading(rounds: int) -> Iterator[Row]:
    took = journal.measure(rounds=rounds, release=released_readproof())
    yield Row("`report` on 200,000 rows: seconds", ".2f", took.readproof.seconds, took.release.seconds)
    times = (took.redcrown.seconds / one.seconds for one in (took.readproof, took.release))
    yield Row(f"... times as fast as redcrown, which takes {took.redcrown.seconds:.1f}", ".1f", *times, least=25)
    both = scale.measure(release=released_readproof())
    yield Row("`verify` of 100,000 cases from a cold disk: seconds", ".1f", *(one.many.seconds for one in both))
    yield Row("... times that of 10,000", ".1f", *(one.many.seconds / one.few.seconds for one in both), most=10)


GROUPS: dict[str, Callable[[int], Iterator[Row]]] = {
    group.__name__: group for group in (mockmed, django, resets, stores, model, reading)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--rounds", type=int, default=1, help="for the rates and `report`; the median is taken")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"there is no group {unknown.pop()}")
    rows: list[Row] = []
    try:
        for group in arguments.groups or GROUPS:
            rows += GROUPS[group](arguments.rounds)
    finally:
        # What was measured before a failure has taken too long to lose.
        print(f"\n{os.cpu_count()} cores, Python {platform.python_version()}; scripted agents and mock models\n")
        print("| Measure | readproof | 0.1.0 | Target | |\n|---|---:|---:|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
