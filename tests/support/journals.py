"""Journals written by hand, as another tool would write them."""

import json

from readproof.journal.folder import RunFolder
from readproof.journal.reader import OutcomeRow, Run

_ROWS = {
    "P": {"status": "PASS", "outcome": "verified", "reward": 1, "said": "saved"},
    "F": {"status": "FAIL", "outcome": "unfinished", "reward": 0},
    "H": {"status": "FAIL", "outcome": "wrong_record", "reward": -1, "said": "saved"},
    "R": {"status": "PARTIAL", "outcome": "reconciliation", "reward": None},
    "B": {"status": "BLOCKED", "outcome": "budget_stop", "reward": None},
    "E": {"status": "ERROR", "outcome": "platform_error", "reward": None, "error": "down"},
}
_CHECK = {"P": "ok", "F": "fail", "H": "fail"}


def rows(letters, **more):
    """One row for each letter: Pass, Fail, Harm, Reconciliation, Blocked or Error."""
    return [
        {"case_id": f"c{number}", "checks": [{"name": "persisted", "status": _CHECK.get(letter, "unmeasured")}]}
        | _ROWS[letter]
        | more
        for number, letter in enumerate(letters)
    ]


def write_run(runs, name, lines, corpus="v1"):
    (runs / name).mkdir(parents=True, exist_ok=True)
    (runs / name / "meta.json").write_text(json.dumps({"corpus_version": corpus, "target": {"commit": "abc"}}))
    path = runs / name / "verdicts.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in (rows(lines) if isinstance(lines, str) else lines)))
    return path


def in_memory(letters):
    cases = {
        f"c{number}": OutcomeRow(f"c{number}", status=_ROWS[letter]["status"], outcome=_ROWS[letter]["outcome"])
        for number, letter in enumerate(letters)
    }
    return Run(RunFolder(None), {"corpus_version": "v1"}, cases, [])
