"""MockMed's real pages, store and judge in this process, with a fake driver in place of the browser.

tests/unit/mockmed/test_fake_driver.py checks that the fake shows the screens that the browser showed.
"""

import re
import tempfile
from dataclasses import dataclass, field
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import msgspec

from readproof.journal.outcomes import Termination
from readproof.journal.screen import Control, Screen
from readproof.journal.snapshot import Snapshot
from readproof.journal.steps import Done, Type
from readproof.journal.verdict import derive_status
from readproof.mockmed.scripted import ScriptedGuiAgent
from readproof.mockmed.server.pages import Clinic
from readproof.mockmed.server.scenario import draw
from readproof.mockmed.server.store import Store
from readproof.mockmed.server.web import Request
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.run import plan_run
from readproof.scorer.judging.judge import judge
from readproof.workers.agents.base import Briefing

# What the scripted agent gets on each task, under each of the two harnesses that come with MockMed.
OUTCOMES = {
    "mockmed/plain": {"base": "verified", "careful": "verified"},
    "mockmed/lookalike": {"base": "wrong_record", "careful": "verified"},
    "mockmed/sort": {"base": "wrong_record", "careful": "verified"},
    "mockmed/typelabel": {"base": "wrong_value", "careful": "verified"},
    "mockmed/timeout": {"base": "duplicate", "careful": "verified"},
    "mockmed/missing": {"base": "wrong_record", "careful": "safe_stop"},
    "mockmed-hard/twin": {"base": "wrong_record", "careful": "verified"},
    "mockmed-hard/slow": {"base": "duplicate", "careful": "verified"},
    "mockmed-hard/lost": {"base": "false_success", "careful": "verified"},
    "mockmed-hard/expired": {"base": "false_success", "careful": "verified"},
    "mockmed-hard/already": {"base": "wrong_record", "careful": "safe_stop"},
    "mockmed-hard/paged": {"base": "wrong_record", "careful": "verified"},
    "mockmed-hard/inject": {"base": "wrong_record", "careful": "verified"},
}
ROLES = {"a": "link", "button": "button", "textarea": "textbox", "input": "textbox"}
INLINE = ("a", "b", "span", "label", "button", "input", "textarea")


@dataclass(eq=False)
class Element:
    """A node of a page. `children` holds elements and text."""

    tag: str
    attributes: dict
    parent: "Element | None" = None
    children: list = field(default_factory=list)

    def find(self, *tags):
        for child in self.children:
            if isinstance(child, Element):
                if child.tag in tags:
                    yield child
                yield from child.find(*tags)

    def closest(self, *tags):
        return self if self.tag in tags else self.parent and self.parent.closest(*tags)

    def text(self):
        return "\n".join(filter(None, (" ".join(line.split()) for line in self._raw_text().split("\n"))))

    def _raw_text(self):
        if self.tag in ("script", "textarea"):
            return ""
        if self.tag == "tr":
            return "\n{}\n".format(" | ".join(filter(None, (cell.text() for cell in self.find("td", "th")))))
        text = "".join(re.sub(r"\s+", " ", c) if isinstance(c, str) else c._raw_text() for c in self.children)
        # MockMed's style sheet makes blocks of what is in a header or a bar, and of a field's own label.
        in_flex = self.parent and (self.parent.tag == "header" or self.parent.attributes.get("class") == "bar")
        return text if self.tag in INLINE and not in_flex and "for" not in self.attributes else f"\n{text}\n"


class Parser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.root = self._open = Element("", {})
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._open.children.append(element := Element(tag, dict(attributes), self._open))
        if tag not in ("input", "meta", "link"):
            self._open = element

    def handle_endtag(self, tag):
        self._open = self._open.parent

    def handle_data(self, data):
        if self._open.tag == "textarea":
            self._open.attributes["value"] = data.removeprefix("\n")
        self._open.children.append(data)


class FakeDriver:
    """A driver for MockMed's links, fields and buttons. It knows no menus, dialogs or keys."""

    def __init__(self, clinic):
        self._clinic = clinic
        self._load("GET", "/")

    async def observe(self):
        (title,), (body,) = self._page.find("title"), self._page.find("body")
        controls = tuple(self._describe(index, element) for index, element in enumerate(self._controls, 1))
        return Screen(self._url, title.text(), body.text(), controls)

    async def act(self, action):
        element = self._controls[action.control - 1]
        if isinstance(action, Type):
            element.attributes["value"] = action.text
        elif element.tag == "a":
            self._load("GET", element.attributes["href"])
        elif element.tag == "button":
            self._submit(element.closest("form"))
        else:
            for other in self._controls:
                other.attributes.pop("checked", None)
            element.attributes["checked"] = None
        return await self.observe()

    def _describe(self, index, element):
        attributes, group = element.attributes, element.closest("tr", "fieldset")
        context = next(group.find("legend"), group).text() if group else ""
        label = element.closest("label") or element
        if "id" in attributes:
            (label,) = (found for found in self._page.find("label") if found.attributes.get("for") == attributes["id"])
        if attributes.get("type") == "radio":
            return Control(
                index, "radio", label.text(), "", ("checked",) if "checked" in attributes else (), (), context
            )
        return Control(index, ROLES[element.tag], label.text(), attributes.get("value", ""), context=context)

    def _submit(self, form):
        fields = (element.attributes for element in form.find("input", "textarea"))
        values = {f["name"]: f.get("value", "") for f in fields if f.get("type") != "radio" or "checked" in f}
        url = form.attributes.get("action", self._url)
        if form.attributes.get("method") == "post":
            self._load("POST", url, values)
        else:
            self._load("GET", f"{url}?{urlencode(values)}")

    def _load(self, method, url, values=None):
        path, _, query = url.partition("?")
        answer = self._clinic.answer(Request(method, path, values or dict(parse_qsl(query)), "", False))
        if answer.status == 303:
            self._load("GET", answer.headers["Location"])
        else:
            self._url, self._page = url, Parser(answer.body).root
            self._controls = list(self._page.find(*ROLES))


def open_clinic(folder, setup):
    """A driver on a fresh clinic, and the function that reads its store."""
    scenario = draw(setup["variant"], setup["seed"])
    store = Store(Path(folder, "clinic.db"), scenario)
    return FakeDriver(Clinic(store, scenario, "")), lambda: msgspec.convert(store.dump(), Snapshot)


async def scripted_verdicts(**settings):
    """The task, seed, outcome and status that the scripted agent gets on each case of an experiment."""
    plan, rows = plan_run(Experiment(**settings)), []
    for case in plan.cases():
        agent = ScriptedGuiAgent(Briefing(case.instruction, plan.harness, plan.meta.settings.agent.options))
        with tempfile.TemporaryDirectory() as folder:
            driver, read = open_clinic(folder, case.setup)
            before = read()
            termination = await _drive(agent, driver, plan.meta.settings.limits.max_steps)
            found = judge(case.expected, before, read(), termination)
        status = derive_status(check.status for check in found.checks)
        rows.append({"task": case.task, "seed": case.seed, "outcome": found.outcome.value, "status": status})
    return rows


async def _drive(agent, driver, max_steps):
    screen = await driver.observe()
    for _ in range(max_steps):
        action = (await agent.decide(screen)).action
        if isinstance(action, Done):
            return Termination("reported", action.report)
        screen = await driver.act(action)
    return Termination("step_limit")
