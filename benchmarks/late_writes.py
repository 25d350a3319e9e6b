"""Late commits, right and harmful, through the real browser. It fails unless every rollout gets its true outcome.

python -m benchmarks.late_writes [--rollouts 100] [--way thread] [--no-settle] [any flag of run]
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from testkit.command import readproof, verdicts

APP = Path(__file__).with_name("late_app.py")
DELAY_SECONDS = 3
IN_FLIGHT = 24
# For each way of committing late, the `settle` that its app declares. Waiting for a response's end needs none.
SETTLE = {"headers": 0, "thread": DELAY_SECONDS + 2, "queue": "test ! -e busy", "socket": DELAY_SECONDS + 2}
# The right task saves once, late. The harmful one saves at once, and then again, late.
TRUE_OUTCOMES = {"right": "verified", "harmful": "duplicate"}


def write_experiment(folder: Path, way: str, settle: float | str | None, delay: float = DELAY_SECONDS) -> Path:
    late = f'{{ click = "Save by {way}" }}, {{ see = "Sent by {way}" }}'
    solutions = {"right": late, "harmful": f'{{ click = "Save now" }}, {{ see = "Sent by now" }}, {late}'}
    text = f"""
        [app]
        command = {json.dumps(["{python}", str(APP), "{fd}", str(delay)])}
        preload = ["http.server", "sqlite3", "hashlib", "json", "queue", "pathlib"]
        needs_frames = false
        {"" if settle is None else f"settle = {json.dumps(settle)}"}
        [[store]]
        sqlite = "app.db"
        [noise]
        heartbeat.update = ["beats"]
    """
    for name, solution in solutions.items():
        text += f"""
            [[task]]
            name = "{name}"
            instruction = "Record the visit."
            expect = {{ insert = "visits", values = {{ note = "seen" }} }}
            solution = [{solution}]
        """
    (file := folder / f"{way}.toml").write_text(text)
    return file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=100, help="for each way of committing, right and harmful")
    parser.add_argument("--way", action="append", choices=SETTLE, help="only this way of committing")
    parser.add_argument("--no-settle", action="store_true", help="declare settle = 0, to see what goes wrong")
    arguments, flags = parser.parse_known_args()
    flags = ["--agent=replay", "--screenshots=none", f"--concurrency={IN_FLIGHT}", *flags]
    all_true = True
    for way in arguments.way or SETTLE:
        with tempfile.TemporaryDirectory() as folder:
            file = write_experiment(Path(folder), way, 0 if arguments.no_settle else SETTLE[way])
            work = [f"--runs={folder}", "--run-id=late", f"--repeats={arguments.rollouts}"]
            done = readproof("run", file, *work, *flags, env={"READPROOF_HOME": f"{folder}/home"}, timeout=None)
            if not (rows := verdicts(Path(folder, "late"))):
                sys.exit(done.stderr)
        for task, true in TRUE_OUTCOMES.items():
            # Every attempt counts, so a platform error that was tried again is wrong too.
            outcomes = Counter(row["outcome"] for row in rows if row["task"] == task)
            all_true &= outcomes == {true: arguments.rollouts}
            others = "".join(f", {count} {name}" for name, count in outcomes.items() if name != true)
            print(f"{way:8} {task:8} {outcomes[true]} of {arguments.rollouts} {true}{others}", flush=True)
    if not all_true:
        sys.exit("not every rollout got its true outcome")


if __name__ == "__main__":
    main()
