"""The manual's pages, followed from top to bottom as a reader would follow them.

A block whose first line is a comment that names a file is saved as that file. Each command in an `sh` block is run. A
`text` block is output: its lines must appear, in order, in what the block before it printed.
"""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from testkit.command import BIN, in_process, program, readproof, started
from testkit.provider import Provider
from testkit.recording import record
from tests.support.docs import PAGES, ROOT, all_blocks, blocks, command_lines, commands
from tests.support.surfaces import needs

# Commands that are passed over, by how they start: they install, run these tests, or need a cluster or a server.
# The last two have tests of their own below.
NOT_RUN = (
    "make setup",
    "make test",
    "pip install",
    "docker ",
    "READPROOF_RUN_ID=",
    "ray ",
    "readproof run --executor ray",
    "make demo",
    "readproof view",
)
READ_ONLY = ("report", "compare", "check", "verify", "publish", "export", "init", "--dry-run")
# A later flag wins, so these make any run or search small.
ONE_TASK = ("--tasks=mockmed/plain", "--screenshots=none")
FEW_ROLLOUTS = (*ONE_TASK, "--k=1", "--held-out=1", "--max-rollouts=6")

# The `journal` fixture has made these two runs already, under the names `base` and `careful`.
SHARED_RUNS = {
    "readproof run --run-id first --repeats 3": ("first", "base"),
    "readproof run --run-id careful --repeats 3 --harness careful": ("careful", "careful"),
}

# own-app.md needs the reader's Django site, so it is followed where the Django example is tested.
# frameworks.md needs the frameworks, so it is followed where they are.
# study.md needs real models, so its commands are only dry-run below.
PAGES_WITH_COMMANDS = [
    page
    for page in PAGES
    if page not in ("CONTRIBUTING.md", "docs/own-app.md", "docs/frameworks.md", "docs/study.md")
    and not all(line.startswith(NOT_RUN) for line in commands(page))
]
SLOW_PAGES = ["docs/repair.md", "docs/surfaces.md", "docs/tutorial.md"]


@dataclass
class Reader:
    """Someone who follows a page in the current folder. The mock `provider` takes the place of a hosted model.

    Given the `journal` fixture, they take shortcuts: they reuse its runs, and make every search small.
    """

    provider: Provider
    journal: Path | None = None

    def follow(self, page):
        for name, target in ((".venv", BIN.parent), ("examples", ROOT / "examples")):
            Path(name).symlink_to(target)
        # A search that was made small prints something else.
        check_output = not (self.journal and page == "docs/search.md")
        printed = ""
        for language, text in all_blocks(page):
            if named := re.match(r"# (\S+\.\w+)(, continued)?\n", text):
                with Path(named[1]).open("a" if named[2] else "w") as file:
                    file.write(text)
            elif language == "toml" and page == "docs/tutorial.md":
                assert_shown(text, Path("notes/experiment.toml").read_text())
            elif language == "sh":
                printed = "".join(self.type(line) for line in command_lines(text) if not line.startswith(NOT_RUN))
            elif language == "text" and check_output:
                assert_shown(text, printed)

    def type(self, line):
        """What the command printed. It must exit with 0, or with the code that its comment gives."""
        if self.journal and line in SHARED_RUNS:
            run_id, shared_id = SHARED_RUNS[line]
            shutil.copytree(self.journal / shared_id, f"runs/{run_id}")
            return (self.journal / f"{shared_id}.out").read_text().replace(f"Run {shared_id}:", f"Run {run_id}:")
        name, *words = shlex.split(line, comments=True)
        if name != "readproof":
            env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
            done = subprocess.run(["bash", "-ec", line], capture_output=True, text=True, env=env)
        elif words[0] == "record":
            done = record(words[1], words[3], add_the_tutorials_note, answers="\n\n")
        else:
            if self.journal and words[0] == "search":
                words += FEW_ROLLOUTS
            if "--model" in words:
                words += [f"--base-url={self.provider.root}/v1", *ONE_TASK]
            done = in_process(*words) if set(words) & set(READ_ONLY) else readproof(*words)
        expected = re.search(r"# This exits with (\d)", line)
        assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout


def add_the_tutorials_note(page):
    page.get_by_role("link", name="Open").last.click()
    page.get_by_label("Topic").select_option("Delivery")
    page.get_by_label("Note").fill("Prefers mornings.")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("Prefers mornings.").wait_for()


def assert_shown(shown, printed):
    """In `shown`, `...` stands for text that was left out."""
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        if line not in ("", "..."):
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, other) for other in remaining), f"{line!r} is not in:\n{printed}"


def calls_a_model(page):
    return any("--model" in line and "--dry-run" not in line for line in commands(page))


def python(code):
    done = program("python", "-c", code)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def tutorial_runs(runs, journal, home):
    """The runs that the tutorial leaves, and the files that the pages which read them expect."""
    shutil.copytree(journal / "base", runs / "first")
    shutil.copytree(journal / "careful", runs / "careful")
    shutil.copy(home / "signing-key.pub", "theirs.pub")
    Path("policy.json").write_text(blocks("docs/reports.md", "json")[0])


@pytest.mark.parametrize("page", [page for page in PAGES_WITH_COMMANDS if page not in SLOW_PAGES])
def test_a_page_with_shortcuts(page, runs, provider, journal, request):
    if page in ("docs/gate.md", "docs/journal.md", "docs/reports.md"):
        request.getfixturevalue("tutorial_runs")
    elif page == "docs/agents.md":
        stop = {"id": "c", "type": "function", "function": {"name": "done", "arguments": '{"report": "stopped"}'}}
        provider.brain = str
        provider.meddle = lambda call: call.answer["choices"][0]["message"].update(tool_calls=[stop])
    Reader(provider, journal).follow(page)
    assert bool(provider.calls) == calls_a_model(page)


@pytest.mark.long
@pytest.mark.parametrize("page", ["docs/search.md", *SLOW_PAGES])
def test_a_page_exactly_as_written(page, runs, provider):
    if page == "docs/surfaces.md":
        needs("rdp")
    Reader(provider).follow(page)
    assert bool(provider.calls) == calls_a_model(page)


@pytest.mark.long
def test_make_demo(runs):
    Path(".venv").symlink_to(BIN.parent)
    done = subprocess.run(["make", "-f", ROOT / "Makefile", "--old-file=setup", "demo"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Adopted" in done.stdout
    assert done.stdout.count("$ readproof report") == 2


def test_each_command_that_is_passed_over_is_in_the_manual():
    everything = [line for page in PAGES for line in commands(page)]
    assert [start for start in NOT_RUN if not any(line.startswith(start) for line in everything)] == []


def test_the_policy_fails_a_run_with_too_few_cases(tutorial_runs):
    policy = Path("policy.json")
    policy.write_text(policy.read_text().replace('"minimum_cases": 12', '"minimum_cases": 19'))
    assert "minimum_cases: fail" in in_process("report", "careful", "--policy=policy.json").stdout


def test_the_scrubber(runs, provider):
    Path("mine.py").write_text(blocks("docs/models.md", "python")[0])
    flags = provider.flags(max_spend=1, send_unscrubbed=None, scrubber="mine:Scrubber")
    assert "1 of 1" in readproof("run", "--tasks=mockmed/sort", "--screenshots=none", *flags).stdout
    assert re.search(r"encounter for <\d+> \(date of birth <\d+>\)", str(provider.calls[0].body))


def test_the_viewer_serves(runs):
    (line,) = [line for line in commands("docs/reports.md") if line.startswith("readproof view")]
    with started(*shlex.split(line, comments=True)[1:], "--port=0") as process:
        assert process.stdout.readline().startswith("Serving runs at http://127.0.0.1:")


def test_the_studys_commands_are_accepted(runs):
    for name in ("benchmarks", "examples"):
        Path(name).symlink_to(ROOT / name)
    lines = [line for line in commands("docs/study.md") if not line.startswith("llama-server")]
    script = "\n".join(f"{line} --dry-run" if line.startswith("readproof") else line for line in lines)
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Dry run") == 5


def test_the_python_example_prints_what_its_comment_says(runs):
    (example,) = blocks("docs/python.md", "python")
    assert python(example).strip() == example.rpartition("# ")[2].strip()


def test_gepa(runs, provider):
    (example,) = blocks("docs/search.md", "python")
    mock = f'base_url="{provider.root}/v1", tasks="mockmed/plain", screenshots="none", scrub'
    small = example.replace("scrub", mock).replace("max_metric_calls=200", "max_metric_calls=6")
    assert python(small + "print(result.val_aggregate_scores)").endswith("[1.0]\n")
