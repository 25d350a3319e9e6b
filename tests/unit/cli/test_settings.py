"""Settings are declared once, and the flags are derived from them."""

import re

import click
import pytest

from readproof.cli.main import readproof
from readproof.cli.options.experiment import experiment_from
from readproof.common.errors import InputError
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.experiment import SETTINGS, agent_variables, load_experiment
from testkit.command import in_process

RUN_FLAGS = """
    runs run-id tasks repeats cases rows seed harness agent agent-command agent-folder script slip slip-seed max-steps
    max-seconds workers concurrency sandbox surface vision no-vision executor ray-address screenshots chromium
    fresh-browser no-fresh-browser model base-url price max-spend scrub no-scrub scrubber send-unscrubbed
    max-input-tokens max-output-tokens limit-field call-timeout max-calls dry-run
"""
FLAGS_OF_0_1_0 = {
    "run": RUN_FLAGS,
    "search": f"""
        {RUN_FLAGS} mode k rounds evidence proposer select as-published no-as-published held-out max-hours max-rollouts
        evidence-size proposer-model proposer-price proposer-base-url proposer-output-tokens
    """,
    "audit": "runs run-id tasks cases seed script max-steps max-seconds workers concurrency sandbox surface chromium",
    "repair": """
        script bridge-steps confirm max-rollouts runs run-id tasks seed max-steps max-seconds workers concurrency
        sandbox surface screenshots chromium model base-url price max-spend scrub no-scrub scrubber send-unscrubbed
        limit-field call-timeout
    """,
    "view": "key listen port runs",
    "report": "baseline failures format outcomes policy rulings runs",
    "compare": "allow-corpus-drift format rulings runs",
    "check": "alpha baseline format key max-drop min-graded min-pairs policy rulings runs",
    "verify": "key runs",
    "publish": "key no-receipts out publish-anyway runs",
    "regrade": "key run-id runs",
    "export": "label name out quality-bar rulings runs task-summary traces",
    "clean": "dry-run",
}
EXPERIMENT_COMMANDS = ("run", "search", "audit", "repair")


def options(command):
    return {option.name: option for option in readproof.commands[command].params if isinstance(option, click.Option)}


@pytest.mark.parametrize("command", FLAGS_OF_0_1_0)
def test_every_released_flag_is_still_accepted(command):
    accepted = {flag for option in options(command).values() for flag in (*option.opts, *option.secondary_opts)}
    assert {f"--{name}" for name in FLAGS_OF_0_1_0[command].split()} - accepted == set()


def test_every_setting_is_a_flag():
    parameters = {parameter.name for name in EXPERIMENT_COMMANDS for parameter in readproof.commands[name].params}
    assert parameters - {"dry_run", "apply"} == set(Experiment.__struct_fields__) - {"max_think_seconds"}


@pytest.mark.parametrize("name", [name for name, setting in SETTINGS.items() if setting.commands])
def test_a_flag_has_help_and_the_default_that_it_shows_is_the_experiments(name):
    option, default = options(SETTINGS[name].commands[0])[name], getattr(Experiment(), name)
    assert re.match(r"\S.+\.(  \[default: .+\])?$", option.help)
    if default is not None and not option.is_flag:
        (shown,) = re.findall(r"\[default: (.+)\]", option.help)
        assert getattr(experiment_from(None, {name: option.type(shown)}), name) == default


@pytest.mark.parametrize("command", EXPERIMENT_COMMANDS)
def test_flags_that_are_not_typed_leave_the_files_settings_and_the_defaults(command, tmp_path):
    (file := tmp_path / "e.toml").write_text("scrub = true\nseed = 7\n")
    flags = readproof.commands[command].make_context(command, ["--max-steps", "5"]).params
    flags.pop("dry_run", None)
    flags.pop("apply", None)
    assert experiment_from(file, flags) == Experiment(file=str(file), scrub=True, seed=7, max_steps=5)


@pytest.mark.parametrize(
    ("command", "headings"),
    [
        ("run", "Run Cases Agent Limits Model Privacy Workers Options"),
        ("search", "Run Search Cases Agent Limits Model Proposer Privacy Workers Options"),
        ("repair", "Run Repair Cases Agent Limits Model Privacy Workers Options"),
        ("audit", "Run Cases Agent Limits Workers Options"),
    ],
)
def test_help_shows_the_groups(command, headings):
    shown = in_process(command, "--help").stdout
    assert re.findall(r"(?m)^(\w+):$", shown) == headings.split()
    assert re.search(r"(?m)^Limits:\n  --max-steps N ", shown)


@pytest.mark.parametrize("written", ['["A=1", "B=file"]', '{ A = 1, B = "file" }'])
def test_an_agents_variables_come_from_the_file_and_from_flags(written, tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "own")
    (file := tmp_path / "e.toml").write_text(f"agent_env = {written}\n")
    words = ["--agent-env", "B=x=1,2\n3", "--agent-env", "MINE", "--agent-env", "EMPTY="]
    typed = readproof.commands["run"].make_context("run", words).params["agent_env"]
    variables = agent_variables(experiment_from(file, {"agent_env": typed}))
    assert variables == {"A": "1", "B": "x=1,2\n3", "MINE": "own", "EMPTY": ""}


@pytest.mark.parametrize("given", ["=secret", ["A B=secret"], ["A=secret\0"], {"A": ["secret"]}, 3, ["NOT_SET_HERE"]])
def test_a_bad_variable_is_refused_without_its_value(given):
    with pytest.raises(InputError, match=r"agent.env") as raised:
        agent_variables(load_experiment(agent_env=given))
    assert "secret" not in str(raised.value)
