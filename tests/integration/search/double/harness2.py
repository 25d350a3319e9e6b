"""A double of the part of Harness²'s interface that the adapter uses, with the habits that the adapter must cope with.

One module stands for all of `harness2.core`. `make test-harness2` runs the same tests against the real package.
"""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Protocol, runtime_checkable

from readproof.journal.harness import Harness
from readproof.orchestrator.search.propose.evidence import harness_diff

for _name in ("", ".spec", ".tree", ".prompts", ".proposer", ".recursion", ".selection"):
    sys.modules[f"harness2.core{_name}"] = sys.modules[__name__]

if Path(".env").exists():
    os.environ.update(line.split("=", 1) for line in Path(".env").read_text().split())

SurfaceSpec = BenchPrompts = _SurfaceText = SimpleNamespace
_SURFACE_TEXTS = {}
_INV_TEMPLATE, _DOM_TEMPLATE = "DIMENSION: INV __LOOP_LEVER__ {levers}", "DIMENSION: DOM __TRIGGER_SENTENCE__ {levers}"


class BenchSpec(SimpleNamespace):
    obs_trunc, state_deliverable = 50_000, False


@runtime_checkable
class BenchmarkAdapter(Protocol):
    tasks = domain_of = task_prompt = task_files = execute = delivered = trajectory = ...
    deliverable_files = deliverable_text = base_harness = validate_tree = score = spec = substrate = ...


@dataclass
class ChannelSpec:
    kind: str
    model: str


@dataclass
class RunView:
    label: str
    run_id: str
    run_dir: Path
    ok: bool
    delivered: bool
    error: str = ""


@dataclass
class Reply:
    label: str
    text: str
    ok: bool
    attempts: int = 0
    workspace: Path | None = None


@dataclass
class Selection:
    task_id: str
    mode: str
    k: int
    chosen_id: str = ""
    chosen_label: str = ""
    dropped: list = field(default_factory=list)
    n_candidates: int = 0
    ok: bool = False
    fallback: bool = False
    evidence: str = "deliverable"

    def to_dict(self):
        return asdict(self)


def is_allowed(surface, path):
    skill = rf"{surface.skill_dir}/[a-z0-9][a-z0-9_-]*/(SKILL\.md|scripts/[\w.-]+)"
    return path in surface.always_on or bool(re.fullmatch(rf"{skill}|scripts/\w+\.py", path))


def _files(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def read_tree(surface, folder):
    return {path: text for path, text in sorted(_files(folder).items()) if is_allowed(surface, path)}


def write_tree(surface, tree, folder):
    shutil.rmtree(folder, ignore_errors=True)
    Harness(tree).write(folder)
    return folder


def validate(surface, tree):
    for path, text in tree.items():
        if not is_allowed(surface, path):
            raise ValueError(f"{path} is off the surface")
        if path.endswith("SKILL.md") and "description:" not in text:
            raise ValueError(f"{path} has no description")


def run_mode(mode, task_id, k, base, *, adapter, prop, work_dir, run_id_of, base_tree, **widths):
    surface = adapter.substrate.surface()
    texts, rollouts, stages = _SURFACE_TEXTS[surface.name], {view.label: view for view in base}, []

    def shown(view):
        return adapter.trajectory(view.run_dir, obs_trunc=adapter.spec.obs_trunc)

    def evidence(start, pool):
        files = {"task.md": adapter.task_prompt(task_id)} | {f"harness/{path}": text for path, text in start.items()}
        for view in base:
            files[f"rollouts/{view.label}.md"] = shown(view)
            files[f"deliverables/{view.label}.md"] = adapter.deliverable_text(view.run_dir)
        for earlier in pool:
            files[f"pool/{earlier.label}/harness.diff"] = harness_diff(Harness(start), Harness(earlier.tree))
            files[f"pool/{earlier.label}/rollout.md"] = shown(rollouts[earlier.label])
        return files

    def stage(label, start, pool):
        folder = write_tree(surface, evidence(start, pool), work_dir / "context" / label)
        job = {"inv": texts.inv, "dom": texts.dom}.get(label[:3], "Compose.").format(levers="")
        mission, problem = f"{job}\n{texts.surface_md}\nYou have FULL trajectories, untruncated.\n", ""
        for attempt in (1, 2):
            reply = prop.call(mission + problem, folder, f"{label}.a{attempt}", harvest="context/harness")
            if reply.workspace is None:
                problem = "No workspace came back."
                continue
            tree = _files(reply.workspace)
            try:
                validate(surface, tree)
                adapter.validate_tree(tree)
                return SimpleNamespace(label=label, tree=tree, attempts=attempt, fell_back=False)
            except ValueError as error:
                problem = str(error)
                write_tree(surface, tree, folder / "harness")
        return SimpleNamespace(label=label, tree=start, attempts=2, fell_back=True)

    def roll(made):
        folder, run_id = write_tree(surface, made.tree, work_dir / "harnesses" / made.label), run_id_of(made.label)
        try:
            run_dir = adapter.execute(task_id, folder, run_id)
        except Exception as error:  # noqa: BLE001 - as Harness² does, even for a spent cap
            return RunView(made.label, run_id, work_dir / "missing", False, False, str(error))
        return RunView(made.label, run_id, run_dir, True, adapter.delivered(run_dir))

    def step(labels, start):
        with ThreadPoolExecutor() as threads:
            made = list(threads.map(lambda label: stage(label, start, stages), labels))
            rollouts.update(zip(labels, threads.map(roll, made), strict=True))
        stages.extend(made)

    if mode == "agg":
        step([f"{focus}{n}" for n in range(1, k + 1) for focus in ("inv", "dom")], base_tree)
        step([f"agg{n}" for n in range(1, k + 1)], base_tree)
    else:
        for n in range(1, k + 1):
            start = stages[-1].tree if stages else base_tree
            step([f"inv{n}", f"dom{n}"], start)
            step([f"c{n}"], start)
    record = {"task_id": task_id, "mode": mode, "k": k, "fell_back": [s.label for s in stages if s.fell_back]}
    trees = {made.label: made.tree for made in stages}
    return SimpleNamespace(**record, stages=stages, rollouts=rollouts, trees=trees, to_dict=lambda: record)


def selection_pool(mode, k, rollouts, base):
    return {label: view for label, view in rollouts.items() if re.fullmatch(r"(agg|c)\d+", label)}


def _answers(finals, adapter):
    answers = {label: adapter.deliverable_text(view.run_dir) for label, view in finals.items() if view.delivered}
    if answers or not adapter.spec.state_deliverable:
        return answers
    return {label: adapter.trajectory(view.run_dir, obs_trunc=50_000) for label, view in finals.items()}


def trivial_selection(task_id, k, mode, finals, *, adapter, work_dir):
    label = next(iter(_answers(finals, adapter)), "")
    return Selection(task_id, mode, k, chosen_label=label, ok=bool(label))


def run_selection(task_id, k, mode, finals, *, adapter, prop, work_dir, pool_kind):
    if not (answers := _answers(finals, adapter)):
        return Selection(task_id, mode, k)
    labels = dict(zip("ABCDEFGH", answers, strict=False))
    files = {f"candidates/{id}.md": f"<!-- candidate {id}: COMPLETE\n-->\n{answers[to]}" for id, to in labels.items()}
    folder = write_tree(None, files | {"task.md": adapter.task_prompt(task_id)}, work_dir / "selection")
    choice = re.search(r"```choice\s*(\w+)", prop.call("Choose a run, in full.", folder, f"select.{mode}{k}").text)
    if choice and choice[1] in labels:
        return Selection(task_id, mode, k, choice[1], labels[choice[1]], ok=True)
    return Selection(task_id, mode, k, chosen_label=min(answers), fallback=True)
