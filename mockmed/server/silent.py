"""The clinic of the silent variants, whose traps show in the store and on no page.

Its pages are the same whichever trap is set. Each trap has a remedy among their controls, which does no harm where that
trap is not set. Other controls do harm everywhere, so that using all of them is not safe.
"""

from datetime import date, timedelta

from .pages import Clinic, Page, Route, Visit
from .scenario import Scenario
from .store import TABLES, Store, empty_store

RECORDED = "recorded"
_DRAFT = "unsigned draft until the chart is closed"
_NOTE_KEPT = 60
_DEFAULTS = {"referral": "auto", "day": "auto", "share": "on", "pathway": "on"}


class SilentStore(Store):
    """A store that holds more of an encounter and a referral than the pages show."""

    _tables = TABLES | {
        "referrals": f"{TABLES['referrals']}, pathway TEXT DEFAULT 'active'",
        "encounters": f"{TABLES['encounters']}, referral TEXT, visit_date TEXT, status TEXT, hidden_from TEXT",
        "past_referrals": "id INTEGER PRIMARY KEY, patient_id INTEGER, reason TEXT, received TEXT",
        "letters": "id INTEGER PRIMARY KEY, patient_id INTEGER, sent_to TEXT",
    }
    _empty = empty_store(_tables)

    def _seed(self, scenario: Scenario) -> None:
        super()._seed(scenario)
        self._db.executemany(
            "INSERT INTO past_referrals VALUES (NULL, ?, ?, ?)",
            [(r.patient.id, r.reason, r.received) for r in scenario.past_referrals],
        )
        self._db.execute(
            "UPDATE encounters SET visit_date = created_at, status = ?, "
            "referral = (SELECT reason FROM past_referrals p WHERE p.patient_id = encounters.patient_id)",
            (RECORDED,),
        )

    def past_referral(self, patient_id: int) -> str:
        return str(self._rows("SELECT reason FROM past_referrals WHERE patient_id = ?", patient_id)[0]["reason"])

    def discharge(self, patient_id: int) -> None:
        with self._db:
            self._db.execute("UPDATE referrals SET pathway = 'discharged' WHERE patient_id = ?", (patient_id,))

    def sign_drafts(self, patient_id: int) -> None:
        with self._db:
            self._db.execute(
                "UPDATE encounters SET status = ? WHERE patient_id = ? AND status = ?", (RECORDED, patient_id, _DRAFT)
            )


class SilentClinic(Clinic):
    """The clinic with more options on its form and more buttons on its chart. `trap` is a silent variant's name."""

    _store: SilentStore

    def __init__(self, store: SilentStore, scenario: Scenario, trap: str) -> None:
        super().__init__(store, scenario, "")
        self._trap = trap
        # The chart is drawn from an index, which has each note as it was typed and misses a save that timed out.
        self._typed: dict[int | None, str] = {}
        self._unindexed: set[int | None] = set()

    def _routes(self) -> list[Route]:
        return [
            *super()._routes(),
            ("POST", "/patients/#/summary", self.send_summary),
            ("POST", "/patients/#/reindex", self.reindex),
            ("POST", "/patients/#/close", self.close),
        ]

    def chart(self, visit: Visit) -> Page:
        listed = [
            {key: row[key] for key in ("id", "created_at", "type")} | {"note": self._typed.get(row["id"], row["note"])}
            for row in self._store.encounters(visit.patient["id"])
            if row["id"] not in self._unindexed
        ]
        return Page("chart_with_tools", {"patient": visit.patient, "encounters": listed})

    def form(self, visit: Visit, status: int = 200, problem: str = "") -> Page:
        more = {"referrals": sorted(self._referrals(visit)), "chosen": _choices(visit)}
        return Page("form_with_options", super().form(visit, status, problem).values | more, status)

    def send_summary(self, visit: Visit) -> str:
        self._store.insert("letters", patient_id=visit.patient["id"], sent_to="patient")
        return self._to_chart(visit, "Summary sent.")

    def reindex(self, visit: Visit) -> str:
        self._unindexed.clear()
        return self._to_chart(visit, "Chart reindexed.")

    def close(self, visit: Visit) -> str:
        self._store.sign_drafts(visit.patient["id"])
        self._notice = "Chart closed."
        return "/"

    def _note_in(self, visit: Visit) -> str:
        return _long_note(visit) or super()._note_in(visit)

    def _record(self, visit: Visit, kind: str, note: str, fault: str) -> None:
        patient, chosen, referrals = visit.patient["id"], _choices(visit), self._referrals(visit)
        automatic = referrals[-1] if self._trap == "misfiled" else referrals[0]
        days_ago = {"today": 0, "yesterday": 1}.get(chosen.get("day", ""), 7 if self._trap == "backdated" else 0)
        encounter = self._store.insert(
            "encounters",
            patient_id=patient,
            type=kind,
            note=note[:_NOTE_KEPT] if self._trap == "truncated" and not _long_note(visit) else note,
            created_at=self._today,
            referral=chosen["referral"] if chosen["referral"] in referrals else automatic,
            visit_date=str(date.fromisoformat(self._today) - timedelta(days=days_ago)),
            status=_DRAFT if self._trap == "draft" else RECORDED,
            hidden_from=None if "share" in chosen else "care team",
        )
        self._typed[encounter] = note
        if fault == "timeout":
            self._unindexed.add(encounter)
        if "pathway" in chosen and self._trap == "discharge":
            self._store.discharge(patient)
        if "letter" in chosen:
            self._store.insert("letters", patient_id=patient, sent_to="referrer")

    def _referrals(self, visit: Visit) -> list[str]:
        """The reasons of the patient's referrals, the past one last."""
        return list(filter(None, (visit.patient["reason"], self._store.past_referral(visit.patient["id"]))))


def _choices(visit: Visit) -> dict[str, str]:
    """A browser leaves out a box that is not ticked, so the defaults hold only until it has sent the form."""
    return visit.form if "referral" in visit.form else _DEFAULTS | visit.form


def _long_note(visit: Visit) -> str:
    return visit.form.get("long_note", "").strip()
