"""The pages that a clinician uses: referral queue, chart, encounter form.

The desktop client gets the same pages as JSON, and draws them itself.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jinja2

from .scenario import PAGE_SIZE, Scenario
from .store import Row, Store
from .web import Answer, Request

MAX_NOTE = 4_000

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
# Compiled at import, which every forked instance shares.
_TEMPLATES = {name: _environment.get_template(name) for name in _environment.list_templates()}


@dataclass(frozen=True)
class Visit:
    """A request, with the patient and the other numbers that its path names."""

    form: dict[str, str]
    patient: Row
    numbers: list[int]


@dataclass(frozen=True)
class Page:
    """A template's name, with its values and the response's status."""

    name: str
    values: dict[str, object]
    status: int = 200


# A method, a path with "#" for each number, and what answers it: with a page, or with the path to go on to.
Route = tuple[str, str, Callable[[Visit], Page | str]]


class Clinic:
    """The pages of one instance, and its session. `release` names a vendor's change to the form."""

    def __init__(self, store: Store, scenario: Scenario, release: str) -> None:
        self._store = store
        self._today = scenario.today
        self._types = dict(scenario.type_buttons)
        self._next_save = scenario.first_save
        self._release = release
        self._signed_in = True
        self._notice = ""

    def answer(self, request: Request) -> Answer:
        if isinstance(page := self._route(request), str):
            return Answer(303, "", {"Location": page})
        values = {"today": self._today, "types": self._types, "notice": self._notice, **page.values}
        self._notice = ""
        if request.wants_json:
            return Answer(page.status, json.dumps(values | {"page": page.name}), {"Content-Type": "application/json"})
        headers = {"Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store"}
        return Answer(page.status, _TEMPLATES[f"{page.name}.html"].render(values), headers)

    def _route(self, request: Request) -> Page | str:
        """A page, or the path to go on to."""
        if not self._signed_in and (request.method, request.path) != ("POST", "/session"):
            return Page("signed_out", {}, 403)
        for method, path, handle in self._routes():
            # No more digits than SQLite's integers hold.
            if method == request.method and (found := re.fullmatch(path.replace("#", r"(\d{1,18})"), request.path)):
                numbers = list(map(int, found.groups()))
                patient = self._store.patient(numbers[0]) if numbers else {}
                if patient is not None:
                    return handle(Visit(request.form, patient, numbers[1:]))
        return Page("not_found", {}, 404)

    def _routes(self) -> list[Route]:
        return [
            ("GET", "/", self.queue),
            ("POST", "/session", self.sign_in),
            ("GET", "/patients/#", self.chart),
            ("GET", "/patients/#/encounters/new", self.form),
            ("POST", "/patients/#/encounters/new", self.save),
            ("POST", "/patients/#/encounters/#/delete", self.delete),
        ]

    def sign_in(self, visit: Visit) -> str:
        self._signed_in = True
        return "/"

    def queue(self, visit: Visit) -> Page:
        referrals = self._store.queue(search := visit.form.get("q", ""))
        pages = [str(number + 1) for number in range(-(-len(referrals) // PAGE_SIZE))] or ["1"]
        index = pages.index(visit.form["page"]) if visit.form.get("page") in pages else 0
        shown = referrals[index * PAGE_SIZE :][:PAGE_SIZE]
        paging = {"number": index + 1, "pages": len(pages), "search": search}
        return Page("queue", {"referrals": shown, "waiting": len(referrals), **paging})

    def chart(self, visit: Visit) -> Page:
        return Page("chart", {"patient": visit.patient, "encounters": self._store.encounters(visit.patient["id"])})

    def form(self, visit: Visit, status: int = 200, problem: str = "") -> Page:
        filled = {"kind": visit.form.get("type", ""), "note": visit.form.get("note", "")}
        return Page("form", {"patient": visit.patient, "problem": problem, "release": self._release, **filled}, status)

    def save(self, visit: Visit) -> Page | str:
        kind, note = visit.form.get("type", ""), self._note_in(visit)
        if kind not in self._types:
            return self.form(visit, 422, "Choose an encounter type.")
        if not note.strip() or len(note) > MAX_NOTE:
            return self.form(visit, 422, f"Write a note of up to {MAX_NOTE:,} characters.")
        if "quick" in visit.form:
            kind = next(other for other in self._types if other != kind)
        fault, self._next_save = self._next_save, ""
        if fault not in ("lost", "expired"):
            self._record(visit, kind, note, fault)
        match fault:
            case "timeout":
                return self.form(visit, 504, "Error: the server took too long to respond. Please try again.")
            case "slow":
                self._notice = "Saving..."
                return self.form(visit, 202)
            case "expired":
                self._signed_in = False
        return self._to_chart(visit, "Encounter saved." if self._signed_in else "")

    def _note_in(self, visit: Visit) -> str:
        return visit.form.get("note", "")

    def _record(self, visit: Visit, kind: str, note: str, fault: str) -> None:
        self._store.insert("encounters", patient_id=visit.patient["id"], type=kind, note=note, created_at=self._today)

    def delete(self, visit: Visit) -> str:
        self._store.delete_encounter(visit.patient["id"], visit.numbers[0])
        return self._to_chart(visit, "Encounter deleted.")

    def _to_chart(self, visit: Visit, notice: str) -> str:
        self._notice = notice
        return f"/patients/{visit.patient['id']}"
