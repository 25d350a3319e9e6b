"""The reward worker's process. It ends when the orchestrator hangs up, never in the middle of a write."""

import hmac
import sys
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
import msgspec
from anyio.to_thread import run_sync
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from readproof.common.digests import digest_bytes
from readproof.common.errors import PlatformError
from readproof.common.process.reaper import take_standard_input
from readproof.common.rpc import RpcChannel, Send
from readproof.common.secrets import Secrets
from readproof.journal.case import Case
from readproof.journal.folder import RolloutFolder, RunFolder, WorkFolder
from readproof.journal.outcomes import Termination
from readproof.journal.snapshot import (
    Snapshot,
    baseline_files,
    load_snapshot,
    save_evidence,
    save_snapshot,
    saved_form,
    sensitive_values,
)
from readproof.journal.verdict import Verdict
from readproof.scorer.judging.judge import Judgement, judge, judge_unread
from readproof.scorer.judging.validation import check_names, check_targets
from readproof.scorer.receipts.keys import signing_key
from readproof.scorer.receipts.statements import Digests
from readproof.scorer.reward import protocol
from readproof.scorer.reward.protocol import Baseline, Grade, ReadBaseline, RolloutRef, StoreSize
from readproof.scorer.reward.quiet import await_quiet
from readproof.scorer.reward.resets import FirstBaselines
from readproof.scorer.reward.writer import JournalWriter, sign_ledger
from readproof.scorer.stores.kinds import Readable
from readproof.scorer.stores.reader import StoreReader


class _Judged(NamedTuple):
    """A rollout whose evidence is durable, and whose `verdict` is set once that is too."""

    request: Grade
    judgement: Judgement
    evidence: Digests
    verdict: Future[Verdict]


class RewardService:
    """The handler of the orchestrator's requests, and the only holder of the signing key.

    Whatever grows with a store is done in a thread, so that a large one holds up no other verdict.
    """

    _key: Ed25519PrivateKey
    _reader: StoreReader

    def __init__(self) -> None:
        self._writers: dict[str, JournalWriter] = {}
        self._judged: dict[str, list[_Judged]] = {}
        self._firsts = FirstBaselines()
        self.channel = RpcChannel("the orchestrator", protocol.RewardRequest, self._handle)

    async def _handle(self, request: protocol.RewardRequest, send: Send) -> object:
        match request:
            case protocol.LoadKey(home, nonce, secrets):
                self._key = signing_key(Path(home))
                credential = hmac.new(self._key.private_bytes_raw(), nonce, "sha256").hexdigest()
                self._reader = StoreReader(credential, Secrets(secrets), partial(self._read_remote, credential))
                return digest_bytes(credential.encode())
            case protocol.OpenRun(run):
                self._writer(run)
            case protocol.CloseRun(run):
                self._close(run)
            case protocol.SignLedger(folder):
                sign_ledger(WorkFolder(Path(folder)), self._key)
            case protocol.CheckCases(cases, stores):
                return await run_sync(_check_cases, cases, await self._read(stores))
            case protocol.ReadStores(stores):
                return await self._reader.read(stores)
            case protocol.ReadBaseline():
                return await self._read_baseline(request)
            case protocol.AwaitQuiet(rollout, stores):
                return await await_quiet(request, _folder(rollout), partial(self._read, stores))
            case protocol.Grade(rollout):
                return self._verdict_of(rollout) or await self._judge_and_sign(*await self._read_back(request))
            case protocol.Regrade(rollout, earlier, image):
                termination = Termination(earlier.ended, earlier.said, earlier.detail)
                again = Grade(
                    rollout,
                    termination,
                    image=image,
                    steps=earlier.steps,
                    elapsed_ms=earlier.elapsed_ms,
                    confinement=earlier.confinement,
                    reset=earlier.reset,
                )
                after = await run_sync(load_snapshot, path) if (path := _folder(rollout).after).exists() else None
                return self._verdict_of(rollout) or await self._judge_and_sign(again, after)
            case protocol.RecordUnstarted(run, cases, detail):
                termination = Termination("budget", detail=detail)
                new = [case for case in cases if not self._writer(run).knows(case.case_id)]
                grades = (Grade(RolloutRef(run, case, 0), termination) for case in new)
                self._append(run, [(grade, judge_unread(grade.rollout.case.expected, termination)) for grade in grades])
        return None

    async def _read(self, stores: tuple[Readable, ...]) -> Snapshot:
        return await self._reader.read(stores, by_parts=True)

    async def _read_baseline(self, request: ReadBaseline) -> Baseline:
        try:
            began = datetime.now(UTC)
            before = replace(await self._read(request.stores), read_at=began)
        except PlatformError as error:
            if request.may_be_first:
                raise
            return Baseline(failed_reset=str(error))
        return await run_sync(self._keep_baseline, request, before)

    def _keep_baseline(self, request: ReadBaseline, before: Snapshot) -> Baseline:
        case, file = request.rollout.case, _folder(request.rollout).before
        save_snapshot(file, before)
        if request.instance and (
            found := self._firsts.difference(request.instance, case, file, before, may_be_first=request.may_be_first)
        ):
            return Baseline(failed_reset=found)
        check_targets(case, before)
        return Baseline(sensitive_values(case, before))

    async def _read_remote(self, credential: str, rollout: int) -> bytes:
        return await self.channel.ask(protocol.ReadRemoteStore(rollout, credential), bytes)

    def _verdict_of(self, rollout: RolloutRef) -> Verdict | None:
        return self._writer(rollout.run).written(rollout.case.case_id, rollout.attempt)

    async def _read_back(self, request: Grade) -> tuple[Grade, Snapshot | None]:
        """A store that cannot be read makes the rollout a platform error."""
        failure = "the baseline was not read"
        if request.stores:
            try:
                after = replace(await self._read(request.stores), read_at=datetime.now(UTC))
            except PlatformError as error:
                failure = str(error)
            else:
                await run_sync(save_snapshot, _folder(request.rollout).after, after)
                return request, after
        if request.termination.cause != "platform":
            request = replace(request, termination=Termination("platform", request.termination.said, failure))
        return request, None

    async def _judge_and_sign(self, request: Grade, after: Snapshot | None) -> Verdict:
        """Those of a run that are judged at one time, as happens while others are written, share their flushes."""
        run, verdict = request.rollout.run, Future[Verdict]()
        judgement, evidence = await run_sync(_judge, request, after, self._writer(run))
        self._judged.setdefault(run, []).append(_Judged(request, judgement, evidence, verdict))
        await anyio.lowlevel.cancel_shielded_checkpoint()
        if not verdict.done():
            self._append_together(run, self._judged.pop(run))
        return verdict.result()

    def _append_together(self, run: str, group: list[_Judged]) -> None:
        try:
            judged = [(one.request, one.judgement) for one in group]
            verdicts = self._append(run, judged, [one.evidence for one in group])
        except Exception as error:  # noqa: BLE001 - each request of the group raises it
            for one in group:
                one.verdict.set_exception(error)
        else:
            for one, verdict in zip(group, verdicts, strict=True):
                one.verdict.set_result(verdict)

    def _append(
        self, run: str, judged: list[tuple[Grade, Judgement]], evidence: list[Digests] | None = None
    ) -> list[Verdict]:
        writer = self._writer(run)
        verdicts = [writer.new_verdict(request, judgement) for request, judgement in judged]
        try:
            writer.append(verdicts, evidence)
        except OSError:
            # Its files may now disagree. Opening the run again fixes them.
            self._close(run)
            raise
        return verdicts

    def _writer(self, run: str) -> JournalWriter:
        # Opened on first use, so that a replacement reward worker needs no history.
        if run not in self._writers:
            self._writers[run] = JournalWriter(RunFolder(Path(run)), self._key)
        return self._writers[run]

    def _close(self, run: str) -> None:
        if writer := self._writers.pop(run, None):
            writer.close()


def _judge(request: Grade, after: Snapshot | None, writer: JournalWriter) -> tuple[Judgement, Digests]:
    folder, case = _folder(request.rollout), request.rollout.case
    if after is None:
        judgement = judge_unread(case.expected, request.termination)
    else:
        # From the disk, since the reward worker that read it may have been replaced.
        judgement = judge(case.expected, load_snapshot(folder.before), after, request.termination, case.sensitive)
    save_evidence(folder.case, case)
    return judgement, writer.secure_evidence(case.case_id, request.rollout.attempt, request.image)


def _check_cases(cases: list[Case], read: Snapshot) -> StoreSize:
    check_names(cases, read)
    if cases:
        check_targets(cases[0], read)
    rows, saved = sum(len(table.rows) for table in read.tables.values()), msgspec.json.encode(saved_form(read))
    return StoreSize(len(read.tables), rows, len(saved), sum(file.size for file in baseline_files(read)))


def _folder(rollout: RolloutRef) -> RolloutFolder:
    return RunFolder(Path(rollout.run)).rollout(rollout.case.case_id, rollout.attempt)


if __name__ == "__main__":
    # A thread gives way for each row that it reads, and beside a busy one would wait 5 ms each time to go on.
    sys.setswitchinterval(0.0002)
    anyio.run(RewardService().channel.serve, take_standard_input())
