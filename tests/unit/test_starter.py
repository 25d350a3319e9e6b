"""Mistakes in the starter's experiment file that are found before anything starts."""

import pytest

from testkit.command import assert_one_clear_line, in_process
from tests.support.starter import FILE, edit

pytestmark = pytest.mark.usefixtures("starter")


def test_init_overwrites_nothing():
    FILE.write_text("mine")
    assert_one_clear_line(in_process("init"), "experiment.toml is there already")
    assert FILE.read_text() == "mine"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("entry =", "entyr =", ["app: unknown key 'entyr'", "did you mean entry?"]),
        ("\n[noise]", "\n[nosie]", ["unknown key 'nosie'", "did you mean noise?"]),
        ('entry = "/"', 'entry = "http://example.com/"', ["app.entry", "give a path on the app"]),
        ("app.py {port}", "app.py 8000", ["app.command", "{port}"]),
        ('sqlite = "notes.db"', 'sqlite = "../notes.db"', ["store 1.sqlite", "give a path inside"]),
        ('sqlite = "notes.db"', 'sqlite = "a"\nfiles = "b"', ["store 1", "exactly one of"]),
        ("page_views.insert = true", "page_views.insert = 1", ["noise.page_views.insert", "true or false"]),
        ("note for {name}", "note for {nmae}", ["task add-note, instruction", "did you mean name?"]),
        ('topic = "Billing"', 'topic = "Biling"', ["codes.notes.topic", "did you mean Billing?"]),
        ('{ click = "Save" }', '{ clik = "Save" }', ["solution, step 4", "did you mean click?"]),
        ('expect = "stop"', 'expect = { delete = "notes" }', ["task unknown-customer, expect", "`where`"]),
        ("# [secrets]\n# ", "[secrets]\n", ["APP_PASSWORD", "set that variable"]),
        ('seed = "starter-app"', 'seed = "nowhere"', ["app.seed", "not a folder"]),
        ('entry = "/"', 'env = { "A=B" = "c" }', ["app.env", "cannot be a variable"]),
        ('harness = "harness"', 'sandbox = "docker"', ["needs app.image"]),
        ("[owners]", "[owners", ["experiment.toml", "line"]),
    ],
)
def test_a_mistake_in_the_file_is_named(runs, old, new, words):
    edit(old, new)
    assert_one_clear_line(in_process("run", FILE), *words)
    assert not runs.exists()


def test_a_secret_that_is_a_word_of_a_task_is_refused(monkeypatch):
    edit("# [secrets]\n# ", "[secrets]\n")
    monkeypatch.setenv("APP_PASSWORD", "receipt")
    assert_one_clear_line(in_process("run", FILE), "task add-note holds the value of the secret APP_PASSWORD")


def test_a_file_that_was_not_named_is_pointed_out():
    assert "experiment.toml is here but was not named" in in_process("run", "--dry-run").stderr
    done = in_process("run", ".", "--dry-run")
    assert "add-note" in done.stdout
    assert done.stderr == ""
