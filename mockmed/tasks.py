"""MockMed's tasks: for each variant and seed, the instruction and the change that the store should show."""

from pathlib import Path

from readproof.mockmed.server.scenario import HARD_VARIANTS, TYPES, VARIANTS, draw
from readproof.mockmed.solutions import solution
from readproof.scorer.digests import digest_value
from readproof.scorer.journal.harness import Harness
from readproof.scorer.journal.meta import Rows
from readproof.scorer.judging.case import Case, Expected, Noise, Scalar, Sensitive, Write
from readproof.workers.agents.replay import Script
from readproof.workers.apps import ForkedApp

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

    def with_rows(self, which: Rows) -> "MockMed":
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
