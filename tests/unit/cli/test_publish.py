"""`readproof publish`"""

import shutil
from pathlib import Path

import pytest
from msgspec.json import encode
from msgspec.structs import replace
from starlette.testclient import TestClient

from readproof.cli.viewer.app import viewer_app
from readproof.journal.folder import RunFolder
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, Step
from readproof.journal.verdict import read_verdicts
from testkit.command import assert_one_clear_line, in_process
from tests.support.journals import rows, write_run


def test_an_error_is_published_only_on_the_record(runs, tmp_path):
    write_run(runs, "r", "PFRBE")
    assert_one_clear_line(in_process("publish", "r", "--out=p.html"), '"1 of 5 cases ended in ERROR', "c4: down")
    assert not (tmp_path / "p.html").exists()
    assert in_process("publish", "r", "--out=p.html", "--publish-anyway").returncode == 0
    page = (tmp_path / "p.html").read_text()
    assert all(words in page for words in ("Published with --publish-anyway", "BLOCKED: 1 of 5", "PARTIAL: 1 of 5"))


HASH = "pbkdf2_sha256$870000$c2FsdHNhbHQ$LEAKaGFzaGhhc2g="


@pytest.mark.parametrize(
    ("stored", "kept"),
    [
        (f'update auth_user (id=1, password="{HASH}") last_login null -> "2026-01-02"', "last_login null"),
        ('insert django_session session_key="LEAK1", session_data=".eJxLEAK:1t", expire_date="2026"', "expire_date"),
        ('update users (id=7, name="Ada") _password "LEAK" -> "LEAK too", age 3 -> 4', "age 3"),
        (f'update users (id=7) reset_token "LEAK{"x" * 155}... -> "LEAK{"y" * 155}...', "reset_token"),
        ('users.password_digest: expected "LEAK", found "LEAK"; users.age: expected 3, found 4', "found 4"),
        (
            'insert sessions id="9f8e7dLEAK6c5b4a3928", user=2; insert visits id="0123456789abcdef01"',
            "0123456789abcdef01",
        ),
        ('insert authtoken_token key="LEAK944b09199c62bcf9418", user_id=3', "user_id=3"),
        (r'insert settings value="{\"api_key\": \"LEAK\", \"theme\": \"dark\"}"', "dark"),
        ('insert files path=".htpasswd", text="ada:$2y$10$LEAKabcdefghijklmnop"', "ada:"),
        ("GET /reset?token=LEAK&next=home failed with Authorization: Bearer LEAK.abcdefghijk", "next=home"),
        ('insert therapy_sessions note="Went well today", passenger="Ada", session_token="LEAK"', "Went well today"),
    ],
    ids=lambda text: text[:24],
)
def test_a_stored_credential_is_neither_published_nor_printed(runs, tmp_path, stored, kept):
    checks = [{"name": "no_collateral", "status": "fail", "evidence": stored}]
    write_run(runs, "r", [*rows("H", checks=checks, expected="x", found=stored), rows("HE", error=stored)[1]])
    refusal = in_process("publish", "r").stderr
    assert in_process("publish", "r", "--out=p.html", "--publish-anyway").returncode == 0
    viewed = TestClient(viewer_app(runs, None), "http://127.0.0.1").get("/rollouts/r?case=c0").text
    for text in ((tmp_path / "p.html").read_text(), viewed, refusal, in_process("report", "r", "--failures").stdout):
        assert kept in text
        assert "LEAK" not in text


def test_a_run_of_0_1_0_is_published_without_its_sensitive_columns_or_a_token_on_screen(runs, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "releases/0.1.0/journal/scripted", run := RunFolder(runs / "r").path)
    verdict = next(read_verdicts(RunFolder(run)))
    found = 'update patients (id=1, mrn="MRN-LEAK") dob "1950-LEAK" -> "1951-LEAK"'
    (run / "verdicts.jsonl").write_bytes(encode(replace(verdict, status="FAIL", found=found)))
    screen = Screen("/", "Sign in", "", (Control(1, "link", "Revoke", context=f"ada | {HASH}"),))
    step = Step(1, screen, Click(1), "I opened /reset?token=LEAK first.", 0)
    RunFolder(run).rollout(verdict.case_id, verdict.attempt).steps.write_bytes(encode(step))
    assert in_process("publish", "r", "--out=p.html", "--publish-anyway").returncode == 0
    page = (tmp_path / "p.html").read_text()
    assert all(words in page for words in ("ada | (hidden)", "token=(hidden) first.", "id=1, mrn=", "<dd>not stated"))
    assert "LEAK" not in page


def test_controls_are_stripped_or_spelt_out_in_every_page_and_report(runs, tmp_path):
    odd = "\x1b[1;31mred\x1b[0m \x07\x1b]0;title\x07 \u202egnp.exe \u2066\x9b\x00 می\u200cروم"
    checks = [{"name": odd, "status": "fail", "evidence": odd}]
    write_run(runs, "r", rows("H", case_id=odd, group=odd, task=odd, checks=checks, found=odd, expected=odd), odd)
    write_run(runs, "base", "P", odd)
    client = TestClient(viewer_app(runs, None), "http://127.0.0.1")
    assert in_process("publish", "r", "--out=p.html").returncode == 0
    pages = [client.get("/runs/r").text, client.get("/rollouts/r", params={"case": odd}).text]
    pages += [(tmp_path / "p.html").read_text(), in_process("report", "r").stdout]
    assert all(
        r"red \u0007\u001b]0;title\u0007 \u202egnp.exe \u2066\u009b\u0000 " "می\u200cروم" in page for page in pages
    )
    pages += [client.get("/").text, in_process("compare", "base", "r").stdout]
    pages += [in_process("report", "r", view).stdout for view in ("--failures", "--outcomes")]
    assert not any(char in page for page in pages for char in "\x1b\x07\u202e\u2066\x9b\x00")
