"""Signed runs made by the real writer from given endings, with no app, browser or process."""

from readproof.journal.case import Expected
from readproof.journal.outcomes import Outcome, Termination
from readproof.journal.verdict import Check
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.suite import load_suite
from readproof.orchestrator.runner.claim import claim
from readproof.orchestrator.runner.plan import make_plan
from readproof.scorer.judging.judge import Judgement, judge_unread
from readproof.scorer.receipts.keys import default_home, signing_key
from readproof.scorer.reward.protocol import Grade, RolloutRef
from readproof.scorer.reward.writer import JournalWriter


class SignedRun:
    """A run of `cases` cases at `path`, to which a test adds verdicts."""

    def __init__(self, path, cases=1, search=None):
        experiment = Experiment(runs=str(path.parent), run_id=path.name, tasks=("mockmed/plain",), repeats=cases)
        self._plan = make_plan(experiment, load_suite(experiment), search=search)
        self._cases = self._plan.cases()
        self.folder, self.key = self._plan.folder, signing_key(default_home())
        with claim(self._plan):
            self.folder.head.touch()
        self.folder.head.unlink()

    def grade(self, outcome=Outcome.VERIFIED, check="ok", confinement="driver"):
        cause = {Outcome.BUDGET_STOP: "budget", Outcome.PLATFORM_ERROR: "platform"}.get(outcome)
        termination = Termination(cause or "reported")
        judgement = Judgement(outcome, (Check("persisted", check, ""),), "", "")
        grade = Grade(RolloutRef(self._plan.address, next(self._cases), 1), termination, confinement=confinement)
        writer = JournalWriter(self.folder, self.key)
        verdict = writer.new_verdict(grade, judge_unread(Expected(), termination) if cause else judgement)
        writer.append([verdict])
        writer.close()
        return verdict
