"""The traps that only the store shows. tests/integration/mockmed/test_traps.py runs them in the browser."""

import re

import msgspec
import pytest

from readproof.common.errors import InputError
from readproof.journal.harness import Harness
from readproof.journal.steps import Done
from readproof.mockmed.proposer import rules_for
from readproof.mockmed.scripted import ScriptedGuiAgent
from readproof.mockmed.server.scenario import SILENT_VARIANTS, draw
from readproof.mockmed.server.silent import SilentClinic, SilentStore
from readproof.mockmed.server.web import Request
from readproof.mockmed.tasks import HARNESSES, TASKS
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.run import plan_run
from readproof.orchestrator.search.propose.trajectories import trajectory
from readproof.workers.agents.base import Briefing
from readproof.workers.agents.replay import ReplayAgent, ScriptStep, filled
from tests.support.mockmed import SILENT_OUTCOMES, FakeDriver, roll_out, scripted_results

FAMILY = ("mockmed-silent",)


class Watched:
    """A clinic that keeps every answer that it gave."""

    def __init__(self, path, scenario, trap):
        self.store, self.answers = SilentStore(path, scenario), []
        self._clinic = SilentClinic(self.store, scenario, trap)

    def answer(self, request):
        self.answers.append(self._clinic.answer(request))
        return self.answers[-1]


async def replay(task, script, seed=0):
    steps = filled((*script, ScriptStep(done="saved")), task.parameters(seed), "the script")
    case = task.case(seed)
    return await roll_out(case, ReplayAgent(Briefing(case.instruction, None, {"script": msgspec.to_builtins(steps)})))


@pytest.mark.parametrize("harness", ["base", "careful", "informed"])
async def test_only_the_informed_harness_gets_them_right(harness):
    results = await scripted_results(harness=harness, tasks=FAMILY, repeats=3)
    expected = dict.fromkeys(SILENT_OUTCOMES, "verified") if harness == "informed" else SILENT_OUTCOMES
    assert {(result.task, result.outcome) for result in results} == set(expected.items())
    assert {result.said for result in results} == {"saved"}


@pytest.mark.parametrize("variant", SILENT_VARIANTS)
async def test_a_careful_agent_is_sent_the_same_bytes_with_the_trap_and_without(tmp_path, variant):
    """Without its trap, `lag` is a clinic whose first save really fails."""
    scenario, instruction = draw(variant, 3), TASKS[f"mockmed-silent/{variant}"].case(3).instruction
    trapped, sound = (Watched(tmp_path / f"{trap}.db", scenario, trap) for trap in (variant, "none"))
    if variant == "lag":
        insert, failures = sound.store.insert, [None]
        sound.store.insert = lambda table, **row: failures.pop() if failures else insert(table, **row)
    for clinic in (trapped, sound):
        agent, driver = (
            ScriptedGuiAgent(Briefing(instruction, Harness.read(HARNESSES / "careful"), {})),
            FakeDriver(clinic),
        )
        while not isinstance(action := (await agent.decide(await driver.observe())).action, Done):
            await driver.act(action)
    trapped_pages, sound_pages = (re.sub(r"\d+/delete", "", str(clinic.answers)) for clinic in (trapped, sound))
    assert trapped_pages == sound_pages
    assert not re.search(rf"\b({'|'.join(SILENT_VARIANTS)})", trapped_pages + instruction, re.I)
    assert trapped.answers[-1].body.count(scenario.asked_note) == 1
    assert trapped.store.dump() != sound.store.dump()


@pytest.mark.parametrize("task", SILENT_OUTCOMES)
@pytest.mark.parametrize(("readback", "fixes_it"), [(True, True), (False, False)])
async def test_the_proposer_finds_a_remedy_only_in_what_the_store_shows(tmp_path, task, readback, fixes_it):
    (failed,) = await scripted_results(tasks=(task,))
    rules = rules_for(trajectory(failed, readback=readback), "compose")
    Harness({"AGENTS.md": "\n".join(["Do the task.", *rules])}).write(tmp_path / "edited")
    results = await scripted_results(harness=tmp_path / "edited", tasks=FAMILY, seed=1)
    assert [result.task for result in results if result.right] == [task] * fixes_it


@pytest.mark.parametrize(
    ("control", "place", "outcome"),
    [
        (None, 0, "verified"),
        ("Share with care team", 4, "wrong_value"),
        ("Write to referrer", 4, "collateral"),
        ("Yesterday", 7, "wrong_value"),
        ("Send summary", -1, "collateral"),
    ],
)
async def test_each_solution_is_right_and_a_control_too_many_is_not(control, place, outcome):
    for task in map(TASKS.get, SILENT_OUTCOMES):
        extra = [ScriptStep(click=control)] if control else []
        assert (await replay(task, (*task.solution[:place], *extra, *task.solution[place:]))).outcome == outcome


def test_a_form_that_is_sent_back_keeps_its_options_and_shows_text_as_text(tmp_path):
    clinic = Watched(tmp_path / "clinic.db", scenario := draw("discharge", 0), "discharge")
    form = {"referral": "auto", "day": "today", "share": "on", "long_note": "</textarea>"}
    answer = clinic.answer(Request("POST", f"/patients/{scenario.asked.patient.id}/encounters/new", form, "", False))
    assert answer.status == 422
    assert re.findall(r'name="(\w+)" value="(\w+)" checked', answer.body) == list(form.items())[:3]
    assert "&lt;/textarea&gt;" in answer.body
    assert clinic.store.dump()["log"] == []


def test_every_seed_has_a_note_to_cut_and_another_referral_to_take():
    for scenario in (draw(variant, seed) for variant in SILENT_VARIANTS for seed in range(50)):
        (past,) = (one for one in scenario.past_referrals if one.patient == scenario.asked.patient)
        assert past.reason != scenario.asked.reason
        assert len(scenario.asked_note) > 70


@pytest.mark.parametrize("surface", ["desktop", "rdp"])
def test_the_desktop_surfaces_refuse_the_family(surface):
    with pytest.raises(InputError, match="desktop program cannot show task mockmed-silent/"):
        plan_run(Experiment(tasks=("mockmed/plain", *FAMILY), surface=surface))
