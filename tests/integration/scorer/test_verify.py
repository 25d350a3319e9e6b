"""Every way of changing a signed run is noticed, and a run that was only cut short is not blamed."""

import base64
import json
import os
import shutil
from functools import partial

import msgspec
import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from readproof.common.process.portable import FORKS_ARE_SAFE
from readproof.journal.folder import RunFolder
from readproof.scorer.receipts import evidence as evidence_module
from readproof.scorer.receipts.chain import verify
from readproof.scorer.receipts.keys import public_key_path, signing_key
from readproof.scorer.receipts.statements import HEAD_TYPE, VerificationError, WrongKey, read_head, seal
from readproof.scorer.reward.writer import JournalWriter
from testkit.command import assert_one_clear_line, in_process, read_jsonl, verdicts


@pytest.fixture
def run(journal, tmp_path):
    return RunFolder(shutil.copytree(journal / "base", tmp_path / "base"))


def edit_lines(path, change):
    path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))


def rewrite(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def evidence(run):
    return run.rollout("mockmed/lookalike@1", 1)


def drop_last_of_both(run):
    for path in (run.verdicts, run.receipts):
        edit_lines(path, lambda lines: lines[:-1])


def forge_last_receipt(run):
    def forge(lines):
        envelope = json.loads(lines[-1])
        payload = base64.b64decode(envelope["payload"]).replace(b'"attempt":1', b'"attempt":2')
        return [*lines[:-1], json.dumps(envelope | {"payload": base64.b64encode(payload).decode()}).encode()]

    edit_lines(run.receipts, forge)


def put_pipe(path):
    path.unlink()
    os.mkfifo(path)


TAMPERING = {
    r"verdicts.jsonl line \d+ was edited": lambda run: rewrite(run.verdicts, b'"reward":-1.0', b'"reward":1.0'),
    "verdicts.jsonl line 3: the verdict for .* was dropped": lambda run: edit_lines(
        run.verdicts, lambda x: x[:2] + x[3:]
    ),
    "verdicts.jsonl ends after 17 of 18": lambda run: edit_lines(run.verdicts, lambda x: x[:-1]),
    "verdicts.jsonl ends after 0 of 18": lambda run: run.verdicts.unlink(),
    "receipts.jsonl ends after 17 of the 18": drop_last_of_both,
    "verdicts.jsonl line 19 repeats": lambda run: edit_lines(run.verdicts, lambda x: [*x, x[4]]),
    "verdicts.jsonl line 2 repeats": lambda run: edit_lines(run.verdicts, lambda x: [x[0], *x]),
    "verdicts.jsonl line 19 has no receipt": lambda run: edit_lines(run.verdicts, lambda x: [*x, b'{"case_id":"x"}']),
    "verdicts.jsonl line 1 has no receipt": lambda run: run.receipts.unlink(),
    "verdicts-more.jsonl holds verdicts": lambda run: (run.path / "verdicts-more.jsonl").write_text("{}\n"),
    "receipts.jsonl line 2 repeats": lambda run: edit_lines(run.receipts, lambda x: [x[0], *x]),
    "receipts.jsonl line 1 is receipt 2": lambda run: edit_lines(run.receipts, lambda x: x[1:]),
    "receipts.jsonl line 1 is not a signed envelope": lambda run: edit_lines(run.receipts, lambda x: [b"oops\n", *x]),
    "receipts.jsonl line 18 was edited": forge_last_receipt,
    "head.json is missing": lambda run: run.head.unlink(),
    "meta.json was edited": lambda run: rewrite(run.meta, b'"cases": 18', b'"cases": 17'),
    "harness/ is not the harness": lambda run: (run.harness / "AGENTS.md").write_text("Be careful."),
    "lookalike@1.*after.json was edited": lambda run: rewrite(evidence(run).after, b"MRN", b"NRM"),
    "before.json is missing": lambda run: evidence(run).before.unlink(),
    "case.json is missing": lambda run: shutil.rmtree(evidence(run).path),
    "after.json is missing": lambda run: put_pipe(evidence(run).after),
    "agent.log was added": lambda run: evidence(run).log.write_text("x"),
    "case.json was edited": lambda run: rewrite(evidence(run).case, b"Record", b"Forget"),
    "steps.jsonl was edited": lambda run: edit_lines(evidence(run).steps, lambda x: x[:-1]),
    "last.png was edited": lambda run: evidence(run).screenshot(None).write_bytes(b"x"),
    "step-001.png was added": lambda run: evidence(run).screenshot(1).write_bytes(b"x"),
}


@pytest.mark.parametrize("message", TAMPERING)
def test_tampering_is_named(run, home, message):
    TAMPERING[message](run)
    with pytest.raises(VerificationError, match=message):
        verify(run, signing_key(home).public_key())


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize(("ahead", "cores"), [(0, 1), (5, 1), (100, 1), (1, 2), (100, 2)])
def test_reading_ahead_in_shares_skips_no_rollout_and_names_the_first_damage(run, home, monkeypatch, ahead, cores):
    monkeypatch.setattr(evidence_module, "_READ_AHEAD", ahead)
    monkeypatch.setattr(evidence_module, "_TURN", 2)
    monkeypatch.setattr(evidence_module, "most_shares", lambda: cores if FORKS_ARE_SAFE else 1)
    assert evidence_module.count_intact(run, 18) == 18
    key = signing_key(home).public_key()
    assert verify(run, key).verdicts == 18
    forge_last_receipt(run)
    with pytest.raises(VerificationError, match="line 18 was edited"):
        verify(run, key)
    for verdict in reversed(verdicts(run.path)[:-1]):
        run.rollout(verdict["case_id"], 1).case.write_text("{}")
        with pytest.raises(VerificationError, match=rf"case\.json was edited \({verdict['case_id']},"):
            verify(run, key)


def test_a_head_that_signs_for_more_verdicts_than_fit_in_memory_is_named(run, home):
    """Whoever made a run can sign any number with the key that the run names."""
    key = signing_key(home)
    head = msgspec.structs.replace(read_head(run, key.public_key()), verdicts=10**12)
    run.head.write_bytes(seal(HEAD_TYPE, msgspec.json.encode(head), key))
    with pytest.raises(VerificationError, match="ends after 18 of the 1000000000000"):
        verify(run, key.public_key())


def test_receipts_of_another_run_by_the_same_key_do_not_pass(run, journal, home):
    for name in ("verdicts.jsonl", "receipts.jsonl"):
        shutil.copy(journal / "careful" / name, run.path)
    with pytest.raises(VerificationError, match="belongs to another run"):
        verify(run, signing_key(home).public_key())


def test_another_key_is_told_from_an_edit(run, home, tmp_path):
    with pytest.raises(WrongKey, match=r"head\.json was signed by another key"):
        verify(run, signing_key(tmp_path / "other").public_key())
    forge_last_receipt(run)
    with pytest.raises(VerificationError) as refusal:
        verify(run, signing_key(home).public_key())
    assert not isinstance(refusal.value, WrongKey)


def test_the_command_accepts_the_signer_and_no_other_key(run, home, tmp_path, monkeypatch):
    command = partial(in_process, "verify", "base", "--runs", tmp_path)
    assert "is intact: 18 of 18" in command().stdout
    assert_one_clear_line(command("--key", run.meta), "not an Ed25519 public key")
    monkeypatch.setenv("READPROOF_HOME", str(tmp_path / "other"))
    assert_one_clear_line(command(), "--key")
    signing_key(tmp_path / "other")
    assert_one_clear_line(command(), "signed by another key")
    assert_one_clear_line(command("--key", public_key_path(tmp_path / "other")), "another key")
    assert command("--key", public_key_path(home)).returncode == 0


def test_a_checkout_with_other_line_ends_still_verifies(run, home):
    for path in run.path.rglob("*.*"):
        if path.suffix in (".json", ".jsonl", ".md"):
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert verify(run, signing_key(home).public_key()).finished


def test_a_receipt_is_plain_dsse_and_binds_the_verdict(run, home):
    envelope = read_jsonl(run.receipts)[0]
    kind, payload = envelope["payloadType"].encode(), base64.b64decode(envelope["payload"])
    signed = b" ".join([b"DSSEv1", str(len(kind)).encode(), kind, str(len(payload)).encode(), payload])
    key = load_pem_public_key(public_key_path(home).read_bytes())
    key.verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    receipt = json.loads(payload)
    assert receipt["run_id"] == "base"
    assert receipt["attempt"] == 1
    assert receipt["tier"] == 2
    assert receipt["verdict"] == verdicts(run.path)[0]
    assert all(len(receipt["digests"][name]) == 64 for name in "harness task agent app steps before after".split())
    assert not [path for path in run.path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert (home / "signing-key.pem").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("missing", [1, 2, 500])
def test_a_verdict_that_was_signed_is_restored_from_its_receipt(run, home, missing):
    whole = run.verdicts.read_bytes()
    run.verdicts.write_bytes(whole[:-missing])
    JournalWriter(run, signing_key(home)).close()
    assert run.verdicts.read_bytes() == whole
    assert verify(run, signing_key(home).public_key()).finished
