"""Which audits a recording runs, and which of them it believes."""

from types import SimpleNamespace

import anyio
import pytest

from readproof.journal.outcomes import Outcome
from readproof.orchestrator import Experiment
from readproof.orchestrator.audit.advice import Advice, NewWrite
from readproof.orchestrator.audit.analysis.columns import Pinned
from readproof.orchestrator.audit.auditor import LEAST_RUNS, Audit
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.record import auditing
from readproof.orchestrator.record.drafting.draft import Draft, TaskDraft
from readproof.workers.agents.replay import ScriptStep

ROWS = [{"text": f"Note {number}"} for number in range(5)]
WRITE = NewWrite("insert", "notes", {}, {"text": Pinned("{text}")})
DRAFT = Draft([TaskDraft("add", 'Add "{text}".', ROWS, [WRITE], (ScriptStep(type="{text}", into="Text"),))])
RACED = [SimpleNamespace(case_id="add@1", outcome=Outcome.COLLATERAL)]
ADVICE = (Advice(settle=1), ())


def save(tables, text):
    tables["notes"].append({"id": 1, "text": text})


def save_twice(tables, text):
    tables["notes"] += [{"id": 1, "text": text}, {"id": 2, "text": text}]


@pytest.fixture
def audited(clinic, monkeypatch):
    """Given what each audit finds, it returns the one that counts, and the cases and concurrency of each."""
    clinic.describe("\n".join(DRAFT.tasks[0].lines()), notes=[])

    def audited(*findings, concurrency=3, last_replay=save):
        asked = []

        async def audit(experiment, **_):
            asked.append((experiment.cases, experiment.concurrency))
            return Audit(load_suite(experiment), LEAST_RUNS, **{"applied": []} | findings[len(asked) - 1])

        monkeypatch.setattr(auditing, "audit_until_settled", audit)
        replays = [clinic.trial(work, seed) for seed, work in enumerate([*[save] * 4, last_replay])]
        experiment = Experiment(file=str(clinic.file), concurrency=concurrency)
        return anyio.run(auditing.audit_draft, experiment, DRAFT, replays, [], print), asked

    return audited


def test_a_clean_audit_of_a_few_rows_is_enough_if_every_replay_passes(audited):
    audit, asked = audited({})
    assert (audit.clean, audit.warnings, asked) == (True, (), [(LEAST_RUNS, 3)])


@pytest.mark.parametrize("fault", ["unsolved", "unsteady"])
def test_a_row_that_fails_only_in_the_audit_is_audited_again_alone_and_warned_of(audited, fault):
    audit, asked = audited({fault: RACED, "applied": [ADVICE]}, {})
    assert asked == [(LEAST_RUNS, 3), (LEAST_RUNS, 1)]
    assert (audit.clean, audit.applied) == (True, [ADVICE])
    (warning,) = audit.warnings
    assert warning.startswith("add@1 was collateral once") and "--concurrency" in warning


def test_a_row_that_fails_alone_too_stays_a_fault(audited):
    audit, asked = audited({"unsolved": RACED}, {"unsolved": RACED})
    assert (audit.clean, audit.warnings, len(asked)) == (False, (), 2)


@pytest.mark.parametrize("how", [{"concurrency": 1}, {"last_replay": save_twice}])
def test_a_failure_that_no_race_explains_gets_no_second_chance(audited, how):
    audit, asked = audited({"unsolved": RACED}, **how)
    assert (audit.clean, len(asked)) == (False, 1)


def test_every_row_is_audited_if_the_final_rules_fail_a_replay_that_the_few_left_out(audited):
    audit, asked = audited({}, {"unsolved": RACED}, last_replay=save_twice)
    assert (audit.clean, asked) == (False, [(LEAST_RUNS, 3), (None, 3)])
