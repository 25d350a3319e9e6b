"""The README's and the manual's commands and examples, run as a reader would type them."""

import importlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from testkit.command import BIN, in_process, readproof, started
from tests.support.docs import ROOT, blocks
from tests.support.surfaces import needs

PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]

# Lines that are not run here, by how they start, each with the test that runs it or the reason that none can.
ELSEWHERE = {
    "make ": "`.ci/run` calls make; the demo's search is in docs/search.md",
    ".ci/run": "it runs this test",
    "pip install": "scripts/check-wheel; the rest need the internet",
    "pytest ": "it is one of these tests",
    "docker compose": "tests/cli/test_compose.py",
    "READPROOF_RUN_ID=": "tests/cli/test_compose.py",
    "docker image prune": "it would take images from under the other tests",
    "ray ": "a plain head reports to its makers; tests/support/cluster.py starts one that does not",
    "readproof run --executor ray": "tests/cli/test_ray.py",
    "readproof view": "test_the_viewer_serves, since it does not end",
    "python -m benchmarks.study": "tests/test_study.py, and test_the_studys_commands_are_accepted",
    "ollama ": "it needs that server and a model",
}
# The examples in other languages, by the test that runs them.
EXAMPLES = {
    ("docs/agents.md", "python"): "tests/cli/test_own_app.py",
    ("docs/experiment.md", "toml"): "tests/cli/test_examples.py",
    ("docs/gate.md", "yaml"): "tests/cli/test_gate_job.py",
    ("docs/harness2.md", "python"): "tests/orchestrator/test_harness2.py",
    ("docs/own-app.md", "sh"): "tests/cli/test_examples.py",
    ("docs/own-app.md", "toml"): "tests/cli/test_examples.py",
    **dict.fromkeys(
        [
            ("docs/privacy.md", "python"),
            ("docs/python.md", "python"),
            ("docs/reports.md", "json"),
            ("docs/reports.md", "yaml"),
            ("docs/running.md", "toml"),
            ("docs/search.md", "python"),
        ],
        "tests/test_manual.py",
    ),
}
# A hosted model is a mock on loopback. A later flag wins, so its runs and all searches are also made small.
PRELUDE = """set -e
readproof() {
    if [ "$1" = search ]; then set -- "$@" $SMALL --held-out=1; fi
    case " $* " in
        *" --model "*) OPENAI_API_KEY=$MOCK_KEY command readproof "$@" --base-url "$MOCK" $SMALL ;;
        *) command readproof "$@" ;;
    esac
}
"""


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.strip()]


def to_run(page):
    return [line for line in commands(page) if not line.startswith(tuple(ELSEWHERE))]


def python(code, **env):
    done = subprocess.run([BIN / "python", "-c", code], capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if to_run(page) and (page, "sh") not in EXAMPLES])
def test_the_commands_of_a_page(page, runs, provider, journal, home):
    small = "--tasks=mockmed/plain --screenshots=none"
    if page == "docs/surfaces.md":
        needs("rdp")
    elif page == "docs/agents.md":
        stop = {"id": "c", "type": "function", "function": {"name": "done", "arguments": '{"report": "stopped"}'}}
        provider.brain = str
        provider.meddle = lambda call: call.answer["choices"][0]["message"].update(tool_calls=[stop])
    elif page in ("docs/journal.md", "docs/viewer.md"):
        shutil.copytree(journal / "base", runs / "first")
        shutil.copy(home / "signing-key.pub", "theirs.pub")
    for name, target in ((".venv", BIN.parent), ("examples", ROOT / "examples")):
        Path(name).symlink_to(target)
    lines = [re.sub(r"(.*?) +# exits (\d)$", r"code=0; \1 || code=$?; test $code = \2", line) for line in to_run(page)]
    env = {"MOCK": f"{provider.root}/v1", "MOCK_KEY": os.environ["OPENAI_API_KEY"], "SMALL": small}
    done = subprocess.run(
        ["bash", "-c", PRELUDE + "\n".join(lines)],
        capture_output=True,
        text=True,
        env=os.environ | env | {"PATH": f"{BIN}:{os.environ['PATH']}"},
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert bool(provider.calls) == any("--model" in line and "--dry-run" not in line for line in lines)
    if page in ("README.md", "docs/repair.md"):
        (shown,) = blocks(page, "")
        assert [line for line in shown.splitlines() if line not in done.stdout.splitlines()] == []


def test_no_block_is_left_out():
    everything = [line for page in PAGES for line in commands(page)]
    assert [start for start in ELSEWHERE if not any(line.startswith(start) for line in everything)] == []
    found = {(page, name) for page in PAGES for name in re.findall(r"(?m)^```(\w+)", (ROOT / page).read_text())}
    assert {entry for entry in found if entry[1] != "sh"} == {entry for entry in EXAMPLES if entry[1] != "sh"}
    for (page, _), test in EXAMPLES.items():
        assert Path(page).name in (ROOT / test).read_text(), (page, test)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in (ROOT / "README.md").read_text()] == []


def test_the_viewer_serves(runs):
    (line,) = [line for line in commands("docs/viewer.md") if line.startswith("readproof view")]
    with started(*line.partition("#")[0].split()[1:], "--port=0") as process:
        assert process.stdout.readline().startswith("Serving runs at http://127.0.0.1:")


def test_the_studys_commands_are_accepted(tmp_path):
    for line in commands("docs/study.md"):
        if line.startswith("python -m benchmarks.study"):
            env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
            done = subprocess.run(f"{line} --dry-run", shell=True, capture_output=True, text=True, cwd=ROOT, env=env)
            assert done.stdout.startswith("Dry run"), done.stderr


def test_the_python_page_has_the_whole_api(runs):
    sections = re.findall(r"(?ms)^\| in `(.*?)` \|.*?\n(.*?)\n$", (ROOT / "docs/python.md").read_text() + "\n")
    assert len(sections) == 4
    for name, table in sections:
        listed = [word for cell in re.findall(r"(?m)^\| (.*?) \|", table) for word in re.findall(r"\w+", cell)]
        module = importlib.import_module(name)
        assert sorted(listed) == sorted(module.__all__)
        assert all(getattr(module, word) for word in listed)
    (example,) = blocks("docs/python.md", "python")
    assert python(example).strip() == example.rpartition("# ")[2].strip()


def test_the_experiment_file(runs):
    (example,) = blocks("docs/running.md", "toml")
    Path("experiment.toml").write_text(example)
    assert "20 of 20" in readproof(*example.splitlines()[0].split()[2:], "--screenshots=none").stdout


def test_the_policy_and_the_ruling(runs):
    for name in ("json", "yaml"):
        Path(f"example.{name}").write_text(blocks("docs/reports.md", name)[0])
    readproof("run", "--run-id=r", "--tasks=mockmed/timeout", "--seed=3", "--screenshots=none")
    assert "1 checks ruled" in in_process("report", "r", "--rulings=example.yaml").stdout
    assert "minimum_cases: fail" in in_process("report", "r", "--policy=example.json").stdout


def test_the_scrubber(runs, provider):
    Path("mine.py").write_text(blocks("docs/privacy.md", "python")[0])
    flags = provider.flags(max_spend=1, send_unscrubbed=None, scrubber="mine:Scrubber")
    assert "1 of 1" in readproof("run", "--tasks=mockmed/sort", *flags).stdout
    assert re.search(r"encounter for <\d+> \(date of birth <\d+>\)", str(provider.calls[0].body))


def test_gepa(runs, provider):
    (example,) = blocks("docs/search.md", "python")
    mock = f'base_url="{provider.root}/v1", tasks="mockmed/plain", screenshots="none", scrub'
    small = example.replace("scrub", mock).replace("max_metric_calls=200", "max_metric_calls=6")
    assert python(small + "print(result.val_aggregate_scores)").endswith("[1.0]\n")
