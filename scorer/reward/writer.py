"""The only writer of a run's receipts and verdict lines, and of a ledger's signature."""

import fcntl
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import UNSET, UnsetType

from readproof.common.digests import digest_bytes, digest_value
from readproof.common.errors import InputError
from readproof.common.files import AppendLog, replace_file, sync
from readproof.journal.folder import RolloutFolder, RunFolder, WorkFolder
from readproof.journal.lock import is_being_written
from readproof.journal.meta import read_meta
from readproof.journal.outcomes import REWARDS
from readproof.journal.snapshot import baselines_of
from readproof.journal.verdict import Verdict, derive_status, read_verdicts
from readproof.scorer.judging.judge import Judgement
from readproof.scorer.receipts import ledger, statements
from readproof.scorer.receipts.chain import Chain, is_signed, meta_digest
from readproof.scorer.receipts.statements import Digests, Head, LedgerRef, Receipt, VerificationError, seal
from readproof.scorer.reward.protocol import Grade


class JournalWriter:
    """The open, locked files of one run's receipts and verdicts."""

    def __init__(self, folder: RunFolder, key: Ed25519PrivateKey) -> None:
        meta = read_meta(folder)
        if meta is None:
            raise InputError(f"{folder.path} was written by another tool")
        self.folder = folder
        self._meta = meta
        self._key = key
        self._meta_digest = self._last = meta_digest(folder)
        self._length = 0
        self._recorded = datetime.min.replace(tzinfo=UTC)
        self._attempts: dict[str, int] = {}
        self._ledger: LedgerRef | UnsetType | None = UNSET
        with ExitStack() as files:
            # The reward worker of a killed orchestrator may still be finishing its last line.
            lock = os.open(folder.meta, os.O_RDONLY)
            files.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            unwritten = self._recover()
            self._receipts = AppendLog(folder.receipts)
            files.callback(self._receipts.close)
            self._verdicts = AppendLog(folder.verdicts)
            files.callback(self._verdicts.close)
            for line in unwritten:
                self._verdicts.append(line)
            self._sign_head()
            self._files = files.pop_all()

    def _recover(self) -> list[bytes]:
        """Find where the chain ends. Returns the verdicts that were signed but not appended."""
        unwritten = []
        try:
            if not is_signed(self.folder) and not self.folder.shards:
                self._ledger = self._find_ledger()
                self._sign_head()
            chain = Chain(self.folder, self._key.public_key())
            # A run of release 0.1.0 refers to its ledger from the first resume that signs it.
            self._ledger = (self._find_ledger() or UNSET) if chain.head.ledger is UNSET else chain.head.ledger
            for receipt, appended in chain:
                self._note(msgspec.json.decode(receipt.verdict, type=Verdict))
                if not appended:
                    unwritten.append(bytes(receipt.verdict))
        except VerificationError as error:
            raise InputError(f"cannot resume {self.folder.path}: {error}; use another --run-id") from None
        self._last, self._length = chain.last, chain.length
        return unwritten

    def _find_ledger(self) -> LedgerRef | None:
        place = ledger.find_ledger(self.folder, self._meta)
        if place is None or not ledger.folder_at(self.folder, place).ledger_head.exists():
            return None
        return ledger.sign_new_entries(self.folder, place, self._key)

    def _sign_charges(self) -> None:
        # A damaged ledger must not cost a verdict. The head keeps the last good reference, by which `verify` finds it.
        with suppress(InputError, FileNotFoundError):
            if isinstance(old := self._ledger, LedgerRef):
                new = ledger.sign_new_entries(self.folder, old.folder, self._key)
                self._ledger = new if new.entries > old.entries else old

    def knows(self, case_id: str) -> bool:
        return case_id in self._attempts

    def written(self, case_id: str, attempt: int) -> Verdict | None:
        """The verdict of an attempt that was graded before, though its acknowledgement was lost."""
        if self._attempts.get(case_id, 0) < attempt:
            return None
        return next((v for v in read_verdicts(self.folder) if (v.case_id, v.attempt) == (case_id, attempt)), None)

    def new_verdict(self, request: Grade, judgement: Judgement) -> Verdict:
        case, termination = request.rollout.case, request.termination
        return Verdict(
            case_id=case.case_id,
            task=case.task,
            seed=case.seed,
            attempt=request.rollout.attempt,
            status=derive_status((check.status for check in judgement.checks), error=judgement.error is not None),
            outcome=judgement.outcome,
            reward=REWARDS[judgement.outcome],
            checks=judgement.checks,
            expected=judgement.expected,
            found=judgement.found,
            said=termination.said,
            ended=termination.cause,
            detail=termination.detail,
            error=judgement.error,
            steps=request.steps,
            group=case.task,
            cost_usd=request.cost_usd,
            elapsed_ms=request.elapsed_ms,
            recorded_at=self.timestamp(),
            confinement=request.confinement,
            reset=request.reset,
        )

    def timestamp(self) -> str:
        """Readers count a case's latest row, so this never runs backwards, whatever the clock does."""
        self._recorded = max(datetime.now(UTC), self._recorded + timedelta(microseconds=1))
        return self._recorded.isoformat(timespec="microseconds")

    def append(self, verdicts: Sequence[Verdict], evidence: Sequence[Digests] | None = None) -> None:
        """Evidence and charges, then receipts, verdicts and head: each is durable before the next refers to it.

        `evidence` is what `secure_evidence` gave for each, if that has been done.
        """
        if not verdicts:
            return
        evidence = evidence or [self.secure_evidence(verdict.case_id, verdict.attempt, None) for verdict in verdicts]
        self._sign_charges()
        lines = [msgspec.json.encode(verdict) for verdict in verdicts]
        self._receipts.append(b"\n".join(map(self._next_receipt, verdicts, lines, evidence)))
        self._verdicts.append(b"\n".join(lines))
        self._sign_head()

    def _next_receipt(self, verdict: Verdict, line: bytes, digests: Digests) -> bytes:
        receipt = Receipt(
            run_id=self._meta.run_id,
            case_id=verdict.case_id,
            attempt=verdict.attempt,
            number=self._length + 1,
            previous=self._last,
            tier=statements.SYSTEM_OF_RECORD,
            digests=digests,
            verdict=msgspec.Raw(line),
        )
        payload = msgspec.json.encode(receipt)
        self._last, self._length = digest_bytes(payload), receipt.number
        self._note(verdict)
        return seal(statements.RECEIPT_TYPE, payload, self._key)

    def close(self) -> None:
        self._files.close()

    def secure_evidence(self, case_id: str, attempt: int, image: str | None) -> Digests:
        """Make a rollout's files durable, and digest them. Any thread may do so."""
        rollout = self.folder.rollout(case_id, attempt)
        files = statements.evidence_digests(rollout)
        folders = (rollout.path, *rollout.path.parents[:2]) if files else ()
        for path in (*(rollout.path / name for name in files), *folders):
            sync(path)
        settings = self._meta.settings
        return Digests(
            harness=settings.harness,
            agent=digest_value(settings.agent),
            app=settings.app,
            task=files.pop(rollout.case.name, None),
            steps=files.pop(rollout.steps.name, None),
            before=files.pop(rollout.before.name, None),
            after=files.pop(rollout.after.name, None),
            log=files.pop(rollout.log.name, None),
            screenshots=files,
            image=image,
            baselines=_baselines_of(rollout) if self.folder.baselines.exists() else (),
        )

    def _note(self, verdict: Verdict) -> None:
        self._attempts[verdict.case_id] = verdict.attempt
        self._recorded = datetime.fromisoformat(verdict.recorded_at)

    def _sign_head(self) -> None:
        head = msgspec.json.encode(Head(self._meta_digest, self._length, self._last, self._ledger))
        replace_file(self.folder.head, seal(statements.HEAD_TYPE, head, self._key) + b"\n")


def _baselines_of(rollout: RolloutFolder) -> tuple[str, ...]:
    digests: set[str] = set()
    for read in (rollout.before, rollout.after):
        # One that is missing or torn was not judged.
        with suppress(InputError):
            digests |= baselines_of(read)
    return tuple(sorted(digests))


def sign_ledger(folder: WorkFolder, key: Ed25519PrivateKey) -> None:
    """Check the whole ledger, and sign it. The signature allows more entries only if a command holds the file."""
    try:
        ledger.sign_whole(folder, key, closed=not (folder.ledger.exists() and is_being_written(folder.ledger)))
    except VerificationError as error:
        raise InputError(f"cannot go on with {folder.path}: {error}; use another --run-id") from None
