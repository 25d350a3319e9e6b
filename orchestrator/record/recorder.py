"""`record`: a person does a task once, and the task is written into the experiment file."""

import os
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from readproof.common.concurrency import task_group
from readproof.common.errors import InputError
from readproof.common.process.portable import usable_cores
from readproof.common.process.ports import HOST
from readproof.orchestrator.audit.advice import Advice
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.apply import apply_advice
from readproof.orchestrator.audit.auditor import Audit
from readproof.orchestrator.audit.editing import rewrite
from readproof.orchestrator.config.browser import has_display, users_display
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.config.suite import Suite
from readproof.orchestrator.config.toml import one_or_many, read_toml, section
from readproof.orchestrator.pool.templates import SharedTemplates
from readproof.orchestrator.record.auditing import apply_first_advice, audit_draft
from readproof.orchestrator.record.drafting.draft import Draft, without_empty_noise
from readproof.orchestrator.record.drafting.drafter import Drafter, User
from readproof.orchestrator.record.replaying.rollouts import NothingToRecord, Recording, Rollouts
from readproof.orchestrator.record.replaying.steps import recorded_steps
from readproof.orchestrator.runner.session import ROLLOUTS_PER_WORKER
from readproof.orchestrator.runner.unsaved import open_unsaved, with_stand_in
from readproof.workers.drivers.browser.gestures import Gesture
from readproof.workers.drivers.browser.locate import find_chromium
from readproof.workers.protocol import Person

# An agent needs more steps than the shortest way does.
_SPARE_STEPS = 10


@dataclass(frozen=True)
class Recorded:
    """What came of a recording. It was written to `file`, which is the experiment's own only if the audit is clean."""

    file: Path
    draft: Draft
    reasons: list[str]
    replays: int
    audit: Audit


async def record(experiment: Experiment, name: str, cdp_port: int | None, user: User) -> Recorded:
    """Raises `InputError` if no task can be made. However it ends, the file is either unchanged or whole."""
    assert experiment.file
    file, written = Path(experiment.file), read_toml(Path(experiment.file))
    original = file.read_bytes()
    suite = _suite(experiment, written, name)
    person = _person(experiment, cdp_port)
    # More replays at once would be no faster, and a heavy page could time out.
    experiment = replace(experiment, concurrency=experiment.concurrency or min(usable_cores() + 1, ROLLOUTS_PER_WORKER))
    for secret, value in suite.rules.secret_values().items():
        if not os.environ.get(secret):
            os.environ[secret] = value
            user.tell(f"For this recording, the made-up value of {secret} is {value}")

    async with SharedTemplates() as templates, AsyncExitStack() as session:
        pool, plan = await session.enter_async_context(open_unsaved(experiment, suite, templates))
        recording, trial = await _watch(Rollouts(pool, plan, {}, user.tell_progress), person, user)
        if not recording.gestures:
            raise NothingToRecord("the recording has no step and no write: nothing was clicked or typed")
        steps, secrets = recorded_steps(recording.gestures, suite.rules.secrets)
        if secrets.values:
            # Workers are told the secrets as they start.
            await session.aclose()
            os.environ.update(secrets.values)
            declared = written.get("secrets", {}) | dict.fromkeys(secrets.values, "environment")
            suite = _suite(experiment, written | {"secrets": declared}, name)
            pool, plan = await session.enter_async_context(open_unsaved(experiment, suite, templates))

        user.tell(f"Replaying {len(steps)} steps on a fresh instance...")
        uploads = {f"files/{name}/{Path(file_name).name}": data for file_name, data in recording.files.items()}
        rollouts = Rollouts(pool, plan, recording.files, user.tell_progress)
        drafter = Drafter(suite, rollouts, user, trial, recording.address)
        draft = await drafter.draft(name, steps, list(uploads))
    draft.secrets = list(secrets.values)
    if (needed := len(draft.tasks[0].solution) + _SPARE_STEPS) > experiment.max_steps:
        draft.max_steps, experiment = needed, replace(experiment, max_steps=needed)

    copy = _unused_name(file)
    with _new_files({copy: original} | {file.parent / path: content for path, content in uploads.items()}):
        rewrite(copy, original, draft.added_to)
        if draft.noise:
            apply_advice(copy, copy.read_bytes(), Advice(noise=draft.noise))
        drafted = replace(experiment, file=str(copy))
        advised = apply_first_advice(drafted, draft, drafter.trials, drafter.browsed)
    try:
        user.tell("Auditing the task...")
        audit = await audit_draft(drafted, draft, drafter.trials, one_or_many(written.get("task")), user.tell_progress)
    except BaseException:
        user.tell(
            f"The draft is kept in {copy}. Finish it with `readproof audit --apply`, and put it in the file's place."
        )
        raise
    audit.applied[:0] = advised
    rewrite(copy, copy.read_bytes(), without_empty_noise)
    if audit.clean:
        try:
            rewrite(file, original, lambda _: copy.read_text(encoding="utf-8-sig"))
        except InputError as error:
            raise InputError(f"{file} is unchanged, since {error}. The recording is in {copy}") from None
        copy.unlink()
    return Recorded(file if audit.clean else copy, draft, drafter.reasons, rollouts.replays, audit)


def _suite(experiment: Experiment, written: dict[str, Any], name: str) -> Suite:
    """With a task that stands for the one to come. That also checks its name."""
    tasks = one_or_many(written.get("task"))
    if "app" not in written:
        raise InputError(f"{experiment.file} needs [app] and a [[store]]; `readproof init --from DIR` drafts them")
    if any(isinstance(task, dict) and task.get("name") == name for task in tasks):
        raise InputError(f"{experiment.file} has a task {name} already; remove it, or give another --task")
    if isinstance(written.get("task"), dict):
        raise InputError(f"{experiment.file}: write [[task]] in place of [task], so that it can have another")
    # Whether a reset works can be told only by the noise, which is not known yet.
    app = section(written["app"], dict[str, Any], f"{experiment.file}: app")
    if "url" not in app:
        app.pop("reset", None)
    return with_stand_in(experiment, written | {"app": app}, name)


def _person(experiment: Experiment, port: int | None) -> Person:
    if port is None:
        if not has_display():
            raise InputError("there is no screen to open a browser on, since DISPLAY is not set; give --cdp-port N")
        return Person(find_chromium(experiment.chromium, headed=True), users_display())
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(f"--cdp-port {port} cannot be used: {os.strerror(error.errno or 0).lower()}") from None
    return Person(find_chromium(experiment.chromium), cdp_port=port)


async def _watch(rollouts: Rollouts, person: Person, user: User) -> tuple[Recording, Trial]:
    done = anyio.Event()

    async def wait_for_user() -> None:
        await user.finished()
        done.set()

    def on_ready() -> None:
        place = f"Connect to http://{HOST}:{person.cdp_port} and do" if person.cdp_port else "Do"
        user.tell(f"Recording. {place} the task in the browser. Then press Enter here, or close its window.")
        tasks.start_soon(wait_for_user)

    def on_gesture(gesture: Gesture) -> None:
        if gesture.address:
            user.tell(f"An agent cannot type an address such as {gesture.address}, so the steps end here.")

    async with task_group() as tasks:
        recording, trial = await rollouts.record(person, on_ready, on_gesture, done)
        tasks.cancel_scope.cancel()
    if recording.blocked:
        user.tell(
            f"These origins were blocked. If the task needs one, add it to app.allow: {', '.join(recording.blocked)}"
        )
    return recording, trial


def _unused_name(file: Path) -> Path:
    """Beside the file, so that the paths in it hold."""
    names = (file.with_name(f"{file.stem}.recorded{f'-{n}' if n > 1 else ''}.toml") for n in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def _new_files(contents: dict[Path, bytes]) -> Iterator[None]:
    """They stay only if the block comes to its end."""
    made = []
    try:
        for path, content in contents.items():
            if not (path.is_file() and path.read_bytes() == content):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as new:
                    made.append(path)
                    new.write(content)
        yield
    except BaseException:
        for path in made:
            path.unlink()
        raise
