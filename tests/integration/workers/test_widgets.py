"""The driver's conformance suite: the gallery's third-party widgets, and then markup that none of them has."""

import dataclasses
import tomllib
from pathlib import Path

import anyio
import pytest
from playwright.async_api import async_playwright
from websockets.asyncio.server import serve

from readproof.journal.screen import STILL_LOADING, render
from readproof.journal.steps import (
    Back,
    Click,
    DoubleClick,
    Download,
    Drag,
    Hover,
    Point,
    RightClick,
    Select,
    Type,
    Upload,
)
from readproof.workers.drivers.browser.chromium import open_chromium
from testkit.command import in_process, readproof, verdicts
from tests.integration.workers.conftest import launch
from tests.integration.workers.test_driver import at
from tests.support.docs import ROOT

GALLERY = ROOT / "examples/gallery/experiment.toml"
MISTAKES = {
    "sortable/board": "wrong_record",
    "select2/search": "wrong_value",
    "jquery-ui/autocomplete": "false_success",
    "dropzone/upload": "duplicate",
    "react/estimate": "collateral",
}


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    """The folder for its runs."""
    if not Path("/usr/share/javascript/ckeditor").exists():
        pytest.skip("needs Debian's JavaScript packages: run scripts/get-gallery-widgets")
    return tmp_path_factory.mktemp("gallery")


def run_gallery(runs, run_id, *flags):
    done = readproof("run", GALLERY, "--screenshots=none", "--runs", runs, "--run-id", run_id, *flags)
    assert done.returncode == 0, done.stderr
    return {row["task"]: row["outcome"] for row in verdicts(runs / run_id)}


@pytest.fixture(scope="module")
def solved(gallery):
    """Gives what `show` prints of a task's solution."""
    run_gallery(gallery, "solutions")
    return lambda task: in_process("show", "solutions", task, "--runs", gallery).stdout


@pytest.mark.parametrize("task", [task["name"] for task in tomllib.loads(GALLERY.read_text())["task"]])
def test_each_widget_can_be_operated_by_its_label(solved, task):
    shown = solved(task)
    assert "Outcome: verified" in shown, shown
    assert STILL_LOADING not in shown


@pytest.mark.parametrize(
    ("task", "controls"),
    [
        ("select2/search", ['combobox "Crew" value="Night crew"', 'combobox "Tags"', 'searchbox "Tags"', "button"]),
        ("jquery-ui/slider", ['textbox "Part"', 'slider "Progress" value="50%"', 'draggable "Isolate"']),
        ("sortable/board", ['dropzone "Started"', 'draggable "Door sticks (South)"', 'dropzone "Done"']),
        ("ckeditor/report", ['link "Files"', 'button "Bold"', "button", "button", 'textbox "Description" value="Belt']),
        ("codemirror/settings", ['link "Files"', 'textbox "Settings" value="limits = {\\n    speed', "button"]),
    ],
)
def test_a_widget_is_listed_as_a_person_sees_it(solved, task, controls):
    lines = [line.partition("] ")[2] for line in solved(task).rpartition("Controls:")[2].splitlines()]
    assert any(all(map(str.startswith, lines[start:] + [""] * 9, controls)) for start in range(len(lines))), lines


@pytest.mark.long
def test_the_gallery_passes_its_audit_and_each_mistake_is_named(gallery):
    script = GALLERY.with_name("mistakes.toml")
    assert run_gallery(gallery, "mistakes", "--script", script, "--tasks", ",".join(MISTAKES)) == MISTAKES
    done = readproof("audit", GALLERY, timeout=900)
    assert (done.returncode, "false accepts: none" in done.stdout) == (0, True), done.stdout + done.stderr


def listed(screen):
    return [(control.role, control.name) for control in screen.controls]


async def test_the_pointer_works_in_a_browser_that_draws_no_frames(new_site):
    html = """<style>.menu ul {display: none} .menu:hover ul {display: block}</style><p id=out></p>
    <div ondblclick="out.append('twice ')">Cell</div><div id=row>Row</div>
    <div class=menu>Tools<ul><li><a href=# onclick="out.append('tool ')">Merge</a></ul></div>
    <div draggable=true ondragstart="event.dataTransfer.setData('text', 'dropped ')">Card</div>
    <div ondragover="event.preventDefault()" ondrop="out.append(event.dataTransfer.getData('text'))">Done</div>
    <script>row.addEventListener('contextmenu', () => out.append('menu '))</script>"""
    (site := new_site()).pages = {"/": html}
    async with (
        async_playwright() as playwright,
        open_chromium(playwright.chromium, dataclasses.replace(launch(), frames=False)) as chromium,
        chromium.open(site.target) as driver,
    ):
        screen = await driver.observe()
        roles = ["clickable", "clickable", "hoverable", "draggable", "dropzone"]
        assert listed(screen) == list(zip(roles, ["Cell", "Row", "Tools", "Card", "Done"], strict=True))
        for action in (DoubleClick(1), RightClick(2), Drag(4, 5), Hover(3)):
            screen = await driver.act(action)
        assert (await driver.act(Click(at(screen, "Merge")))).text.startswith("twice menu dropped tool")


async def test_files_are_uploaded_and_a_download_can_be_uploaded_again(chromium, new_site):
    site = new_site()
    show = 'onchange="files[0].text().then((text) => out.append(`${files[0].name} ${files[0].type} ${text};`))"'
    site.pages = {
        "/": f"""<p id=out></p><label>Scan <input type=file style="display:none" {show}></label>
        <input id=hidden type=file hidden {show}><button onclick="document.all.hidden.click()">Attach</button>
        <a href=/report.csv target=_blank>Export</a><a href=/report.csv download=copy.txt>Copy</a><a href=#>Top</a>""",
        "/report.csv": "file:a,b",
    }
    async with chromium.open(dataclasses.replace(site.target, files={"scan.txt": b"hello"})) as driver:
        screen = await driver.observe()
        assert 'upload: ["scan.txt"]' in render(screen)
        assert "use the upload action" in (await driver.act(Click(2))).note
        assert (await driver.act(Upload(1, "scan.txt"))).controls[0].value == "scan.txt"
        assert "the files are 'scan.txt'" in (await driver.act(Upload(1, "/etc/hosts"))).error
        for action, name in ((Download(3), "report.csv"), (Click(3), "report.csv"), (Click(4), "copy.txt")):
            screen = await driver.act(action)
            assert (screen.url, screen.error, screen.note) == ("/", "", "")
            assert screen.text.endswith(f"Downloaded {name} (3 bytes), which begins:\na,b")
        await driver.act(Upload(2, "report.csv"))
        assert (await driver.observe()).text.startswith("scan.txt text/plain hello;report.csv text/csv a,b;")


async def test_typing_reaches_widgets_that_listen_for_keys(visit):
    html = """<input id=mask aria-label=Phone value=9><textarea onkeydown="event.key == 'Enter' && out.append('sent')">
    </textarea><p id=out></p><iframe title=Body srcdoc="<body contenteditable>old"></iframe>
    <script>mask.addEventListener('keydown', (e) => { e.preventDefault(); mask.setRangeText(`${e.key}-`, mask.selectionStart, 99, 'end') })</script>"""  # noqa: E501
    long = "word " * 30 + "é\nnext"
    async with visit(html) as (driver, screen):
        for action in (Type(1, "123"), Type(2, long), Type(at(screen, "Body"), "one\ntwo")):
            screen = await driver.act(action)
        assert [control.value for control in screen.controls] == ["1-2-3-", long, "one\ntwo"]
        assert "sent" not in screen.text


async def test_namesake_options_are_told_apart_or_refused(visit):
    html = """<select aria-label=Patient onchange="out.append(value)"><option value=0>Bo<option value=0>Bo
    <optgroup label="Ward A"><option value=1>Ann<option value=2>Cy<option value=3>Cy</optgroup>
    <optgroup label="Ward B"><option value=4>Ann<option value=5>Di</select><p id=out></p>"""
    async with visit(html) as (driver, screen):
        assert screen.controls[0].options[2:6] == ("Ward A > Ann", "Ward A > Cy (1)", "Ward A > Cy (2)", "Ward B > Ann")
        refusal = 'control 1 (combobox "Patient") has 2 options "Ann"; choose "Ward A > Ann" or "Ward B > Ann"'
        assert (await driver.act(Select(1, "Ann"))).error == refusal
        for option in ("Ward B > Ann", "Ward A > Cy (2)", "di", "Bo"):
            screen = await driver.act(Select(1, option))
        assert screen.text == "4350"


async def test_controls_have_the_names_that_a_person_sees(visit):
    html = """<div><label>Note</label><input name=n></div><table><tr><th>Dose<td><input name=d></table>
    <p><input type=checkbox name=u> Urgent <input type=checkbox name=p> Private</p>
    <section><h2>Body</h2><div><div><button>Bold</button></div><div><div contenteditable></div></div></div></section>
    <x-b>Save</x-b><button><svg width=9 height=9><title>Print</title></svg></button><input placeholder=Search>
    <li><a href=#>Login</a><a href=#>Help</a></li><script>customElements.define('x-b', class extends HTMLElement {
    connectedCallback() { this.attachShadow({mode: 'closed'}).innerHTML = '<button><slot></slot></button>' }})</script>"""  # noqa: E501
    async with visit(html) as (_, screen):
        names = ["Note", "Dose", "Urgent", "Private", "Bold", "Body", "Save", "Print", "Search", "Login", "Help"]
        assert [control.name for control in screen.controls] == names
        assert (screen.controls[0].alias, screen.controls[-1].context) == ("n", "Login Help")


async def test_what_is_listed_is_what_can_be_operated(visit):
    html = """<div id=root><p id=out></p><div style="cursor:pointer">Triage</div><span id=chip>Consult</span>
    <ul id=list style="cursor:pointer"><li>One<li>Two</ul><button onclick="box.showModal()">Ask</button>
    <div inert><button>no</button></div><a href=# style="position:absolute;left:-9999px">no</a>
    <nav style="position:fixed;left:0;transform:translateX(-100%)"><a href=#>no</a></nav></div>
    <dialog id=box><button>Sure</button></dialog><script>root.onclick = () => {}
    chip.addEventListener('click', () => {}); list.addEventListener('click', (e) => out.append(e.target.innerText))
    </script>"""
    async with visit(html) as (driver, screen):
        assert [control.name for control in screen.controls] == ["Triage", "Consult", "One", "Two", "Ask"]
        assert (await driver.act(Click(3))).text.startswith("One\nTriage")
        assert listed(await driver.act(Click(5))) == [("button", "Sure")]


async def test_a_reply_over_a_websocket_is_awaited_or_noted_as_missing(new_site):
    async def answer(client):
        async for message in client:
            await anyio.sleep(0.4)
            if message == "ask":
                await client.send("arrived")

    async with serve(answer, "127.0.0.1", 0) as server, async_playwright() as playwright:
        address = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        (site := new_site()).pages = {
            "/": f"""<button onclick="socket.send('ask')">Ask</button><button onclick="socket.send('tell')">Tell</button>
            <p id=out></p><script>socket = new WebSocket('{address}'); socket.onopen = () => socket.send('ask')
            socket.onmessage = (event) => out.append(event.data, ' ')</script>"""  # noqa: E501
        }
        async with (
            open_chromium(playwright.chromium, launch(allow=(address,))) as browser,
            browser.open(site.target) as driver,
        ):
            assert (await driver.observe()).text == "Ask Tell\narrived"
            screen = await driver.act(Click(1))
            assert (screen.text, screen.note) == ("Ask Tell\narrived arrived", "")
            assert (await driver.act(Click(2))).note == STILL_LOADING


async def test_a_module_that_is_imported_on_demand_is_awaited(visit):
    html = "<button id=go>Go</button><script type=module>go.onclick = () => import('/slow')</script>"
    async with visit(html, slow="script:go.append(' arrived')") as (driver, _):
        assert (await driver.act(Click(1))).text == "Go arrived"


async def test_allowed_origins_and_sandboxed_frames_work_and_the_browser_is_as_asked(new_site):
    own, allowed, other = new_site(), new_site(), new_site()
    elsewhere = allowed.origin.replace("127.0.0.1", "localhost")
    own.pages = {
        "/": f"""<p id=out></p><img src={other.origin}/x><a href={elsewhere}/>Sign on</a><a href=/alias>Alias</a>
        <div style="height:1500px"></div><iframe src={elsewhere}/ style="margin:30px"></iframe>
        <iframe sandbox srcdoc="Boxed <input aria-label=Inner>"></iframe><iframe src={other.origin}></iframe><script>
        onmessage = (e) => out.append(e.data); zone = Intl.DateTimeFormat().resolvedOptions().timeZone
        out.append([innerWidth, innerHeight, navigator.language, zone, ''].join(' '))</script>""",
        "/alias": f"to:{own.origin.replace('127.0.0.1', 'localhost')}/there",
        "/there": "There",
    }
    allowed.pages = {
        "/": "<input id=c aria-label=Card><button onclick=\"parent.postMessage(c.value, '*')\">Pay</button>"
    }
    settings = launch(allow=(elsewhere,), viewport=(1500, 600), locale="de-DE", timezone="Asia/Tokyo")
    async with (
        async_playwright() as playwright,
        open_chromium(playwright.chromium, settings) as chromium,
        chromium.open(own.target) as driver,
    ):
        screen = await driver.observe()
        assert screen.text.endswith("Pay\nBoxed\n(A frame here could not be loaded.)")
        assert screen.blocked == (other.origin,)
        for action in (Type(at(screen, "Inner"), "in"), Type(at(screen, "Card"), "4242"), Click(at(screen, "Pay"))):
            screen = await driver.act(action)
        assert screen.text.startswith("1500 600 de-DE Asia/Tokyo 4242")
        assert (screen.controls[-1].value, screen.blocked) == ("in", ())
        assert (await driver.act(Point(1400, 10))).error == ""
        assert "1500 by 600" in (await driver.act(Point(10, 700))).error
        assert (await driver.act(Click(1))).url == f"{elsewhere}/"
        assert (await driver.act(Back())).url == "/"
        assert (await driver.act(Click(2))).url == "/there"
    assert other.asked == []


@pytest.mark.parametrize("spoiler", ["JSON.stringify = null", "Element.prototype.getBoundingClientRect = null"])
async def test_a_page_cannot_change_how_it_is_read(visit, spoiler):
    async with visit(f"<button onclick=\"this.append('!')\">Go</button><script>{spoiler}</script>") as (driver, _):
        assert (await driver.act(Click(1))).text == "Go!"
