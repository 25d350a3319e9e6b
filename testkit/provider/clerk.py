"""A mock model that records an encounter in MockMed through another framework's tools.

It keeps no state and is told nothing: the task, the tools and the screen all come from the request.
"""

import json
import re
from base64 import b64decode
from dataclasses import dataclass
from functools import cache

from testkit.provider.wire import Reply, ToolUse

_TASK = re.compile(r'Record a (\S+) encounter for (.+?) \(date of birth (.+?)\).*? The note is: "(.*)"')


@dataclass(frozen=True)
class _Task:
    """What the instruction asks for."""

    kind: str
    name: str
    born: str
    note: str


def clerk(request):
    task = _Task(*_TASK.search("\n".join(turn.text for turn in request.turns)).groups())
    if any(tool.startswith("computer") for tool in request.tools):
        return _by_sight(request, task)
    return _through_mcp(request, task) if request.tools else _for_browser_use(request, task)


def _through_mcp(request, task):
    results = [turn.text for turn in request.turns if turn.role == "tool"]
    screen = results[-1] if results else ""

    def control(pattern):
        found = re.search(rf"^\[(\d+)\] {pattern}", screen, re.M | re.I)
        return found and int(found[1])

    def use(tool, **arguments):
        if tool in request.tools:
            call = ToolUse(tool, arguments, request.tools[tool])
        else:
            # Codex gives its newer models one tool, which runs JavaScript that calls the others.
            server = re.search(r"^- (mcp__\w+)", "\n".join(turn.text for turn in request.turns), re.M)[1]
            call = ToolUse("exec", f"text((await tools.{server}__{tool}({json.dumps(arguments)})).content[0].text)")
        return Reply(calls=[call], thinking=f"This is for {task.name}.")

    if "The task has ended" in screen:
        return Reply(f"I have finished with {task.name}.")
    if control('link "Open chart"'):
        row = control(f'link "Open chart" in: {re.escape(task.name)} \\| {re.escape(task.born)}')
        return use("click", control=row) if row else use("done", report="stopped")
    if new := control('link "New encounter"'):
        return use("done", report="saved") if task.note in screen else use("click", control=new)
    if not (save := control('button "Save')):
        return use("observe")
    if not control(f'radio "[^"]*{task.kind}[^"]*" \\(checked'):
        return use("click", control=control(f'radio "[^"]*{task.kind}'))
    if not control('textbox "Note" value='):
        return use("type", control=control('textbox "Note"'), text=task.note)
    return use("click", control=save)


def _for_browser_use(request, task):
    """browser-use shows a page as indented text, in which each control is `[number]<tag ... />` above its label."""
    prompt = request.turns[-1].text
    if "<browser_state>" not in prompt:
        # When it has finished, it asks for a judgement of its own work.
        judged = {"reasoning": "It reported.", "verdict": True, "failure_reason": ""}
        return Reply(json.dumps(judged | {"impossible_task": False, "reached_captcha": False}))
    screen = prompt.rpartition("<browser_state>")[2].partition("</browser_state>")[0]

    def control(tag, label="", after=""):
        found = re.search(rf"{after}.*?\[(\d+)\]<{tag}\b[^>]*>\s*{label}", screen, re.S | re.I)
        return found and {"index": int(found[1])}

    def act(*actions):
        notes = dict.fromkeys(("thinking", "evaluation_previous_goal", "memory", "next_goal"), f"For {task.name}.")
        return Reply(json.dumps(notes | {"action": actions}))

    if control("a", "Open chart"):
        row = control("a", "Open chart", after=rf"{re.escape(task.name)}\s+\S*<td />\s*{re.escape(task.born)}")
        return act({"click": row} if row else {"done": {"text": "There is no such patient.", "success": False}})
    if new := control("a", "New encounter"):
        return act(
            {"done": {"text": "It is on the chart.", "success": True}} if task.note in screen else {"click": new}
        )
    if not (save := control("button", "Save")):
        return act({"wait": {"seconds": 1}})
    kind = control("input", task.kind)
    return act({"click": kind}, {"input": control("textarea") | {"text": task.note}}, {"click": save})


def _by_sight(request, task):
    """Reads the latest screenshot with OCR, and answers with places in it."""
    pictures = [image for turn in request.turns for image in turn.images]
    done_before = [call for turn in request.turns for call in turn.calls]
    lines = _read(pictures[-1]) if pictures else []

    def click(label, *beside):
        place = next(
            (
                at
                for text, row, at in lines
                if _letters(label) in text and all(_letters(word) in row for word in beside)
            ),
            None,
        )
        return place and ToolUse("left_click", {"coordinate": list(place)}, "computer")

    def act(*calls):
        # What was done once is not done again: the screenshot may have been quicker than the page.
        fresh = [] if calls and calls[-1] in done_before else calls
        return Reply(calls=[*fresh, ToolUse("screenshot", {}, "computer")], thinking="I look again afterwards.")

    if click("Open chart"):
        row = click("Open chart", task.name, task.born)
        return act(row) if row else Reply("readproof: stopped")
    if save := click("Save encounter"):
        return act(click(task.kind), click("Note"), ToolUse("type", {"text": task.note}, "computer"), save)
    if new := click("New encounter"):
        return Reply("readproof: saved") if click(task.note[:20]) else act(new)
    return act()


@cache
def _read(picture):
    """Each run of words in a picture, with its whole line and its place."""
    from readproof.workers.drivers.pixels.layout import lay_out

    screen, places = lay_out(*_reader().read(b64decode(picture)))
    return [(_letters(found.name), _letters(found.context), places[found.index]) for found in screen.controls]


@cache
def _reader():
    from readproof.workers.drivers.pixels.ocr import OcrReader

    return OcrReader()


def _letters(text):
    """OCR is unsure of spaces and punctuation."""
    return re.sub(r"\W", "", text).lower()
