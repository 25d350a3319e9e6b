"""Turning a mission of Harness² and its folder of evidence into one prompt, which says so if anything was cut."""

import re
from dataclasses import dataclass
from pathlib import Path

from readproof.orchestrator.adapters.harness2_gui import with_our_paths
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.search.propose.trajectories import shortened

# Fewer than English has, since screens are full of numbers and placeholders.
_CHARACTERS_PER_TOKEN = 2

_REPEATS = re.compile(r"deliverables/.*|pool/[^/]+/(harness/.*|produced\.md)")
# Where the pinned commit calls its evidence complete: in a mission, and at the top of a candidate's file.
_CLAIMS = re.compile(r"FULL (?=rollouts|trajectories)|, untruncated|, in full(?=\.)|Every trajectory EVENT [^.]*\. ")
_CANDIDATE_CLAIM = re.compile(r"\A<!-- candidate .*?-->\n", re.S)
_NOTICE = (
    "The evidence is not complete: each file marked as shortened has lost its middle, at [...]. "
    "Do not take a step that is missing there for one that the agent left out."
)


@dataclass(frozen=True)
class Prompt:
    """What a model is sent for one session. `shortened` has the full length of each file that was cut."""

    text: str
    shortened: dict[str, int]


def read_evidence(context_dir: Path) -> dict[str, str]:
    """The folder's files, less those that only repeat another."""
    paths = {path.relative_to(context_dir).as_posix(): path for path in context_dir.rglob("*") if path.is_file()}
    return {name: path.read_text("utf-8") for name, path in sorted(paths.items()) if not _REPEATS.fullmatch(name)}


def joined(texts: dict[str, str]) -> str:
    return with_our_paths("\n\n".join(f"--- context/{name}\n{text}" for name, text in texts.items()))


def prompt_for(mission: str, context_dir: Path, experiment: Experiment) -> Prompt:
    """The task and the harness are never cut. The rest share the room, and short files leave theirs to long ones."""
    texts = read_evidence(context_dir)
    shared = sorted((n for n in texts if n != "task.md" and not n.startswith("harness/")), key=lambda n: len(texts[n]))
    room = _room(experiment, taken=len(mission) + sum(len(texts[name]) for name in texts.keys() - shared))
    cut = {}
    for done, name in enumerate(shared):
        if len(texts[name]) > (share := room // (len(shared) - done)):
            cut[name] = len(texts[name])
            texts[name] = shortened(_CANDIDATE_CLAIM.sub("", texts[name]), share)
        room = max(0, room - len(texts[name]))
    if cut:
        mission = f"{_CLAIMS.sub('', mission)}\n\n{_NOTICE}"
    marked = {f"{name} (shortened)" if name in cut else name: text for name, text in texts.items()}
    return Prompt(f"{with_our_paths(mission)}\n\n{joined(marked)}", cut)


def _room(experiment: Experiment, taken: int) -> int:
    """The default `evidence_size` suits our own search. Harness² expects all, so it gets what a request can hold."""
    if experiment.evidence_size != Experiment().evidence_size:
        return experiment.evidence_size
    return max(experiment.evidence_size, experiment.max_input_tokens * _CHARACTERS_PER_TOKEN - taken)
