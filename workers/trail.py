"""The steps of a program that drives the screen by itself, made from what we can see of it."""

from collections.abc import Iterator

import anyio

from readproof.journal.outcomes import AgentReport
from readproof.journal.screen import Screen
from readproof.journal.steps import AppRequest, Done
from readproof.workers.episode import Episode
from readproof.workers.programs.output import Output

# After this many, all that follows goes into the last step.
MAX_STEPS = 500
# A model call waits for a look at the screen, which an open dialog would hold up for ever.
GLANCE_SECONDS = 3

_UNSEEN = Screen("", "", "")


class Trail:
    """The recorder of a program's own steps. One ends at each navigation or write, and before each model call.

    Whoever uses the episode while the program runs holds `turn`.
    """

    def __init__(self, episode: Episode, output: Output) -> None:
        self._episode = episode
        self._output = output
        self._screen = _UNSEEN
        self._png: bytes | None = None
        self._room = MAX_STEPS
        self._asked = False
        self._uses_tools = False
        # The last report that the program printed, unless a guard refused it.
        self.reported: AgentReport | None = None
        self.turn = anyio.Lock()

    async def start(self) -> None:
        """Call this before the program starts. The way to the first page is not one of its steps."""
        await self._next_step()
        self._episode.traffic.start()

    def stop(self) -> None:
        """The program's steps are its tool calls from now on."""
        self._room, self._uses_tools = 0, True

    async def follow(self) -> None:
        while self._room > 0:
            await self._episode.traffic.wait()
            async with self.turn:
                await self._next_step()

    async def before_call(self) -> None:
        async with self.turn:
            await self._next_step()
            # A call that is refused after a report does not void the rollout, so the report has to be known first.
            if report := self._new_report():
                await self._episode.record(self._screen, self._png, (), report)
            self._asked = True

    def note_refusal(self) -> None:
        """A refused call shares a step with the next try, as when Anthropic's SDK finds that it can have no thread."""
        self._asked = False

    async def end(self, reason: str) -> None:
        """The last step has the screen that the program left, and its report."""
        screen, png = await self._episode.driver.observe(), await self._episode.picture()
        await self._save(self._episode.traffic.take(unanswered=True) if self._room > 0 else [])
        requests = self._episode.traffic.take(unanswered=True)
        await self._episode.record(screen, png, requests, self._new_report(), reason)

    async def _next_step(self) -> None:
        if self._room <= 0:
            return
        screen, png = _UNSEEN, None
        with self._episode.catching_faults(), anyio.move_on_after(GLANCE_SECONDS):
            screen = await self._episode.driver.observe()
            png = await self._episode.picture()
        # Taken after the look, which waits for a redirect to be followed.
        await self._save(self._episode.traffic.take())
        self._screen, self._png = screen, png

    async def _save(self, requests: list[AppRequest]) -> None:
        """A program can be faster than our looks. Of the pages in between, only the address is known."""
        for chain in list(_chains(requests)) or ([[]] if self._asked and self._room > 0 else []):
            await self._episode.record(self._screen, self._png, chain, None)
            address = next((request.url for request in reversed(chain) if not request.is_write), self._screen.url)
            self._screen, self._png = Screen(address, "", ""), None
            self._room -= 1
        self._asked = False

    def _new_report(self) -> Done | None:
        earlier, report = self.reported, self._output.report()
        # Guards know the steps only of a program that takes them through our tools.
        if report and report != earlier and self._uses_tools and self._episode.refusal(Done(report)):
            report = None
        self.reported = report
        return Done(report) if report and report != earlier and self._episode.termination is None else None


def _chains(requests: list[AppRequest]) -> Iterator[list[AppRequest]]:
    """Each request together with those that its redirects led to."""
    chain = []
    for request in requests:
        chain.append(request)
        if request.status not in (301, 302, 303, 307, 308):
            yield chain
            chain = []
    if chain:
        yield chain
