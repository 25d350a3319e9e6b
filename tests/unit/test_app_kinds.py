"""What is refused in `[app]` for resets, Compose projects and staging servers, before anything runs."""

import pytest

from testkit.command import assert_one_clear_line, in_process
from tests.support.staging import set_app
from tests.support.starter import FILE, edit

URL, RESET, DISPOSABLE = 'url = "https://staging.invalid/crm"', 'reset = "store"', "disposable = true"
COMMAND = 'command = "serve {port}"'

pytestmark = pytest.mark.usefixtures("starter")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([URL, RESET], "add disposable = true"),
        ([URL, RESET, "disposable = false"], "add disposable = true"),
        ([URL, DISPOSABLE], "needs `reset`"),
        ([URL, RESET, DISPOSABLE, COMMAND], "app.command cannot be used with app.url"),
        (['url = "https://me:hunter2@staging.invalid"', RESET, DISPOSABLE], "no user or password"),
        (['url = "https://staging.invalid/?key=hunter2"', RESET, DISPOSABLE], "give an address with no query"),
        (['url = "staging.invalid:8000"', RESET, DISPOSABLE], "give an address"),
        (['url = "http://staging.invalid:99999"', RESET, DISPOSABLE], "give an address"),
        (["url = []", RESET, DISPOSABLE], "give from 1 to"),
        (['url = ["http://localhost:80/", "http://127.0.0.1"]', RESET, DISPOSABLE], "listed twice"),
        (['url = ["http://a.invalid", "http://b.invalid"]', RESET, DISPOSABLE], "would both keep their records in"),
        ([URL, RESET, DISPOSABLE, 'allow = "https://*.invalid"'], "app.allow covers"),
        ([URL, RESET, DISPOSABLE, 'ca = "experiment.toml"'], "no certificate"),
        ([COMMAND, DISPOSABLE], "app.disposable needs app.url"),
        ([COMMAND, 'reset = "command"'], "give the command itself"),
        ([COMMAND, RESET, 'setup = "load $READPROOF_PARAMETERS"'], "serves many cases"),
        ([COMMAND, 'service = "web"'], "app.service needs app.compose"),
        (['compose = "missing.yaml"'], "there is no file"),
        (['compose = "experiment.toml"', COMMAND], "app.command cannot be used with app.compose"),
    ],
)
def test_a_mistake_is_named(lines, words):
    set_app(*lines)
    assert_one_clear_line(done := in_process("run", FILE, "--dry-run"), words)
    assert "hunter2" not in done.stderr


def test_only_stores_that_can_be_restored_are_a_reset():
    set_app(COMMAND, RESET)
    edit('sqlite = "notes.db"', 'http = "/db"')
    assert_one_clear_line(in_process("run", FILE, "--dry-run"), "restores sqlite, url and files stores")


def test_a_dry_run_says_what_would_be_written_to_and_shows_no_password():
    servers = ", ".join(f'{{ url = "https://{name}.invalid", env = {{ NAME = "{name}" }} }}' for name in "ab")
    set_app(f"url = [{servers}]", RESET, DISPOSABLE)
    edit('sqlite = "notes.db"', 'url = "postgresql://app:hunter2@db.invalid/crm_{NAME}"')
    said = in_process("run", FILE, "--dry-run").stdout
    assert "will write to https://a.invalid, https://b.invalid" in said
    assert "overwrite postgresql://app@db.invalid/crm_a, postgresql://app@db.invalid/crm_b" in said
    assert "hunter2" not in said
