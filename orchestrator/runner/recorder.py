"""Writing a rollout's steps, screenshots and log as its worker sends them."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from readproof.common.secrets import Secrets
from readproof.journal.calls import ModelCall
from readproof.journal.folder import RolloutFolder
from readproof.journal.screen import Screen, clip
from readproof.journal.steps import Step
from readproof.orchestrator.runner.metering import Meter
from readproof.workers.masking import Masker
from readproof.workers.protocol import StepTaken, Terminated

MAX_MESSAGE_CHARACTERS = 200_000
# Of all the prompts in one step. A line of the journal can be 16 MiB.
MAX_PROMPT_CHARACTERS = 2_000_000


class Recorder:
    """The writer of one rollout's evidence. Each step holds the model calls that it paid for, if they are kept."""

    def __init__(self, folder: RolloutFolder, meter: Meter | None, secrets: Mapping[str, str]) -> None:
        self._folder = folder
        self._meter = meter
        self._mask = Masker(Secrets(secrets))
        self._last = Step(1, Screen("", "", ""), None, "", 0)
        self._last_starts_at = 0
        self._steps = 0

    def save(self, event: StepTaken) -> None:
        self._mask.passwords.update(event.passwords)
        if event.png:
            self._folder.screenshot(event.step.number).write_bytes(event.png)
        self._write(self._with_calls(event.step))
        self._steps += 1

    def end(self, event: Terminated) -> None:
        if event.png:
            self._folder.screenshot(None).write_bytes(event.png)
        if event.trace:
            self._folder.trace.write_bytes(event.trace)
        if event.log:
            self._folder.log.write_bytes(event.log.encode())

    def close(self) -> int:
        """Call this once the meter is closed. Calls after the last step join it. Returns the number of steps."""
        last = self._last
        if not (late := self._with_calls(last)).calls:
            return self._steps
        whole = replace(
            last,
            calls=_within_limits((*last.calls, *late.calls)),
            cost_usd=last.cost_usd + late.cost_usd,
            input_tokens=last.input_tokens + late.input_tokens,
            output_tokens=last.output_tokens + late.output_tokens,
        )
        with self._folder.steps.open("ab") as file:
            file.truncate(self._last_starts_at)
        self._write(whole)
        return self._steps or 1

    def _with_calls(self, step: Step) -> Step:
        if self._meter is None:
            return step
        kept = _within_limits(tuple(map(self._mask.call, self._meter.take_calls())))
        return replace(self._meter.priced(step), calls=kept)

    def _write(self, step: Step) -> None:
        with self._folder.steps.open("ab") as file:
            self._last, self._last_starts_at = step, file.tell()
            file.write(msgspec.json.encode(step) + b"\n")


def _within_limits(calls: tuple[ModelCall, ...]) -> tuple[ModelCall, ...]:
    room = MAX_PROMPT_CHARACTERS

    def kept(text: str) -> str:
        nonlocal room
        start = clip(text, min(room, MAX_MESSAGE_CHARACTERS))
        room -= len(start)
        return text if start == text else f"{start} [The rest is not kept.]"

    return tuple(
        replace(call, prompt=tuple(replace(message, text=kept(message.text)) for message in call.prompt))
        for call in calls
    )
