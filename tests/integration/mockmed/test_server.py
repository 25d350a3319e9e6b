"""MockMed as the process sandbox serves it."""

import re
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest

from readproof.common.digests import digest_bytes
from readproof.mockmed.server.scenario import HARD_VARIANTS, PAGE_SIZE, VARIANTS, draw
from readproof.mockmed.tasks import MockMed
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.process import ProcessSandbox
from testkit.command import descendants, wait_until

KEY = {"Authorization": "Bearer open sesame"}


@pytest.fixture
def sandbox(tmp_path):
    sandbox = ProcessSandbox(MockMed.app, tmp_path)
    yield sandbox
    sandbox.close()


@asynccontextmanager
async def clinic(sandbox, variant="plain"):
    copy = await sandbox.start(InstanceSpec({"variant": variant, "seed": 5}, digest_bytes(b"open sesame")))
    try:
        async with httpx.AsyncClient(base_url="http://{}:{}".format(*copy.address), trust_env=False) as client:
            yield client, copy.stores[0].url, f"/patients/{draw(variant, 5).patients[0].id}"
    finally:
        assert await copy.destroy() is None


async def test_the_store_is_read_only_needs_the_credential_and_is_not_on_the_pages_origin(sandbox):
    async with clinic(sandbox) as (client, store, _):
        assert (await client.get(store)).status_code == 401
        assert (await client.get(store, headers={"Authorization": "Bearer guess"})).status_code == 401
        assert (await client.post(store, headers=KEY)).status_code == 405
        assert (await client.get("/api/db", headers=KEY)).status_code == 404
        read = (await client.get(store, headers=KEY)).json()
    assert read["log"] == []
    assert all(len(read["tables"][name]["rows"]) >= 5 for name in ("patients", "referrals", "encounters"))


async def test_a_write_that_is_undone_stays_in_the_log_and_in_its_own_copy(sandbox):
    async with clinic(sandbox) as (client, store, chart), clinic(sandbox) as (_, other_store, _):
        before = (await client.get(store, headers=KEY)).json()
        await client.post(f"{chart}/encounters/new", data={"type": "triage", "note": "<b>x</b>"})
        html = (await client.get(chart)).text
        assert "&lt;b&gt;x&lt;/b&gt;" in html
        await client.post(re.search(r'action="(.*?)"', html)[1])
        after = (await client.get(store, headers=KEY)).json()
        assert (await client.get(other_store, headers=KEY)).json() == before
    assert after["tables"] == before["tables"]
    assert [(write["old"] is None, write["new"] is None) for write in after["log"]] == [(True, False), (False, True)]


async def test_an_incomplete_form_or_an_unknown_patient_stores_nothing(sandbox):
    async with clinic(sandbox) as (client, store, chart):
        for path, form, status in [
            (chart, {"note": "x"}, 422),
            (chart, {"type": "triage", "note": " "}, 422),
            ("/patients/1", {"type": "triage", "note": "x"}, 404),
            (f"/patients/{10**30}", {"type": "triage", "note": "x"}, 404),
        ]:
            assert (await client.post(f"{path}/encounters/new", data=form)).status_code == status
        assert (await client.get(store, headers=KEY)).json()["log"] == []


@pytest.mark.parametrize("variant", [*VARIANTS, "twin", "slow", "lost", "expired", "paged", "inject"])
async def test_the_variant_and_the_note_show_nowhere(sandbox, variant):
    async with clinic(sandbox, variant) as (client, _, chart):
        answers = [await client.get(path) for path in ("/", chart, f"{chart}/encounters/new")]
    shown = " ".join(f"{answer.headers} {answer.text}" for answer in answers)
    instruction = MockMed().case(f"mockmed/{variant}", 5).instruction
    assert not re.search("|".join(VARIANTS + HARD_VARIANTS), shown + instruction, re.I)
    assert draw(variant, 5).asked_note not in shown


@pytest.mark.parametrize("seconds", [0, 0.001, 1])
async def test_a_copy_cancelled_at_any_point_leaves_nothing(sandbox, tmp_path, seconds):
    async with clinic(sandbox):
        pass
    with anyio.move_on_after(seconds):
        async with clinic(sandbox):
            await anyio.sleep_forever()
    wait_until(lambda: len(descendants(having="forkserver")) == 1)
    assert list(tmp_path.iterdir()) == []


def test_cases_are_drawn_from_their_seeds():
    cases = [MockMed().case("mockmed/plain", seed) for seed in range(200)]
    assert cases[7] == MockMed().case("mockmed/plain", 7)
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
        assert (twin.patient.name, twin.reason) == (asked.patient.name, asked.reason)
        assert twin.patient.dob != asked.patient.dob
        paged = draw("paged", seed)
        assert paged.asked in paged.queue[PAGE_SIZE:]
        assert len({patient.name for patient in paged.patients}) == len(paged.patients)
