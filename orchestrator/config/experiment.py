"""Every setting of a run, a search or a repair, and reading them from flags, an experiment file or Python."""

import os
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from readproof.common.errors import InputError, nearest
from readproof.common.process.commands import Command
from readproof.journal.meta import Split, SurfaceName
from readproof.orchestrator.config.settings import Group, Setting, declared_settings
from readproof.orchestrator.config.toml import read_toml

BUNDLED_HARNESSES = ("base", "careful", "informed")
AGENTS = ("scripted", "noop", "model", "replay", "command")
# The tables of an experiment file that describe an app and its tasks, and are not settings.
SECTIONS = ("app", "store", "database", "browser", "task", "owners", "noise", "codes", "sensitive", "secrets")
# Defaults that depend on the command or on another setting, so the field's own default is None.
SEARCH_ROUNDS = 3
REPAIR_ROLLOUTS = 300
ROLLOUT_CALLS, CALLS_PER_STEP = 100, 3
OUTPUT_TOKENS, FREE_OUTPUT_TOKENS = 16_384, 4_096

_OUTPUT_DEFAULT = f"{OUTPUT_TOKENS}, or less under a small cap or for a free model"
_AGENT_KEYS = {"agent", "agent_command"}
_Price = tuple[Decimal, ...]
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(=[^\0]*)?")

_RUN_SEARCH = ("run", "search")
_NOT_AUDIT = ("run", "search", "repair")
_NOT_REPAIR = ("run", "search", "audit")
_NOT_SEARCH = ("run", "repair", "audit")
_ALL = ("run", "search", "repair", "audit")

_arguments = Group("Arguments", ())
_python = Group("Python", ())
_run = Group("Run", _ALL)
_search = Group("Search", ("search",))
_repair = Group("Repair", ("repair",))
_cases = Group("Cases", _RUN_SEARCH)
_agent = Group("Agent", _RUN_SEARCH)
_limits = Group("Limits", _ALL)
_model = Group("Model", _NOT_AUDIT)
_proposer = Group("Proposer", ("search",))
_privacy = Group("Privacy", _NOT_AUDIT)
_workers = Group("Workers", _ALL)


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of a run, a search or a repair. Each but `file` is also a key of the experiment file.

    Each but `file` and `max_think_seconds` is also a flag. A command ignores the settings that it has no flag for, so
    that one file can serve every command.
    """

    file: Annotated[str | None, _arguments("The experiment file, which describes the app and its tasks.")] = None

    runs: Annotated[str, _run("The journal: one folder for each run.", "DIR")] = "runs"
    run_id: Annotated[str | None, _run("Names the run. The same id resumes it.", "ID", unset="the time")] = None
    screenshots: Annotated[
        Literal["none", "last", "steps"], _run("Which screens to save as pictures.", commands=_NOT_AUDIT)
    ] = "last"

    mode: Annotated[
        Literal["parallel", "sequential"], _search("Make a round's edits side by side, or each on top of the last.")
    ] = "parallel"
    k: Annotated[int, _search("Compositions in a round, each with two proposals.", ge=1, le=16)] = 2
    rounds: Annotated[
        int | None, _search("The most rounds, each from the best so far.", unset=str(SEARCH_ROUNDS), ge=1, le=100)
    ] = None
    select: Annotated[
        Literal["reward", "model"] | None,
        _search("Choose by the verdicts' scores (reward), or let a model choose blind.", unset="reward"),
    ] = None
    held_out: Annotated[
        int | None, _search("Held-out seeds for each task.", unset="as the gain needs", ge=1, le=100_000)
    ] = None
    as_published: Annotated[bool, _search("The published method: one rollout of each candidate on each task.")] = False

    bridge_steps: Annotated[int, _repair("The most steps in a patch.", ge=1, le=3)] = 3
    confirm: Annotated[int, _repair("Other seeds of each task that a patch must pass.", ge=1, le=10_000)] = 3

    tasks: Annotated[
        tuple[str, ...] | None,
        _cases(
            "Tasks, or families of them.", "A,B", unset="the file's, or the built-in app's first family", commands=_ALL
        ),
    ] = None
    repeats: Annotated[int, _cases("Cases for each task, or for each of its rows.", ge=1, le=1_000_000)] = 1
    cases: Annotated[
        int | None, _cases("Cases for each task, however many rows it has.", commands=_NOT_REPAIR, ge=1, le=1_000_000)
    ] = None
    rows: Annotated[Split, _cases("Which of a task's rows to use.")] = "all"
    seed: Annotated[int, _cases("The first case's seed. The others count up.", commands=_ALL, ge=0, le=2**52)] = 0

    harness: Annotated[str, _agent("The agent's standing instructions.", f"{'|'.join(BUNDLED_HARNESSES)}|DIR")] = "base"
    agent: Annotated[
        str | None,
        _agent(
            "What operates the app.",
            "|".join([*AGENTS, "MODULE:CLASS"]),
            unset="model with --model, else scripted on the built-in app and replay on yours",
        ),
    ] = None
    agent_command: Annotated[Command | None, _agent("The program, for --agent command.", "COMMAND")] = None
    agent_folder: Annotated[
        str | None, _agent("Where the agent's program runs, or its module is found.", "DIR", unset="here")
    ] = None
    agent_name: Annotated[str | None, _agent("What the history and the reports call this agent.", "NAME")] = None
    agent_env: Annotated[
        tuple[str, ...] | None,
        _agent(
            "A variable for the agent's program; without a value, your own. Can be repeated.",
            "NAME[=VALUE]",
            repeatable=True,
        ),
    ] = None
    confine: Annotated[
        Literal["auto", "strict", "off"], _agent("How far your own agent is kept from what it is graded by.")
    ] = "auto"
    script: Annotated[
        str | None, _agent("The steps to replay.", "FILE", unset="each task's solution", commands=_ALL)
    ] = None
    slip: Annotated[float, _agent("How often the scripted agent makes a mistake.", "RATE", ge=0, le=1)] = 0.0
    slip_seed: Annotated[int, _agent("Draws other mistakes for the same cases.", ge=0, le=2**52)] = 0
    surface: Annotated[SurfaceName, _agent("What the agent sees and acts on.", commands=_ALL)] = "dom"
    vision: Annotated[bool, _agent("Also show the model each screen as a picture, and let it click anywhere.")] = False

    max_steps: Annotated[int, _limits("Steps allowed in a rollout.", ge=1, le=10_000)] = 30
    max_seconds: Annotated[float, _limits("Time allowed for a rollout.", gt=0, le=86_400)] = 300.0
    max_think_seconds: Annotated[
        float, _python("Time allowed between two steps of an episode that Python drives.", gt=0, le=86_400)
    ] = 600.0
    max_rollout_calls: Annotated[
        int | None,
        _limits(
            "Model calls allowed in a rollout.",
            unset=f"for your own agent {ROLLOUT_CALLS}, or {CALLS_PER_STEP} for each step if that is more",
            commands=_RUN_SEARCH,
            ge=1,
            le=100_000,
        ),
    ] = None
    max_spend: Annotated[
        Decimal | None, _limits("The cost cap for the whole run, over all resumes.", "USD", commands=_NOT_AUDIT)
    ] = None
    max_hours: Annotated[
        float | None, _limits("Time allowed, from this start.", "HOURS", commands=("search",), gt=0, le=10_000)
    ] = None
    max_rollouts: Annotated[
        int | None,
        _limits(
            "The most rollouts in all, including those that confirm the result.",
            unset=f"no limit for a search, {REPAIR_ROLLOUTS} for a repair",
            commands=("search", "repair"),
            ge=1,
            le=1_000_000,
        ),
    ] = None

    model: Annotated[str | None, _model("openai/, anthropic/ or gemini/, then its name.", "PROVIDER/NAME")] = None
    base_url: Annotated[str | None, _model("Another server that speaks the provider's format.", "URL")] = None
    price: Annotated[
        _Price | None, _model("USD per million tokens; 0,0 if it is free.", "IN,OUT[,CACHED]", unset="the listed price")
    ] = None
    max_input_tokens: Annotated[
        int, _model("Refuse a longer request.", commands=_RUN_SEARCH, ge=2_000, le=10_000_000)
    ] = 100_000
    max_output_tokens: Annotated[
        int | None,
        _model(
            "The limit for a reply, reasoning included.",
            unset=_OUTPUT_DEFAULT,
            commands=_RUN_SEARCH,
            ge=1,
            le=1_000_000,
        ),
    ] = None
    reasoning_effort: Annotated[
        Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None,
        _model("How much the model reasons before it replies.", unset="the model's own"),
    ] = None
    limit_field: Annotated[
        Literal["max_tokens", "max_completion_tokens"] | None, _model("The server's name for the limit on a reply.")
    ] = None
    call_timeout: Annotated[float, _model("Time allowed for one try of a call.", "SECONDS", gt=0, le=86_400)] = 120.0
    max_calls: Annotated[int, _model("Model calls in flight.", commands=_RUN_SEARCH, ge=1, le=4096)] = 32

    proposer: Annotated[
        Literal["scripted", "model", "command"] | None,
        _proposer("What edits the harness.", unset="the command if there is one, else a named model, else scripted"),
    ] = None
    proposer_command: Annotated[
        Command | None, _proposer("A program, such as a coding agent, that edits the harness's files.", "COMMAND")
    ] = None
    proposer_timeout: Annotated[
        float, _proposer("Time allowed for one run of that program.", "SECONDS", gt=0, le=86_400)
    ] = 1800.0
    evidence: Annotated[
        Literal["readback", "screen"] | None, _proposer("Whether models see what the store shows.", unset="readback")
    ] = None
    evidence_size: Annotated[
        int, _proposer("The most evidence that a model is shown at once.", "CHARS", ge=2_000, le=4_000_000)
    ] = 24_000
    proposer_model: Annotated[
        str | None, _proposer("The model that proposes and selects.", "PROVIDER/NAME", unset="--model")
    ] = None
    proposer_price: Annotated[
        _Price | None, _proposer("That model's price.", "IN,OUT[,CACHED]", unset="the listed price")
    ] = None
    proposer_base_url: Annotated[str | None, _proposer("That model's server.", "URL")] = None
    proposer_output_tokens: Annotated[
        int | None, _proposer("The limit for its replies.", unset=_OUTPUT_DEFAULT, ge=1, le=1_000_000)
    ] = None

    scrub: Annotated[bool, _privacy("Replace sensitive values with placeholders before anything is sent.")] = False
    scrubber: Annotated[str | None, _privacy("Scrub with your own code instead.", "MODULE:CLASS")] = None
    send_unscrubbed: Annotated[
        str | None, _privacy("Send screens and images as they are. The reason is recorded.", "REASON")
    ] = None

    workers: Annotated[
        int | None, _workers("Worker processes, each with a browser.", unset="one for two cores", ge=1, le=256)
    ] = None
    concurrency: Annotated[
        int | None, _workers("Rollouts in flight over all workers.", unset="6 for each", ge=1, le=1024)
    ] = None
    sandbox: Annotated[
        Literal["process", "docker"], _workers("Where app instances run. An image always runs in Docker.")
    ] = "process"
    executor: Annotated[
        Literal["local", "ray"] | None,
        _workers(
            "Run workers here, or on a Ray cluster.", unset="ray with --ray-address, else local", commands=_RUN_SEARCH
        ),
    ] = None
    ray_address: Annotated[
        str | None,
        _workers(
            "The cluster's head node.", "HOST:PORT", unset="$RAY_ADDRESS, or this node's cluster", commands=_RUN_SEARCH
        ),
    ] = None
    chromium: Annotated[
        str | None, _workers("The browser.", "PATH", unset="$READPROOF_CHROMIUM, PATH, Playwright's cache")
    ] = None
    headed: Annotated[bool, _workers("Show the browser's window, one rollout at a time.", commands=_NOT_SEARCH)] = False
    trace: Annotated[bool, _workers("Save a trace of each rollout for Playwright's viewer.", commands=_NOT_SEARCH)] = (
        False
    )
    keep_failed: Annotated[
        bool,
        _workers(
            "Keep the folder and the output of an instance that fails, or whose rollout does.", commands=_NOT_SEARCH
        ),
    ] = False
    fresh_browser: Annotated[
        bool, _workers("Start a browser process for each rollout, not just a context.", commands=_RUN_SEARCH)
    ] = False


SETTINGS = declared_settings(Experiment)


def load_experiment(file: Path | str | None = None, **settings: Any) -> Experiment:
    """The file's settings with `settings` on top. Paths in the file are taken from the file's folder."""
    written = _from_file(Path(file)) if file else {}
    if file and written.keys() & _AGENT_KEYS and not settings.keys() & _AGENT_KEYS:
        written.setdefault("agent_folder", str(Path(file).parent))
    if settings.get("agent") in ("scripted", "noop", "replay") and "model" in written:
        # The file's model is then for proposing, if for anything.
        moved = {f"proposer_{key}": written.pop(key, None) for key in ("model", "price", "base_url")}
        written |= {} if "proposer_model" in written else moved
    if written.get("agent_env") and settings.get("agent_env"):
        settings["agent_env"] = [
            text for source in (written, settings) for text in _variables("agent_env", source["agent_env"])
        ]
    return _checked(written | settings, "")


def checked(experiment: Experiment) -> Experiment:
    """msgspec checks values when it converts them, not when Python code constructs a struct."""
    return _checked(msgspec.structs.asdict(experiment), "")


def agent_variables(experiment: Experiment) -> dict[str, str]:
    """The variables of `agent_env`, with this process's value for each one that is only named."""
    variables = {}
    for name, has_value, value in (text.partition("=") for text in experiment.agent_env or ()):
        if not has_value and name not in os.environ:
            raise InputError(f"--agent-env {name}: that variable is not set; export it, or give {name}=VALUE")
        variables[name] = value if has_value else os.environ[name]
    return variables


def _from_file(file: Path) -> dict[str, Any]:
    settings = {key.replace("-", "_"): value for key, value in read_toml(file).items() if key not in SECTIONS}
    if isinstance(tasks := settings.get("tasks"), list) and any(isinstance(task, dict) for task in tasks):
        raise InputError(f"{file}: a task is described under [[task]]; `tasks` only chooses among them by name")
    settings["file"] = str(file)
    _checked(settings, f"{file}: ")
    for key in (name for name, setting in SETTINGS.items() if setting.is_path):
        value = settings.get(key)
        is_a_name = value in BUNDLED_HARNESSES if key == "harness" else key == "chromium" and "/" not in str(value)
        if value is not None and not is_a_name:
            # Unlike `Path.expanduser`, this leaves an unknown user for the later "not found" to name.
            place = file.parent / os.path.expanduser(value)  # noqa: PTH111
            # With a "./" where it would otherwise be taken for a name.
            bare = str(place) in BUNDLED_HARNESSES or (key == "chromium" and not place.parent.name)
            settings[key] = f"./{place}" if bare else str(place)
    return settings


def _checked(settings: dict[str, Any], source: str) -> Experiment:
    """`source` starts each error's message: the file's name, if the settings came from one."""
    if unknown := [key for key in settings if key not in SETTINGS]:
        raise InputError(f"{source}unknown key {unknown[0]!r}{nearest(unknown[0], [*SETTINGS, *SECTIONS])}")
    return Experiment(**{key: _value(SETTINGS[key], given, f"{source}{key}") for key, given in settings.items()})


def _value(setting: Setting, given: object, place: str) -> Any:
    """What was given for a setting, as a value of its type. A list or an amount can be given as text."""
    value = os.fspath(given) if isinstance(given, os.PathLike) else given
    if setting.name == "agent_env" and value is not None:
        return _variables(place, value)
    if setting.name == "agent_name" and isinstance(value, str) and not 0 < len(value.strip()) <= 100:
        raise InputError(f"{place} must have from 1 to 100 characters")
    if isinstance(value, str):
        if not (value.replace("\n", " ") if setting.name.endswith("_command") else value).isprintable():
            raise InputError(f"{place} {value!r} holds a character that cannot be printed")
        if setting.name == "agent" and value not in AGENTS and ":" not in value:
            choices = f"choose from {', '.join(AGENTS)}, or give module:Class"
            raise InputError(f"{place} cannot be {value!r}{nearest(value, AGENTS)}: {choices}")
        if setting.kind == tuple[str, ...]:
            value = [name.strip() for name in value.split(",") if name.strip()]
    if value is not None and setting.kind == _Price:
        figures = value if isinstance(value, list | tuple) else str(value).split(",")
        value = [_amount(place, figure) for figure in figures]
    elif value is not None and setting.kind is Decimal:
        value = _amount(place, value)
    try:
        return setting.convert(value)
    except msgspec.ValidationError as error:
        cause = str(error).partition(" - at `$")[0].replace("`", "")
        cause = f"choose from {', '.join(sorted(setting.choices))}" if setting.choices else cause[0].lower() + cause[1:]
        raise InputError(f"{place} cannot be {given!r}: {cause}") from None


def _variables(place: str, given: object) -> tuple[str, ...]:
    """A list or a table, as NAME=VALUE or NAME. The last of a name wins. No error quotes what may be a secret."""
    if isinstance(given, dict):
        if unfit := [name for name, value in given.items() if "=" in str(name) or not isinstance(value, str | int)]:
            raise InputError(f"{place}: give {str(unfit[0]).partition('=')[0]} a plain name, and a value in quotes")
        given = [f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in given.items()]
    texts: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not _VARIABLE.fullmatch(text):
            raise InputError(f"{place}: entry {number} is not NAME=VALUE or NAME, with a name of letters, digits and _")
    return tuple({text.partition("=")[0]: text for text in texts}.values())


def _amount(place: str, value: object) -> Decimal:
    """Few enough digits that sums and products of amounts stay exact."""
    try:
        amount = Decimal(str(value).strip().removeprefix("$"))
        if 0 <= amount <= 1_000_000 and amount == round(amount, 6):
            return amount
    except InvalidOperation:
        pass
    raise InputError(f"{place} cannot be {value!r}: give USD from 0 to 1000000, such as 0.25, to at most 6 places")
