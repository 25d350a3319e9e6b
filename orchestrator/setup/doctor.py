"""`doctor`: trying each thing that a run depends on, and saying how to put it right."""

import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import anyio
from playwright.async_api import async_playwright

from readproof.common.errors import ReadproofError, describe
from readproof.orchestrator.config.browser import has_display
from readproof.orchestrator.config.experiment import Experiment, load_experiment
from readproof.orchestrator.config.models import agent_model, proposer_model
from readproof.orchestrator.config.suite import Suite, load_suite
from readproof.orchestrator.config.toml import read_toml
from readproof.orchestrator.gateway.budget.model import Model
from readproof.orchestrator.gateway.dialects import DIALECTS
from readproof.orchestrator.runner.rollout import rollout_request
from readproof.orchestrator.runner.unsaved import open_unsaved, with_stand_in
from readproof.scorer.reward.protocol import CheckCases, StoreSize
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.confinement.trial import obstacle
from readproof.workers.drivers.browser.chromium import Launch, open_chromium
from readproof.workers.drivers.browser.locate import find_chromium
from readproof.workers.drivers.browser.spec import BrowserSpec
from readproof.workers.protocol import InstanceStarted
from readproof.workers.sandbox.docker.container import OWNER
from readproof.workers.sandbox.docker.engine import engine_socket, open_engine

_CONNECT_SECONDS = 5
_Failure = ReadproofError | OSError
_FIXES = {
    "experiment": "Correct the file. docs/experiment.md lists its keys.",
    "browser": "Run `make setup` in readproof's folder, or `playwright install --with-deps --only-shell chromium`.",
    "window": "`record --cdp-port N` needs no window. For one, install a full Chromium and run it on a desktop.",
    "confinement": "Run `apt-get install bubblewrap slirp4netns`. In a container, see docs/isolation.md.",
    "docker": "Start Docker, join the group that may use its socket, or set DOCKER_HOST.",
    "app": "Correct [app]. Its commands run in a copy of the seed; `readproof run --keep-failed` leaves that copy.",
    "store": "Correct [[store]]. A path is inside the instance's folder, and the app must have made it by its start.",
    "tasks": "Use the names that the store has in `expect`, [owners] and [noise].",
    "model": "Export the provider's key, or correct `model`, `base_url` or `price`. See docs/models.md.",
}


@dataclass(frozen=True)
class Finding:
    """The result of one check. A `note` is about something that is missing, but that this experiment does not need."""

    name: str
    status: Literal["ok", "note", "problem", "skipped"]
    detail: str
    # The end of what a program printed before it failed.
    output: str = ""

    @property
    def fix(self) -> str:
        return _FIXES[self.name] if self.status in ("note", "problem") else ""


async def examine(file: Path | None) -> AsyncIterator[Finding]:
    """It calls no model, and writes to no store."""
    experiment, suite = Experiment(), None
    try:
        experiment = load_experiment(file)
        written = read_toml(file) if file else {}
        is_own = "app" in written
        suite = with_stand_in(experiment, written, secrets.token_hex(8)) if is_own else load_suite(experiment)
        suite.secrets()
        if file:
            yield Finding("experiment", "ok", f"{file} is valid; tasks in it: {len(suite.tasks) - is_own}")
    except (ReadproofError, OSError) as error:
        yield _failed("experiment", error)
        suite = None

    yield (browser := await _browser(experiment))
    yield _window(experiment)
    yield await _confinement(experiment)
    needs_docker = experiment.sandbox == "docker" or bool(suite and (suite.app.image or suite.app.compose))
    yield (docker := await _docker(needed=needs_docker))
    if suite and "problem" not in (browser.status, docker.status):
        for finding in await _app(experiment, suite):
            yield finding
    else:
        for name in ("app", "store"):
            yield Finding(name, "skipped", "it cannot be tried until the problem above is put right")
    yield await _model(experiment)


def _failed(name: str, error: _Failure, *, needed: bool = True) -> Finding:
    return Finding(name, "problem" if needed else "note", describe(error), getattr(error, "output", ""))


async def _browser(experiment: Experiment) -> Finding:
    try:
        path = find_chromium(experiment.chromium)
        async with async_playwright() as playwright, open_chromium(playwright.chromium, Launch(path, BrowserSpec())):
            return Finding("browser", "ok", f"{path} starts")
    except (ReadproofError, OSError) as error:
        return _failed("browser", error)


def _window(experiment: Experiment) -> Finding:
    status: Literal["problem", "note"] = "problem" if experiment.headed else "note"
    try:
        path = find_chromium(experiment.chromium, headed=True)
    except ReadproofError:
        return Finding("window", status, "there is no full Chromium, which `record` and --headed open")
    if not has_display():
        return Finding("window", status, "DISPLAY is not set, so `record` and --headed cannot open a browser")
    return Finding("window", "ok", f"`record` and --headed will open {path}")


async def _confinement(experiment: Experiment) -> Finding:
    spec = ConfinementSpec("strict" if experiment.confine == "strict" else "auto", str(Path.cwd()))
    if (cause := await obstacle(spec)) is None:
        return Finding("confinement", "ok", "an agent's program can be kept from the store, the key and the journal")
    needed = experiment.confine == "strict" or (experiment.confine == "auto" and experiment.agent_command)
    return Finding("confinement", "problem" if needed else "note", f"an agent's program would not be confined: {cause}")


async def _docker(*, needed: bool) -> Finding:
    try:
        async with open_engine(socket := engine_socket()) as engine:
            await engine.containers(OWNER)
    except (ReadproofError, OSError) as error:
        return _failed("docker", error, needed=needed)
    return Finding("docker", "ok", f"the engine at {socket} answers")


async def _app(experiment: Experiment, suite: Suite) -> list[Finding]:
    findings, stages = list[Finding](), ("app", "store", "tasks")
    started = anyio.current_time()
    try:
        async with AsyncExitStack() as stack:
            pool, plan = await stack.enter_async_context(open_unsaved(experiment, suite))
            request = await rollout_request(pool, plan, next(plan.cases()), None)
            instance = await (await stack.enter_async_context(pool.assign(request))).receive(InstanceStarted)
            findings.append(Finding("app", "ok", f"an instance answers after {anyio.current_time() - started:.1f} s"))
            size = await pool.rewards.ask(CheckCases([], instance.stores), StoreSize)
            findings.append(Finding("store", "ok", f"it has {size.tables} tables with {size.rows} rows in all"))
            if suite.file and len(suite.tasks) > 1:
                cases = [suite.case(task, 0) for task in suite.tasks]
                await pool.rewards.ask(CheckCases(cases[::-1], instance.stores), StoreSize)
                findings.append(Finding("tasks", "ok", "the store has the tables and columns that they name"))
    except (ReadproofError, OSError) as error:
        findings.append(_failed(stages[min(len(findings), 2)], error))
    return findings + [Finding("store", "skipped", "the app did not start")] * (len(findings) == 1)


async def _model(experiment: Experiment) -> Finding:
    if not (experiment.model or experiment.proposer_model):
        variables = [name for dialect in DIALECTS.values() for name in dialect.key_variables]
        found = ", ".join(name for name in dict.fromkeys(variables) if os.environ.get(name))
        detail = (
            f"no model is named; keys are set in {found}" if found else "no model is named, so no key is needed yet"
        )
        return Finding("model", "ok" if found else "note", detail)
    try:
        models = [agent_model(experiment)] if experiment.model else []
        models += [proposer_model(experiment)] if experiment.proposer_model else []
        details = [await _reach(model) for model in models]
    except (ReadproofError, OSError) as error:
        return _failed("model", error)
    return Finding("model", "ok", "; ".join(details))


async def _reach(model: Model) -> str:
    """The key is sent nowhere. A wrong one stops a run at its first call, which costs nothing."""
    key = "has a key, which was not tried" if model.key() else "has no key"
    if model.dialect.base_url is None:
        return f"{model.name} has a price, and {key}"
    url = urlsplit(model.dialect.base_url)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            await (await anyio.connect_tcp(host, port)).aclose()
    except OSError:
        raise ReadproofError(f"nothing answers at {host}:{port}, the server of {model.name}") from None
    return f"{model.name} {key}, and its server at {host}:{port} answers"
