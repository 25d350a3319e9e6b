"""Whole traces as files, for a coding agent to search: the form that Meta-Harness proposers work from."""

from collections import defaultdict
from pathlib import Path

import msgspec

from readproof.common.errors import InputError, visible
from readproof.common.files import read_json, save
from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.meta import read_meta
from readproof.orchestrator.runner.results import read_results
from readproof.orchestrator.search.output.folder import CandidateSummary, SearchFolder, SearchSummary, slug
from readproof.orchestrator.search.propose.derive import derived_procedures
from readproof.orchestrator.search.propose.trajectories import trajectory
from readproof.orchestrator.search.select.candidates import Scores


def export_traces(runs: Path, run_id: str, out: Path) -> int:
    """For a search, the training rollouts only: held-out cases must not reach a proposer. Returns their number."""
    search = SearchFolder(runs / run_id)
    if search.setup.exists():
        folders = [RunFolder(meta.parent) for meta in sorted(search.runs.glob("*/meta.json"))]
    elif read_meta(folder := RunFolder.find(runs, run_id)):
        folders = [folder]
    else:
        raise InputError(f"run {run_id!r} was written by another tool, and has no steps to export")
    lineage = read_json(search.summary, SearchSummary).candidates if search.summary.exists() else []
    by_digest: defaultdict[str, list[RunFolder]] = defaultdict(list)
    for folder in folders:
        by_digest[Harness.read(folder.harness).digest[:12]].append(folder)
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty; choose another folder for --traces")
        out.mkdir(parents=True, exist_ok=True)
        index = [
            _export_candidate(out, digest, group, [entry for entry in lineage if entry.digest == digest])
            for digest, group in by_digest.items()
        ]
        save(out / "index.json", {"format": 1, "source": run_id, "candidates": index})
        (out / "index.md").write_text(_index_page(run_id, index), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    return sum(len(entry.traces) for entry in index)


class _IndexEntry(msgspec.Struct, frozen=True):
    """One harness in the index, with all the labels that it had. `traces` maps a trace's path to its outcome."""

    folder: str
    labels: list[str]
    parents: list[str]
    scores: Scores
    traces: dict[str, str]


def _export_candidate(out: Path, digest: str, folders: list[RunFolder], lineage: list[CandidateSummary]) -> _IndexEntry:
    name = lineage[0].label if lineage else digest
    results = [result for folder in folders for result in read_results(folder)]
    (harness := Harness.read(folders[0].harness)).write(out / name / "harness")
    derived = derived_procedures(results, harness, readback=True)
    Harness({Path(path).name: text for path, text in derived.items()}).write(out / name / "derived")
    (out / name / "traces").mkdir()
    traces = {}
    for number, result in enumerate(results, 1):
        stem = f"{name}/traces/{number:04}-{slug(result.task)}-{result.seed}"
        text = visible(trajectory(result, readback=True))
        # Indented, so that whatever a page or a model said stays text.
        page = f"# {result.outcome} ({result.status})\n\n" + "".join(f"    {line}\n" for line in text.splitlines())
        (out / f"{stem}.md").write_text(page, encoding="utf-8")
        (out / f"{stem}.json").write_bytes(msgspec.json.format(msgspec.json.encode(result)))
        traces[stem] = result.outcome.value
    parents = list(lineage[0].parents) if lineage else []
    entry = _IndexEntry(name, [candidate.label for candidate in lineage], parents, Scores.of(results), traces)
    save(out / name / "scores.json", entry)
    return entry


def _index_page(run_id: str, index: list[_IndexEntry]) -> str:
    lines = [f"# Traces of {run_id}\n", "Each folder has `harness/`, `scores.json`, and in `traces/` every rollout.\n"]
    lines += ["| folder | parents | right | harmful | unscored |", "|---|---|---:|---:|---:|"]
    lines += [
        f"| {e.folder} | {', '.join(e.parents)} | {e.scores.right} of {e.scores.rollouts} "
        f"| {e.scores.harmful} | {e.scores.unscored} |"
        for e in index
    ]
    return "\n".join(lines) + "\n"
