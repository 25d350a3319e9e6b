"""A script that is known to do each of MockMed's tasks."""

from pathlib import Path

from readproof.common.digests import digest_value
from readproof.journal.case import Case, Expected, Noise, Scalar, Sensitive, Write
from readproof.journal.harness import Harness
from readproof.journal.meta import Split
from readproof.mockmed.proposer import rules_for
from readproof.mockmed.server.scenario import HARD_VARIANTS, TYPES, VARIANTS, draw
from readproof.workers.agents.replay import Script, ScriptStep
from readproof.workers.sandbox.app import ForkedApp

_OPEN = (ScriptStep(click="Open chart", within=("{name}", "{dob}")),)
_FILL = (
    ScriptStep(click="New encounter"),
    ScriptStep(click="{type}"),
    ScriptStep(type="{note}", into="Note"),
)
_SAVE = (ScriptStep(click="Save encounter"),)
_BACK = (ScriptStep(click="Back to chart"),)
_CONFIRM = (ScriptStep(see="{note}"),)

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


def solution(variant: str, release: str) -> Script | None:
    if release == "menu":
        return (
            *_OPEN,
            *_FILL,
            *(ScriptStep(click=item) for item in ("Actions", "Finish", "Save and close")),
            *_CONFIRM,
        )
    return None if release == "broken" else _UNUSUAL.get(variant, _RECORD + _CONFIRM)


HARNESSES = Path(__file__).with_name("harnesses")

# Each family's variants, and the release of the app that it meets.
_FAMILIES = {
    "mockmed": (VARIANTS, ""),
    "mockmed-hard": (HARD_VARIANTS, ""),
    "mockmed-menu": (("plain", "lookalike", "typelabel"), "menu"),
    "mockmed-broken": (("plain",), "broken"),
}
_OWNERS = {"patients": "id", "referrals": "patient_id", "encounters": "patient_id"}
_NOISE = (Noise("encounters", ("insert",), ("created_at",)),)


class MockMed:
    has_rows = False
    scripted_rules = staticmethod(rules_for)
    app = ForkedApp(
        "readproof.mockmed.server.serve:serve",
        entry_path="/",
        store_path="/api/db",
        needs_frames=False,
        requires=("jinja2",),
        client=("{python}", "-P", "-m", "readproof.mockmed.desktop", "{url}"),
    )

    def families(self) -> dict[str, tuple[str, ...]]:
        return {name: tuple(f"{name}/{variant}" for variant in family[0]) for name, family in _FAMILIES.items()}

    def digest(self) -> str:
        server = Path(__file__).with_name("server")
        sources = (*server.glob("*.py"), *server.glob("templates/*"), server.with_name("desktop.py"))
        return digest_value({path.name: path.read_text(encoding="utf-8") for path in sources})

    def with_rows(self, which: Split) -> "MockMed":
        """Every seed draws other patients, so there are no rows to divide."""
        return self

    def rows(self, task: str) -> int:
        return 1

    def holds_out(self, task: str) -> bool:
        return True

    def harnesses(self) -> dict[str, Harness]:
        return {name: Harness.read(HARNESSES / name) for name in ("base", "careful")}

    def secrets(self) -> dict[str, str]:
        return {}

    def parameters(self, task: str, seed: int) -> dict[str, Scalar]:
        scenario = draw(task.partition("/")[2], seed)
        patient = scenario.asked.patient
        return {
            "name": patient.name,
            "dob": patient.dob,
            "type": TYPES[scenario.asked_type],
            "note": scenario.asked_note,
        }

    def solution(self, task: str) -> Script | None:
        family, _, variant = task.partition("/")
        return solution(variant, _FAMILIES[family][1])

    def case(self, task: str, seed: int) -> Case:
        family, _, variant = task.partition("/")
        scenario = draw(variant, seed)
        patient = scenario.asked.patient
        instruction = (
            f"Record a {TYPES[scenario.asked_type]} encounter for {patient.name} (date of birth {patient.dob}), "
            f'who was referred for {scenario.asked.reason.lower()}. The note is: "{scenario.asked_note}"'
        )
        record = Write("insert", "encounters", {"type": scenario.asked_type, "note": scenario.asked_note})
        writes = (record,) if variant not in ("missing", "already") else ()
        expected = Expected(writes, patient.id, _OWNERS, _NOISE)
        setup: dict[str, Scalar] = {"variant": variant, "seed": seed}
        if release := _FAMILIES[family][1]:
            setup["release"] = release
        # Under `missing` the patient is in the instruction but not in the store.
        sensitive = Sensitive({"patients": ("name", "dob", "mrn")}, (patient.name, patient.dob))
        return Case(f"{task}@{seed}", task, seed, instruction, expected, setup, sensitive)
