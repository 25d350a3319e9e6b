"""Records the examples' tasks anew, from files that have only the app, and tries the wrong scripts on the result.

python -m benchmarks.recording [APP[/TASK] ...] [--keep DIR]
"""

import argparse
import csv
import os
import re
import shutil
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomlkit

from benchmarks.recording.users import EXAMPLES, PASSWORD, ROW_INDEXES, USERS
from testkit import wrong_scripts
from testkit.command import readproof, verdicts
from testkit.recording import record

SECONDS = 3600


def bare_copy(app: str, task: str, folder: Path) -> Path:
    """The example with nothing but its app, its stores, and the password that `prepare` needs.

    An app's files share one folder, and so one cached run of `prepare`.
    """
    file = shutil.copytree(EXAMPLES / app, folder / app, dirs_exist_ok=True) / f"{task}.toml"
    text = (EXAMPLES / app / "experiment.toml").read_text().partition("\n[owners]")[0]
    file.write_text(text[re.search(r"(?m)^\[", text).start() :].replace("[app]\n", "[app]\ncache = true\n"))
    os.environ.update(dict.fromkeys(tomllib.loads(text)["secrets"], PASSWORD))
    return file


def written_task(app: str, name: str) -> dict:
    tasks = tomllib.loads((EXAMPLES / app / "experiment.toml").read_text())["task"]
    return next((task for task in tasks if task["name"] == name), {})


def scripts_of(app: str, task: dict) -> Iterator[tuple[str, list[dict], str]]:
    """Each with the outcome that the tests hold it to on the example's own task."""
    for path in sorted(EXAMPLES.glob(f"{app}/mistakes/*.toml")):
        if steps := tomllib.loads(text := path.read_text()).get(task["name"]):
            # A comment ends with the outcome, for the tasks below it.
            yield path.stem, steps, re.findall(r"(?m)^#.*: (\w+)[.,]", text.partition(f"\n{task['name']} = ")[0])[-1]
    endings = {"resolve": lambda solution: wrong_scripts.on_roundup(), "publish": wrong_scripts.on_wagtail}
    for name, (steps, outcome) in endings.get(task["name"], lambda solution: {})(task["solution"]).items():
        yield name, task["solution"][: wrong_scripts.FROM_STEP - 1] + steps, outcome


def recorded_row(app: str, task: dict) -> dict:
    if isinstance(rows := task.get("rows", [{}]), str):
        rows = list(csv.DictReader((EXAMPLES / app / rows).read_text().splitlines(keepends=True)))
    return rows[ROW_INDEXES.get(f"{app}/{task['name']}", 0)]


def try_scripts(app: str, name: str, file: Path) -> Iterator[tuple[str, str, str]]:
    """Each script's name, its outcome on the recorded task, and the one that it should have.

    The two tasks name their parameters differently, so a script is given the values of the row that was recorded.
    """
    if not (task := written_task(app, name)) or not (scripts := list(scripts_of(app, task))):
        return
    row, written = recorded_row(app, task), tomllib.loads(file.read_text())
    recorded = written["task"][0]
    uploads = {Path(path).name: path for path in (*task.get("files", ()), *recorded.get("files", ()))}

    def filled(value: object) -> object:
        return re.sub(r"\{(\w+)\}", lambda m: str(row.get(m[1], m[0])), value) if isinstance(value, str) else value

    written["task"] = [
        recorded
        | {"name": script, "files": list(uploads.values())}
        | {"solution": [{key: filled(value) for key, value in step.items()} for step in steps]}
        for script, steps, _ in scripts
    ]
    (other := file.with_stem(f"{name}-scripts")).write_text(tomlkit.dumps(written | {"max_steps": 60}))
    found = {row["task"]: row["outcome"] for row in run(other)}
    yield from ((script, found[script], wanted) for script, _, wanted in scripts)


def run(file: Path) -> list[dict]:
    """The first case of each task, and the report on them."""
    run_id = file.stem
    flags = ("--agent=replay", "--cases=1", "--concurrency=2", "--screenshots=none", f"--run-id={run_id}")
    for words in (("run", file.name, *flags), ("report", run_id)):
        if (done := readproof(*words, cwd=file.parent, timeout=SECONDS)).returncode:
            sys.exit(done.stdout + done.stderr)
    return verdicts(file.parent / "runs" / run_id)


def trial(name: str, folder: Path) -> bool:
    app, task = name.split("/")
    file = bare_copy(app, task, folder)
    started = time.perf_counter()
    done = record(file, task, USERS[name], "--yes")
    seconds = time.perf_counter() - started
    file.with_suffix(".log").write_text(done.stderr + done.stdout)
    if done.returncode:
        print(f"{name}: record exited with {done.returncode} after {seconds:.0f} s\n{done.stderr}{done.stdout}")
        return False
    replays, rows = re.search(r"from (\d+) replay", done.stdout)[1], tomllib.loads(file.read_text())["task"][0]
    first = run(file)
    passed = sum(verdict["status"] == "PASS" for verdict in first)
    print(f"{name}: {seconds:.0f} s, {replays} replays, {len(rows.get('rows', [0]))} rows", end="; ")
    print(f"{passed} of {len(first)} tasks pass in a first run", flush=True)
    outcomes = list(try_scripts(app, task, file))
    for script, found, wanted in outcomes:
        print(f"  {script}: {found}" + f", and not {wanted}" * (found != wanted), flush=True)
    return passed == len(first) and all(found == wanted for _, found, wanted in outcomes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("apps", nargs="*", metavar="APP[/TASK]", help=", ".join(USERS))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the recorded files and their runs there")
    arguments = parser.parse_args()
    if unknown := [app for app in arguments.apps if not any(app in (name, name.split("/")[0]) for name in USERS)]:
        parser.error(f"there is no user for {unknown[0]}")
    names = [name for name in USERS if not arguments.apps or {name, name.split("/")[0]} & {*arguments.apps}]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["READPROOF_HOME"] = folder
        right = [trial(name, (arguments.keep or Path(folder)).absolute()) for name in names]
    sys.exit(not all(right))


if __name__ == "__main__":
    main()
