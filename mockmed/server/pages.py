"""The pages that a clinician uses: referral queue, chart, encounter form."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jinja2

from .scenario import Scenario
from .store import Row, Store
from .web import Answer, Request

MAX_NOTE = 4_000

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
# Compiled at import, which every forked copy shares.
_TEMPLATES = {name: _environment.get_template(name) for name in _environment.list_templates()}


@dataclass(frozen=True)
class _Visit:
    """A request, with the patient and the other numbers that its path names."""

    form: dict[str, str]
    patient: Row
    numbers: list[int]


class Clinic:
    """The state of one copy."""

    def __init__(self, store: Store, scenario: Scenario) -> None:
        self._store = store
        self._today = scenario.today
        self._types = dict(scenario.type_buttons)
        self._next_save_times_out = scenario.first_save_times_out
        self._notice = ""

    def answer(self, request: Request) -> Answer:
        for method, path, page in _ROUTES:
            if method == request.method and (found := path.fullmatch(request.path)):
                numbers = list(map(int, found.groups()))
                patient = self._store.patient(numbers[0]) if numbers else {}
                if patient is not None:
                    return page(self, _Visit(request.form, patient, numbers[1:]))
        return self._page("not_found.html", 404)

    def queue(self, visit: _Visit) -> Answer:
        return self._page("queue.html", referrals=self._store.queue())

    def chart(self, visit: _Visit) -> Answer:
        return self._page("chart.html", patient=visit.patient, encounters=self._store.encounters(visit.patient["id"]))

    def form(self, visit: _Visit, status: int = 200, problem: str = "") -> Answer:
        kind, note = visit.form.get("type", ""), visit.form.get("note", "")
        return self._page("form.html", status, patient=visit.patient, kind=kind, note=note, problem=problem)

    def save(self, visit: _Visit) -> Answer:
        kind, note = visit.form.get("type", ""), visit.form.get("note", "")
        if kind not in self._types:
            return self.form(visit, 422, "Choose an encounter type.")
        if not note.strip() or len(note) > MAX_NOTE:
            return self.form(visit, 422, f"Write a note of up to {MAX_NOTE:,} characters.")
        self._store.add_encounter(visit.patient["id"], kind, note, self._today)
        if self._next_save_times_out:
            self._next_save_times_out = False
            return self.form(visit, 504, "Error: the server took too long to respond. Please try again.")
        return self._to_chart(visit, "Encounter saved.")

    def delete(self, visit: _Visit) -> Answer:
        self._store.delete_encounter(visit.patient["id"], visit.numbers[0])
        return self._to_chart(visit, "Encounter deleted.")

    def _to_chart(self, visit: _Visit, notice: str) -> Answer:
        self._notice = notice
        return Answer(303, "", {"Location": f"/patients/{visit.patient['id']}"})

    def _page(self, name: str, status: int = 200, **values: object) -> Answer:
        notice, self._notice = self._notice, ""
        html = _TEMPLATES[name].render(today=self._today, types=self._types, notice=notice, **values)
        return Answer(status, html, {"Content-Type": "text/html; charset=utf-8", "Cache-Control": "no-store"})


_ROUTES: list[tuple[str, re.Pattern[str], Callable[[Clinic, _Visit], Answer]]] = [
    # No more digits than SQLite's integers hold.
    (method, re.compile(path.replace("#", r"(\d{1,18})")), page)
    for method, path, page in (
        ("GET", "/", Clinic.queue),
        ("GET", "/patients/#", Clinic.chart),
        ("GET", "/patients/#/encounters/new", Clinic.form),
        ("POST", "/patients/#/encounters/new", Clinic.save),
        ("POST", "/patients/#/encounters/#/delete", Clinic.delete),
    )
]
