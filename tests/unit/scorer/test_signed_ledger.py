"""Every change to a signed ledger is noticed, by `verify` and by a resume, and a kill is not taken for one."""

import shutil
from contextlib import closing, contextmanager
from decimal import Decimal

import pytest

from readproof.common.errors import InputError
from readproof.journal.folder import WorkFolder
from readproof.journal.ledger import Charge, Payer, holding
from readproof.orchestrator.gateway.budget.ledger import Ledger
from readproof.scorer.receipts import ledger as signing
from readproof.scorer.receipts.chain import verify
from readproof.scorer.receipts.keys import default_home, signing_key
from readproof.scorer.receipts.ledger import LedgerVerification
from readproof.scorer.receipts.statements import VerificationError
from readproof.scorer.reward.writer import sign_ledger
from testkit.command import in_process
from tests.support.signed import SignedRun

ADDED = b'{"entry":"hold","call":4,"usd":"0","model":"m","payer":{"task":"t"}}\n'


@contextmanager
def command(folder, *, killed=False):
    """What a command does around its model calls. It gives a function that pays for one."""
    key = signing_key(default_home())
    with holding(folder.ledger):
        sign_ledger(folder, key)
        with closing(Ledger(folder.ledger, Decimal(9), {})) as ledger:

            def pay(usd):
                reservation = ledger.reserve(Decimal(1), "m", Payer("t"))
                ledger.settle(reservation, Charge(reservation.call, Decimal(usd), "usage"))

            yield pay
    if not killed:
        sign_ledger(folder, key)


def paid_run(runs, kind="run", *, killed=False, first="0.25"):
    """The run, and the folder of its ledger. That has seven entries, of which two follow the last verdict."""
    if kind == "run":
        folder = (run := SignedRun(runs / "r", 2)).folder
    else:
        (folder := WorkFolder(runs / "s")).path.mkdir(parents=True)
        (folder.path / ("repair.json" if kind == "repair" else "search.json")).write_text("{}")
        path = runs / "s-final" if kind == "held-out" else runs / "s/runs/r"
        run = SignedRun(path, 2, search=None if kind == "repair" else "s")
    with command(folder, killed=killed) as pay:
        for usd in (first, "0.5"):
            pay(usd)
            run.grade()
        pay("0.75")
    return run, folder


def checked(run):
    return verify(run.folder, run.key.public_key()).ledger


def lines(change):
    def damage(folder):
        folder.ledger.write_bytes(b"".join(change(folder.ledger.read_bytes().splitlines(keepends=True))))

    return damage


def remove_both(folder):
    folder.ledger.unlink()
    folder.ledger_head.unlink()


cheapen = lines(lambda old: [line.replace(b'"0.25"', b'"0.05"') for line in old])

DAMAGE = {
    "an edited charge": (cheapen, "not as it was signed"),
    "a removed call": (lines(lambda x: x[:1] + x[3:]), "some were cut|not as it was signed"),
    "reordered entries": (lines(lambda x: [*x[:2], x[3], x[2], *x[4:]]), "not as it was signed"),
    "an inserted charge": (lines(lambda x: [*x[:3], x[2], *x[3:]]), "not as it was signed"),
    "a cut-off end": (lines(lambda x: x[:4]), "has 4 of the . entries"),
    "no ledger": (lambda folder: folder.ledger.unlink(), "ledger.jsonl is missing"),
    "no signature": (lambda folder: folder.ledger_head.unlink(), "the signature of ledger.jsonl, is missing"),
    "neither": (remove_both, "ledger.jsonl is missing"),
    "a spoilt signature": (lambda folder: folder.ledger_head.write_text("{}"), "not a signed envelope"),
}


@pytest.mark.parametrize(
    ("kind", "killed"), [("run", False), ("run", True), ("training", False), ("held-out", False), ("repair", True)]
)
@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_named_and_a_resume_does_not_sign_over_it(runs, kind, killed, name):
    run, folder = paid_run(runs, kind, killed=killed)
    assert checked(run) == (LedgerVerification("open", 5, 2) if killed else LedgerVerification("closed", 7))
    damage, message = DAMAGE[name]
    damage(folder)
    with pytest.raises(VerificationError, match=message):
        checked(run)
    with pytest.raises(InputError, match="cannot go on"), command(folder):
        pass
    with pytest.raises(VerificationError):
        checked(run)


def test_nothing_can_be_added_after_the_end(runs):
    run, folder = paid_run(runs)
    lines(lambda x: [*x, ADDED])(folder)
    with pytest.raises(VerificationError, match="signed as complete with 7 entries"):
        checked(run)


def test_a_run_without_a_model_cannot_be_given_a_bill(runs):
    (run := SignedRun(runs / "r")).grade()
    assert checked(run) is None
    run.folder.ledger.write_bytes(ADDED)
    with pytest.raises(VerificationError, match=r"ledger\.jsonl was added"):
        checked(run)


def test_the_signed_ledger_of_a_cheaper_run_does_not_pass(runs, tmp_path):
    (run, folder), (_, cheaper) = paid_run(runs), paid_run(tmp_path / "other", first="0.01")
    for path in (cheaper.ledger, cheaper.ledger_head):
        shutil.copy(path, folder.path)
    with pytest.raises(VerificationError, match="another run's"):
        checked(run)


def test_a_killed_run_says_what_is_unsigned_and_resumes(runs):
    run, folder = paid_run(runs, killed=True)
    lines(lambda x: [*x, ADDED[:30]])(folder)
    assert "5 of its 7 entries are as signed, and 2 came after" in in_process("verify", "r").stdout
    with command(folder) as pay:
        pay("0.1")
    assert checked(run) == LedgerVerification("closed", 10, adopted=2)


def test_an_edit_during_a_run_is_not_signed_by_a_later_verdict(runs):
    run = SignedRun(runs / "r", 2)
    with command(run.folder, killed=True) as pay:
        pay("0.25")
        run.grade()
        cheapen(run.folder)
        pay("0.5")
        run.grade()
    with pytest.raises(VerificationError, match="not as it was signed"):
        checked(run)


def test_a_verdict_digests_only_the_entries_that_are_new(runs, monkeypatch):
    run, digested, digest = SignedRun(runs / "r", 2), [], signing.digest_bytes
    with command(run.folder, killed=True) as pay:
        for _ in range(5):
            pay("0.1")
        run.grade()
        pay("0.1")
        monkeypatch.setattr(signing, "digest_bytes", lambda data: digested.append(data) or digest(data))
        run.grade()
    assert len(digested) == 2


def test_other_line_ends_verify_and_resume(runs):
    run, folder = paid_run(runs)
    lines(lambda old: [b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n") for line in old)])(folder)
    with command(folder, killed=True) as pay:
        pay("0.1")
        signing.sign_new_entries(run.folder, ".", run.key)
    assert checked(run) == LedgerVerification("open", 10)


def test_a_run_that_was_copied_without_its_search_says_so(runs, tmp_path):
    run, _ = paid_run(runs, "held-out")
    done = in_process("verify", shutil.copytree(run.folder.path, tmp_path / "baselines/s-final"))
    assert done.returncode == 0
    assert "Ledger: not checked" in done.stdout


@pytest.mark.parametrize("kind", ["search", "held-out", "repair"])
def test_a_search_or_a_repair_is_verified_by_its_own_name(runs, kind):
    _, folder = paid_run(runs, kind)
    SignedRun(runs / "s-unrelated").grade()
    shown = in_process("verify", "s").stdout
    assert "s is intact in 1 run" in shown
    assert "7 of its 7 entries are as signed" in shown
    cheapen(folder)
    done = in_process("verify", folder.path)
    assert (done.returncode, "ledger.jsonl is not as it was signed" in done.stderr) == (1, True)
