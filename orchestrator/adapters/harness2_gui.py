"""Our agent, its harness and its rollouts, in the terms that Harness² uses."""

import importlib
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from anyio.from_thread import BlockingPortal

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, ReadproofError
from readproof.common.files import read_json, save
from readproof.journal.harness import GUARDS, MAIN, PROCEDURES, Harness, tidy
from readproof.journal.screen import render
from readproof.orchestrator.runner.questions import Question
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.context import SearchContext
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import sensitive_in
from readproof.orchestrator.search.propose.trajectories import trajectory
from readproof.orchestrator.search.propose.validation import MAX_GROWTH, rejection_reason
from readproof.orchestrator.search.select.candidates import Batch

T = TypeVar("T")

COMMIT = "e0fb65029feecd7f786ddd5b648c6f54aae7d86d"
INSTALL = f"pip install 'git+https://github.com/google-research/harness2@{COMMIT}'"

_RESULT_FILE = "trial.json"
# Harness² drops any file that is not on its list, which has no place for ours. But a skill's scripts may be any files.
_GUARDS_IN_TREE = f"skills/guards/scripts/{GUARDS}"
_PROCEDURES_IN_TREE = f"skills/{PROCEDURES}/scripts/"
_WORK = (
    "An agent enters records in a business app through its screens. The job is done when the record asked for is "
    "saved once, for the right subject and with the right values, or when the agent stops because it cannot be."
)
_CHANGES = f"""\
# THE AGENT AND ITS HARNESS

{prompts.SURFACE}

{prompts.ENFORCED_PARTS}

Whatever is said above, a script, hook or sub-agent is refused, and so is a name, date or note quoted from the task. \
A skill's name is in lower case, and its file starts with frontmatter that has a `description:` line. The harness \
may grow by {MAX_GROWTH:,} characters at most."""


def core(name: str) -> Any:
    """A module of `harness2.core`."""
    if module := sys.modules.get(f"harness2.core.{name}"):
        return module
    known = set(os.environ)
    try:
        return importlib.import_module(f"harness2.core.{name}")
    except ImportError as error:
        raise InputError(f"Harness² cannot be imported ({error}); under Python 3.12 or 3.13, run: {INSTALL}") from None
    finally:
        # Its first import copies any `.env` into the environment, where the gateway would take a key from it.
        for variable in set(os.environ) - known:
            del os.environ[variable]


def as_tree(harness: Harness) -> dict[str, str]:
    """A harness's files, under the paths that Harness² keeps them at."""

    def in_tree(path: str) -> str:
        if path.startswith(f"{PROCEDURES}/"):
            return _PROCEDURES_IN_TREE + path.removeprefix(f"{PROCEDURES}/")
        return _GUARDS_IN_TREE if path == GUARDS else path

    return {in_tree(path): text for path, text in harness.files.items()}


def as_harness(tree: dict[str, str]) -> Harness:
    return Harness({with_our_paths(path): tidy(text) for path, text in tree.items()})


def with_our_paths(text: str) -> str:
    return text.replace(_GUARDS_IN_TREE, GUARDS).replace(_PROCEDURES_IN_TREE, f"{PROCEDURES}/")


class Substrate:
    """The description, for Harness², of the files that make up a harness for our agent."""

    name = "readproof"

    def __init__(self, base: Harness) -> None:
        self._surface = core("tree").SurfaceSpec(
            name=self.name,
            always_on=(MAIN,),
            always_on_max=len(base.files[MAIN]) + MAX_GROWTH,
            always_on_cap_reason="the agent is sent all of it at each step",
            skill_dir="skills",
            skill_name_rule="optional",
            trigger_hint=f"Mention {{name}} in {MAIN}.",
            autotrigger_file=MAIN,
            trigger_line="Follow the skill {name}: {desc}.",
            subagent_requires_mode=False,
            plugin_dir=None,
            hooks_file=None,
            reject_empty_always_on=True,
        )
        # There is no public way to add a surface, which is why the commit is pinned.
        texts = core("prompts")
        texts._SURFACE_TEXTS[self.name] = texts._SurfaceText(
            surface_md=_CHANGES,
            inv=texts._INV_TEMPLATE.replace("__LOOP_LEVER__", f"rule at the top of {MAIN}"),
            dom=texts._DOM_TEMPLATE.replace("__TRIGGER_SENTENCE__", f"The agent sees a skill if {MAIN} mentions it."),
            tts_surface=_CHANGES,
        )

    def surface(self) -> Any:
        return self._surface


def _benchmark_spec(runs_root: Path, model: str) -> Any:
    spec = core("spec")
    # A channel must be named after one of two programs. Neither is ever started.
    channel = spec.ChannelSpec("opencode", model)
    return spec.BenchSpec(
        name="readproof",
        runs_root=runs_root,
        install_mode="workspace_agents_md",
        prompts=spec.BenchPrompts(
            work=_WORK,
            domain_word="app",
            deliverable_word="record",
            inv_levers="This agent runs no code. Change what it checks on screen, how it recovers and when it reports.",
            dom_levers="Say what a careful clerk watches for in this app.",
            # The other pack asks for the task's own facts to be written down, which our validation rejects.
            prompt_pack="tts",
        ),
        channels={"proposer": channel, "selector": channel},
        # With this on, the selector can be shown `trajectory`, which may end with what the store shows.
        state_deliverable=False,
    )


def _whole(result: RolloutResult, screen_limit: int, *, readback: bool) -> str:
    """A clipped trajectory also leaves out a screen on which only a field's value changed, so it is a last resort."""
    fits = all(len(render(step.screen)) <= screen_limit for step in result.steps)
    return trajectory(result, readback=readback, clip=None if fits else screen_limit)


class GuiAdapter:
    """The adapter through which Harness² makes rollouts on our workers: its `BenchmarkAdapter`, for any thread.

    Harness² adapts to one case, so each task is run on the experiment's seed alone.
    """

    def __init__(self, portal: BlockingPortal, search: SearchContext) -> None:
        self._portal = portal
        self._search = search
        self._results: dict[Path, RolloutResult] = {}
        self._failure: ReadproofError | None = None
        self.plan = plan = search.plan
        self.experiment = plan.experiment
        self._base = plan.base.harness
        self.folder = plan.folder.path / "harness2"
        self.substrate = Substrate(self._base)
        self.spec = _benchmark_spec(self.folder / "rollouts", plan.model.name if plan.model else "scripted")
        self._check_base()
        Harness(as_tree(self._base)).write(self.base_harness())

    def tasks(self, split: str = "all") -> list[str]:
        return list(self.plan.tasks)

    def domain_of(self, task_id: str) -> str:
        return task_id.partition("/")[0]

    def task_prompt(self, task_id: str) -> str:
        return self.plan.base.suite.case(task_id, self.experiment.seed).instruction

    def task_files(self, task_id: str) -> Path | None:
        return None

    def base_harness(self) -> Path:
        return self.folder / "base"

    def validate_tree(self, tree: dict[str, str]) -> None:
        """Harness² allows scripts on every surface, so they are refused here, with all else that a search refuses."""
        if problem := rejection_reason(as_harness(tree), self._base, list(self._results.values())):
            raise ValueError(problem)

    def execute(self, task_id: str, harness_dir: Path | None, run_id: str, *, timeout: int | None = None) -> Path:
        """The experiment's `max_seconds` is the time limit: Harness² never gives one."""
        harness = self._base if harness_dir is None else self._read(harness_dir)
        batch = Batch((task_id,), self.experiment.seed, 1)
        (result,) = self._call(lambda: self._search.evaluator.evaluate(harness, batch, run_id))
        # A run id can come back with another harness, and may hold slashes.
        run_dir = self.folder / "rollouts" / digest_value([task_id, harness.digest, run_id])[:16]
        run_dir.mkdir(parents=True, exist_ok=True)
        save(run_dir / _RESULT_FILE, result)
        self._results[run_dir] = result
        return run_dir

    def delivered(self, run_dir: Path) -> bool:
        """By the agent's own report, so that it tells nothing of the store."""
        result = self.trial(run_dir)
        return result is not None and result.said is not None

    def trajectory(self, run_dir: Path, *, obs_trunc: int) -> str:
        result = self.trial(run_dir)
        return _whole(result, obs_trunc, readback=self.experiment.evidence == "readback") if result else ""

    def deliverable_text(self, run_dir: Path) -> str:
        """The agent makes no file, so what it saw and did stands for one. It is the selector's, so never the store."""
        result = self.trial(run_dir)
        return _whole(result, self.spec.obs_trunc, readback=False) if result else ""

    def deliverable_files(self, run_dir: Path) -> dict[str, str]:
        return {}

    def score(self, run_dir: Path, task_id: str) -> dict[str, float] | None:
        result = self.trial(run_dir)
        if result is None or result.verdict_score is None:
            return None
        return {"n_passed": int(result.right), "n_criteria": 1, "all_pass": result.right, "score": result.score}

    def trial(self, run_dir: Path) -> RolloutResult | None:
        """None for a rollout that died: Harness² reads those too, and an error would lose the others' evidence."""
        if run_dir not in self._results and (run_dir / _RESULT_FILE).exists():
            self._results[run_dir] = read_json(run_dir / _RESULT_FILE, RolloutResult)
        return self._results.get(run_dir)

    def ask(self, label: str, system: str, prompt: str, schema: dict[str, object] | None) -> str:
        question = Question(label, system, prompt, schema, sensitive_in(list(self._results.values())))
        return self._call(lambda: self._search.ask(question))

    def raise_if_stopped(self) -> None:
        """Harness² swallows whatever `execute` raises, a spent cap included. Call this after `run_mode`."""
        if self._failure:
            raise self._failure

    def _read(self, folder: Path) -> Harness:
        """The folder may be laid out by Harness², or be an ordinary harness."""
        return as_harness(Harness.read(folder).files | core("tree").read_tree(self.substrate.surface(), folder))

    def _call(self, job: Callable[[], Awaitable[T]]) -> T:
        self.raise_if_stopped()
        try:
            return self._portal.call(job)
        except ReadproofError as error:
            self._failure = self._failure or error
            raise

    def _check_base(self) -> None:
        """Every proposal inherits the base's files, so a fault in them would have each one refused, at a cost."""
        trees, surface = core("tree"), self.substrate.surface()
        tree = as_tree(self._base)
        for path in tree:
            if not trees.is_allowed(surface, path):
                raise InputError(f"Harness² cannot use {with_our_paths(path)}: a name takes a-z, 0-9, _ and -")
        try:
            trees.validate(surface, tree)
        except ValueError as error:
            raise InputError(f"Harness² cannot use this harness: {error}") from None
