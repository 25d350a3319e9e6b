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
from readproof.journal.steps import Done, Step, Type
from readproof.journal.verdict import derive_status
from readproof.mockmed.scripted import ScriptedGuiAgent
from readproof.mockmed.server.serve import set_up
from readproof.mockmed.server.web import Request
from readproof.orchestrator import Experiment
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.runner.run import plan_run
from readproof.scorer.judging.judge import judge
from readproof.workers.agents.base import Briefing

# What the scripted agent gets on each task, under the harnesses `base` and `careful`.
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
# What it gets on each silent task under either of them.
SILENT_OUTCOMES = {
    "mockmed-silent/misfiled": "wrong_value",
    "mockmed-silent/draft": "wrong_value",
    "mockmed-silent/lag": "duplicate",
    "mockmed-silent/truncated": "wrong_value",
    "mockmed-silent/discharge": "collateral",
    "mockmed-silent/backdated": "wrong_value",
}
TICKED = ("radio", "checkbox")
ROLES = {"a": "link", "button": "button", "summary": "button", "textarea": "textbox", "input": "textbox"}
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

    def is_folded_away(self):
        details = self.parent and self.parent.closest("details")
        return bool(details) and "open" not in details.attributes and self.tag != "summary"

    def text(self):
        return "\n".join(filter(None, (" ".join(line.split()) for line in self._raw_text().split("\n"))))

    def _raw_text(self):
        if self.tag in ("script", "textarea") or self.is_folded_away():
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
    """A driver for MockMed's links, fields and buttons. It knows no nested menus, dialogs or keys."""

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
        elif element.tag == "summary":
            _toggle(element.parent, "open")
        else:
            for other in self._controls:
                if other.attributes.get("type") == "radio" and other.attributes["name"] == element.attributes["name"]:
                    other.attributes.pop("checked", None)
            _toggle(element, "checked")
        return await self.observe()

    @property
    def _controls(self):
        return [element for element in self._page.find(*ROLES) if not element.is_folded_away()]

    def _describe(self, index, element):
        attributes, group = element.attributes, element.closest("tr", "fieldset")
        context = next(group.find("legend"), group).text() if group else ""
        label = element.closest("label") or element
        if "id" in attributes:
            (label,) = (found for found in self._page.find("label") if found.attributes.get("for") == attributes["id"])
        if (role := attributes.get("type")) in TICKED:
            return Control(index, role, label.text(), "", ("checked",) if "checked" in attributes else (), (), context)
        if element.tag == "summary":
            state = "expanded" if "open" in element.parent.attributes else "collapsed"
            return Control(index, "button", label.text(), state=(state,))
        return Control(index, ROLES[element.tag], label.text(), attributes.get("value", ""), context=context)

    def _submit(self, form):
        fields = (element.attributes for element in form.find("input", "textarea"))
        values = {f["name"]: f.get("value", "") for f in fields if f.get("type") not in TICKED or "checked" in f}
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


def _toggle(element, attribute):
    if element.attributes.pop(attribute, "absent") == "absent":
        element.attributes[attribute] = None


def open_clinic(folder, setup):
    """A driver on a fresh clinic, and the function that reads its store."""
    store, clinic = set_up(Path(folder, "clinic.db"), setup)
    return FakeDriver(clinic), lambda: msgspec.convert(store.dump(), Snapshot)


async def scripted_results(**settings):
    """The scripted agent's result on each case of an experiment."""
    plan = plan_run(Experiment(**settings))
    options, limits = plan.meta.settings.agent.options, plan.meta.settings.limits
    return [
        await roll_out(case, ScriptedGuiAgent(Briefing(case.instruction, plan.harness, options)), limits.max_steps)
        for case in plan.cases()
    ]


async def scripted_verdicts(**settings):
    """The task, seed, outcome and status that the scripted agent gets on each case of an experiment."""
    results = await scripted_results(**settings)
    return [{"task": r.task, "seed": r.seed, "outcome": r.outcome.value, "status": r.status} for r in results]


async def roll_out(case, agent, max_steps=30):
    with tempfile.TemporaryDirectory() as folder:
        driver, read = open_clinic(folder, case.setup)
        before, steps = read(), []
        termination = await _drive(agent, driver, max_steps, steps)
        found = judge(case.expected, before, read(), termination)
    status = derive_status(check.status for check in found.checks)
    told = {"steps": tuple(steps), "said": termination.said, "expected": found.expected, "found": found.found}
    return RolloutResult(case.task, case.seed, found.outcome, status, None, case.instruction, **told)


async def _drive(agent, driver, max_steps, steps):
    screen = await driver.observe()
    for number in range(1, max_steps + 1):
        action = (await agent.decide(screen)).action
        steps.append(Step(number, screen, action, "", 0))
        if isinstance(action, Done):
            return Termination("reported", action.report)
        screen = await driver.act(action)
    return Termination("step_limit")
