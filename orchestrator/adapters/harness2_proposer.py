"""Harness²'s proposer and selector sessions, as single calls through our gateway."""

import re
from pathlib import Path
from typing import Any

from readproof.journal.harness import MAIN, Harness
from readproof.orchestrator.adapters.harness2_gui import GuiAdapter
from readproof.orchestrator.adapters.harness2_surface import core
from readproof.orchestrator.search.propose.briefs import FOCUSES
from readproof.orchestrator.search.propose.evidence import shortened
from readproof.orchestrator.search.propose.prompts import PROPOSAL_FORM, PROPOSAL_SCHEMA
from readproof.orchestrator.search.propose.proposers import Proposal, rule_based_edit
from readproof.workers.agents.prompt import parse_reply

_READING = "You have no tools. The files of context/ follow the mission, less those that only repeat another."
_EDITING = f"""\
{_READING} Whatever the mission says of editing files and of a notes block, reply with one JSON object: \
{PROPOSAL_FORM} Paths start inside context/harness/."""

_WRITABLE = re.compile(r"AGENTS\.md|skills/[a-z0-9][a-z0-9_-]{0,63}/SKILL\.md")
_REPEATS = re.compile(r"deliverables/.*|pool/[^/]+/(harness/.*|produced\.md)")


class GatewayProposer:
    """It does not extend Harness²'s `Proposer`, so no path through it can start a coding agent.

    `scope` is part of the name under which a reply is kept, and is never sent.
    """

    def __init__(self, adapter: GuiAdapter, scope: str) -> None:
        self._adapter = adapter
        self._scope = scope
        self._unusable: dict[Path, str] = {}
        self.spec = adapter.spec.channels["proposer"]

    def call(self, mission: str, context_dir: Path, label: str, *, harvest: str | None = None, **_: object) -> Any:
        """Our errors are not `ProposerError`s, so they end `run_mode` and are not taken for a failed stage."""
        self._adapter.raise_if_stopped()
        reply, trees, surface = core("proposer").Reply, core("tree"), self._adapter.substrate.surface()
        if not harvest:
            return reply(label, self._ask(label, _READING, mission, context_dir, None), ok=True, attempts=1)
        files = trees.read_tree(surface, context_dir / "harness")
        try:
            proposal = self._proposal(label, mission, context_dir, Harness(files))
        except ValueError as error:
            # Harness² tries again when no workspace comes back, but cannot know why none did.
            self._unusable[context_dir] = f"\n\nYour last reply could not be used: {str(error)[:200]}."
            return reply(label, "", ok=True, attempts=1)
        workspace = trees.write_tree(surface, proposal.applied_to(files).files, context_dir.with_name(label))
        return reply(label, f"<notes>{proposal.notes[:2_000]}</notes>", ok=True, attempts=1, workspace=workspace)

    def _proposal(self, label: str, mission: str, context_dir: Path, harness: Harness) -> Proposal:
        if self._adapter.experiment.proposer == "scripted":
            return rule_based_edit(harness, _evidence(context_dir, None), FOCUSES.get(label[:3], "compose"))
        mission += self._unusable.pop(context_dir, "")
        proposal = parse_reply(self._ask(label, _EDITING, mission, context_dir, PROPOSAL_SCHEMA), Proposal)
        for file in proposal.files:
            # Before anything is written, since the model chooses these paths.
            if not _WRITABLE.fullmatch(file.path):
                raise ValueError(f"{file.path[:80]!r} is neither {MAIN} nor skills/<lower-case name>/SKILL.md")
        return proposal

    def _ask(self, label: str, system: str, mission: str, context_dir: Path, schema: dict[str, Any] | None) -> str:
        prompt = f"{mission}\n\n{_evidence(context_dir, self._adapter.experiment.evidence_size)}"
        return self._adapter.ask(f"{self._scope}/{label}", system, prompt, schema)


def _evidence(context_dir: Path, size: int | None) -> str:
    """The task and the harness are given whole. The rest share `size`, and short files leave room for long ones."""
    paths = {path.relative_to(context_dir).as_posix(): path for path in context_dir.rglob("*") if path.is_file()}
    texts = {name: path.read_text("utf-8") for name, path in sorted(paths.items()) if not _REPEATS.fullmatch(name)}
    if size is not None:
        shared = [name for name in texts if name != "task.md" and not name.startswith("harness/")]
        for done, name in enumerate(sorted(shared, key=lambda name: len(texts[name]))):
            texts[name] = shortened(texts[name], size // (len(shared) - done))
            size -= len(texts[name])
    return "\n\n".join(f"--- context/{name}\n{text}" for name, text in texts.items())
