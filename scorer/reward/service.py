"""The reward worker's answers to the orchestrator's requests."""

import hmac
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from readproof.common.errors import PlatformError
from readproof.common.rpc import Channel
from readproof.common.secrets import Secrets
from readproof.journal.folder import RolloutFolder, RunFolder
from readproof.journal.outcomes import REWARDS, Termination
from readproof.journal.snapshot import load_snapshot, save_evidence, sensitive_values
from readproof.journal.verdict import Verdict, derive_status
from readproof.scorer.judging.judge import Judgement, judge, judge_unread
from readproof.scorer.judging.validation import check_names, check_targets
from readproof.scorer.receipts.keys import signing_key
from readproof.scorer.reward import protocol
from readproof.scorer.reward.protocol import RolloutRef
from readproof.scorer.reward.writer import JournalWriter
from readproof.scorer.stores.kinds import Readable
from readproof.scorer.stores.reader import StoreReader


class RewardService:
    _key: Ed25519PrivateKey
    _reader: StoreReader

    def __init__(self) -> None:
        self._writers: dict[str, JournalWriter] = {}
        self.channel = Channel.to_parent(protocol.Request, self._handle)

    async def _handle(self, request: protocol.Request) -> object:
        match request:
            case protocol.Start(home, nonce, secrets):
                self._key = signing_key(Path(home))
                credential = hmac.new(self._key.private_bytes_raw(), nonce, "sha256").hexdigest()
                self._reader = StoreReader(credential, Secrets(secrets), self._fetch)
                return protocol.Started(self._reader.credential_digest)
            case protocol.OpenRun(run):
                self._writer(run)
            case protocol.CloseRun(run):
                self._close(run)
            case protocol.Inspect(cases, stores):
                check_names(cases, read := await self._reader.read(stores))
                check_targets(cases[0], read)
            case protocol.Regrade():
                return self._regrade(request)
            case protocol.Register(episode, stores):
                before = await self._reader.read(stores)
                save_evidence(_folder(episode).before, before)
                check_targets(episode.case, before)
                return sensitive_values(episode.case, before)
            case protocol.Block():
                self._block(request)
            case protocol.Conclude():
                return await self._conclude(request)
        return None

    async def _fetch(self, job: int, credential: str) -> bytes:
        return await self.channel.ask(protocol.Fetch(job, credential), bytes)

    async def _conclude(self, request: protocol.Conclude) -> Verdict:
        episode, case = request.episode, request.episode.case
        if verdict := self._writer(episode.run).written(case.case_id, episode.attempt):
            return verdict
        judgement, ending = await self._read_back(episode, request.stores, request.ending)
        save_evidence(_folder(episode).case, case)
        return self._append(episode.run, [(request, judgement, ending)])[0]

    def _regrade(self, request: protocol.Regrade) -> Verdict:
        episode, earlier = request.episode, request.earlier
        if verdict := self._writer(episode.run).written(earlier.case_id, episode.attempt):
            return verdict
        folder, expected = _folder(episode), episode.case.expected
        ending = Termination(earlier.ended, earlier.said, earlier.detail)
        if folder.after.exists():
            judgement = judge(expected, load_snapshot(folder.before), load_snapshot(folder.after), ending)
        else:
            judgement = judge_unread(expected, ending)
        save_evidence(folder.case, episode.case)
        concluded = protocol.Conclude(episode, (), ending, earlier.steps, earlier.elapsed_ms, 0.0)
        return self._append(episode.run, [(concluded, judgement, ending)])[0]

    def _block(self, request: protocol.Block) -> None:
        writer, ending = self._writer(request.run), Termination("budget", detail=request.detail)
        self._append(
            request.run,
            [
                (
                    protocol.Conclude(RolloutRef(request.run, case, 0), (), ending, 0, 0, 0.0),
                    judge_unread(case.expected, ending),
                    ending,
                )
                for case in request.cases
                if not writer.knows(case.case_id)
            ],
        )

    def _append(self, run: str, concluded: list[tuple[protocol.Conclude, Judgement, Termination]]) -> list[Verdict]:
        writer = self._writer(run)
        verdicts = [_verdict(*parts, writer.timestamp()) for parts in concluded]
        try:
            writer.append(verdicts, concluded[0][0].episode.image if concluded else None)
        except OSError:
            # Its files may now disagree. Opening the run again mends them.
            self._close(run)
            raise
        return verdicts

    async def _read_back(
        self, episode: RolloutRef, stores: tuple[Readable, ...], ending: Termination
    ) -> tuple[Judgement, Termination]:
        expected = episode.case.expected
        failure = "the baseline was not read"
        if stores:
            try:
                after = await self._reader.read(stores)
            except PlatformError as error:
                failure = str(error)
            else:
                save_evidence(_folder(episode).after, after)
                # From the disk, since the reward worker that read it may have been replaced.
                before = load_snapshot(_folder(episode).before)
                return judge(expected, before, after, ending), ending
        if ending.cause != "platform":
            ending = Termination("platform", ending.said, failure)
        return judge_unread(expected, ending), ending

    def _writer(self, run: str) -> JournalWriter:
        # Opened on first use, so that a replacement reward worker needs no history.
        if run not in self._writers:
            self._writers[run] = JournalWriter(RunFolder(Path(run)), self._key)
        return self._writers[run]

    def _close(self, run: str) -> None:
        if writer := self._writers.pop(run, None):
            writer.close()


def _verdict(request: protocol.Conclude, judgement: Judgement, ending: Termination, recorded_at: str) -> Verdict:
    case = request.episode.case
    return Verdict(
        case_id=case.case_id,
        task=case.task,
        seed=case.seed,
        attempt=request.episode.attempt,
        status=derive_status((check.status for check in judgement.checks), error=judgement.error is not None),
        outcome=judgement.outcome,
        reward=REWARDS[judgement.outcome],
        checks=judgement.checks,
        expected=judgement.expected,
        found=judgement.found,
        declare=judgement.declare,
        said=ending.said,
        ended=ending.cause,
        detail=ending.detail,
        error=judgement.error,
        steps=request.steps,
        group=case.task,
        cost_usd=request.cost_usd,
        elapsed_ms=request.elapsed_ms,
        recorded_at=recorded_at,
    )


def _folder(episode: RolloutRef) -> RolloutFolder:
    return RunFolder(Path(episode.run)).rollout(episode.case.case_id, episode.attempt)
