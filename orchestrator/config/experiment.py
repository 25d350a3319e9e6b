"""Everything that can be set for a run, from flags, an experiment file or Python."""

import os
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from readproof.common.errors import InputError, nearest
from readproof.common.process.commands import Command
from readproof.journal.meta import Split, SurfaceName
from readproof.orchestrator.config.toml import read_toml

BUNDLED_HARNESSES = ("base", "careful")
AGENTS = ("scripted", "noop", "model", "replay", "command")
# The tables that describe the user's own app. `own/` reads them.
SECTIONS = ("app", "store", "task", "owners", "noise", "codes", "sensitive", "secrets")

_WHO = {"agent", "agent_command"}
_Seed = Annotated[int, Meta(ge=0, le=2**52)]


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each field is a flag of `readproof run`, `search` or `repair`, and a key of the experiment file.

    The exception is `file`: the experiment file itself, where the app and its tasks are described.
    """

    file: str | None = None
    runs: str = "runs"
    run_id: str | None = None
    tasks: tuple[str, ...] | None = None
    repeats: Annotated[int, Meta(ge=1, le=1_000_000)] = 1
    cases: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    rows: Split = "all"
    seed: _Seed = 0
    harness: str = "base"
    agent: str | None = None
    agent_command: Command | None = None
    agent_folder: str | None = None
    script: str | None = None
    slip: Annotated[float, Meta(ge=0, le=1)] = 0.0
    slip_seed: _Seed = 0
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] = 30
    max_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300.0
    workers: Annotated[int, Meta(ge=1, le=256)] | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1024)] | None = None
    sandbox: Literal["process", "docker"] = "process"
    surface: SurfaceName = "dom"
    vision: bool = False
    executor: Literal["local", "ray"] | None = None
    ray_address: str | None = None
    screenshots: Literal["none", "last", "steps"] = "last"
    chromium: str | None = None
    fresh_browser: bool = False
    model: str | None = None
    base_url: str | None = None
    price: tuple[Decimal, ...] | None = None
    max_spend: Decimal | None = None
    scrub: bool = False
    scrubber: str | None = None
    send_unscrubbed: str | None = None
    max_input_tokens: Annotated[int, Meta(ge=2_000, le=10_000_000)] = 100_000
    max_output_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] = 512
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    call_timeout: Annotated[float, Meta(gt=0, le=86_400)] = 120.0
    max_calls: Annotated[int, Meta(ge=1, le=4096)] = 32

    # A run ignores the rest, so that one file can serve every command.
    mode: Literal["parallel", "sequential"] = "parallel"
    k: Annotated[int, Meta(ge=1, le=16)] = 2
    rounds: Annotated[int, Meta(ge=1, le=100)] | None = None
    evidence: Literal["readback", "screen"] | None = None
    proposer: Literal["scripted", "model"] | None = None
    select: Literal["reward", "model"] | None = None
    as_published: bool = False
    held_out: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    max_hours: Annotated[float, Meta(gt=0, le=10_000)] | None = None
    evidence_size: Annotated[int, Meta(ge=2_000, le=4_000_000)] = 24_000
    proposer_model: str | None = None
    proposer_price: tuple[Decimal, ...] | None = None
    proposer_base_url: str | None = None
    proposer_output_tokens: Annotated[int, Meta(ge=1, le=1_000_000)] = 4_000
    bridge_steps: Annotated[int, Meta(ge=1, le=3)] = 3
    confirm: Annotated[int, Meta(ge=1, le=10_000)] = 3
    max_rollouts: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None


def load_experiment(file: Path | str | None = None, **settings: Any) -> Experiment:
    """The file's settings with `settings` on top. Paths in the file are taken from the file's folder."""
    written = _from_file(Path(file)) if file else {}
    if file and written.keys() & _WHO and not settings.keys() & _WHO:
        written.setdefault("agent_folder", str(Path(file).parent))
    if settings.get("agent") in ("scripted", "noop", "replay") and "model" in written:
        # The file's model is then for proposing, if for anything.
        moved = {f"proposer_{key}": written.pop(key, None) for key in ("model", "price", "base_url")}
        written |= {} if "proposer_model" in written else moved
    return _checked(written | settings, "")


def checked(experiment: Experiment) -> Experiment:
    """msgspec checks values when it converts them, not when Python code constructs a struct."""
    return _checked(msgspec.structs.asdict(experiment), "")


def _from_file(file: Path) -> dict[str, Any]:
    settings = {key.replace("-", "_"): value for key, value in read_toml(file).items() if key not in SECTIONS}
    if isinstance(tasks := settings.get("tasks"), list) and any(isinstance(task, dict) for task in tasks):
        raise InputError(f"{file}: a task is described under [[task]]; `tasks` only chooses among them by name")
    settings["file"] = str(file)
    _checked(settings, f"{file}: ")
    for key in ("runs", "harness", "chromium", "script", "agent_folder"):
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
    plain = {key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in settings.items()}
    for key, value in plain.items():
        if key not in Experiment.__struct_fields__:
            raise InputError(f"{source}unknown key {key!r}{nearest(key, [*Experiment.__struct_fields__, *SECTIONS])}")
        if isinstance(value, str) and not value.replace("\n", " " if key == "agent_command" else "\n").isprintable():
            raise InputError(f"{source}{key} {value!r} holds a character that cannot be printed")
    if isinstance(agent := plain.get("agent"), str) and agent not in AGENTS and ":" not in agent:
        choices = f"choose from {', '.join(AGENTS)}, or give module:Class"
        raise InputError(f"{source}agent cannot be {agent!r}{nearest(agent, AGENTS)}: {choices}")
    if isinstance(plain.get("tasks"), str):
        plain["tasks"] = [name.strip() for name in plain["tasks"].split(",") if name.strip()]
    for key in plain:
        if key.endswith("price") and plain[key] is not None:
            figures = plain[key] if isinstance(plain[key], list | tuple) else str(plain[key]).split(",")
            plain[key] = [_amount(f"{source}{key}", figure) for figure in figures]
    if plain.get("max_spend") is not None:
        plain["max_spend"] = _amount(f"{source}max_spend", plain["max_spend"])
    try:
        return msgspec.convert(plain, Experiment)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        key = re.split(r"\W", place)[0]
        raise InputError(f"{source}{key} cannot be {settings.get(key)!r}: {_plainly(key, cause)}") from None


def _amount(place: str, value: object) -> Decimal:
    """Few enough digits that sums and products of amounts stay exact."""
    try:
        amount = Decimal(str(value).strip().removeprefix("$"))
        if 0 <= amount <= 1_000_000 and amount == round(amount, 6):
            return amount
    except InvalidOperation:
        pass
    raise InputError(f"{place} cannot be {value!r}: give USD from 0 to 1000000, such as 0.25, to at most 6 places")


def _plainly(key: str, cause: str) -> str:
    field = next(field for field in msgspec.inspect.type_info(Experiment).fields if field.name == key)  # type: ignore[attr-defined]
    for kind in getattr(field.type, "types", [field.type]):
        if isinstance(kind, msgspec.inspect.LiteralType):
            return f"choose from {', '.join(map(str, kind.values))}"
    return cause[0].lower() + cause[1:].replace("`", "")
