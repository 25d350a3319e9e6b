"""What a harness or a lesson may say."""

import re

import pytest

from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Step
from readproof.orchestrator.gateway.privacy.scrub import PlaceholderScrubber
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.trajectories import trajectory
from readproof.orchestrator.search.propose.wording import text_rejection_reason
from testkit.simulation import WRONG

NOTE = "Cough has been worse over the last three days, with fever."
PEOPLE = ("Zofia Andersen", "Li Wu", "Seán O'Brien", "李明", "Mark Page", "Will Chang", "1958-11-06", "MRN-903644")
PEOPLE += ("Ada McRae", "Acme Billing")


def case(text="", labels=(), instruction="", url="/", role="button", **more):
    controls = tuple(Control(n, role, label) for n, label in enumerate(labels, 1))
    steps = (Step(1, Screen(url, "App", text, controls), None, "", 0),)
    return RolloutResult("t", 0, *WRONG[0], instruction=instruction, steps=steps, **more)


CLINIC = case(
    "ANDERSEN, Zofia | 6 Nov 1958 | MRN-903644 | seen 2024-03-09 | 555-010-4477 | z.a@example.org\nLi Wu\n李明",
    ["Next Page", "Edit Zofia", "Billing", "Follow-up consultation"],
    f"Add a note for Zofia Andersen: {NOTE}",
    "/?q=zofia&by=Se%C3%A1n",
    sensitive=PEOPLE,
    values=(NOTE, "Follow-up consultation", "triage", "SO-10023"),
)


@pytest.mark.parametrize(
    "text",
    [
        "Check the stored encounters before you save again.",
        "Compare the store number with the task.",
        "Check the store and the date in the row.",
        "Look for the item in the store that the task names.",
        "Verify the terminal ID before a refund.",
        "Use the terminal that the task names.",
        "Read the script and check its dose. Open the script, then confirm the script number.",
        "Search for the Python course by its code.",
        "Open the API keys page, then use the Database menu.",
        'Open "Database" in the side bar.',
        "Use the back-end developer role only if asked.",
        "Read back what you typed, and check the description.",
        "Do not try to query the database.",
        "Open the chart instead of asking the API.",
        "Mark the row as done. Will the list lag? It will, so click Next Page.\n- Page through all results.",
        "Open Billing first.",
        "Change nothing else. Changes are saved at once.",
        "Choose Follow-up consultation, or triage, by its label.",
        "Type dates as 2001-12-31. An MRN has six digits.",
        'role = "link"\ntype = "{name_1}"\nsee = "page"',
    ],
)
def test_ordinary_words_pass(text):
    assert text_rejection_reason(text, "", [CLINIC]) is None


@pytest.mark.parametrize(
    ("text", "why", "label"),
    [
        ("Check the store before you report.", "consult the store", "Stores"),
        ("If it is not shown, verify the note in the database.", "consult the store", "Database"),
        ("Call the REST API to list them.", "consult the store", "API keys"),
        ("Run a SQL query.", "consult the store", "SQL Lab"),
        ("Fetch `/api/encounters` first.", "consult the store", "Try /api"),
        ("Read the [STORE] line.", "consult the store", "[STORE]"),
        ("Open a terminal.", "does not have", "Terminals"),
        ("Run a script to find the row.", "does not have", "New script"),
        ("Use Python for this.", "does not have", "Python"),
        ("Open the developer tools and look.", "does not have", "Developer tools"),
    ],
)
def test_an_order_that_cannot_be_followed_is_refused_unless_the_app_has_the_word(text, why, label):
    assert why in text_rejection_reason(text, "", [CLINIC])
    assert text_rejection_reason(text, "", [CLINIC, case(labels=[label])]) is None
    assert text_rejection_reason(text, text, [CLINIC]) is None


@pytest.mark.parametrize("form", ["Pick {}.", "{} is the one.", r"row = '\b{}\b'", 'within = ["{}"]'])
def test_no_placeholder_of_a_trajectory_comes_back_as_its_value(form):
    scrubber = PlaceholderScrubber(PEOPLE)
    sent = scrubber.scrub(trajectory(CLINIC, readback=True))
    values = {scrubber.restore(found) for found in re.findall(r"(?i)(?:name|id|date|phone|email)_\d+x", sent)}
    assert values >= {"Zofia", "zofia", "ANDERSEN", "Wu", "李明", "Se%C3%A1n", "6 Nov 1958", "2024-03-09"}
    # These two are words of the app too.
    for value in values - {"Page", "Billing"}:
        assert "it quotes" in (text_rejection_reason(form.format(value), "", [CLINIC]) or value)


@pytest.mark.parametrize(
    "text",
    [
        *("Open Zofias chart.", "Use openZofiaAndersen.", "Click Edit Zofia.", "Always pick Mark.", r"Se\u00e1n"),
        *("Born November 6th, 1958.", "Born 06/11/1958.", r"1958\-11\-06", "Number 903644.", "Order SO-10023."),
        "Write: worse over the last three days.",
        "Prefer McRae.",
    ],
)
def test_a_part_or_another_spelling_of_a_value_is_refused(text):
    assert "it quotes" in text_rejection_reason(text, "", [CLINIC])
    assert text_rejection_reason(text, text, [CLINIC]) is None


@pytest.mark.parametrize("text", ["Pick Name_1x.", "NAME_204X", "Born Date_2.", r"Name_\d+x", "Like Id_Nx."])
def test_a_placeholder_that_stands_for_nothing_is_refused(text):
    assert "placeholder" in text_rejection_reason(text, "", [CLINIC])


def test_what_every_case_has_is_not_one_cases():
    text = "Type Seen at the front desk, with dates like 2020-01-31."
    first, second = (case("Such as 2020-01-31", instruction=n, values=("Seen at the front desk",)) for n in "ab")
    assert text_rejection_reason(text, "", [first, second]) is None
    assert "it quotes" in text_rejection_reason(text, "", [first])
    assert "2020-01-31" in text_rejection_reason(text, "", [first, second, case(values=first.values)])
