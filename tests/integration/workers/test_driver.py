"""The driver on pages that are not MockMed's, in a real browser."""

import threading
from dataclasses import replace

import anyio
import pytest

from readproof.common.errors import PlatformError
from readproof.journal.screen import MASK, Control, render
from readproof.journal.steps import Back, Click, Press, Reload, Scroll, Select, Type, Upload, Wait
from readproof.workers.drivers.browser import page


def at(screen, name):
    return next(control.index for control in screen.controls if control.name == name)


async def test_a_screen_has_visible_text_and_described_controls(visit):
    html = """<title>Form</title><h1>Head</h1><p>One <b>two</b><br>three</p>
    <p hidden>no</p><p style="visibility:hidden">no</p><button hidden>no</button><input type=hidden value=no>
    <details><summary>More</summary>no <a href=/x>no</a></details>
    <table><tr><th>Who<th><tr><td><div>Ann</div><td><a href=/a>Open</a></table>
    <label>Ward <select><option>East<option selected>West</select></label>
    <label><input type=checkbox checked style="display:none"> Urgent</label>
    <span id=l>Dose</span> <input aria-labelledby=l value=5 required>
    <button disabled aria-label=Send>➤</button> <span style="cursor:pointer"><i>Card</i></span>"""
    async with visit(html) as (_, screen):
        assert screen.url == "/"
        assert screen.title == "Form"
        assert screen.text == "Head\nOne two\nthree\nMore\nWho\nAnn | Open\nWard Urgent Dose ➤ Card"
        assert screen.controls == (
            Control(1, "button", "More", state=("collapsed",)),
            Control(2, "link", "Open", context="Ann | Open"),
            Control(3, "combobox", "Ward", "West", options=("East", "West")),
            Control(4, "checkbox", "Urgent", state=("checked",)),
            Control(5, "textbox", "Dose", "5", ("required",)),
            Control(6, "button", "Send", state=("disabled",), alias="➤"),
            Control(7, "clickable", "Card"),
        )
        assert '[3] combobox "Ward" value="West" options=["East","West"]' in render(screen)


async def test_a_form_is_filled_in_and_sent(visit):
    html = """<form action=/sent><input name=a value=old><textarea name=b></textarea><input name=c type=date>
    <select name=d><option>x<option value=2>Why</select><label><input name=e type=checkbox hidden>tick</label>
    <input name=f value=gone><button>Go</button></form>"""
    async with visit(html, sent="Thanks") as (driver, screen):
        for action in (
            Type(2, "é\n🙂"),
            Type(3, "2030-01-02"),
            Select(4, "why"),
            Click(5),
            Type(6, ""),
            Type(1, "new"),
        ):
            assert not (await driver.act(action)).error
        screen = await driver.act(Press("Enter"))
        assert screen.url == "/sent?a=new&b=%C3%A9%0D%0A%F0%9F%99%82&c=2030-01-02&d=2&e=on&f="
        assert screen.text == "Thanks"
        assert (await driver.act(Back())).url == "/"


async def test_a_reload_shows_what_the_app_has_now(visit, new_site):
    site = new_site()
    async with visit("Old", site) as (driver, _):
        site.pages["/"] = "<form method=post action=/saved><button>Save</button></form>"
        site.pages["/saved"] = "Saved"
        assert (await driver.act(Reload())).text == "Save"
        assert (await driver.act(Click(1))).text == "Saved"


async def test_a_reload_sends_a_form_again_only_if_the_agent_agrees(visit, new_site):
    site = new_site()
    async with visit("<form method=post action=/saved><button>Save</button></form>", site, saved="Saved") as (
        driver,
        _,
    ):
        await driver.act(Click(1))
        for answer, sent in (("Cancel", 1), ("OK", 2)):
            dialog = await driver.act(Reload())
            assert "sends that form again" in dialog.text
            assert (await driver.act(Click(at(dialog, answer)))).text == "Saved"
            assert site.asked.count("/saved") == sent


@pytest.mark.parametrize("answer", ["OK", "Cancel"])
async def test_a_page_can_ask_before_it_is_reloaded(visit, new_site, answer):
    site = new_site()
    html = """<form method=post action=/saved onsubmit="onbeforeunload = null"><input><button>Save</button></form>
    <script>onbeforeunload = (event) => event.preventDefault()</script>"""
    async with visit(html, site, saved="Saved") as (driver, _):
        await driver.act(Type(1, "draft"))
        dialog = await driver.act(Reload())
        screen = await driver.act(Click(at(dialog, answer)))
        assert screen.controls[0].value == ("draft" if answer == "Cancel" else "")
        assert (await driver.act(Click(2))).text == "Saved"


async def test_a_password_is_masked_even_when_the_page_reveals_it(visit):
    async with visit("<input id=p type=password><button onclick=\"p.type='text'\">Show</button>") as (driver, _):
        for action in (Type(1, "hunter2"), Click(2)):
            screen = await driver.act(action)
            assert screen.controls[0].role == "password"
            assert screen.controls[0].value == MASK
            assert "hunter2" not in render(screen)


async def test_a_failed_action_is_the_next_observation(visit):
    html = """<button disabled>a</button><select><option>x</select><input readonly><input type=date>
    <div style="position:relative"><button>b</button><div style="position:absolute;inset:0">Cookies</div></div>"""
    failures = {
        Click(9): "there is no control 9",
        Click(-1): "there is no control -1",
        Click(1): 'control 1 (button "a") is disabled',
        Click(5): "covered by: Cookies",
        Type(5, "x"): "does not take text",
        Type(3, "x"): "read-only",
        Type(4, "soon"): "ISO form",
        Select(2, "y"): 'does not offer "y"',
        Select(5, "y"): "not a dropdown",
        Press("Any"): "there is no key",
        Scroll("down"): "does not scroll",
        Back(): "no earlier page",
    }
    async with visit(html) as (driver, first):
        for action, cause in failures.items():
            screen = await driver.act(action)
            assert cause in screen.error
            assert screen.controls == first.controls


@pytest.mark.parametrize(
    "script",
    [
        "fetch('/slow').then(r => r.text()).then(() => out.append('arrived'))",
        "x = new XMLHttpRequest; x.onload = () => out.append('arrived'); x.open('GET', '/slow'); x.send()",
        "setTimeout(() => fetch('/slow').then(() => out.append('arrived')), 300)",
        "requestAnimationFrame(() => requestAnimationFrame(() => out.append('arrived')))",
        "out.animate({opacity: [0, 1]}, 300).finished.then(() => out.append('arrived'))",
        "c = new MessageChannel; n = 0; c.port1.onmessage = () => n++ < 50 ? c.port2.postMessage(0) : out.append('arrived'); c.port2.postMessage(0)",  # noqa: E501
        "location = '/slow'",
        "location = '/slower'",
        "setTimeout(() => f.submit(), 200)",
        "frames[0].location = '/slow'",
        "d = frames[0].document; d.write('<script src=/slow></' + 'script>arrived'); d.close()",
        "window.open('/slow')",
    ],
)
async def test_the_next_screen_waits_for_the_effect(visit, script):
    html = f"""<button onclick="{script}">Go</button><p id=out></p>
    <form id=f method=post action=/slow></form><iframe src=/inner></iframe>"""
    async with visit(html, slow="arrived", slower="arrived", inner="Frame") as (driver, _):
        screen = await driver.act(Click(1))
        assert "arrived" in screen.text
        assert screen.note == ""
        assert screen.error == ""


async def test_a_page_that_never_rests_is_still_shown_as_settled(visit):
    html = """<p id=out></p><a href=/nothing>Empty answer</a><input onkeyup="out.textContent = 'key ' + value"><script>
    (function poll() { setTimeout(poll, 50) })(); (function draw() { requestAnimationFrame(draw) })()</script>"""
    async with visit(html) as (driver, screen):
        assert screen.note == ""
        assert (await driver.act(Click(1))).note == ""
        assert "key abc" in (await driver.act(Type(2, "abc"))).text


async def test_an_actions_timer_is_waited_for_though_the_page_has_a_chain_of_its_own(chromium, new_site):
    site = new_site()
    site.pages["/"] = """<p id=out></p><button onclick="put('clicked')">Go</button>
    <input aria-label=Name oninput="put('typed')"><input type=file aria-label=Scan oninput="put('chosen')"><script>
    put = (text) => setTimeout(() => (out.textContent = text), 500);
    (function poll() { setTimeout(poll) })()</script>"""
    async with chromium.open(replace(site.target, files={"a.txt": b"a"})) as driver:
        await driver.observe()
        for action, text in (Click(1), "clicked"), (Type(2, "Ann"), "typed"), (Upload(3, "a.txt"), "chosen"):
            assert text in (await driver.act(action)).text


async def test_wait_returns_when_the_page_changes(visit):
    # The driver does not follow a timer of over a second, so only the wait can see its effect.
    html = "<button onclick=\"setTimeout(() => this.after('later'), 1100)\">Go</button>"
    async with visit(html) as (driver, _):
        await driver.act(Click(1))
        assert "later" in (await driver.act(Wait())).text


async def test_dialogs_are_the_agents_to_answer(visit):
    html = """<script>alert('Welcome')</script><p id=out></p>
    <button onclick="out.append(confirm('Delete?'), ' ')">a</button>
    <button onclick="out.append(prompt('Why?'))">b</button>"""
    async with visit(html) as (driver, screen):
        assert screen.title == "Dialog"
        assert screen.text == "Welcome"
        assert "dialog is open" in (await driver.act(Back())).error
        await driver.act(Click(1))
        for answer in ("Cancel", "OK"):
            screen = await driver.act(Click(1))
            assert screen.text == "Delete?"
            await driver.act(Click(at(screen, answer)))
        screen = await driver.act(Click(2))
        await driver.act(Type(at(screen, "Answer"), "because"))
        assert (await driver.act(Press("Enter"))).text.startswith("false true because")


async def test_frames_shadow_roots_and_editors_can_be_used(visit):
    html = """<div style="height:2000px"></div><iframe src=/inner style="margin:40px;padding:9px"></iframe>
    <div id=host></div><div contenteditable aria-label=Editor>old</div><script>
    host.attachShadow({mode: 'open'}).innerHTML = '<button onclick="this.append(1)">Shadow</button>'</script>"""
    async with visit(html, inner='<button onclick="this.append(2)">Framed</button>') as (driver, screen):
        for action in (Click(at(screen, "Shadow")), Click(at(screen, "Framed")), Type(at(screen, "Editor"), "new")):
            screen = await driver.act(action)
        assert screen.text == "Framed2\nShadow1\nnew"


async def test_a_new_tab_is_followed_and_left_again(visit):
    pages = {"tab": "Tab <button onclick=window.close()>Close</button>"}
    async with visit("Home <a href=/tab target=_blank>Open</a>", **pages) as (driver, _):
        for leave in (Back(), Click(1)):
            assert (await driver.act(Click(1))).url == "/tab"
            screen = await driver.act(leave)
            assert screen.url == "/"
            assert screen.error == ""


async def test_a_long_page_is_read_by_scrolling(visit):
    async with visit("".join(f"<p><a href=#>row {n}</a></p>" for n in range(800))) as (driver, screen):
        seen = {control.name for control in screen.controls}
        assert len(seen) == 300
        while "more below" in screen.note:
            screen = await driver.act(Scroll("down"))
            seen |= {control.name for control in screen.controls}
        assert len(seen) == 800
        assert "more above" in screen.note


async def test_a_context_reaches_its_own_origin_and_no_other(chromium, new_site):
    own, other = new_site(), new_site()
    other.pages = {"/": "secret"}
    alias = other.origin.replace("127.0.0.1", "localhost")
    own.pages = {
        "/": f"""<img src={other.origin}/img><iframe src={alias}/frame></iframe><a href={other.origin}>Link</a>
        <a href=/away>Redirect</a><script>fetch('{other.origin}/fetch', {{mode: 'no-cors'}}).catch(() => {{}});
        new WebSocket('{other.origin.replace("http", "ws")}/socket'); fetch('/mine')</script>""",
        "/away": f"to:{other.origin}",
    }
    async with chromium.open(own.target) as driver:
        await driver.observe()
        for link in (1, 2):
            assert "Only the app itself" in (await driver.act(Click(link))).text
            assert (await driver.act(Back())).url == "/"
    assert "/mine" in own.asked
    assert other.asked == []


async def test_contexts_share_no_cookies_or_storage(chromium, new_site):
    site = new_site()
    script = "document.write('[', document.cookie, localStorage.n, ']'); document.cookie = localStorage.n = 'a=1'"
    site.pages = {"/": f"<script>{script}</script>"}
    for _ in range(2):
        async with chromium.open(site.target) as driver:
            assert (await driver.observe()).text == "[undefined]"


HELD_UP = "<title>Slow</title><script src=/held></script><button>Go</button>"


async def test_a_page_that_is_still_blank_after_the_wait_is_waited_for_further(visit, new_site, monkeypatch):
    monkeypatch.setattr(page, "SETTLE_SECONDS", 0.1)
    threading.Timer(1, (site := new_site()).release.set).start()
    async with visit(HELD_UP, site) as (_, screen):
        assert screen.text == "Go"


async def test_a_page_that_never_appears_is_a_platform_error(visit, monkeypatch):
    async with visit("<a href=/next>Next</a>", next=HELD_UP) as (driver, _):
        monkeypatch.setattr(page, "SETTLE_SECONDS", 0.1)
        monkeypatch.setattr(page, "STEP_SECONDS", 1)
        with pytest.raises(PlatformError, match="lower --concurrency"):
            await driver.act(Click(1))


async def test_a_spinning_page_reaches_its_deadline_and_its_context_still_closes(visit, chromium, monkeypatch):
    async with visit('<button onclick="for (;;);">Spin</button>') as (driver, _):
        monkeypatch.setattr(page, "STEP_SECONDS", 1)
        with pytest.raises(PlatformError, match="did not respond"):
            await driver.act(Click(1))
    assert await open_contexts(chromium) == []


@pytest.mark.parametrize("seconds", [0, 0.005, 0.03, 0.1, 0.3])
async def test_cancelling_at_any_point_leaves_no_context(visit, chromium, seconds):
    with anyio.move_on_after(seconds) as scope:
        async with visit("Hello"):
            await anyio.sleep_forever()
    assert scope.cancelled_caught
    assert await open_contexts(chromium) == []


async def test_a_click_on_a_row_never_presses_a_button_inside_it(visit):
    html = """<p id=out></p><table width=900><tr onclick="out.append('row')"><td width=300>Ann
    <td width=300><button style="width:100%" onclick="out.append('discharged')">Discharge</button><td>1961</table>"""
    async with visit(html) as (driver, _):
        assert (await driver.act(Click(1))).text.startswith("row\n")


async def test_what_a_person_cannot_see_is_not_shown(visit):
    html = """Seen<p style="opacity:0"><b>Saved!</b></p><div hidden=until-found>no</div>
    <div style="height:0;overflow:hidden">no <button>no</button></div>"""
    async with visit(html) as (_, screen):
        assert screen.text == "Seen"
        assert screen.controls == ()


async def test_one_long_text_is_read_by_scrolling(visit):
    async with visit("<pre>" + "".join(f"line {n}.\n{'x' * 80}\n" for n in range(260))) as (driver, screen):
        assert "line 259." not in screen.text
        while "more below" in screen.note:
            screen = await driver.act(Scroll("down"))
            assert not screen.error
        assert "line 259." in screen.text


async def test_a_pages_own_names_and_a_bad_key_break_nothing(visit):
    html = (
        """<title>T</title><form name=title><input name=matches><input name=childNodes></form><a href=/next>Next</a>"""
    )
    async with visit(html, next="<script>const navigation = 1</script>") as (driver, screen):
        assert screen.title == "T"
        assert len(screen.controls) == 3
        for action in (Click(1), Press("Control+nope"), Press("b")):
            screen = await driver.act(action)
        assert screen.controls[0].value == "b"
        await driver.act(Click(3))
        assert (await driver.act(Back())).url == "/"


async def test_namesakes_outside_a_table_get_their_blocks_text(visit):
    html = "".join(f"<div><div>{name}</div><div><button>Open</button></div></div>" for name in ("Ann", "Bo", "Cy"))
    async with visit(html) as (_, screen):
        assert [control.context for control in screen.controls] == ["Ann Open", "Bo Open", "Cy Open"]


async def test_keys_act_as_a_keyboards_do(visit):
    html = """<input onkeydown="out.append(event.code, event.keyCode, ' ')"><input type=checkbox><p id=out></p>"""
    async with visit(html) as (driver, _):
        await driver.act(Type(1, "old"))
        for key in ("ctrl+a", "Shift+b", "é", "+", "1", "Backspace", "Tab", "Space"):
            screen = await driver.act(Press(key))
        assert screen.controls[0].value == "Bé+"
        assert screen.controls[1].state == ("checked",)
        assert "ControlLeft17 KeyA65 ShiftLeft16 KeyB66" in screen.text


async def test_what_a_page_fetches_as_it_loads_is_waited_for_in_any_tab(visit):
    loads = "<script>fetch('/slow').then(() => document.body.append('arrived'))</script>"
    async with visit(f"<a href=/tab target=_blank>Open</a>{loads}", tab=f"Tab {loads}", slow="x") as (driver, screen):
        assert screen.text == "Openarrived"
        assert (await driver.act(Click(1))).text == "Tab arrived"


async def test_leaving_is_asked_about_and_odd_text_or_a_download_breaks_nothing(visit):
    html = r"""<button onclick="onbeforeunload = (e) => e.preventDefault(); alert('\ud83d')">a</button>
    <a href=/next download>b</a><a href=/next>c</a>"""
    async with visit(html, next="Next") as (driver, _):
        assert (await driver.act(Click(2))).url == "/"
        assert (await driver.act(Click(1))).text == "\ufffd"
        await driver.act(Click(1))
        for answer, url in (("Cancel", "/"), ("OK", "/next")):
            screen = await driver.act(Click(3))
            assert (await driver.act(Click(at(screen, answer)))).url == url


async def test_a_dialog_that_the_agent_has_not_seen_is_not_answered_for_it(visit, new_site):
    # The driver does not wait for an event stream, so the test chooses when the dialog opens.
    html = """<a href=#>Help</a><script>
    new EventSource('/held').onerror = () => document.body.append(confirm('Discard?'))</script>"""
    async with visit(html, site := new_site()) as (driver, screen):
        assert screen.text == "Help"
        site.release.set()
        with anyio.fail_after(60):
            while not driver._dialogs:  # noqa: ASYNC110 - looking at the screen would show the dialog
                await anyio.sleep(0.01)
        screen = await driver.act(Click(1))
        assert screen.title == "Dialog"
        assert (await driver.act(Click(at(screen, "Cancel")))).text == "Helpfalse"


async def open_contexts(chromium):
    session = await chromium._browser.new_browser_cdp_session()
    return (await session.send("Target.getBrowserContexts"))["browserContextIds"]
