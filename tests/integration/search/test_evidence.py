"""What a proposer is shown of real rollouts."""

from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.mockmed.tasks import TASKS
from readproof.orchestrator import Experiment, open_environment
from readproof.orchestrator.runner.results import read_results
from readproof.orchestrator.search.propose.evidence import Brief, Candidate
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.proposers import File, Proposal, propose
from readproof.workers import Call
from testkit.command import in_process

BASE = Harness({"AGENTS.md": "Do the task.\n"})


def test_evidence_fits_its_size_with_failures_first_and_screens_hold_no_read_back(journal):
    seen, base = read_results(RunFolder(journal / "base")), Candidate("base", BASE)
    tried = [(Candidate(f"e{n}", Harness({"AGENTS.md": f"Edit {n}.\n"})), seen[:6]) for n in range(4)]
    for size in (2_000, 6_000, 24_000):
        text = Brief("x", "compose", base, seen, tried, [Lesson("a", "b")], True).text(size)
        assert size / 2 < len(text) - len("# The harness\n--- AGENTS.md\nDo the task.\n") <= size
    text = Brief("x", "general", base, seen, [], [], True).text(12_000)
    assert all(words in text for words in ("another subject", "more than once", "wrong values"))
    assert "Exactly the right change" not in text
    screens = Brief("x", "compose", base, seen, tried, [], False).text(None)
    for word in ("[STORE]", "patient_id", "right in", "mockmed/", "lookalike", *(outcome.value for outcome in Outcome)):
        assert word not in screens


async def test_a_procedure_derived_from_one_rollout_does_other_cases(journal, runs):
    class Adopter:
        async def propose(self, brief, rejections):
            assert "procedures/save_encounter_steps.toml" in brief.text(24_000)
            return Proposal([File("AGENTS.md", "Call save_encounter_steps.")])

    seen = [result for result in read_results(RunFolder(journal / "base")) if result.task == "mockmed/plain"]
    made = await propose(Adopter(), Brief("x", "general", Candidate("base", BASE), seen, [], [], True), BASE)
    made.harness.write(runs.parent / "h")
    async with open_environment(Experiment(harness="h", screenshots="none")) as env:
        episode, values = await env.reset("mockmed/lookalike", 77), TASKS["mockmed/lookalike"].parameters(77)
        names = [parameter.name for parameter in episode.procedures[0].parameters]
        assert names == ["patient", "date_of_birth", "encounter_type", "note"]
        await episode.step(Call("save_encounter_steps", dict(zip(names, values.values(), strict=True))))
        assert (await episode.finish("saved")).outcome == "verified"
    assert in_process("export", "base", f"--runs={journal}", "--traces=traces").returncode == 0
    assert list(runs.parent.glob("traces/*/derived/save_encounter_steps.toml"))
