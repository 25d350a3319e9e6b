"""Every action, done by sight: in a browser, and in a desktop program."""

import pytest

from readproof.common.errors import PlatformError
from readproof.journal.screen import Control
from readproof.journal.steps import Back, Click, Point, Press, Scroll, Select, Type
from readproof.workers.drivers.base import AppTarget
from readproof.workers.drivers.pixels.driver import PixelDriver
from testkit.command import descendants
from tests.support.surfaces import needs

PAGE = """<body style="font: 18px sans-serif; margin: 40px; height: 2000px">
<p>Surname <input id=a value=Old style="width: 300px; font: inherit"></p>
<p><select id=b style="font: inherit"><option>Apple<option>Blue plum<option>Blue pear</select></p>
<p><button style="font: inherit" onclick="alert(`[${a.value}] ${b.value}`)">Show</button></p>
<p style="opacity: 0">Unseen</p><p style="margin-top: 800px">Further down</p>"""

# It shows the last key and the size of its text, which OCR cannot get wrong.
PROGRAM = """
import tkinter as tk
root = tk.Tk(); root.geometry("1280x720+0+0"); root.option_add("*Font", "sans-serif 16")
root.event_delete("<<LineStart>>", "<Control-Key-a>"); root.event_add("<<SelectAll>>", "<Control-a>")
said = tk.Label(root, text="Ready"); said.place(x=40, y=40)
text = tk.Text(root, background="white"); text.place(x=40, y=200, width=600, height=100)
show = lambda words: lambda event: said.config(text=words() if callable(words) else words)
root.bind("<F2>", show(lambda: "Exact" if text.get("1.0", "end-1c") == "--help é 'a'\\nb" else "Different"))
root.bind("<Alt-Left>", show("Backwards")); root.bind("<Button-5>", show("Wheel"))
root.bind("<F3>", lambda event: __import__("os")._exit(3))
root.focus_force(); root.mainloop()
"""


@pytest.fixture(scope="module")
def reader():
    needs("pixels")
    from readproof.workers.drivers.pixels.ocr import OcrReader

    return OcrReader()


def at(screen, name):
    return next(control.index for control in screen.controls if name in control.name)


async def test_a_page_is_read_from_its_picture_and_worked_with_mouse_and_keys(visit, reader):
    async with visit(PAGE) as (inner, _):
        screen = await (driver := PixelDriver(inner, reader)).observe()
        assert screen.controls[0] == Control(1, "textbox", "Surname", "Old")
        assert screen.url == ""
        assert "Further" not in screen.text
        assert "Unseen" not in screen.text
        assert "no control 99" in (await driver.act(Click(99))).error
        screen = await driver.act(Select(at(screen, "Apple"), "Blue pear"))
        for text in ("New é", ""):
            screen = await driver.act(Type(1, text))
            dialog = await driver.act(Click(at(screen, "Show")))
            assert dialog.text == f"[{text}] Blue pear"
            screen = await driver.act(Click(at(dialog, "OK")))
        assert "Further down" in (await driver.act(Scroll("down"))).text


async def test_a_desktop_program_takes_any_text_and_keys_and_its_crash_is_a_fault(reader):
    needs("desktop")
    from readproof.workers.drivers.desktop.session import open_desktop

    async with open_desktop(("{python}", "-c", PROGRAM), "", "desktop", AppTarget("", "", lambda: False)) as inner:
        driver = PixelDriver(inner, reader)
        for text in ("first", "--help é 'a'\nb"):
            await inner.act(Point(100, 250, text))
        for action, shown in ((Press("F2"), "Exact"), (Back(), "Backwards"), (Scroll("down"), "Wheel")):
            assert (await driver.act(action)).text.startswith(shown)
        assert "no key" in (await inner.act(Press("Hyper+x"))).error
        assert "not on the screen" in (await inner.act(Point(-1, 0))).error
        with pytest.raises(PlatformError, match="the app's client ended with 3"):
            await driver.act(Press("F3"))
    assert descendants(having="Xvfb") == []
