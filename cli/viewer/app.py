"""The viewer's routes. Each only reads."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from readproof.cli.text.failures import rerun_command
from readproof.cli.text.search import method_line
from readproof.cli.viewer import cases, history, search
from readproof.cli.viewer.pages import STATIC, render
from readproof.cli.viewer.receipts import ReceiptChecker
from readproof.cli.viewer.runs import JournalIndex, NotFound, RunCard, find_run, full_run, read_card
from readproof.common.errors import InputError, describe
from readproof.journal.folder import RolloutFolder
from readproof.journal.lock import is_being_written
from readproof.journal.reader import FullRow, Run
from readproof.scorer.analysis.compare import compare
from readproof.scorer.analysis.stats import JUDGED, paired
from readproof.scorer.analysis.summary import summarise
from readproof.scorer.receipts.chain import receipts_of

PAGE_SIZE = 50
_Values = dict[str, Any]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Viewer:
    """The handlers of the viewer's routes, over one journal folder."""

    def __init__(self, runs: Path, key: Path | None) -> None:
        self._index = JournalIndex(runs)
        self._checker = ReceiptChecker(self._index, key)

    def history(self, request: Request) -> Response:
        found = history.read_history(self._index)
        names = [card.label.name for group in found.groups.values() for card in group.runs if not card.live]
        states = self._checker.states([self._index.root / name for name in names])
        return self._page("history", history=found, receipts={path.name: s for path, s in states.items()}, live=True)

    def run(self, request: Request) -> Response:
        card, run = self._open(request)
        asked, rows = dict(request.query_params), run.cases.values()
        others = history.other_runs(self._index, card.label)
        earlier = history.earlier_run(others, card.label)
        values = {
            "summary": summarise(rows),
            "legend": cases.legend(rows),
            "grid": cases.grid(run, asked.get("columns", ""), asked.get("task", "")),
            "page": cases.page_of(cases.worst_first(cases.matching(rows, asked)), asked.get("page", ""), PAGE_SIZE),
            **self._comparison(run, asked.get("base") or (earlier.name if earlier else "")),
        }
        # Last, since its thread would slow the rest.
        receipts = self._checker.receipts(run.folder.path, live=card.live)
        live = card.live or "checking" in (receipts.state, values.get("base_receipts"))
        return self._page("run", card=card, asked=asked, others=others, receipts=receipts, live=live, **values)

    def _comparison(self, run: Run[FullRow], name: str) -> _Values:
        values: _Values = {"base": name, "comparison": None, "change": None, "base_problem": "", "base_receipts": ""}
        try:
            base = full_run(find_run(self._index, name)) if name else None
        except (InputError, OSError) as error:
            return values | {"base_problem": describe(error)}
        if base is not None:
            pairs = ((old.status, new.status) for key, new in run.cases.items() if (old := base.cases.get(key)))
            answers = [(old == "PASS", new == "PASS") for old, new in pairs if old in JUDGED and new in JUDGED]
            values["comparison"] = compare(base, run, allow_drift=True)
            values["change"] = paired(answers, 0.95) if answers else None
            path = base.folder.path
            if not is_being_written(path):
                values["base_receipts"] = self._checker.states([path])[path]
            values["base_checks"] = {check.name: check for check in summarise(base.cases.values()).checks}
        return values

    def rollout(self, request: Request) -> Response:
        card, run = self._open(request)
        row, attempts = _attempt(run, request.query_params)
        signed = (r for r in receipts_of(run.folder) if (r.case_id, r.attempt) == (row.case_id, row.attempt))
        values = {
            "counts": row is run.cases[row.case_id],
            "trace": cases.read_trace(folder := self._evidence(run, row)),
            "log": cases.read_log_end(folder),
            "receipt": next(signed, None) if run.ours else None,
            "rerun": rerun_command(run, row, card.header),
        }
        receipts = self._checker.receipts(run.folder.path, live=card.live)
        live = receipts.state == "checking"
        return self._page("rollout", card=card, row=row, attempts=attempts, receipts=receipts, live=live, **values)

    def picture(self, request: Request) -> Response:
        run, step = self._open(request)[1], request.query_params.get("step", "")
        folder = self._evidence(run, _attempt(run, request.query_params)[0])
        path = folder and folder.screenshot(int(step) if step.isdecimal() and len(step) < 10 else None)
        if not path or not path.is_file():
            raise NotFound("There is no such screenshot.")
        return Response(path.read_bytes(), headers=_HEADERS, media_type="image/png")

    def log(self, request: Request) -> Response:
        run = self._open(request)[1]
        folder = self._evidence(run, _attempt(run, request.query_params)[0])
        if not folder or not folder.log.is_file():
            raise NotFound("That rollout has no log.")
        return Response(folder.log.read_bytes(), headers=_HEADERS, media_type="text/plain")

    def search(self, request: Request) -> Response:
        card = search.read_search_card(self._index, request.path_params["name"])
        return self._page(
            "search",
            card=card,
            method=method_line(card.setup.settings),
            diffs=search.read_diffs(self._index, card),
            points=search.read_points(self._index, card),
            generations=search.generations(card.summary.candidates if card.summary else []),
            live=card.live,
        )

    def problem(self, request: Request, error: Exception) -> Response:
        if isinstance(error, NotFound) or not isinstance(error, InputError | OSError):
            cause = str(error) if isinstance(error, NotFound) else "There is no such page."
            return self._page("problem", 404, cause=cause, name=None)
        return self._page("problem", 422, cause=describe(error), name=request.path_params.get("name"))

    def _open(self, request: Request) -> tuple[RunCard, Run[FullRow]]:
        path = find_run(self._index, name := request.path_params["name"])
        return read_card(name, path), full_run(path)

    def _evidence(self, run: Run[FullRow], row: FullRow) -> RolloutFolder | None:
        if folder := cases.rollout_folder(run, row):
            self._index.confine([folder.path])
            self._index.confine(folder.path.iterdir())
        return folder

    def _page(self, template: str, status: int = 200, /, **values: object) -> Response:
        return Response(render(template, runs=self._index.root, **values), status, _HEADERS, "text/html")


def _attempt(run: Run[FullRow], asked: Mapping[str, str]) -> tuple[FullRow, list[FullRow]]:
    """The one that was asked for, by default the one that counts, and all of its case's."""
    if (latest := run.cases.get(case_id := asked.get("case", ""))) is None:
        raise NotFound(f"Run {run.folder.path.name} has no verdict for a case {case_id!r}.")
    attempts = [*(row for row in run.earlier if row.case_id == case_id), latest]
    return next((row for row in attempts if str(row.attempt) == asked.get("attempt")), latest), attempts


def viewer_app(runs: Path, key: Path | None) -> Starlette:
    viewer = Viewer(runs, key)
    return Starlette(
        routes=[
            Route("/", viewer.history),
            Route("/runs/{name:path}", viewer.run),
            Route("/rollouts/{name:path}", viewer.rollout),
            Route("/pictures/{name:path}", viewer.picture),
            Route("/logs/{name:path}", viewer.log),
            Route("/searches/{name}", viewer.search),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        # Any site can point a name of its own at 127.0.0.1, and could then read these pages.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False)],
        exception_handlers=dict.fromkeys((404, InputError, OSError), viewer.problem),
    )
