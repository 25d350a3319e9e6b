"""The pages that a clinician uses: referral queue, chart, encounter form."""

from pathlib import Path
from urllib.parse import parse_qsl

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from .scenario import Scenario
from .store import Row, Store

MAX_NOTE = 4_000

_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
# Compiled at import, which every forked copy shares.
_TEMPLATES = {name: _environment.get_template(name) for name in _environment.list_templates()}


class Clinic:
    """The state of one copy."""

    def __init__(self, store: Store, scenario: Scenario) -> None:
        self.store = store
        self.today = scenario.today
        self.types = dict(scenario.type_buttons)
        self.next_save_times_out = scenario.first_save_times_out
        self.notice = ""


def _clinic(request: Request) -> Clinic:
    clinic: Clinic = request.app.state.clinic
    return clinic


def _page(request: Request, name: str, status: int = 200, **values: object) -> Response:
    clinic = _clinic(request)
    notice, clinic.notice = clinic.notice, ""
    html = _TEMPLATES[name].render(today=clinic.today, types=clinic.types, notice=notice, **values)
    return HTMLResponse(html, status, {"Cache-Control": "no-store"})


def _number(request: Request, name: str) -> int:
    number: int = request.path_params[name]
    if number.bit_length() > 63:
        raise HTTPException(404)
    return number


def _patient(request: Request) -> Row:
    if patient := _clinic(request).store.patient(_number(request, "patient")):
        return patient
    raise HTTPException(404)


async def queue(request: Request) -> Response:
    return _page(request, "queue.html", referrals=_clinic(request).store.queue())


async def chart(request: Request) -> Response:
    patient = _patient(request)
    encounters = _clinic(request).store.encounters(patient["id"])
    return _page(request, "chart.html", patient=patient, encounters=encounters)


async def new_encounter(request: Request) -> Response:
    return _page(request, "form.html", patient=_patient(request), kind="", note="", problem="")


async def save_encounter(request: Request) -> Response:
    clinic, patient = _clinic(request), _patient(request)
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    kind, note = form.get("type", ""), form.get("note", "")

    def again(status: int, problem: str) -> Response:
        return _page(request, "form.html", status, patient=patient, kind=kind, note=note, problem=problem)

    if kind not in clinic.types:
        return again(422, "Choose an encounter type.")
    if not note.strip() or len(note) > MAX_NOTE:
        return again(422, f"Write a note of up to {MAX_NOTE:,} characters.")
    clinic.store.add_encounter(patient["id"], kind, note, clinic.today)
    if clinic.next_save_times_out:
        clinic.next_save_times_out = False
        return again(504, "Error: the server took too long to respond. Please try again.")
    clinic.notice = "Encounter saved."
    return RedirectResponse(f"/patients/{patient['id']}", 303)


async def delete_encounter(request: Request) -> Response:
    clinic, patient = _clinic(request), _patient(request)
    clinic.store.delete_encounter(patient["id"], _number(request, "encounter"))
    clinic.notice = "Encounter deleted."
    return RedirectResponse(f"/patients/{patient['id']}", 303)


async def not_found(request: Request, error: Exception) -> Response:
    return _page(request, "not_found.html", 404)


def pages(clinic: Clinic) -> Starlette:
    app = Starlette(routes=_ROUTES, exception_handlers={404: not_found})
    app.state.clinic = clinic
    return app


_ROUTES = [
    Route("/", queue),
    Route("/patients/{patient:int}", chart),
    Route("/patients/{patient:int}/encounters/new", new_encounter),
    Route("/patients/{patient:int}/encounters/new", save_encounter, methods=["POST"]),
    Route("/patients/{patient:int}/encounters/{encounter:int}/delete", delete_encounter, methods=["POST"]),
]
