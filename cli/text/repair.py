"""What `repair` prints."""

from collections.abc import Iterator
from pathlib import Path

from readproof.cli.text.formatting import command
from readproof.common.errors import printable
from readproof.journal.ledger import dollars
from readproof.journal.outcomes import HARMFUL
from readproof.orchestrator import Experiment
from readproof.orchestrator.repair.moves import label_of
from readproof.orchestrator.repair.record import Repair, RepairFolder, TriedPatch
from readproof.workers.agents.replay import Script

_SHOWN = 5


def tried_line(tried: TriedPatch) -> str:
    elsewhere = f"{tried.right} of {tried.cases} cases pass"
    return f"{_path(tried.bridge)}: {tried.outcome if tried.stage == 'attempt' else elsewhere}"


def repair_lines(repair: Repair, experiment: Experiment) -> Iterator[str]:
    yield from map(printable, _lines(repair, experiment, RepairFolder(Path(experiment.runs, repair.repair_id))))


def _lines(repair: Repair, experiment: Experiment, folder: RepairFolder) -> Iterator[str]:
    spent = "" if repair.spent_usd is None else f", {dollars(repair.spent_usd)} of {dollars(experiment.max_spend)}"
    yield f"Repair {repair.repair_id}: {repair.rollouts} rollouts{spent}"
    yield from (f"  {task}: {why}" for task, why in list(repair.halts.items())[:1])
    if len(repair.halts) > 1:
        yield f"  It also halts in {', '.join(list(repair.halts)[1:])}."
    if rejected := sorted(filter(_was_rejected, repair.tried), key=lambda tried: len(tried.bridge)):
        yield from ("", "Rejected by read-back:")
        for tried in rejected[:_SHOWN]:
            yield from (f"  {_path(tried.bridge)}: {tried.outcome or 'cannot be run'}", f"    {tried.evidence}")
        if len(rejected) > _SHOWN:
            yield f"  and {len(rejected) - _SHOWN} more, in {folder.record}"
    yield ""
    if repair.ended_early:
        yield f"Ended early, with nothing to propose: {repair.ended_early}."
        yield f"Next: run the same command with --run-id {repair.repair_id}, and a higher limit if one ended it."
    elif repair.bridge is not None:
        yield from _proposal(repair.bridge, repair.tried[-1], folder)
    elif repair.declined:
        yield f"Nothing is proposed, since {repair.declined}. Fix that step by hand."
    elif repair.halts:
        among = "that the model chose" if repair.spent_usd is not None else "on the screens"
        length = "one step" if experiment.bridge_steps == 1 else f"up to {experiment.bridge_steps} steps"
        yield f"No bridge of {length} exists among the controls {among}."
    else:
        yield f"It halts in none of {repair.rollouts} cases, so there is nothing to bridge. --confirm tries more."
    if repair.bridge is not None or not repair.halts:
        yield from (f"Not fixed: {task}: {why}" for task, why in repair.unmended.items())


def _proposal(patch: Script, confirmed: TriedPatch, folder: RepairFolder) -> Iterator[str]:
    yield f"Proposed: {_path(patch)}. It passes {confirmed.cases} cases, by read-back."
    yield from ("", *folder.diff.read_text(encoding="utf-8").expandtabs().splitlines(), "")
    yield f"Nothing was changed. To approve it, use {folder.proposed} as the script."
    yield f"Its receipts: {command('verify', confirmed.run, runs=folder.runs)}"


def _was_rejected(tried: TriedPatch) -> bool:
    if tried.stage == "confirmation":
        return tried.right < tried.cases or not tried.cases
    return tried.outcome in HARMFUL


def _path(patch: Script) -> str:
    return " > ".join(label_of(step) or "the halted step" for step in patch) or "no step in its place"
