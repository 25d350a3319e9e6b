"""The cases that MockMed draws from seeds."""

from readproof.mockmed.server.scenario import PAGE_SIZE, draw
from readproof.mockmed.tasks import TASKS


def test_cases_are_drawn_from_their_seeds():
    cases = [TASKS["mockmed/plain"].case(seed) for seed in range(200)]
    assert cases[7] == TASKS["mockmed/plain"].case(7)
    assert len({case.expected.writes[0].values["note"] for case in cases}) == 200


def test_each_trap_is_set_for_every_seed():
    for seed in range(300):
        twin, second = (referral for referral in draw("lookalike", seed).queue[:2])
        assert second == draw("lookalike", seed).asked
        assert twin.reason == second.reason
        assert twin.patient.name != second.patient.name
        assert twin.patient.name.split()[0] == second.patient.name.split()[0]
        assert draw("sort", seed).asked in draw("sort", seed).queue[1:]
        assert draw("missing", seed).asked.patient.name not in [p.name for p in draw("missing", seed).patients]
        usual, swapped = (draw(variant, seed).type_buttons for variant in ("plain", "typelabel"))
        assert all(a[0] != b[0] for a, b in zip(usual, swapped, strict=True))
        twin, asked = draw("twin", seed).queue[:2]
        assert twin.patient.name == asked.patient.name
        assert twin.reason == asked.reason
        assert twin.patient.dob != asked.patient.dob
        paged = draw("paged", seed)
        assert paged.asked in paged.queue[PAGE_SIZE:]
        assert len({patient.name for patient in paged.patients}) == len(paged.patients)
