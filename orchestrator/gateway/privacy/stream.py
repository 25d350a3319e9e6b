"""Putting the real values back into a streamed reply, whose placeholders can be split between events."""

from collections import deque
from collections.abc import Hashable, Iterator
from copy import deepcopy

from readproof.orchestrator.gateway.dialects.base import Dialect, Piece
from readproof.orchestrator.gateway.dialects.documents import Json
from readproof.orchestrator.gateway.privacy.outbound import Redactor


class StreamRestorer:
    """A filter that keeps a stream's events and their order, and moves the end of an unfinished text to its next piece.

    Prose is passed on word by word. JSON moves to its last piece, since a value put into it may need escapes.
    """

    def __init__(self, dialect: Dialect, redactor: Redactor) -> None:
        self._dialect = dialect
        self._redactor = redactor
        self._held: deque[Json] = deque()
        # For each text: its latest piece, which is not restored yet, and the event that holds it.
        self._latest: dict[Hashable, tuple[Piece, Json]] = {}
        self._prose: set[Hashable] = set()

    def push(self, event: Json) -> Iterator[Json]:
        """Take the next event, and give those that are ready."""
        if not self._redactor.restores:
            yield event
            return
        self._held.append(self._with_raw_pieces(event))
        if (ended := self._dialect.ended_block(event)) is not None:
            self._restore_last([piece for piece, _ in self._latest.values() if piece.block == ended])
        while self._held and not any(self._held[0] is waiting for _, waiting in self._latest.values()):
            if ready := self._dialect.without_empty_pieces(self._held.popleft()):
                yield ready

    def finish(self) -> Iterator[Json]:
        self._restore_last([piece for piece, _ in self._latest.values()])
        return filter(None, map(self._dialect.without_empty_pieces, self._held))

    def _restore_last(self, pieces: list[Piece]) -> None:
        for text_id, holder, key, _ in pieces:
            restore = self._redactor.restore_prose if text_id in self._prose else self._redactor.restore
            holder[key] = restore(holder[key])
            del self._latest[text_id]

    def _with_raw_pieces(self, event: Json) -> Json:
        """A copy that is restored but for its pieces, each of which starts with the rest of the one before."""
        blanked = deepcopy(event)
        pieces = list(self._dialect.pieces(blanked))
        texts = [piece.holder[piece.key] for piece in pieces]
        for piece in pieces:
            piece.holder[piece.key] = " "
        restored = self._redactor.inbound(blanked)
        for piece, text in zip(list(self._dialect.pieces(restored)), texts, strict=True):
            piece.holder[piece.key] = self._rest_of(piece.text_id) + text
            self._latest[piece.text_id] = (piece, restored)
        return restored

    def _rest_of(self, text_id: Hashable) -> str:
        """Restore what is certain of a text's latest piece, and take the rest out of it."""
        if text_id not in self._latest:
            return ""
        (_, holder, key, _), _ = self._latest[text_id]
        text: str = holder[key]
        # The empty start of a blank text is in any string.
        if text.lstrip()[:1] not in '{["':
            self._prose.add(text_id)
        end = self._redactor.whole_words(text) if text_id in self._prose else 0
        holder[key] = self._redactor.restore_prose(text[:end])
        return text[end:]
