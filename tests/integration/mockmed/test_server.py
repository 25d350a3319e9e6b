"""MockMed as the process sandbox serves it."""

import re
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest

from readproof.common.digests import digest_bytes
from readproof.common.secrets import Secrets
from readproof.mockmed.server.scenario import HARD_VARIANTS, VARIANTS, draw
from readproof.mockmed.tasks import TASKS
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.suite import load_suite
from readproof.workers.sandbox.app import InstanceSpec
from readproof.workers.sandbox.command import open_command_launcher
from readproof.workers.sandbox.instances import Sandbox
from readproof.workers.sandbox.proxy import open_proxy
from testkit.command import descendants, wait_until

KEY = {"Authorization": "Bearer open sesame"}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
async def sandbox(scratch):
    app = load_suite(Experiment()).app
    async with open_command_launcher(app, scratch) as launcher:
        yield Sandbox(app, Secrets({}), scratch, launcher)


@asynccontextmanager
async def clinic(sandbox, variant="plain"):
    instance = await sandbox.start(InstanceSpec({"variant": variant, "seed": 5}, digest_bytes(b"open sesame")))
    try:
        async with httpx.AsyncClient(base_url="http://{}:{}".format(*instance.address), trust_env=False) as client:
            yield client, instance.stores[0].url, f"/patients/{draw(variant, 5).patients[0].id}"
    finally:
        assert await instance.destroy() is None


async def test_the_store_is_read_only_needs_the_credential(sandbox):
    async with clinic(sandbox) as (client, store, _):
        assert (await client.get(store)).status_code == 401
        assert (await client.get(store, headers={"Authorization": "Bearer guess"})).status_code == 401
        assert (await client.post(store, headers=KEY)).status_code == 405
        read = (await client.get(store, headers=KEY)).json()
    assert read["log"] == []
    assert all(len(read["tables"][name]["rows"]) >= 5 for name in ("patients", "referrals", "encounters"))


async def test_the_store_is_not_on_the_origin_that_the_browser_sees(sandbox):
    instance = await sandbox.start(InstanceSpec({"variant": "plain", "seed": 5}, digest_bytes(b"open sesame")))
    async with open_proxy() as proxy, httpx.AsyncClient(trust_env=False) as client:
        proxy.lead_to(instance.address, instance.stores)
        answer = await client.get(f"{proxy.origin}/api/db", headers=KEY)
    await instance.destroy()
    assert answer.status_code == 404


async def test_a_write_that_is_undone_stays_in_the_log_and_in_its_own_instance(sandbox):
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
    instruction = TASKS[f"{'mockmed' if variant in VARIANTS else 'mockmed-hard'}/{variant}"].case(5).instruction
    assert not re.search("|".join(VARIANTS + HARD_VARIANTS), shown + instruction, re.I)
    assert draw(variant, 5).asked_note not in shown


@pytest.mark.parametrize("seconds", [0, 0.001, 0.1])
async def test_an_instance_cancelled_at_any_point_leaves_nothing(sandbox, scratch, seconds):
    async with clinic(sandbox):
        pass
    with anyio.move_on_after(seconds):
        async with clinic(sandbox):
            await anyio.sleep_forever()
    wait_until(lambda: len(descendants(having="reaper readproof.mockmed")) == 1)
    assert list(scratch.iterdir()) == []
