"""Rollouts a second on some apps alone, and for MockMed the CPU time of each phase of a rollout.

python -m benchmarks.speed [APP ...] [--rounds 3]
"""

import argparse

from benchmarks.speed.phases import cpu_by_phase
from benchmarks.speed.rates import APPS, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", metavar="APP", help=", ".join(APPS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.apps) - APPS.keys():
        parser.error(f"there is no app {unknown.pop()}")
    for app in arguments.apps or APPS:
        measure(app, arguments.rounds)
        if app == "mockmed":
            phases = cpu_by_phase(40)
            for name, seconds in (phases | {"all": sum(phases.values())}).items():
                print(f"{1000 * seconds:4.0f} ms of CPU: {name}")


if __name__ == "__main__":
    main()
