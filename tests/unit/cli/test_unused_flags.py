"""A flag is obeyed, or else refused or pointed out. A file may hold settings for other commands."""

from pathlib import Path

import pytest

from readproof.orchestrator import InputError, load_experiment
from readproof.orchestrator.runner.run import plan_run
from testkit.command import assert_one_clear_line, in_process
from tests.support.starter import COMMAND, FILE, edit

pytestmark = pytest.mark.usefixtures("starter")
MODEL = ("--model=openai/x", "--price=1,1", "--max-spend=1", "--scrub")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "--script=s.toml", *MODEL], ["--script works only with --agent replay", "agent is model"]),
        (["search", "--script=s.toml", *MODEL], ["--script works only with --agent replay"]),
        (["run", "--agent-command=true", "--agent=noop"], ["--agent-command works only with --agent command"]),
        (["run", "--base-url=http://127.0.0.1:1", "--price=0,0"], ["--price and --base-url have no effect", "--model"]),
        (["run", "--cases=2", "--repeats=3"], ["--repeats has no effect", "cases is 2"]),
        (["run", "--executor=local", "--ray-address=127.0.0.1:1"], ["--ray-address has no effect"]),
        (["search", "--cases=2", *MODEL], ["--cases has no effect"]),
        (["search", "--rows=held-out", *MODEL], ["--rows has no effect"]),
        (["run", "--harness=careful"], ["'careful' exists only for MockMed; give base or a folder"]),
        (["run", "--harness=nowhere"], ["'nowhere' is not a folder; give base or a folder"]),
    ],
    ids=lambda words: " ".join(words)[:40],
)
def test_a_flag_that_cannot_be_obeyed_is_refused(arguments, words):
    assert_one_clear_line(in_process(*arguments, FILE, "--dry-run"), *words)


@pytest.mark.parametrize("command", ["run", "search", "audit", "repair"])
def test_an_image_cannot_be_run_as_a_process(command):
    edit(COMMAND, 'image = "notes"\nport = 80')
    assert_one_clear_line(in_process(command, FILE, "--sandbox=process"), "--sandbox has no effect", "app.image")


def test_a_flag_with_nothing_to_act_on_is_pointed_out():
    done = in_process("run", FILE, "--dry-run", "--scrub", "--max-spend=1", "--harness=base")
    assert done.returncode == 0
    assert done.stderr.splitlines() == [
        "warning: --max-spend and --scrub have no effect, since no model is called",
        "warning: --harness has no effect, since the replay agent reads no instructions",
    ]


def test_the_command_that_started_a_run_can_still_resume_it(runs):
    (runs / "old").mkdir(parents=True)
    done = in_process("run", FILE, "--dry-run", "--run-id=old", "--cases=2", "--repeats=3")
    assert (done.returncode, done.stderr.partition(",")[0]) == (0, "warning: --repeats has no effect")


def test_one_file_serves_several_commands_and_agents():
    Path("s.toml").write_text('steps = [{ click = "Save" }]')
    edit("harness =", 'script = "s.toml"\nprice = "1,1"\ncases = 2\nrepeats = 3\nrounds = 2\nharness =')
    for arguments in (["run"], ["run", *MODEL], ["run", "--agent=noop"], ["search", *MODEL]):
        done = in_process(*arguments, FILE, "--dry-run")
        assert (done.returncode, "no effect" in done.stderr) == (0, False), done.stderr
    with pytest.raises(InputError, match="--script works only"):
        plan_run(load_experiment(FILE, agent="noop", script="other.toml"))


def test_an_empty_file_is_pointed_out():
    FILE.write_text("# nothing yet\n")
    assert "experiment.toml is empty, so this is MockMed" in in_process("run", FILE, "--dry-run").stderr
