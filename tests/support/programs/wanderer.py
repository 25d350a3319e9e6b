"""A program that walks through MockMed in a browser context of its own, as fast as it can."""

import os

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).new_context().new_page()
    page.goto(os.environ["READPROOF_APP_URL"])
    for link in ("Open chart", "New encounter", "Back to chart"):
        page.get_by_role("link", name=link).first.click()
    page.get_by_role("link", name="New encounter").wait_for()
print("readproof: stopped")
