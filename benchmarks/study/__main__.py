"""Does read-back help a search? `python -m benchmarks.study --help` says how it is asked."""

import os
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import anyio
import click

from benchmarks.study.arms import NAMES, Study
from benchmarks.study.figures import Results, draw, table
from benchmarks.study.mock_model import HARMFUL_RULES, MockModel
from readproof.cli.console.output import ENDED_EARLY, fail, say, warn
from readproof.cli.console.running import interruptible
from readproof.cli.options.experiment import only_options
from readproof.journal.ledger import dollars
from readproof.orchestrator import InputError, PlatformError, load_experiment
from readproof.orchestrator.search.plan import plan_search
from testkit.provider import KEYS

SEARCHING_ARMS = list(NAMES)[1:]
DEFAULTS = {"tasks": "mockmed,mockmed-hard", "max_rollouts": 416, "screenshots": "none"}
SIMULATION = {
    "agent": "scripted",
    "slip": 0.15,
    "proposer_model": "openai/stand-in",
    "proposer_price": "0.4,1.6",
    "send_unscrubbed": "a mock on loopback",
    "max_spend": 100,
    # All of it: the mock cannot read around a cut, as a model might.
    "evidence_size": 400_000,
    "max_input_tokens": 1_000_000,
}
_SHARED = (
    "--tasks", "--slip", "--max-steps", "--max-seconds", "--workers", "--concurrency", "--model", "--base-url",
    "--price", "--max-spend", "--scrub", "--send-unscrubbed", "--max-output-tokens", "--limit-field", "--call-timeout",
    "--max-calls", "--k", "--held-out", "--evidence-size", "--proposer-model", "--proposer-price",
    "--proposer-base-url", "--proposer-output-tokens",
)  # fmt: skip


@click.command(context_settings={"max_content_width": 110})
@click.option("--out", default="runs/study", metavar="DIR", show_default=True, help="The same folder resumes it.")
@click.option("--searches", type=click.IntRange(1), default=5, show_default=True, help="Search seeds for each arm.")
@click.option("--max-rollouts", type=int, metavar="N", help="For each search.  [default: 416]")
@click.option("--fresh", type=click.IntRange(1), default=6, show_default=True, help="Scored cases of each task.")
@click.option("--dry-run", is_flag=True, help="Print the plan and the worst-case cost, and start nothing.")
@only_options(*_SHARED)
def main(out: str, searches: int, fresh: int, dry_run: bool, **flags: object) -> None:
    """Compare the base harness, Harness² as published, the same with read-back, and the default search.

    Without --model it is a simulation. The tasks are both MockMed families unless --tasks names others.
    --max-spend is for the whole study. --k and --held-out are for the default search alone.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    with ExitStack() as stack:
        mock = None
        if "model" not in given:
            mock = stack.enter_context(MockModel())
            os.environ.update(KEYS)
            given = SIMULATION | {"proposer_base_url": f"{mock.root}/v1"} | given
        try:
            study = Study(load_experiment(runs=out, **DEFAULTS | given), fresh)
            for arm in SEARCHING_ARMS:
                plan_search(study.settings(arm, 1))
            if dry_run:
                click.echo(f"Dry run: nothing was started, written or sent.\n{plan_words(study, searches)}")
                return
            results, signalled = anyio.run(interruptible, lambda stop: conduct(study, searches, mock, stop))
        except InputError as error:
            sys.exit(fail(str(error)))
        except PlatformError as error:
            fail(str(error))
            results = signalled = None
    if results is None:
        say("The study is not complete. The same command goes on with it, under a higher --max-spend if need be.")
        sys.exit(signalled or ENDED_EARLY)
    report(study, results)


async def conduct(study: Study, searches: int, mock: MockModel | None, stop: anyio.Event) -> Results:
    results = defaultdict(list)
    for number in range(1, searches + 1):
        if mock:
            mock.seed = number
        made = {}
        for arm in SEARCHING_ARMS:
            say(f"seed {number} of {searches}: {NAMES[arm]}")
            made[arm] = await study.search(arm, number, stop)
            for warning in made[arm].warnings:
                warn(warning)
        say(f"seed {number} of {searches}: scoring")
        for arm, scored in (await study.score(made, number, stop)).items():
            results[arm].append(scored)
    return results


def plan_words(study: Study, searches: int) -> str:
    experiment, scored = study.experiment, len(NAMES) * len(study.tasks) * study.fresh
    rollouts = searches * (len(SEARCHING_ARMS) * experiment.max_rollouts + scored)
    return f"At most {rollouts:,} rollouts, and {dollars(experiment.max_spend)}, which is the cap."


def report(study: Study, results: Results) -> None:
    experiment, out = study.experiment, Path(study.experiment.runs)
    title = experiment.model or f"A simulation: the scripted agent, slipping {experiment.slip:.0%} of the time"
    method = (
        f"Search seeds: {len(results['base'])}. Tasks: {len(study.tasks)}. At most {experiment.max_rollouts} rollouts "
        f"a search; as published, k = {study.published_k}. Rollouts and spend are means for a search."
    )
    spent = f"The study spent {dollars(study.spent())}{'' if experiment.model else ' at a mock provider'}."
    faults = [] if experiment.model else [harmful_rules(results)]
    text = "\n".join([f"{title}.", method, "", *table(results), "", *faults, spent, ""])
    (out / "study.md").write_text(text, encoding="utf-8")
    draw(results, title, out / "study.svg")
    click.echo(f"{text}The table and the plot are {out / 'study.md'} and {out / 'study.svg'}.")


def harmful_rules(results: Results) -> str:
    """One can be harmless on the task that its harness was made for, and so not show in the score."""
    counts = []
    for arm in SEARCHING_ARMS:
        texts = [harness.text for search in results[arm] for harness in search.made.harnesses.values()]
        counts.append(f"{NAMES[arm]} {sum(any(r in text for r in HARMFUL_RULES) for text in texts)} of {len(texts)}")
    return f"Tasks whose harness has a harmful rule: {'; '.join(counts)}."


if __name__ == "__main__":
    main()
