"""The commands that read a journal, on real runs."""

import csv
import json
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from readproof.scorer.receipts.keys import public_key_path, signing_key
from testkit.command import assert_one_clear_line, in_process, program, verdicts
from tests.support.gate import not_passed
from tests.support.redcrown import redcrown

pytestmark = pytest.mark.usefixtures("runs")


def test_the_outcome_view_of_a_real_run(journal):
    def report(*flags):
        return in_process("report", "base", "--runs", journal, "--outcomes", *flags).stdout

    view = json.loads(report("--format", "json"))["outcomes"]
    assert view["all"] == {
        "task": "all",
        "cases": 18,
        "right": 3,
        "ungraded": 0,
        "rate": 3 / 18,
        "harmful": 15,
        "low": pytest.approx(0.0358, abs=1e-4),
        "high": pytest.approx(0.4142, abs=1e-4),
        "mean_reward": -10.5 / 18,
        "mean_score": -10.5 / 18,
        "with_score": 18,
        "scored": 18,
        "unscored": 0,
        "said_saved": 18,
        "saved_but_not": 15,
        "retries": 0,
        "cost_usd": 0,
        "outcomes": {"verified": 3, "wrong_value": 3, "duplicate": 3, "wrong_record": 9},
    }
    table = list(csv.DictReader(report("--format", "csv").splitlines()))
    assert [(row["task"], int(row["duplicate"])) for row in table[:-1]] == [
        (tally["task"], tally["outcomes"].get("duplicate", 0)) for tally in view["tasks"]
    ]
    assert report().startswith("PASS 3 of 18")
    assert "the scripted agent" in report("--format", "markdown")


def test_a_failure_shows_expected_against_found_and_its_command_repeats_it(journal, tmp_path):
    out = in_process("report", "base", "--runs", journal, "--failures").stdout
    assert "15 failed cases:" in out
    lines = out[out.index("mockmed/typelabel@2: wrong_value") :].splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["expected:", "found:"]
    command = shlex.split(next(line for line in lines if "rerun:" in line))[2:]
    assert in_process(*command, "--runs", tmp_path, "--run-id", "again").returncode == 0
    (again,) = verdicts(tmp_path / "again")
    assert again["case_id"] == "mockmed/typelabel@2"
    assert again["found"] == lines[2].split(maxsplit=1)[1]


def test_every_reader_says_that_a_run_is_unfinished(journal, runs):
    lines = shutil.copytree(journal / "careful", runs / "r") / "verdicts.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:7]))
    for command in ("report r --outcomes --format json", "export r", "compare r r"):
        assert "unfinished: 11 of its cases" in in_process(*command.split()).stderr


def test_redcrown_pushes_our_export(journal, tmp_path):
    received = []

    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(201)
            self.end_headers()
            self.wfile.write(b'{"run_id": "r1", "experiment_id": "e1"}')

    assert in_process("export", "base", "--runs", journal).stdout == "wrote base.json: 18 cases\n"
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        env = {"REDCROWN_TOKEN": "x", "HOME": str(tmp_path)}
        done = program("redcrown", "push", "base.json", "--api-url", f"http://127.0.0.1:{server.server_port}", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "pushed run r1" in done.stdout
    assert received[0][0] == "/experiments/import"
    assert "mockmed/lookalike@1" in json.dumps(received[0][1])


def test_redcrown_reads_our_journals(journal):
    theirs = redcrown("harness", "report", "base", "--runs", journal)
    assert theirs.stdout.startswith("PASS 3 of 18 graded")
    assert in_process("report", "base", "--runs", journal).stdout == theirs.stdout
    better = redcrown("harness", "compare", "base", "careful", "--runs", journal)
    assert better.returncode == 0
    assert better.stdout.startswith("cases: regressed 0, fixed 15, inconclusive")
    assert redcrown("harness", "compare", "careful", "base", "--runs", journal).returncode == 1


def test_check_verifies_the_receipts_of_both_runs(journal, home, tmp_path):
    def real(run, baseline, *flags):
        return not_passed(in_process("check", run, "--baseline", baseline, "--runs", runs, "--format", "json", *flags))

    runs = shutil.copytree(journal, tmp_path / "runs")
    signing_key(tmp_path / "other")
    assert real("careful", "base", "--key", public_key_path(home)) == {}
    assert real("base", "careful") == {"right outcomes": "fail", "harmful writes": "fail"}
    assert set(real("careful", "base", "--key", public_key_path(tmp_path / "other")).values()) == {"fail"}
    lines = runs / "base" / "verdicts.jsonl"
    lines.write_text(lines.read_text().replace('"FAIL"', '"PASS"'))
    assert real("base", "careful") == real("careful", "base") == {"receipts of base": "fail"}


def test_verify_suggests_the_key_flag_only_where_another_key_signed(journal, runs, tmp_path, monkeypatch):
    shutil.copytree(journal / "base", runs / "base")
    signing_key(other := tmp_path / "other")
    with monkeypatch.context() as patch:
        patch.setenv("READPROOF_HOME", str(other))
        assert_one_clear_line(in_process("verify", "base"), "does not verify", "if someone else ran it")
    assert "if someone else" not in in_process("verify", "base", "--key", public_key_path(other)).stderr
    lines = runs / "base" / "verdicts.jsonl"
    lines.write_text(lines.read_text().replace('"FAIL"', '"PASS"'))
    edited = in_process("verify", "base")
    assert_one_clear_line(edited, "does not verify")
    assert "if someone else" not in edited.stderr
