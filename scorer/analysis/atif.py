"""A run's rollouts in Harbor's Agent Trajectory Interchange Format (ATIF)."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from readproof.common.errors import InputError
from readproof.common.files import read_json
from readproof.journal.calls import Message, ModelCall
from readproof.journal.case import Case
from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import Meta, read_meta
from readproof.journal.screen import render
from readproof.journal.steps import Step, read_steps
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.scorer.judging.evidence import hide_stored

# The first version with pictures, so that the most readers accept it.
SCHEMA_VERSION = "ATIF-v1.6"

Json = dict[str, Any]


def export_atif(run: RunFolder, out: Path) -> int:
    """Write a folder for each rollout, with its `trajectory.json`, pictures and log. Returns their number."""
    if (meta := read_meta(run)) is None:
        raise InputError(f"run {run.path.name!r} was written by another tool, and has no steps to export")
    verdicts = [verdict for verdict in read_verdicts(run) if verdict.attempt]
    # These agents are not told the harness.
    is_told = meta.settings.agent.name not in ("replay", "noop") and run.harness.exists()
    harness = Harness.read(run.harness).text if is_told else ""
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty; choose another folder for --atif")
        out.mkdir(parents=True, exist_ok=True)
        for verdict in verdicts:
            rollout = run.rollout(verdict.case_id, verdict.attempt)
            # A journal can come from someone else, with links in it.
            files = [file for file in (*rollout.path.glob("*.png"), rollout.log) if _is_inside(file, run.path)]
            document = _trajectory(meta, harness, verdict, rollout, {file.name for file in files})
            (folder := out / f"{rollout.path.parent.name}-{verdict.attempt}").mkdir(exist_ok=True)
            (folder / "trajectory.json").write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
            for file in files:
                shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    return len(verdicts)


def _is_inside(file: Path, folder: Path) -> bool:
    return file.is_file() and file.resolve().is_relative_to(folder.resolve())


def _trajectory(meta: Meta, harness: str, verdict: Verdict, rollout: RolloutFolder, files: set[str]) -> Json:
    case = read_json(rollout.case, Case) if rollout.case.exists() else None
    steps, agent = list(read_steps(rollout)), meta.settings.agent
    calls = [call for step in steps for call in step.calls]

    def seen(position: int) -> list[Json]:
        """The screen that a step began on, or past the last step the one that the rollout ended on."""
        step = steps[position] if position < len(steps) else None
        text = [{"type": "text", "text": render(step.screen)}] if step and not step.screen.is_blank else []
        name = rollout.screenshot(step.number if step else None).name
        return text + (
            [{"type": "image", "source": {"media_type": "image/png", "path": name}}] if name in files else []
        )

    turns = _Turns()
    # Stored prompts show what the agent really made of its harness.
    if harness and not calls:
        turns.add("system", harness)
    turns.observe(turns.add("user", case.instruction if case else ""), seen(0))
    for position, step in enumerate(steps, 1):
        turns.add_step(step, seen(position))

    result = msgspec.structs.asdict(verdict)
    facts = {key: result[key] for key in "case_id task seed attempt outcome status reward score said ended".split()}
    sensitive = case.sensitive if case else None
    evidence = {key: hide_stored(result[key], sensitive) for key in ("detail", "expected", "found")}
    return {
        "schema_version": SCHEMA_VERSION,
        "session_id": f"{meta.run_id}/{verdict.case_id}/{verdict.attempt}",
        "agent": _given(
            name=agent.options.get("agent_name") or agent.name,
            version=agent.digest[:12] if agent.digest else meta.readproof_version,
            model_name=agent.options.get("model"),
        ),
        "steps": turns.steps,
        "final_metrics": _given(
            total_prompt_tokens=sum(step.input_tokens for step in steps),
            total_completion_tokens=sum(step.output_tokens for step in steps),
            total_cached_tokens=sum(call.cached_tokens for call in calls) if calls else None,
            total_cost_usd=verdict.cost_usd,
            total_steps=len(turns.steps),
        ),
        "extra": {"run_id": meta.run_id, "harness": meta.settings.harness, **facts, **evidence},
    }


class _Turns:
    """The steps of one trajectory. ATIF has one for each message, where the journal has one for each screen."""

    def __init__(self) -> None:
        self.steps: list[Json] = []
        # By the id that a model gave a tool call: its step, and its id there.
        self._asked: dict[str, tuple[Json, str]] = {}

    def add(self, source: str, message: str, **more: object) -> Json:
        self.steps.append(turn := {"step_id": len(self.steps) + 1, "source": source, "message": message})
        turn |= _given(**more)
        return turn

    def observe(self, turn: Json, content: str | list[Json], call_id: str | None = None) -> None:
        if content:
            results = turn.setdefault("observation", {"results": []})["results"]
            results.append(_given(source_call_id=call_id, content=content))

    def add_step(self, step: Step, next_screen: list[Json]) -> None:
        turns = [self._add_call(call) for call in step.calls]
        arguments = msgspec.to_builtins(step.action) if step.action else {}
        verb, call_id = arguments.pop("do", None), None
        # An action that a model asked for is already there, under the name that the program gave our tool.
        asked = [turn for turn in turns if verb and any(name.endswith(verb) for name in _tool_names(turn))]
        if asked or (turns and not verb and not step.reason):
            turn = (asked or turns)[-1]
        else:
            has_cost = not step.calls and (step.cost_usd or step.input_tokens)
            turn = self.add("agent", step.reason, metrics=_metrics(step) if has_cost else None)
            call_id = _add_tool_call(turn, verb, arguments) if verb else None
        self.observe(turn, "\n".join(request.in_full() for request in step.requests))
        self.observe(turn, next_screen, call_id)

    def _add_call(self, call: ModelCall) -> Json:
        for message in call.prompt:
            self._add_message(message)
        turn = self.add(
            "agent",
            call.reply,
            timestamp=datetime.fromtimestamp(call.started_at, UTC).isoformat() if call.started_at else None,
            model_name=call.model,
            reasoning_content=call.reasoning or None,
            metrics=_metrics(call) | {"cached_tokens": call.cached_tokens},
            extra={"error": call.error} if call.error else None,
        )
        for tool in call.tool_calls:
            self._asked[tool.id] = turn, _add_tool_call(turn, tool.name, _as_object(tool.arguments))
        return turn

    def _add_message(self, message: Message) -> None:
        text = "\n".join(filter(None, [message.text, *["[a picture]"] * message.images]))
        if message.role == "tool" and message.answers in self._asked:
            turn, call_id = self._asked[message.answers]
            self.observe(turn, text, call_id)
        elif message.role == "assistant":
            self.add("agent", text, is_copied_context=True)
        else:
            self.add("system" if message.role == "system" else "user", text)


def _add_tool_call(turn: Json, name: str, arguments: Json) -> str:
    """Returns its id. Those that models give can be missing or repeated."""
    calls = turn.setdefault("tool_calls", [])
    call_id = f"call_{turn['step_id']}_{len(calls) + 1}"
    calls.append({"tool_call_id": call_id, "function_name": name, "arguments": arguments})
    return call_id


def _tool_names(turn: Json) -> Iterator[str]:
    return (call["function_name"] for call in turn.get("tool_calls", ()))


def _as_object(arguments: str) -> Json:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(arguments or "{}", type=Json)
    return {"input": arguments}


def _metrics(paid: Step | ModelCall) -> Json:
    return {"prompt_tokens": paid.input_tokens, "completion_tokens": paid.output_tokens, "cost_usd": paid.cost_usd}


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
