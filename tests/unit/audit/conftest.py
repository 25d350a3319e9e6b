import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import Snapshot, Table
from readproof.orchestrator import Experiment
from readproof.orchestrator.audit.advisor import advise, record_tables
from readproof.orchestrator.audit.analysis.trials import Trial
from readproof.orchestrator.audit.apply import apply_advice
from readproof.orchestrator.audit.harm import mutate
from readproof.orchestrator.config.suite import load_suite
from readproof.scorer.judging.judge import judge

NOW = datetime(2031, 3, 4, 10, 20, 30, tzinfo=UTC)
APP = '[app]\ncommand = "app {port}"\n\n[[store]]\nsqlite = "db"\n\n'


@dataclass
class Clinic:
    """An experiment file whose app is a function that edits plain tables, given a case's parameters."""

    file: Path
    tables: dict | None = None

    def describe(self, text, **tables):
        self.file.write_text(APP + text)
        self.tables = tables

    @property
    def suite(self):
        return load_suite(Experiment(file=str(self.file)))

    def trial(self, work, seed=0, finished=True, task=None):
        suite = self.suite
        (task,) = [task] if task else suite.tasks
        after = copy.deepcopy(self.tables)
        work(after, **suite.parameters(task, seed))
        reads = (
            Snapshot({name: Table(rows, ("id",)) for name, rows in tables.items()}, read_at=read_at)
            for tables, read_at in ((self.tables, NOW - timedelta(seconds=10)), (after, NOW))
        )
        return Trial(suite.case(task, seed), suite.parameters(task, seed), *reads, NOW, finished)

    def trials(self, work):
        return [self.trial(work, seed) for seed in (0, 1, 0)]

    def advice(self, work, harmful=(), checked=()):
        return advise(self.suite, self.trials(work), [], harmful, checked)

    def apply(self, work, harmful=(), checked=()):
        """The file's new text. The solution must then pass, with no harm hidden and no more advice."""
        apply_advice(self.file, self.file.read_bytes(), self.advice(work, harmful, checked))
        assert [self.outcome(work, seed) for seed in (0, 1)] == ["verified", "verified"]
        assert self.harms(work) == []
        assert not self.advice(work)
        return self.file.read_text()

    def harms(self, work):
        trials = self.trials(work)
        return mutate(trials[0], trials, record_tables(self.suite))[1]

    def outcome(self, work, seed=0):
        trial = self.trial(work, seed)
        return judge(trial.case.expected, trial.before, trial.after, Termination("reported", "saved")).outcome


@pytest.fixture
def clinic(tmp_path):
    return Clinic(tmp_path / "experiment.toml")
