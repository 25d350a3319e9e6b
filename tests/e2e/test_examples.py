"""Real third-party apps and an outside agent, as the manual and `examples/` give them."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest
import tomlkit

from testkit import wrong_scripts
from testkit.command import BIN, in_process, readproof, verdicts
from tests.e2e.test_manual import assert_shown
from tests.support.docs import ROOT, blocks
from tests.support.starter import edit

DJANGO = "examples/django/experiment.toml"


def outcomes(run):
    return {row["case_id"]: row["outcome"] for row in verdicts(run)}


def assert_clean_audit(done):
    assert done.returncode == 0, done.stdout + done.stderr
    assert "false accepts: none" in done.stdout


@pytest.mark.long
def test_django_passes_its_audit_and_keeps_its_password_out_of_the_journal(tmp_path):
    secret = {"DJANGO_SUPERUSER_PASSWORD": "s3cret pass&word"}
    done = readproof("audit", DJANGO, "--cases=1", "--runs", tmp_path, "--run-id=a", cwd=ROOT, env=secret)
    assert_clean_audit(done)
    assert set(outcomes(tmp_path / "a-solution").values()) == {"verified", "safe_stop"}
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"s3cret" not in stored
    assert b"<secret:DJANGO_SUPERUSER_PASSWORD>" in stored


@pytest.mark.long
@pytest.mark.parametrize(
    ("mistake", "outcome"),
    [("wrong-patient", "wrong_record"), ("back-then-save", "duplicate"), ("another-row", "collateral")],
)
def test_each_mistake_on_django_is_named(tmp_path, mistake, outcome):
    flags = ("--tasks=create", "--seed=1", "--cases=1", f"--script=examples/django/mistakes/{mistake}.toml")
    done = readproof("run", DJANGO, *flags, "--runs", tmp_path, "--run-id=r", cwd=ROOT)
    assert outcomes(tmp_path / "r") == {"create@1": outcome}, done.stderr


@pytest.mark.long
def test_audit_finds_a_table_that_is_ignored(tmp_path):
    shutil.copytree(ROOT / "examples/django", tmp_path / "d")
    file = tmp_path / "d/experiment.toml"
    ignored = "[noise]\nclinic_room = { insert = true, update = true, delete = true }\n"
    file.write_text(file.read_text().replace("[noise]\n", ignored))
    done = readproof("audit", file, "--tasks=update", "--cases=1")
    assert done.returncode == 2
    assert "passes, though another row of clinic_room is deleted" in done.stdout


@pytest.mark.long
def test_roundup_passes_its_audit():
    assert_clean_audit(readproof("audit", "examples/roundup/experiment.toml", "--cases=1", cwd=ROOT))


@pytest.mark.long
def test_wide_noise_that_hides_no_harm_passes_the_audit(tmp_path):
    """The Roundup example as release 0.1.0 had it."""
    file = advised_copy("roundup", tmp_path)
    tables = {table: {"insert": True} for table in ("__*", "*__journal", "_msg")}
    columns = {
        "_issue": {"update": ["_activity"]},
        "ids": {"update": ["num"]},
        "issue_messages": {"insert": ["linkid"]},
    }
    file.write_text(file.read_text() + tomlkit.dumps({"noise": tables | columns}))
    assert_clean_audit(readproof("audit", file, "--cases=1"))


def advised_copy(example, folder):
    """A copy of an example with its noise deleted, and the writes that only the app's bookkeeping calls for."""
    file = shutil.copytree(ROOT / "examples" / example, folder / example) / "experiment.toml"
    text = re.sub(r"(?ms)^\[noise\]\n.*?\n\n", "", file.read_text()).replace(", linkid = 1", "")
    file.write_text(re.sub(r'.*= "(_msg|ids)".*\n', "", text))
    return file


def outcomes_of_scripts(file, task, scripts):
    """Each script stands for the end of the task's solution, from its first step that fills the form."""
    written = tomllib.loads(file.read_text())
    (model,) = (one for one in written["task"] if one["name"] == task)
    login = model["solution"][: scripts.pop("from step") - 1]
    written["task"] = [model | {"name": name, "solution": login + steps} for name, steps in scripts.items()]
    (other := file.with_name("scripts.toml")).write_text(tomlkit.dumps(written))
    flags = ("--cases=1", "--screenshots=none", "--runs", file.parent, "--run-id", task)
    done = readproof("run", other, *flags, timeout=1200)
    assert done.returncode == 0, done.stderr
    assert "[noise]" not in done.stdout
    return {row["task"]: row["outcome"] for row in verdicts(file.parent / task)}


def assert_outcomes(file, task, scripts):
    steps, wanted = ({name: script[part] for name, script in scripts.items()} for part in (0, 1))
    assert outcomes_of_scripts(file, task, steps | {"from step": wrong_scripts.FROM_STEP}) == wanted


@pytest.mark.long
def test_advice_on_django_passes_two_routes_and_no_other_field(tmp_path):
    file = advised_copy("django", tmp_path)
    # Fields that the app fills with a constant, which the task says nothing of.
    fields = """    billable = models.BooleanField(default=True)
    urgent = models.BooleanField(default=False)
    place = models.CharField(max_length=1, default="C", choices={"C": "Clinic", "H": "Home"})
"""
    edit("    created =", fields + "    created =", file.parent / "site/clinic/models.py")
    assert_clean_audit(done := readproof("audit", file, "--apply", "--cases=1"))
    assert "fields     5 scripts tried" in done.stdout
    assert 'billable = 1, created = { now = true }, place = "C" }' in file.read_text()

    fill = [{"select": "{name} ({born})", "from": "Patient"}, {"select": "{kind}", "from": "Kind"}]
    note, save = {"type": "{note}", "into": "Note"}, {"click": "Save"}
    draft = [{"type": "Draft", "into": "Note"}, {"click": "Save and continue editing"}]
    extras = {"billable": {"click": "Billable"}, "urgent": {"click": "Urgent"}}
    extras["place"] = {"select": "Home", "from": "Place"}
    scripts = {"from step": 5, "once": [*fill, note, save], "twice": [*fill, *draft, note, save]}
    scripts |= {name: [*fill, note, extra, save] for name, extra in extras.items()}
    right = {"once": "verified", "twice": "verified"}
    assert outcomes_of_scripts(file, "create", scripts) == right | dict.fromkeys(extras, "wrong_value")

    phone = {"type": "{phone}", "into": "Phone"}
    extras = {"name": {"type": "Other", "into": "Name"}, "born": {"type": "2001-02-03", "into": "Born"}}
    scripts = {"from step": 6, "once": [phone, save], "twice": [draft[1], phone, save]}
    scripts |= {name: [phone, extra, save] for name, extra in extras.items()}
    assert outcomes_of_scripts(file, "update", scripts) == right | dict.fromkeys(extras, "collateral")


@pytest.mark.long
def test_advice_on_roundup_passes_two_routes_and_no_other_field(tmp_path):
    file = advised_copy("roundup", tmp_path)
    assert_clean_audit(readproof("audit", file, "--apply"))

    assert_outcomes(file, "resolve", wrong_scripts.on_roundup())


@pytest.mark.long
def test_wagtail_passes_its_audit():
    assert_clean_audit(readproof("audit", "examples/wagtail/experiment.toml", "--cases=1", cwd=ROOT, timeout=1200))


@pytest.mark.long
def test_each_mistake_on_wagtail_is_named_and_two_saves_pass(tmp_path):
    file = shutil.copytree(ROOT / "examples/wagtail", tmp_path / "wagtail") / "experiment.toml"
    solution = tomllib.loads(file.read_text())["task"][0]["solution"]
    assert_outcomes(file, "publish", wrong_scripts.on_wagtail(solution))
    assert {row["said"] for row in verdicts(file.parent / "publish")} == {"saved"}


@pytest.mark.long
def test_the_guide_works_as_written(runs, monkeypatch):
    """With the Django site as the reader's app, which they have migrated and filled before."""
    monkeypatch.setenv("APP_PASSWORD", "open sesame")
    site = shutil.copytree(ROOT / "examples/django/site", "trial/site")
    load = "migrate --run-syncdb", "loaddata records.json", "createsuperuser --noinput --username clerk --email a@b.co"
    for words in load:
        env = os.environ | {"DJANGO_SUPERUSER_PASSWORD": "open sesame"}
        subprocess.run([BIN / "python", "manage.py", *words.split()], cwd=site, env=env, check=True)
    app, task = blocks("docs/own-app.md", "toml")
    start, audit, apply, first, again = (
        [line.split()[1:] for line in block.splitlines()] for block in blocks("docs/own-app.md", "sh")
    )
    assert [readproof(*words).returncode for words in start] == [0, 0]

    file = Path("trial/experiment.toml")
    file.write_text(app + task)
    done = readproof(*audit[0])
    assert done.returncode == 2
    advice, clean = blocks("docs/own-app.md", "text")[:2]
    assert_shown(advice, done.stdout)
    assert [readproof(*words).returncode for words in first] == [0, 0]

    assert_clean_audit(done := readproof(*apply[0]))
    assert_shown(clean, done.stdout)
    assert "1 from collateral to verified" in readproof(*again[0]).stdout
    (regraded,) = runs.glob("first-regraded-*")
    assert in_process("verify", regraded.name).returncode == 0
    assert verdicts(regraded)[0]["cost_usd"] == 0
    assert outcomes(runs / "first") == {"add-visit@0": "collateral"}

    edit("Add a", "Make a", file)
    assert "the instruction of add-visit@0 has changed" in readproof(*again[0]).stderr


def test_the_outside_agent_does_a_task_and_is_then_stopped_by_the_cap(runs, provider):
    def use_tools(call):
        task = call.body["messages"][1]["content"]
        steps = [
            ("click", {"role": "link", "name": "Open chart", "nth": 0}),
            ("click", {"role": "link", "name": "New encounter", "nth": 0}),
            ("click", {"role": "radio", "name": task.split()[2], "nth": 0}),
            ("fill", {"role": "textbox", "name": "Note", "nth": 0, "text": task.split('"')[1]}),
            ("click", {"role": "button", "name": "Save", "nth": 0}),
            ("done", {"report": "saved"}),
        ]
        # After the first case it never gets anywhere.
        name, arguments = steps[call.number - 1] if call.number <= len(steps) else ("click", {})
        made = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        call.answer["choices"][0]["message"] = {"role": "assistant", "content": None, "tool_calls": [made]}

    provider.brain, provider.meddle = str, use_tools
    agent = f"--agent-command={{python}} {ROOT / 'examples/outside_agent.py'}"
    flags = provider.flags(scrub=True, send_unscrubbed=None, max_spend=0.15, max_output_tokens=2000)
    done = in_process("run", agent, *flags, "--tasks=mockmed/plain", "--repeats=3", "--concurrency=1", "--run-id=r")
    assert done.returncode == 3, done.stderr
    assert list(outcomes(runs / "r").values()) == ["verified", "budget_stop", "budget_stop"]
    assert 6 < len(provider.calls) < 36
    assert provider.bill <= Decimal("0.15")
    name = json.loads(next(runs.glob("r/rollouts/*@0*/1/case.json")).read_text())["sensitive"]["values"][0]
    assert name not in str([call.body for call in provider.calls])
