"""The names under which a search stores each task's harness."""

from readproof.journal.harness import MAIN, Harness
from readproof.orchestrator.search.output.folder import HeldOutResult, SearchFolder, slug


def test_tasks_with_alike_names_keep_their_own_best_harness(tmp_path):
    tasks = ["visits/add", "visits_add", "visits.add", "登録", "削除", "notes_add"]
    results = [HeldOutResult((task,), "w", True, "b", "f", None, None, "") for task in tasks]
    SearchFolder(tmp_path).save_best(Harness({MAIN: "base"}), results, [Harness({MAIN: task}) for task in tasks])
    assert [Harness.read(tmp_path / "best" / slug(task, tasks)).text.strip() for task in tasks] == tasks
    assert len(list(tmp_path.glob("best/*.diff"))) == len(tasks)
    # As release 0.1.0 named them.
    assert [slug(task, tasks) for task in ("visits/add", "登録", "notes_add")] == ["visits-add", "-", "notes-add"]
