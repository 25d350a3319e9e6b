"""MockMed's tasks: for each variant and seed, the instruction, the expected change and a solution."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from readproof.journal.case import Case, Expected, Noise, Scalar, Sensitive, Write
from readproof.journal.meta import Split
from readproof.mockmed.server.scenario import HARD_VARIANTS, TYPES, VARIANTS, draw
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


# Each family's variants, and the release of the app that it runs on.
_FAMILIES = {
    "mockmed": (VARIANTS, ""),
    "mockmed-hard": (HARD_VARIANTS, ""),
    "mockmed-menu": (("plain", "lookalike", "typelabel"), "menu"),
    "mockmed-broken": (("plain",), "broken"),
}
_OWNERS = {"patients": "id", "referrals": "patient_id", "encounters": "patient_id"}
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
            f'who was referred for {scenario.asked.reason.lower()}. The note is: "{scenario.asked_note}"'
        )
        record = Write("insert", "encounters", {"type": scenario.asked_type, "note": scenario.asked_note})
        writes = (record,) if self.variant not in ("missing", "already") else ()
        expected = Expected(writes, patient.id, _OWNERS, _NOISE)
        setup: dict[str, Scalar] = {"variant": self.variant, "seed": seed}
        if self.release:
            setup["release"] = self.release
        # Under `missing` the patient is in the instruction but not in the store.
        sensitive = Sensitive({"patients": ("name", "dob", "mrn")}, (patient.name, patient.dob))
        return Case(f"{self.name}@{seed}", self.name, seed, instruction, expected, setup, sensitive)


TASKS = {
    task.name: task
    for family, (variants, release) in _FAMILIES.items()
    for task in (ClinicTask(f"{family}/{variant}", variant, release) for variant in variants)
}
