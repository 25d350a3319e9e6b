"""A user for each task of the examples. Where the example has that task, the user does what one of its rows says."""

from pathlib import Path

from playwright.sync_api import Page

EXAMPLES = Path(__file__).parents[2] / "examples"
PASSWORD = "open-sesame-7"
# Which row, where it is not the first. The script that takes the wrong patient is right for the first.
ROW_INDEXES = {"django/create": 2}


def click(page: Page, role: str, name: str) -> None:
    page.get_by_role(role, name=name, exact=True).first.click()
    page.wait_for_load_state()


def log_in(page: Page, user: str, button: str) -> None:
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").first.fill(PASSWORD)
    click(page, "button", button)


def django_create(page: Page) -> None:
    log_in(page, "clerk", "Log in")
    page.get_by_role("row", name="Visits").get_by_role("link", name="Add").click()
    page.get_by_label("Patient:").select_option("Ben Sample (1975-07-14)")
    page.get_by_label("Kind").select_option("Follow-up")
    page.get_by_label("Note").fill("Wrist has healed.")
    click(page, "button", "Save")
    page.get_by_text("was added").wait_for()


def django_update(page: Page) -> None:
    log_in(page, "clerk", "Log in")
    click(page, "link", "Patients")
    page.get_by_role("row", name="Nov. 23, 1988").get_by_role("link").click()
    page.get_by_label("Phone").fill("555-0199")
    click(page, "button", "Save")
    page.get_by_text("was changed").wait_for()


def django_delete(page: Page) -> None:
    """This patient's visit goes with him."""
    log_in(page, "clerk", "Log in")
    click(page, "link", "Patients")
    click(page, "link", "Ben Sample")
    click(page, "link", "Delete")
    page.get_by_role("button", name="sure").click()
    page.get_by_text("was deleted").wait_for()


def log_in_to_roundup(page: Page) -> None:
    page.locator("[name=__login_name]").fill("admin")
    page.locator("[name=__login_password]").fill(PASSWORD)
    click(page, "button", "Login")


def roundup_create(page: Page) -> None:
    log_in_to_roundup(page)
    click(page, "link", "Create New")
    page.locator("[name=title]").fill("Scanner is slow")
    page.locator("[name=priority]").select_option(label="urgent")
    page.locator("[name='@note']").fill("It takes a minute a page.")
    click(page, "button", "Submit New Entry")
    page.get_by_text("issue 3 created").wait_for()


def roundup_resolve(page: Page) -> None:
    log_in_to_roundup(page)
    click(page, "link", "Printer is offline")
    page.locator("[name=status]").select_option(label="resolved")
    page.locator("[name='@note']").fill("Replaced the cable.")
    click(page, "button", "Submit Changes")
    page.get_by_text("edited ok").wait_for()


def roundup_retire(page: Page) -> None:
    """The tracker deletes nothing, and only users can be retired from its pages."""
    log_in_to_roundup(page)
    click(page, "link", "User List")
    page.get_by_role("row", name="night-shift").last.get_by_role("button", name="retire").click()
    page.get_by_text("has been retired").wait_for()


def write_in_wiki(page: Page, text: str, summary: str, button: str) -> None:
    page.get_by_label("Wikitext source editor").fill(text)
    page.get_by_label("Summary").fill(summary)
    click(page, "button", button)
    page.locator(".mw-parser-output").wait_for()


def mediawiki_create(page: Page) -> None:
    log_in(page, "Clerk", "Log in")
    page.get_by_placeholder("Search Handbook").fill("Lost property")
    page.locator("#searchButton").click()
    click(page, "link", "Lost property")
    write_in_wiki(page, "It is kept for 30 days.", "New rule", "Save page")


def mediawiki_edit(page: Page) -> None:
    log_in(page, "Clerk", "Log in")
    click(page, "link", "Fire drill (annex)")
    click(page, "link", "Edit")
    write_in_wiki(page, "Meet at the north gate.", "New meeting point", "Save changes")


def mediawiki_delete(page: Page) -> None:
    log_in(page, "Clerk", "Log in")
    click(page, "link", "Fire drill (annex)")
    click(page, "link", "Delete")
    page.get_by_label("Other/additional reason").fill("The annex is sold")
    click(page, "button", "Delete page")
    page.get_by_text("has been deleted").wait_for()


def list_pages(page: Page) -> None:
    log_in(page, "editor", "Sign in")
    page.get_by_role("link", name="5 Pages").click()


def write_body(page: Page, text: str) -> None:
    page.locator(".public-DraftEditor-content").click()
    page.keyboard.press("Control+a")
    page.keyboard.type(text, delay=20)


def publish(page: Page) -> None:
    click(page, "button", "More actions")
    click(page, "button", "Publish")
    page.get_by_text("published.").wait_for()


def wagtail_publish(page: Page) -> None:
    list_pages(page)
    page.get_by_role("row", name="News").hover()
    click(page, "link", "Add a child page to 'News'")
    click(page, "link", "Article")
    page.locator("#id_title").fill("Harbour reopens")
    write_body(page, "Boats & ferries are back.")
    page.keyboard.press("Control+a")
    page.keyboard.press("Control+b")
    click(page, "button", "Choose an image")
    click(page, "tab", "Upload")
    page.locator("input[type=file]").set_input_files(EXAMPLES / "wagtail/images/harbour.png")
    click(page, "button", "Upload")
    page.get_by_role("dialog").wait_for(state="hidden")
    publish(page)


def wagtail_edit(page: Page) -> None:
    list_pages(page)
    click(page, "link", "Opening hours")
    write_body(page, "We open at nine.")
    publish(page)


def wagtail_delete(page: Page) -> None:
    list_pages(page)
    click(page, "button", "More options for 'Old offers'")
    page.get_by_role("link", name="Delete").click()
    click(page, "button", "Yes, delete it")
    page.get_by_text("deleted.").wait_for()


USERS = {
    "django/create": django_create,
    "django/update": django_update,
    "django/delete": django_delete,
    "roundup/create": roundup_create,
    "roundup/resolve": roundup_resolve,
    "roundup/retire": roundup_retire,
    "mediawiki/create": mediawiki_create,
    "mediawiki/edit": mediawiki_edit,
    "mediawiki/delete": mediawiki_delete,
    "wagtail/publish": wagtail_publish,
    "wagtail/edit": wagtail_edit,
    "wagtail/delete": wagtail_delete,
}
