"""The flags that make up an experiment. `Experiment` holds their defaults and checks their values."""

from typing import Any

import click

from readproof.cli.options import FILE, F

_FLAGS: tuple[tuple[str, type, str, str], ...] = (
    ("--runs", str, "DIR", "The journal: one folder for each run.  [default: runs]"),
    ("--run-id", str, "ID", "Names the run. The same id resumes it.  [default: the time]"),
    ("--tasks", str, "A,B", "Tasks, or a family of them.  [default: mockmed]"),
    ("--repeats", int, "N", "Cases for each task, with seeds SEED, SEED+1, ...  [default: 1]"),
    ("--seed", int, "SEED", "The first seed.  [default: 0]"),
    ("--harness", str, "base|careful|DIR", "The agent's standing instructions.  [default: base]"),
    ("--agent", str, "scripted|noop|model", "Who drives the app.  [default: model with --model, else scripted]"),
    ("--slip", float, "RATE", "Share of rollouts in which the scripted agent errs.  [default: 0]"),
    ("--slip-seed", int, "N", "Draws other slips for the same cases.  [default: 0]"),
    ("--max-steps", int, "N", "Steps allowed in a rollout.  [default: 30]"),
    ("--max-seconds", float, "N", "Time allowed for a rollout.  [default: 300]"),
    ("--workers", int, "N", "Worker processes, each with a browser.  [default: one for two cores]"),
    ("--concurrency", int, "N", "Rollouts in flight over all workers.  [default: 6 for each]"),
    ("--sandbox", str, "process", "Where app copies run.  [default: process]"),
    ("--screenshots", str, "none|last|steps", "Which screens to keep as pictures.  [default: last]"),
    ("--chromium", str, "PATH", "The browser.  [default: $READPROOF_CHROMIUM, PATH, Playwright's cache]"),
    ("--model", str, "PROVIDER/NAME", "openai/, anthropic/ or gemini/, then the model's name."),
    ("--base-url", str, "URL", "Another server that speaks the provider's format."),
    ("--price", str, "IN,OUT[,CACHED]", "USD for a million tokens; 0,0 for a local model."),
    ("--max-spend", str, "USD", "The cap for the whole run, over all of its resumes."),
    ("--scrub", bool, "", "Replace sensitive values with stand-ins before anything is sent."),
    ("--scrubber", str, "MODULE:CLASS", "Scrub with your own code instead."),
    ("--send-unscrubbed", str, "REASON", "Let screens and images go as they are. The reason is recorded."),
    ("--max-input-tokens", int, "N", "Refuse a request whose text could be longer.  [default: 100000]"),
    ("--max-output-tokens", int, "N", "The limit for a reply, reasoning included.  [default: 512]"),
    ("--limit-field", str, "NAME", "max_tokens or max_completion_tokens, if the server needs the other."),
    ("--call-timeout", float, "SECONDS", "The deadline for one attempt at a model call.  [default: 120]"),
    ("--max-calls", int, "N", "Model calls in flight.  [default: 32]"),
)


def experiment_options(function: F) -> F:
    for flag, kind, metavar, text in reversed(_FLAGS):
        if kind is bool:
            function = click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)(function)
        else:
            function = click.option(flag, type=kind, metavar=metavar, help=text)(function)
    return click.argument("file", metavar="[EXPERIMENT.toml]", required=False, type=FILE)(function)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed. Only those win over the experiment file."""
    return {name: value for name, value in flags.items() if value is not None}
