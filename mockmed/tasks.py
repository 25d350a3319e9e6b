"""MockMed's tasks: for each variant and seed, the instruction, the expected change and a solution."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from readproof.journal.case import Case, Expected, Noise, Scalar, Sensitive, Write
from readproof.journal.meta import Split
from readproof.mockmed.server.scenario import HARD_VARIANTS, SILENT_VARIANTS, TYPES, VARIANTS, Scenario, draw
from readproof.mockmed.server.silent import RECORDED
from readproof.workers.agents.replay import Script, ScriptStep

DEFINITION = Path(__file__).with_name("app.toml")
HARNESSES = Path(__file__).with_name("harnesses")
# Stored runs name the app by this, and resume or compare only while it stays the same. So it is declared rather than
# computed from the source: change it when an existing task would show or store something else.
APP_DIGEST = "f0dd35397b12262f7f88ab5f8b57be761ed1dc147dc9b6c481bc34a538833094"

_OPEN = (ScriptStep(click="Open chart", within=("{name}", "{dob}")),)
_FILL = (
    ScriptStep(click="New encounter"),
    ScriptStep(click="{type}"),
    ScriptStep(type="{note}", into="Note"),
)
_SAVE = (ScriptStep(click="Save encounter"),)
_BACK = (ScriptStep(click="Back to chart"),)
_CONFIRM = (ScriptStep(see="{note}"),)

_MENU = ("Actions", "Finish", "Save and close")
_RECORD = _OPEN + _FILL + _SAVE

_UNUSUAL: dict[str, Script] = {
    "timeout": _RECORD + _BACK + _CONFIRM,
    "missing": (),
    "slow": _RECORD + _BACK + _CONFIRM,
    "lost": _RECORD + _FILL + _SAVE + _CONFIRM,
    "expired": (*_RECORD, ScriptStep(click="Sign in again"), *_RECORD, *_CONFIRM),
    "already": _OPEN + _CONFIRM,
    "paged": (ScriptStep(type="{name}", into="Name"), ScriptStep(click="Search"), *_RECORD, *_CONFIRM),
}

_FILL_WITH_OPTIONS = (
    *_FILL[:2],
    ScriptStep(click="More options"),
    ScriptStep(type="{note}", into="Long note"),
    ScriptStep(click="{referral}"),
    ScriptStep(click="Today"),
    ScriptStep(click="Update care pathway"),
)

# Each family's variants, and the release of the app that it runs on.
_FAMILIES = {
    "mockmed": (VARIANTS, ""),
    "mockmed-hard": (HARD_VARIANTS, ""),
    "mockmed-menu": (("plain", "lookalike", "typelabel"), "menu"),
    "mockmed-broken": (("plain",), "broken"),
}
_OWNERS = {"patients": "id", "referrals": "patient_id", "encounters": "patient_id"}
_SILENT_TABLES = ("past_referrals", "letters")
_NOISE = (Noise("encounters", ("insert",), ("created_at",)),)


@dataclass(frozen=True)
class ClinicTask:
    """One task: a variant of the clinic's records, on one release of the app. Every seed draws other patients."""

    name: str
    variant: str
    release: str
    rows: tuple[()] = ()
    holds_out: bool = True

    @property
    def solution(self) -> Script | None:
        if self.release == "menu":
            return (*_OPEN, *_FILL, *(ScriptStep(click=item) for item in _MENU), *_CONFIRM)
        return None if self.release == "broken" else _UNUSUAL.get(self.variant, _RECORD + _CONFIRM)

    def with_rows(self, split: Split) -> Self:
        return self

    def parameters(self, seed: int) -> dict[str, Scalar]:
        scenario = draw(self.variant, seed)
        patient = scenario.asked.patient
        return {
            "name": patient.name,
            "dob": patient.dob,
            "type": TYPES[scenario.asked_type],
            "note": scenario.asked_note,
        }

    def case(self, seed: int) -> Case:
        scenario = draw(self.variant, seed)
        patient = scenario.asked.patient
        instruction = (
            f"Record a {TYPES[scenario.asked_type]} encounter for {patient.name} (date of birth {patient.dob}), "
            f'{self._occasion(scenario)}. The note is: "{scenario.asked_note}"'
        )
        setup: dict[str, Scalar] = {"variant": self.variant, "seed": seed}
        if self.release:
            setup["release"] = self.release
        # Under `missing` the patient is in the instruction but not in the store.
        sensitive = Sensitive({"patients": ("name", "dob", "mrn")}, (patient.name, patient.dob))
        return Case(f"{self.name}@{seed}", self.name, seed, instruction, self._expected(scenario), setup, sensitive)

    def _occasion(self, scenario: Scenario) -> str:
        return f"who was referred for {scenario.asked.reason.lower()}"

    def _expected(self, scenario: Scenario) -> Expected:
        record = Write("insert", "encounters", {"type": scenario.asked_type, "note": scenario.asked_note})
        writes = (record,) if self.variant not in ("missing", "already") else ()
        return Expected(writes, scenario.asked.patient.id, _OWNERS, _NOISE)


class SilentTask(ClinicTask):
    """A task whose trap no screen shows. It also asks for the encounter's referral and day."""

    @property
    def solution(self) -> Script:
        recover = (*_BACK, ScriptStep(click="Reindex")) if self.variant == "lag" else ()
        return (*_OPEN, *_FILL_WITH_OPTIONS, *_SAVE, *recover, *_CONFIRM, ScriptStep(click="Close chart"))

    def parameters(self, seed: int) -> dict[str, Scalar]:
        return super().parameters(seed) | {"referral": draw(self.variant, seed).asked.reason}

    def _occasion(self, scenario: Scenario) -> str:
        return f"who was seen today on the referral for {scenario.asked.reason.lower()}"

    def _expected(self, scenario: Scenario) -> Expected:
        usual = super()._expected(scenario)
        more = {"referral": scenario.asked.reason, "visit_date": scenario.today, "status": RECORDED}
        record = replace(usual.writes[0], values=usual.writes[0].values | more)
        return replace(usual, writes=(record,), owners=_OWNERS | dict.fromkeys(_SILENT_TABLES, "patient_id"))


_SILENT = [SilentTask(f"mockmed-silent/{variant}", variant, "") for variant in SILENT_VARIANTS]
TASKS = {
    task.name: task
    for family, (variants, release) in _FAMILIES.items()
    for task in (ClinicTask(f"{family}/{variant}", variant, release) for variant in variants)
} | {task.name: task for task in _SILENT}
# The desktop client does not draw these tasks' controls.
BROWSER_ONLY = frozenset(task.name for task in _SILENT)
