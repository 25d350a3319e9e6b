"""Harness²'s `BenchmarkAdapter`, over our workers."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from anyio.from_thread import BlockingPortal

from readproof.common.digests import digest_value
from readproof.common.errors import InputError, ReadproofError
from readproof.common.files import read_json, save
from readproof.journal.harness import Harness, tidy
from readproof.orchestrator.adapters.harness2_surface import Substrate, bench_spec, core
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.evaluator import Evaluator
from readproof.orchestrator.search.propose.evidence import sensitive_in, trajectory
from readproof.orchestrator.search.propose.validation import rejection_reason
from readproof.orchestrator.search.select.pool import Batch

T = TypeVar("T")

_TRIAL = "trial.json"


class GuiAdapter:
    """Harness² adapts to one case, so each task is met on the experiment's seed. Any thread may call it."""

    def __init__(self, portal: BlockingPortal, lab: Evaluator) -> None:
        self._portal = portal
        self._lab = lab
        self._trials: dict[Path, RolloutResult] = {}
        self._failure: ReadproofError | None = None
        self.experiment = lab.plan.experiment
        self.folder = lab.plan.folder.path / "harness2"
        self.substrate = Substrate(lab.base)
        self.spec = bench_spec(self.folder / "rollouts", lab.plan.model.name if lab.plan.model else "scripted")
        self._check_base()
        lab.base.write(self.base_harness())

    def tasks(self, split: str = "all") -> list[str]:
        return list(self._lab.tasks)

    def domain_of(self, task_id: str) -> str:
        return task_id.partition("/")[0]

    def task_prompt(self, task_id: str) -> str:
        return self._lab.instruction(task_id, self.experiment.seed)

    def task_files(self, task_id: str) -> Path | None:
        return None

    def base_harness(self) -> Path:
        return self.folder / "base"

    def validate_tree(self, tree: dict[str, str]) -> None:
        """Harness² allows scripts on every surface, so they are refused here, with all else that a search refuses."""
        harness = Harness({path: tidy(text) for path, text in tree.items()})
        if problem := rejection_reason(harness, self._lab.base, list(self._trials.values())):
            raise ValueError(problem)

    def execute(self, task_id: str, harness_dir: Path | None, run_id: str, *, timeout: int | None = None) -> Path:
        """The experiment's `max_seconds` is the time limit: Harness² never gives one."""
        harness = self._lab.base if harness_dir is None else Harness.read(harness_dir)
        batch = Batch((task_id,), self.experiment.seed, 1)
        (trial,) = self._call(lambda: self._lab.measure(harness, batch, run_id))
        # A run id can come back with another harness, and may hold slashes.
        run_dir = self.folder / "rollouts" / digest_value([task_id, harness.digest, run_id])[:16]
        run_dir.mkdir(parents=True, exist_ok=True)
        save(run_dir / _TRIAL, trial)
        self._trials[run_dir] = trial
        return run_dir

    def delivered(self, run_dir: Path) -> bool:
        """By the agent's own report, so that it tells nothing of the store."""
        trial = self.trial(run_dir)
        return trial is not None and trial.said is not None

    def trajectory(self, run_dir: Path, *, obs_trunc: int) -> str:
        trial = self.trial(run_dir)
        return trajectory(trial, readback=self.experiment.evidence == "readback", clip=obs_trunc) if trial else ""

    def deliverable_text(self, run_dir: Path) -> str:
        """The agent makes no file, so its actions stand for what it made."""
        return self.trajectory(run_dir, obs_trunc=0)

    def deliverable_files(self, run_dir: Path) -> dict[str, str]:
        return {}

    def score(self, run_dir: Path, task_id: str) -> dict[str, int | bool] | None:
        trial = self.trial(run_dir)
        if trial is None or trial.reward is None:
            return None
        return {"n_passed": int(trial.right), "n_criteria": 1, "all_pass": trial.right}

    def trial(self, run_dir: Path) -> RolloutResult | None:
        """None for a rollout that died: Harness² reads those too, and an error would spoil the others' evidence."""
        if run_dir not in self._trials and (run_dir / _TRIAL).exists():
            self._trials[run_dir] = read_json(run_dir / _TRIAL, RolloutResult)
        return self._trials.get(run_dir)

    def ask(self, label: str, system: str, prompt: str, schema: dict[str, object] | None) -> str:
        sensitive = sensitive_in(list(self._trials.values()))
        return self._call(lambda: self._lab.ask(label, system, prompt, schema, sensitive))

    def raise_if_stopped(self) -> None:
        """Harness² swallows whatever `execute` raises, a spent cap included. Call this after `run_mode`."""
        if self._failure:
            raise self._failure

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
        for path in self._lab.base.files:
            if not trees.is_allowed(surface, path):
                raise InputError(f"Harness² cannot use {path}: a skill's name takes a-z, 0-9, _ and -")
        try:
            trees.validate(surface, self._lab.base.files)
        except ValueError as error:
            raise InputError(f"Harness² cannot use this harness: {error}") from None
