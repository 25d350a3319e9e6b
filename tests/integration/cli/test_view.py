"""The results pages, in a real browser, and the published page."""

import json
import re
import shutil
from contextlib import asynccontextmanager

import anyio
import pytest
from playwright.async_api import async_playwright, expect
from starlette.testclient import TestClient

from readproof.cli.viewer.app import viewer_app
from readproof.workers.drivers.browser.locate import find_chromium
from testkit.command import assert_one_clear_line, in_process, started
from testkit.provider import careful
from tests.support.journals import rows, write_run

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'><b id=injected>"
expect.set_options(timeout=30_000)


@asynccontextmanager
async def browsing():
    """Any dialog, script error, request to elsewhere, or element made from users' text fails the test."""
    troubles = []
    async with async_playwright() as playwright:
        page = await (await playwright.chromium.launch(executable_path=find_chromium())).new_page()
        page.on("dialog", troubles.append)
        page.on("pageerror", troubles.append)
        page.on("console", lambda said: "Content Security" in said.text and troubles.append(said.text))
        page.on("request", lambda r: re.match(r"http://127|file:|data:", r.url) or troubles.append(r.url))
        page.on("request", lambda r: r.url.endswith("/x") and troubles.append(r.url))
        yield page
    assert troubles == []


@pytest.fixture
def url(runs):
    with started("view", "--port=0") as process:
        yield process.stdout.readline().split()[-1]


@pytest.fixture
def client(runs):
    """The same pages, with no server process and no browser."""
    return TestClient(viewer_app(runs, None), "http://127.0.0.1")


async def fits_a_phone(page):
    await page.set_viewport_size({"width": 375, "height": 700})
    width = await page.evaluate("document.documentElement.scrollWidth")
    await page.set_viewport_size({"width": 1280, "height": 720})
    return width <= 375


async def test_from_history_to_a_rollout_by_keyboard(journal, runs, url):
    async def tab_to(name):
        for _ in range(100):
            await page.keyboard.press("Tab")
            if name == await page.evaluate("(e => e.ariaLabel ?? e.textContent)(document.activeElement)"):
                async with page.expect_navigation():
                    return await page.keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    async with browsing() as page:
        await page.goto(url)
        await expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
        shutil.copytree(journal, runs)
        await expect(page.get_by_role("row", name="careful")).to_contain_text("18 of 18")
        await expect(page.get_by_role("img", name="Right outcomes of the last 2 runs")).to_be_visible()
        assert await fits_a_phone(page)

        await tab_to("careful")
        await expect(page.locator("#receipts")).to_contain_text("Intact")
        await expect(page.locator("#checks")).to_contain_text("went from 3 to 18: +83.3 points")
        await tab_to("base")
        assert await page.locator("#grid .cell").all_inner_texts() == [*"✓✓✓WWWWWWVVVDDDWWW"]
        await page.get_by_label("Run to compare with").select_option("careful")
        await page.get_by_role("button", name="Compare").click()
        await expect(page.locator("#checks")).to_contain_text("worse, beyond chance")
        assert (await page.locator("#cases summary .chip").all_inner_texts())[::8] == [
            *["wrong_record"] * 2,
            "verified",
        ]
        await page.get_by_label("Failed check").select_option("no_duplicate")
        await page.get_by_role("button", name="Filter").click()
        await expect(page.locator("#cases summary .chip")).to_have_text(["duplicate"] * 3)
        assert await fits_a_phone(page)

        await page.goto(url + "runs/base")
        await tab_to("mockmed/timeout@1: duplicate")
        for words in (
            "The agent said saved",
            "It showed an error, so I try again.",
            "--tasks mockmed/timeout --seed 1",
        ):
            await expect(page.locator("main")).to_contain_text(words, use_inner_text=True)
        await (picture := page.get_by_alt_text("The last screen")).scroll_into_view_if_needed()
        await expect(picture).to_have_js_property("naturalWidth", 1280)
        assert await fits_a_phone(page)

        next(runs.glob("base/rollouts/*timeout@1*/1/after.json")).write_text("{}")
        await page.reload()
        await expect(page.locator("main")).to_contain_text("after.json was edited")
        (lines := runs / "base/verdicts.jsonl").write_text(lines.read_text().replace('"FAIL"', '"PASS"'))
        await page.goto(url)
        await expect(page.get_by_role("row", name="base").last).to_contain_text("not as it was signed")
        await page.goto(url + "runs/careful")
        await expect(page.locator("#checks")).to_contain_text("base is not as it was signed")


async def test_a_search_is_shown_as_it_goes_and_a_models_markup_stays_text(runs, url, provider):
    rule = f"Before you open a chart, match the date of birth. {MARKUP}"

    def brain(prompt):
        if "Your steps so far:" not in prompt:
            edit = {"notes": MARKUP, "files": [{"path": "AGENTS.md", "text": rule}], "cue": "", "lesson": ""}
            return json.dumps(edit)
        return json.dumps(json.loads(careful(prompt)) | {"reason": MARKUP})

    def careless_without_the_rule(call):
        if "Your steps so far:" in str(call.body) and "match the date" not in str(call.body):
            call.answer["choices"][0]["message"]["content"] = '{"action": {"do": "done", "report": "saved"}}'

    provider.brain, provider.meddle, provider.latency = brain, careless_without_the_rule, 600
    small = ("--run-id=s", "--screenshots=none", "--tasks=mockmed/plain", "--k=1", "--rounds=1", "--held-out=6")
    async with browsing() as page:
        with started("search", *small, *provider.flags(max_spend=5)) as search:
            await page.goto(url)
            await page.get_by_role("link", name="Search s").click()
            await expect(page.get_by_role("status")).to_contain_text("In progress")
            provider.released.set()
            await anyio.to_thread.run_sync(search.communicate)
        await expect(page.get_by_label("Conclusion")).to_contain_text("it was right in 6, against 0 for the base")
        await expect(page.get_by_label("The held-out result")).to_contain_text("of $5.00 cap")
        await expect(page.locator(".diff .good")).to_have_text(f"+{rule}")
        await expect(page.get_by_role("row", name="r1-inv1").first).to_contain_text(MARKUP)
        await expect(page.get_by_role("img", name="Mean score of each harness against")).to_have_count(2)
        assert await fits_a_phone(page)
        await page.goto(url + "runs/s-final")
        await page.locator("#grid a").first.click()
        await expect(page.locator(".steps li").first).to_contain_text(MARKUP)
        await expect(page.locator(".steps li").first).to_contain_text("tokens in")


async def test_another_tools_journal_is_paged_and_stays_text(runs, url, tmp_path):
    odd = {"case_id": MARKUP, "group": MARKUP, "checks": [{"name": MARKUP, "status": "fail", "evidence": MARKUP}]}
    write_run(runs, "a b#?", [odd, {"case_id": "half \ud83d", "checks": []}, *rows("P" * 597 + "R")], corpus=MARKUP)
    assert in_process("publish", "a b#?", "--out", "p.html").returncode == 0
    async with browsing() as page:
        await page.goto(url)
        await page.get_by_role("link", name="a b#?").click()
        await expect(page.locator("#receipts")).to_contain_text("Unsigned")
        await expect(page.locator("#cases .case")).to_have_count(50)
        await page.get_by_role("link", name="Open this rollout").first.click()
        await expect(page.locator("h1")).to_have_text(MARKUP)
        await page.go_back()
        await page.get_by_label("Pages of cases").get_by_role("link", name="Last").click()
        await expect(page.locator("#cases")).to_contain_text("Page 12 of 12")
        await page.goto(url + "rollouts/a%20b%23%3F?case=c597")
        await expect(page.get_by_role("heading", name="A person has to settle this")).to_be_visible()
        await page.goto((tmp_path / "p.html").as_uri())
        await expect(page.locator(".case .checks b").first).to_have_text(MARKUP)
        assert await page.locator("#injected").count() == 0


def test_damage_is_explained_and_nothing_outside_the_journal_is_read(journal, runs, client, tmp_path):
    write_run(tmp_path / "outside", "secret", [{"case_id": "only-outside", "checks": []}])
    write_run(runs, "torn", "PF").write_text("{\nnot json\n")
    (runs / "linked").symlink_to(tmp_path / "outside/secret")
    write_run(runs, "half", "P").unlink()
    (runs / "half/verdicts.jsonl").symlink_to(tmp_path / "outside/secret/verdicts.jsonl")
    shutil.copytree(journal / "base", runs / "base")
    picture = next(runs.glob("base/rollouts/*plain@0*/1/last.png"))
    picture.unlink()
    picture.symlink_to(tmp_path / "outside/secret/verdicts.jsonl")

    assert "verdicts.jsonl line 1: not JSON" in client.get("/").text
    assert "readproof verify torn" in client.get("/runs/torn").text
    paths = ["runs/linked", "runs/half", "runs/..%2Foutside%2Fsecret", f"runs/{tmp_path}/outside/secret", "runs/%00"]
    paths += ["static/..%2Fapp.py", "pictures/base?case=mockmed/plain@0", "searches/base", "rollouts/base?case=../x"]
    for path in paths:
        response = client.get(f"/{path}")
        assert response.status_code in (404, 422), path
        assert "only-outside" not in response.text, path
    assert "only-outside" not in client.get("/runs/base?base=../outside/secret&page=-1&columns=9e9").text
    assert client.get("/", headers={"Host": "example.com"}).status_code == 400
    assert client.post("/").status_code == 405


def test_an_unfinished_run_is_said_to_be_once_and_other_warnings_stay(journal, runs, client):
    lines = shutil.copytree(journal / "careful", runs / "r") / "verdicts.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:7]) + '{"case_id": ')
    page = client.get("/runs/r").text
    assert "11 have no verdict" in page
    assert "is unfinished" not in page
    assert "line 8 is half written" in page


async def test_the_published_page_stands_alone_with_or_without_evidence(journal, runs, tmp_path):
    shutil.copytree(journal, runs)
    assert in_process("publish", "base").stdout.startswith("Wrote base.html")
    assert in_process("publish", "base", "--no-receipts", "--out=bare.html").returncode == 0
    full, bare = ((tmp_path / name).read_text() for name in ("base.html", "bare.html"))
    for evidence in ("insert encounters", "data:image/png", "Open chart", "the store shows"):
        assert evidence in full
        assert evidence not in bare
    assert str(tmp_path) not in full
    assert "<script" not in full
    assert "scripted agent" in bare
    async with browsing() as page:
        await page.goto((tmp_path / "base.html").as_uri())
        await expect(page.get_by_alt_text("The screen that it ended on").first).to_have_js_property(
            "naturalWidth", 1280
        )
        await expect(page.locator("#receipts")).to_contain_text("Intact")
        assert await fits_a_phone(page)

    lines = runs / "base/verdicts.jsonl"
    lines.write_text(lines.read_text().replace('"FAIL"', '"PASS"'))
    assert_one_clear_line(in_process("publish", "base"), "its receipts do not verify")


async def test_a_direction_override_and_colour_codes_do_not_change_what_is_read(runs, tmp_path):
    write_run(runs, "r", rows("H", case_id="\x1b[31mbill\x1b[0m\u202efdp.exe"))
    out = tmp_path / "p.html"
    assert in_process("publish", "r", "--out", out).returncode == 0
    async with browsing() as page:
        await page.goto(out.as_uri())
        await expect(page.locator("summary b")).to_have_text("bill\\u202efdp.exe")
