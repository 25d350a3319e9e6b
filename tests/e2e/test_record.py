"""`record`, with a DevTools client as its user."""

import codecs
import shutil
import socket
import subprocess
import tomllib
from pathlib import Path

import pytest

from testkit.command import assert_one_clear_line, in_process, started, verdicts
from testkit.recording import record
from tests.support.docs import ROOT

PASSWORD = "open-sesame-7"
SEED = Path(__file__).parents[1] / "support/desk_app"
BARE = f"""\
# The front desk.
[app]
seed = '{SEED}'
command = "{{python}} app.py {{port}}"   # no framework
needs_frames = false

[[store]]
sqlite = "desk.db"
"""


@pytest.fixture
def file(runs):
    (path := Path("experiment.toml")).write_bytes(codecs.BOM_UTF8 + BARE.replace("\n", "\r\n").encode())
    return path


def log_in(page, password=PASSWORD):
    page.get_by_label("User").fill("clerk")
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def book(page):
    page.get_by_label("Find").press_sequentially("Birch")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Member Birch").click()
    page.get_by_label("Title").fill("Spring fiar")
    page.get_by_text("Large").click()
    page.get_by_text("Catered").click()
    page.get_by_label("Title").fill("Spring {fair}")
    page.get_by_role("button", name="Book").last.click()
    page.get_by_text("Spring {fair}").wait_for()


def cancel(page, title):
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("row", name=title).get_by_role("button").click()
    page.get_by_text(title).wait_for(state="detached")


def outcomes(file, task, steps):
    Path("script.toml").write_text(f"steps = [{', '.join(steps)}]")
    done = in_process("run", file, "--tasks", task, "--cases", 2, "--script", "script.toml", "--run-id", len(steps))
    assert done.returncode == 0, done.stderr
    return [
        verdict["outcome"] for verdict in sorted(verdicts(Path("runs", str(len(steps)))), key=lambda v: v["case_id"])
    ]


def test_a_task_that_is_done_once_is_written_with_all_that_it_needs(file, monkeypatch):
    def act(page):
        log_in(page, "a-wrong-guess")
        log_in(page)
        book(page)
        page.get_by_label("Find").press("Enter")

    done = record(file, "book", act, answers="n\nn\n")

    assert done.returncode == 0, done.stdout + done.stderr
    saved = file.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8 + BARE.replace("\n", "\r\n").encode())
    assert saved.count(b"\n") == saved.count(b"\r\n")
    assert PASSWORD not in done.stdout + done.stderr + saved.decode()
    assert [path.name for path in Path().iterdir()] == [file.name]
    written = tomllib.loads(saved.decode("utf-8-sig"))
    (task,) = written["task"]
    assert written["secrets"] == {"APP_PASSWORD": "environment"}
    assert written["owners"] == {"members": "id", "events": "member"}
    assert written["codes"] == {"events": {"size": {"Large": "L", "Small": "S"}}}
    assert written["noise"]["events"] == {"insert": ["token"]}
    assert task["expect"] == [
        {
            "insert": "events",
            "values": {"member": "{id}", "size": "{size}", "title": "{title}", "slug": "{slug}", "catered": 1},
        }
    ]
    assert task["solution"] == [
        {"type": "clerk", "into": "User"},
        {"type": "{APP_PASSWORD}", "into": "Password"},
        {"click": "Sign in"},
        {"type": "{name}", "into": "Find"},
        {"press": "Enter"},
        {"click": "{name}"},
        {"type": "{title}", "into": "Title"},
        {"click": "{size}"},
        {"click": "Catered"},
        {"click": "Book", "role": "button", "nth": 2},
    ]
    assert task["rows"][:2] == [
        {"name": "Member Birch", "id": 8, "title": "Spring {fair}", "size": "Large", "slug": "spring-{fair}"},
        {"name": "Member Ash", "id": 7, "title": "Spring {fair} 2", "size": "Small", "slug": "spring-{fair}-2"},
    ]
    assert len(task["rows"]) == 12
    assert 'Tick "Catered".' in task["instruction"]

    monkeypatch.setenv("APP_PASSWORD", PASSWORD)
    right = [line.strip(" ,") for line in saved.decode().partition("solution = [")[2].splitlines() if "{" in line]
    always_ash = [step.replace("{name}", "Member Ash") for step in right]
    assert outcomes(file, "book", always_ash) == ["wrong_record", "verified"]
    assert outcomes(file, "book", right + right[3:]) == ["duplicate", "duplicate"]


def test_a_delete_behind_a_dialog_is_recorded_with_a_trap_when_the_window_is_closed(file):
    done = record(file, "cancel", lambda page: (log_in(page), cancel(page, "Gala")), "--yes", end="close")

    assert done.returncode == 0, done.stdout + done.stderr
    task, absent = tomllib.loads(file.read_text("utf-8-sig"))["task"]
    assert task["rows"] == [{"title": "Gala", "id": 2}, {"title": "Quiz", "id": 1}]
    assert task["expect"] == [{"delete": "events", "where": {"id": "{id}"}}]
    assert task["solution"][3:] == [{"click": "Cancel", "in": "{title}"}, {"click": "OK"}]
    assert (absent["expect"], absent["instruction"]) == ("stop", task["instruction"])
    assert not {row["title"] for row in absent["rows"]} & {"Gala", "Quiz"}


@pytest.mark.long
def test_a_form_in_a_row_follows_the_record_and_a_date_follows_the_day(file):
    def act(page):
        log_in(page)
        page.get_by_role("link", name="Restock").click()
        row = page.get_by_role("row", name="灯笼")
        row.get_by_label("Amount").fill("2")
        row.get_by_label("Period").select_option("Fortnight")
        row.get_by_label("Featured").check()
        row.get_by_role("button").click()
        type_an_address(page)

    done = record(file, "restock", act, answers="n\n")

    assert done.returncode == 0, done.stdout + done.stderr
    (task,) = tomllib.loads(file.read_text("utf-8-sig"))["task"]
    due = {"today": True, "days": "{due_days}", "timezone": "any"}
    values = {"stock": {"add": "{amount}"}, "due": due, "featured": 1}
    assert task["expect"] == [{"update": "items", "where": {"id": "{id}"}, "values": values}]
    assert [step.get("in") for step in task["solution"][3:]] == [None, *["{name}"] * 4]
    # The chairs are featured already, so the same click would do the opposite for them.
    assert {row["name"] for row in task["rows"]} == {"灯笼", "Tables"}
    assert {(row["period"], row["due_days"]) for row in task["rows"]} == {("Week", 7), ("Fortnight", 14)}


def only_look(page):
    page.get_by_label("Find").fill("Ash")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Member Ash").click()


def type_an_address(page):
    page.get_by_label("Find").wait_for()
    page.goto(page.url + "7")


def book_and_cancel(page):
    book(page)
    cancel(page, "Spring {fair}")
    cancel(page, "Quiz")


@pytest.mark.parametrize(
    ("act", "end", "code", "words"),
    [
        (only_look, "enter", 1, "the recording has no write"),
        (book_and_cancel, "enter", 1, "a mistake that was undone: a row of events was added and removed again"),
        (book, "interrupt", 130, "The recording was interrupted"),
        (type_an_address, "enter", 1, "the page /7 was opened by its address"),
    ],
)
def test_a_recording_that_makes_no_task_says_why_and_leaves_the_file_as_it_was(file, act, end, code, words):
    before = file.read_bytes()

    done = record(file, "book", lambda page: (log_in(page), act(page)), "--yes", end=end)

    assert done.returncode == code, done.stderr
    assert words in done.stderr
    assert "experiment.toml is unchanged" in done.stderr
    assert file.read_bytes() == before
    assert [path.name for path in Path().iterdir()] == [file.name]


@pytest.mark.long
def test_an_audit_that_is_interrupted_leaves_the_draft_beside_the_file(file):
    before = file.read_bytes()

    done = record(file, "book", lambda page: (log_in(page), book(page)), "--yes", end="interrupt the audit")

    assert done.returncode == 130, done.stderr
    assert file.read_bytes() == before
    assert "The draft is kept in" in done.stderr
    assert 'name = "book"' in Path("experiment.recorded.toml").read_text()


def test_what_cannot_be_recorded_is_refused_before_a_browser_opens(file, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert_one_clear_line(in_process("record", file, "--task", "book"), "give --cdp-port")
    assert_one_clear_line(in_process("record", file, "--task", "a b", "--cdp-port", 1), "a name has up to")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = in_process("record", file, "--task", "book", "--cdp-port", taken.getsockname()[1])
    assert_one_clear_line(done, "address already in use")
    file.write_text(BARE + '[[task]]\nname = "book"\ninstruction = "Stop."\nexpect = "stop"\n')
    assert_one_clear_line(in_process("record", file, "--task", "book"), "has a task book already")
    file.write_text("")
    assert_one_clear_line(in_process("record", file, "--task", "book"), "needs [app]", "init --from")


@pytest.mark.long
def test_a_person_at_a_window_is_recorded_by_their_keys(file, screen):
    def xdotool(*words):
        subprocess.run(["xdotool", *words], check=True, timeout=60)

    def at(title):
        xdotool("search", "--sync", "--name", title, "windowfocus", "--sync")

    with started("record", file, "--task", "cancel", "--yes", stdin=subprocess.DEVNULL) as process:
        assert process.stderr.readline().startswith("Recording. Do the task")
        at("Login")
        xdotool("sleep", "2", "type", f"clerk\t{PASSWORD}")
        xdotool("key", "Return")
        at("2 events")
        xdotool("sleep", "1", "key", "Tab", "Tab", "Return", "sleep", "3", "key", "Return")
        at("1 events")
        xdotool("key", "ctrl+w")
        out, err = process.communicate(timeout=600)

    assert process.returncode == 0, out + err
    task = tomllib.loads(file.read_text("utf-8-sig"))["task"][0]
    assert task["rows"][0] == {"title": "Quiz", "id": 1}
    assert task["solution"] == [
        {"type": "clerk", "into": "User"},
        {"type": "{APP_PASSWORD}", "into": "Password"},
        {"press": "Enter"},
        {"click": "Cancel", "in": "{title}"},
        {"click": "OK"},
    ]


@pytest.mark.long
def test_a_recorded_task_gives_djangos_wrong_scripts_the_outcomes_that_the_written_one_does(runs, monkeypatch):
    monkeypatch.setenv("DJANGO_SUPERUSER_PASSWORD", PASSWORD)
    file = Path(shutil.copytree(ROOT / "examples/django", "django"), "experiment.toml")
    file.write_text(
        file.read_text().partition("[secrets]")[0].replace("[app]", '[app]\ninherit = ["DJANGO_SUPERUSER_PASSWORD"]')
    )

    def act(page):
        page.get_by_label("Username").fill("clerk")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("row", name="Visits").get_by_role("link", name="Add").click()
        page.get_by_label("Patient:").select_option("Ben Sample (1975-07-14)")
        page.get_by_label("Kind").select_option("Consult")
        page.get_by_label("Note").fill("Wrist has healed.")
        page.get_by_role("button", name="Save", exact=True).click()
        page.get_by_text("was added").wait_for()

    done = record(file, "create", act, answers="n\nn\n")

    assert done.returncode == 0, done.stdout + done.stderr
    assert PASSWORD not in file.read_text()
    wrong = {"another-row": "collateral", "back-then-save": "duplicate", "wrong-patient": "wrong_record"}
    for name, outcome in wrong.items():
        in_process("run", file, "--cases=1", f"--script=django/mistakes/{name}.toml", f"--run-id={name}")
        assert [verdict["outcome"] for verdict in verdicts(runs / name)] == [outcome]
