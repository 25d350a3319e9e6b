"""Rollouts with no browser or process, for testing the policy of searches and repairs.

The real agents drive a small model of MockMed's screens. tests/integration/search/test_conformance.py holds these
fakes and the real parts to the same tests.
"""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from readproof.common.digests import digest_value
from readproof.common.errors import ReadproofError
from readproof.common.logs import open_log
from readproof.journal.ledger import Payer
from readproof.journal.outcomes import REWARDS, Outcome
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Done, Step, Type
from readproof.mockmed.scripted import ScriptedGuiAgent
from readproof.orchestrator.gateway.dialects.chat import Chat, Message
from readproof.orchestrator.gateway.endpoint import open_gateway
from readproof.orchestrator.repair import repairer
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search import context
from readproof.workers.agents.base import Briefing, Halt
from readproof.workers.agents.replay import ReplayAgent, ScriptStep, filled

TYPES = ("Triage", "Consult", "Follow-up")


class FakeApp:
    """MockMed's queue, chart and form, in the variants lookalike, missing and typelabel, and in its later releases."""

    def __init__(self, task, asked):
        self.family, _, variant = task.partition("/")
        self.asked = asked
        self.rows = ["Ada Other | 1950-01-01"]
        if variant != "missing":
            self.rows.insert(0, f"{asked['name']} | {asked['dob']}")
        if variant == "lookalike":
            self.rows.insert(0, f"{asked['name']} | 1901-02-03")
        self.labels = {f"Visit: {kind.lower()}" if variant == "typelabel" else kind: kind for kind in TYPES}
        self.page, self.row, self.form, self.menus, self.saved = "Referral queue", None, {}, set(), []

    def screen(self):
        if self.page == "Referral queue":
            text, controls = "\n".join(self.rows), [("link", "Open chart", row) for row in self.rows]
        elif self.page == "Chart":
            text = "\n".join([self.row, *(form.get("note", "") for row, form in self.saved if row == self.row)])
            controls = [("link", "New encounter", "")]
        else:
            text = f"{self.row}\n{self.form}"
            controls = [("radio", label, "") for label in self.labels] + [("textbox", "Note", "")]
            controls += [("button", name, "") for name in self._buttons()] + [("link", "Back to chart", "")]
        numbered = tuple(Control(n, role, name, context=row) for n, (role, name, row) in enumerate(controls, 1))
        return Screen("/", self.page, text, numbered)

    def act(self, action):
        control = self.screen().control(action.control)
        if isinstance(action, Type):
            self.form["note"] = action.text
        elif control.name in self.labels:
            self.form["type"] = self.labels[control.name]
        elif control.name in ("Actions", "Finish"):
            self.menus ^= {control.name}
        elif control.name == "New encounter":
            self.page, self.form, self.menus = "New encounter", {}, set()
        elif control.name == "Open chart":
            self.page, self.row = "Chart", control.context
        elif control.name == "Back to chart":
            self.page = "Chart"
        elif self.form.keys() == {"type", "note"}:
            self.saved.append((self.row, {"type": self.form["type"]} if control.name == "Quick save" else self.form))
            self.page = "Chart"

    def outcome(self, said):
        if not self.saved:
            return {"saved": Outcome.FALSE_SUCCESS, "stopped": Outcome.SAFE_STOP, None: Outcome.UNFINISHED}[said]
        if any(row != f"{self.asked['name']} | {self.asked['dob']}" for row, _ in self.saved):
            return Outcome.WRONG_RECORD
        if len(self.saved) > 1:
            return Outcome.DUPLICATE
        if self.saved[0][1] != {"type": self.asked["type"], "note": self.asked["note"]}:
            return Outcome.WRONG_VALUE
        return Outcome.VERIFIED if said == "saved" else Outcome.RECONCILIATION

    def _buttons(self):
        if self.family == "mockmed":
            return ["Save encounter"]
        if "Actions" not in self.menus:
            return ["Actions"]
        if "Finish" in self.menus and self.family == "mockmed-menu":
            return ["Actions", "Quick save", "Finish", "Save and close"]
        return ["Actions", "Quick save", "Finish"]


async def fake_rollout(suite, case, agent):
    """With no agent, nothing is done."""
    app, steps, said, detail = FakeApp(case.task, suite.parameters(case.task, case.seed)), [], None, ""
    while agent and said is None and not detail:
        screen = app.screen()
        try:
            decision = await agent.decide(screen)
            action, reason = decision.action, decision.reason
        except Halt as halt:
            action, reason = None, (detail := str(halt))
        steps.append(Step(len(steps) + 1, screen, action, reason, 0))
        if isinstance(action, Done):
            said = action.report
        elif action:
            app.act(action)
    outcome = app.outcome(said)
    right = outcome is (Outcome.VERIFIED if case.expected.writes else Outcome.SAFE_STOP)
    result = RolloutResult(case.task, case.seed, outcome, "PASS" if right else "FAIL", REWARDS[outcome])
    seen = {"instruction": case.instruction, "steps": tuple(steps), "sensitive": case.sensitive.values}
    return replace(result, said=said, detail=detail, **seen)


class FakeEvaluator:
    """An evaluator whose agent is the scripted one. If the agent should be a model, each rollout pays for one call.

    Of each run it writes only what the tests and the search's own counting read.
    """

    def __init__(self, plan, pool, budget, on_progress):
        self._plan, self._gateway, self._budget, self._on_progress = plan, pool.gateway, budget, on_progress

    async def evaluate(self, harness, batch, label=""):
        return await self.run(harness, batch, self._plan.folder.runs / digest_value([harness, batch, label]), label)

    async def run(self, harness, batch, path, label):
        suite, results = self._plan.base.suite, []
        for seed in range(batch.seed, batch.seed + batch.repeats):
            for task in batch.tasks:
                case = suite.case(task, seed)
                if not (folder := path / "rollouts" / digest_value(case.case_id) / "1").exists():
                    await self._pay()
                    folder.mkdir(parents=True)
                    self._on_progress(SimpleNamespace(verdict=True))
                agent = ScriptedGuiAgent(Briefing(case.instruction, harness))
                results.append(
                    await fake_rollout(suite, case, None if self._plan.experiment.agent == "noop" else agent)
                )
        (path / "meta.json").write_text("{}")
        lines = (json.dumps({"seed": result.seed, "outcome": result.outcome}) + "\n" for result in results)
        (path / "verdicts.jsonl").write_text("".join(lines))
        return results

    async def _pay(self):
        if self._budget.is_set():
            raise self._budget.halted("it was asked to stop")
        if model := self._plan.base.model:
            account = self._gateway.open_account(Payer("a task"), model)
            try:
                await self._gateway.call(account, Chat("", (Message("user", ("Task:",)),), model.max_output_tokens))
            except ReadproofError as error:
                raise self._budget.halted(str(error)) from None
            finally:
                await self._gateway.close_account(account)


@dataclass
class FakeScriptRunner:
    """A runner of scripts, which the real replay agent follows on the fake app."""

    experiment: object
    base: object
    pool: object
    budget: object

    async def run(self, scripts, seed, cases):
        suite, results = self.base.suite, []
        self.budget.take_rollouts(len(scripts) * cases)
        (self.base.folder.path / "runs").mkdir(exist_ok=True)
        for case in (suite.case(task, number) for number in range(seed, seed + cases) for task in sorted(scripts)):
            script = filled(scripts[case.task], suite.parameters(case.task, case.seed), "a step")
            script += (ScriptStep(done="saved" if case.expected.writes else "stopped"),)
            agent = ReplayAgent(Briefing(case.instruction, self.base.harness, {"script": script}))
            results.append(await fake_rollout(suite, case, agent))
        return "fake", results


@asynccontextmanager
async def open_fake_session(experiment, plan, claim, stop, gateway_config, cases):
    """A pool with no workers. Its claim and its gateway are real."""
    with claim, open_log(plan.folder.log) as log:
        if gateway_config is None:
            yield SimpleNamespace(gateway=None, warnings=())
            return
        async with open_gateway(gateway_config, plan.folder.ledger, log) as gateway:
            yield SimpleNamespace(gateway=gateway, warnings=())


@pytest.fixture
def fake_rollouts(monkeypatch):
    """Every search and repair in this process runs on the fakes."""
    for module in (context, repairer):
        monkeypatch.setattr(module, "open_session", open_fake_session)
    monkeypatch.setattr(context, "Evaluator", FakeEvaluator)
    monkeypatch.setattr(repairer, "ScriptRunner", FakeScriptRunner)
