"""What a proposer is shown of real rollouts."""

from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.orchestrator.runner.results import read_results
from readproof.orchestrator.search.propose.evidence import Brief, Candidate
from readproof.orchestrator.search.propose.library import Lesson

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
