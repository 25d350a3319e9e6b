"""Reading a run's rollouts back from the journal, as trials."""

import msgspec

from readproof.orchestrator.search.seam import Trial
from readproof.scorer.disk import read_json, whole_lines
from readproof.scorer.errors import InputError
from readproof.scorer.journal.evidence import kept_read
from readproof.scorer.journal.folder import RunFolder
from readproof.scorer.journal.verdict import Verdict, read_verdicts
from readproof.scorer.judging.case import Case
from readproof.scorer.judging.changes import Snapshot
from readproof.scorer.judging.sensitive import sensitive_values
from readproof.workers.steps import Step


def read_trials(folder: RunFolder) -> list[Trial]:
    """The latest attempt at each case that was started, in the order of seeds, then tasks."""
    try:
        latest = {(verdict.seed, verdict.task): verdict for verdict in read_verdicts(folder) if verdict.attempt}
        return [_trial(folder, latest[case]) for case in sorted(latest)]
    except msgspec.DecodeError as error:
        raise InputError(f"{folder.path} is damaged ({error}); `readproof verify` names the place") from None


def _trial(folder: RunFolder, verdict: Verdict) -> Trial:
    rollout = folder.rollout(verdict.case_id, verdict.attempt)
    case = read_json(rollout.case, Case)
    before = kept_read(rollout.before) if rollout.before.exists() else Snapshot({})
    return Trial(
        task=verdict.task,
        seed=verdict.seed,
        outcome=verdict.outcome,
        status=verdict.status,
        reward=verdict.reward,
        instruction=case.instruction,
        steps=tuple(msgspec.json.decode(line, type=Step) for _, line in whole_lines(rollout.steps)),
        said=verdict.said,
        detail=verdict.detail,
        expected=verdict.expected,
        found=verdict.found,
        sensitive=tuple(sensitive_values(case, before)),
        values=tuple(str(value) for write in case.expected.writes for value in write.values.values()),
    )
