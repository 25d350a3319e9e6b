"""The flags that make up an experiment. `Experiment` holds their defaults and checks their values."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from readproof.cli.console.output import warn
from readproof.cli.options.shared import FILE, F
from readproof.common.errors import InputError

if TYPE_CHECKING:
    from readproof.orchestrator import Experiment

_Flags = tuple[tuple[str, type, str, str], ...]

_FLAGS: _Flags = (
    ("--runs", str, "DIR", "The journal: one folder for each run.  [default: runs]"),
    ("--run-id", str, "ID", "Names the run. The same id resumes it.  [default: the time]"),
    ("--tasks", str, "A,B", "Tasks, or a family of them.  [default: the file's, or mockmed]"),
    ("--repeats", int, "N", "Cases for each task, or for each of its rows.  [default: 1]"),
    ("--cases", int, "N", "Cases for each task, however many rows it has."),
    ("--rows", str, "all|training|held-out", "Which of a task's rows to use.  [default: all]"),
    ("--seed", int, "SEED", "The first seed. Each case has the next.  [default: 0]"),
    ("--harness", str, "base|careful|DIR", "The agent's standing instructions.  [default: base]"),
    (
        "--agent",
        str,
        "NAME",
        "scripted, noop, model, replay, command, or module:Class.  "
        "[default: model with --model, else scripted on MockMed and replay elsewhere]",
    ),
    ("--agent-command", str, "COMMAND", "The program, for --agent command."),
    ("--agent-folder", str, "DIR", "Where that is run, or the agent's module is looked for.  [default: here]"),
    ("--script", str, "FILE", "Steps for --agent replay, instead of each task's solution."),
    ("--slip", float, "RATE", "Share of rollouts in which the scripted agent errs.  [default: 0]"),
    ("--slip-seed", int, "N", "Draws other slips for the same cases.  [default: 0]"),
    ("--max-steps", int, "N", "Steps allowed in a rollout.  [default: 30]"),
    ("--max-seconds", float, "N", "Time allowed for a rollout.  [default: 300]"),
    ("--workers", int, "N", "Worker processes, each with a browser.  [default: one for two cores]"),
    ("--concurrency", int, "N", "Rollouts in flight over all workers.  [default: 6 for each]"),
    ("--sandbox", str, "process|docker", "Where app copies run.  [default: process]"),
    ("--surface", str, "dom|pixels|desktop|rdp", "What the agent sees and acts on.  [default: dom]"),
    ("--vision", bool, "", "Also show the model each screen as a picture, and let it click anywhere."),
    ("--executor", str, "local|ray", "Workers here, or on a Ray cluster.  [default: ray with --ray-address]"),
    ("--ray-address", str, "HOST:PORT", "The cluster's head.  [default: $RAY_ADDRESS, or the one this node is in]"),
    ("--screenshots", str, "none|last|steps", "Which screens to keep as pictures.  [default: last]"),
    ("--chromium", str, "PATH", "The browser.  [default: $READPROOF_CHROMIUM, PATH, Playwright's cache]"),
    ("--fresh-browser", bool, "", "A new browser process for each rollout, rather than a new context."),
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


_SEARCH_FLAGS: _Flags = (
    ("--mode", str, "parallel|sequential", "Edit side by side, or each on the last.  [default: parallel]"),
    ("--k", int, "N", "Compositions in a round, each with two proposals.  [default: 2]"),
    ("--rounds", int, "N", "The most rounds, each from the leader so far.  [default: 3]"),
    ("--evidence", str, "readback|screen", "Whether models see what the store shows.  [default: readback]"),
    ("--proposer", str, "scripted|model", "Who edits.  [default: model if one is named, else scripted]"),
    ("--select", str, "reward|model", "Race by reward, or let a model choose blind.  [default: reward]"),
    ("--as-published", bool, "", "The original procedure: for each task, one rollout of each candidate."),
    ("--held-out", int, "N", "Held-out seeds for each task.  [default: as the gain needs and the limits allow]"),
    ("--max-hours", float, "HOURS", "The time allowed, counted from this start."),
    ("--max-rollouts", int, "N", "The most cases that it may run, the held-out ones included."),
    ("--evidence-size", int, "CHARS", "The most evidence that a model is shown at once.  [default: 24000]"),
    ("--proposer-model", str, "PROVIDER/NAME", "The model that proposes and selects.  [default: --model]"),
    ("--proposer-price", str, "IN,OUT[,CACHED]", "Its price."),
    ("--proposer-base-url", str, "URL", "Its server."),
    ("--proposer-output-tokens", int, "N", "The limit for its replies.  [default: 4000]"),
)


USUAL_FILE = Path("experiment.toml")


def _experiment_file(context: click.Context, parameter: click.Parameter, file: Path | None) -> Path | None:
    if file and os.path.isfile(file / USUAL_FILE):  # noqa: PTH113 - it takes any word, however long
        return file / USUAL_FILE
    if file and not file.suffix and not os.path.exists(file):  # noqa: PTH110
        raise InputError(f"there is no experiment file {file}; to name a run, give --run-id")
    return file


file_argument = click.argument(
    "file", metavar="[EXPERIMENT.toml]", required=False, type=FILE, callback=_experiment_file
)


def _hints(metavar: str) -> Callable[[click.Context, click.Parameter, str], list[CompletionItem]]:
    """For the shell: the words that the metavar lists, and paths if it asks for one."""
    parts = metavar.split("|")
    paths = [CompletionItem("", "file")] * bool({"DIR", "FILE", "PATH"} & set(parts))

    def hints(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        return [CompletionItem(word) for word in parts if word.islower() and word.startswith(typed)] or paths

    return hints


def _with(flags: _Flags, function: F) -> F:
    for flag, kind, metavar, text in reversed(flags):
        if kind is bool:
            function = click.option(f"{flag}/--no-{flag[2:]}", default=None, help=text)(function)
        else:
            function = click.option(flag, type=kind, metavar=metavar, help=text, shell_complete=_hints(metavar))(
                function
            )
    return function


def experiment_options(function: F) -> F:
    dry_run = click.option("--dry-run", is_flag=True, help="Print the plan and the worst-case cost, and start nothing.")
    return file_argument(_with(_FLAGS, dry_run(function)))


def only_options(*names: str) -> Callable[[F], F]:
    return lambda function: _with(tuple(flag for flag in _FLAGS + _SEARCH_FLAGS if flag[0] in names), function)


def search_options(function: F) -> F:
    return _with(_SEARCH_FLAGS, function)


def experiment_from(file: Path | None, flags: dict[str, Any], **unless_typed: object) -> "Experiment":
    """Only the flags that were typed win over the file."""
    from readproof.orchestrator import load_experiment

    if file is None and USUAL_FILE.is_file():
        warn(f"{USUAL_FILE} is here but was not named, so this is MockMed with the default settings")
    return load_experiment(file, **unless_typed | {name: value for name, value in flags.items() if value is not None})


def with_id(experiment: "Experiment") -> "Experiment":
    """The id is fixed before the work starts, so that it can be told on a stop."""
    from msgspec.structs import replace

    from readproof.orchestrator.runner.plan import new_run_id

    return replace(experiment, run_id=new_run_id()) if experiment.run_id is None else experiment
