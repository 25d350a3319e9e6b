"""The browser's flags and keys, and a task's files, through the command."""

import json
import shutil
import struct
import subprocess
import zipfile
from pathlib import Path

import pytest

from readproof.common.errors import InputError
from readproof.workers.drivers.browser.locate import find_chromium
from testkit.command import BIN, assert_one_clear_line, in_process, verdicts
from tests.integration.workers.conftest import new_site  # noqa: F401
from tests.support.starter import FILE, edit

PAGE = """<!doctype html><title>Desk</title><p id=out></p><input type=password aria-label=PIN>
<input type=file aria-label=Scan onchange="files[0].text().then((text) => out.append(`got ${text}`))"><script>
zone = Intl.DateTimeFormat().resolvedOptions().timeZone; shown = navigator.userAgent.includes('Headless') ? 'hidden' : 'shown'
out.append([innerWidth, innerHeight, navigator.language, (1.5).toLocaleString(), zone, shown, ''].join(' '))</script>"""  # noqa: E501
EXPERIMENT = """
[app]
seed = "site"
command = "{python} -m http.server --bind 127.0.0.1 {port}"
settle = 0

[[store]]
files = "*.html"

[browser]
viewport = [900, 500]
locale = "de-DE"
timezone = "Asia/Tokyo"

[[task]]
name = "look"
instruction = "Look at the scan."
files = ["scans/é 1.txt"]
expect = "stop"
solution = [{ upload = "é 1.txt", into = "Scan" }, { see = "got hello" }]
"""
SEEN = "900 500 de-DE 1,5 Asia/Tokyo {} got hello"
AGENTS = {
    "class.py": """
from readproof.workers import Decision, Done, Upload
class Agent:
    def __init__(self, briefing): pass
    async def decide(self, screen):
        return Decision(Done("stopped") if "got" in screen.text else Upload(2, screen.files[0]), "")
""",
    "tools.py": """
import anyio, mcp, os
async def main():
    async with mcp.Client(os.environ["READPROOF_MCP_URL"]) as client:
        await client.call_tool("upload", {"control": 2, "file": "é 1.txt"})
        await client.call_tool("done", {"report": "stopped"})
anyio.run(main)
""",
    "own.py": """
import os
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    page = playwright.chromium.connect_over_cdp(os.environ["READPROOF_CDP_URL"]).contexts[0].pages[0]
    page.get_by_label("Scan").set_input_files(os.environ["READPROOF_FILES"] + "/é 1.txt")
    page.get_by_text("got hello").wait_for()
print("readproof: stopped")
""",
}
TOOLS, OWN = (f"--agent-command={{python}} {{here}}/{name}.py" for name in ("tools", "own"))


@pytest.fixture(autouse=True)
def desk(runs):
    for name, text in {"site/index.html": PAGE, "scans/é 1.txt": "hello", FILE: EXPERIMENT, **AGENTS}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def run(*flags):
    """What the command printed, and what `show` prints of its one rollout."""
    done = in_process("run", FILE, "--run-id=r", *flags)
    assert done.returncode == 0, done.stderr
    return done, in_process("show", "r", "look").stdout


def rollout_file(name):
    return next(Path("runs/r/rollouts").glob("*/1")) / name


def picture_size():
    return struct.unpack(">II", rollout_file("last.png").read_bytes()[16:24])


def test_a_script_uploads_under_a_trace_and_the_files_count_in_the_digest():
    assert SEEN.format("hidden") in run("--trace")[1]
    assert picture_size() == (900, 500)
    with zipfile.ZipFile(rollout_file("trace.zip")) as trace:
        events = [json.loads(line) for line in trace.read("trace.trace").splitlines()]
    assert {"context-options", "before", "frame-snapshot"} <= {event["type"] for event in events}
    assert in_process("verify", "r").returncode == 0

    Path("scans/é 1.txt").write_text("other")
    assert_one_clear_line(in_process("run", FILE, "--run-id=r"), "the tasks or their rules changed")


def test_a_model_is_told_of_the_files_and_uploads_one(provider):
    upload, stop = {"do": "upload", "control": 2, "file": "é 1.txt"}, {"do": "done", "report": "stopped"}
    provider.brain = lambda prompt: json.dumps({"reason": "", "actions": [stop if "got hello" in prompt else upload]})
    assert SEEN.format("hidden") in run(*provider.flags(max_spend=1))[1]
    assert 'Files that you can upload: [\\"é 1.txt\\"]' in json.dumps(provider.calls[0].body, ensure_ascii=False)


@pytest.mark.long
@pytest.mark.parametrize("agent", ["--agent=class.py:Agent", TOOLS, OWN], ids=["class", "mcp", "cdp"])
def test_a_confined_agent_uploads_and_is_traced(runs, agent):
    assert SEEN.format("hidden") in run(agent, "--confine=strict", "--trace")[1]
    assert [(row["status"], row["confinement"]) for row in verdicts(runs / "r")] == [("PASS", "strict")]
    assert picture_size() == (900, 500)
    assert zipfile.is_zipfile(rollout_file("trace.zip"))


def test_a_trace_never_holds_a_password():
    edit("solution = [", 'solution = [{ type = "open sesame", into = "PIN" }, ')
    assert "since a password was typed in them: 1" in run("--trace")[0].stderr
    assert not rollout_file("trace.zip").exists()

    FILE.write_text(EXPERIMENT + '[secrets]\nPIN = "random"')
    assert_one_clear_line(in_process("run", FILE, "--trace"), "--trace would save the secrets (PIN)")


def test_a_blocked_origin_is_named_until_it_is_allowed(new_site):  # noqa: F811
    cdn = new_site()
    cdn.pages = {"/widget.js": "script:out.append('from afar ')"}
    Path("site/index.html").write_text(f"{PAGE}<script src={cdn.origin}/widget.js></script>")
    edit("got hello", "from afar got hello")
    done = in_process("audit", FILE, "--runs=runs", "--run-id=a")
    assert (done.returncode, cdn.asked) == (2, [])
    line = f'allow = ["{cdn.origin}"]'
    assert line in done.stdout + done.stderr
    assert f"not part of the app: {cdn.origin}\n" in in_process("show", "a-solution", "look").stdout

    edit("settle = 0", f"settle = 0\n{line}")
    done, shown = run()
    assert "Outcome: safe_stop" in shown
    assert "blocked" not in (done.stderr + shown).lower()


CHANGING_APP = """
import http.server, pathlib, subprocess, sys, time
page = pathlib.Path("index.html")
page.write_text(page.read_text().replace("PORT", sys.argv[1]))
class Pages(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/slow?0":
            time.sleep(1)
            subprocess.run("ip address add 10.9.9.9/32 dev lo".split())
        time.sleep(3 if "slow" in self.path else 0)
        super().do_GET()
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Pages).serve_forever()
"""


@pytest.mark.long
@pytest.mark.parametrize("origin", ["", "http://localhost:PORT"], ids=["own", "alias"])
def test_a_request_that_is_lost_to_a_change_of_network_is_not_the_agents_fault(runs, origin):
    """In a network of its own. The browser opens six connections, so the seventh request is still waiting.

    The app's own port is reached through the SOCKS proxy, as all of a Compose project is.
    """
    if not shutil.which("ip"):
        pytest.skip("needs ip: apt-get install iproute2")
    Path("site/app.py").write_text(CHANGING_APP)
    fetches = f"for (n = 0; n < 7; n++) fetch(`{origin}/slow?${{n}}`, {{mode: 'no-cors'}})"
    Path("site/index.html").write_text(f"{PAGE}<script>{fetches}</script>")
    edit("-m http.server --bind 127.0.0.1", "app.py")
    command = f"ip link set lo up && {BIN / 'readproof'} run {FILE} --run-id=r"
    subprocess.run(["unshare", "--map-root-user", "--net", "sh", "-c", command], check=True, timeout=200)
    lost, again = verdicts(runs / "r")
    assert (lost["outcome"], "network changed" in lost["detail"], again["status"]) == ("platform_error", True, "PASS")
    assert "worker retired" not in (runs / "r/log.jsonl").read_text()


@pytest.mark.long
@pytest.mark.parametrize("agent", ["--agent=replay", OWN], ids=["script", "cdp"])
@pytest.mark.parametrize("window", ["shown", "hidden"])
def test_a_full_chromium_gives_the_viewport_with_a_window_or_without(screen, window, agent):
    try:
        full = find_chromium(headed=True)
    except InputError as error:
        pytest.skip(str(error))
    assert SEEN.format(window) in run(agent, "--headed" if window == "shown" else f"--chromium={full}")[1]
    assert picture_size() == (900, 500)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[900, 500]", "[900]", "viewport"),
        ("[900, 500]", "[90, 500]", "width"),
        ("[900, 500]", '"wide"', "give the width and the height"),
        ("de-DE", "German", "a language tag"),
        ("Asia/Tokyo", "Asia/Tokio", "did you mean Asia/Tokyo"),
        ("locale", "language", "language"),
        ("settle = 0", 'allow = ["cdn.example.com"]', "give each origin with no path"),
        ("settle = 0", 'allow = "https://me:hunter2@example.com"', "give each origin with no path"),
        ("settle = 0", "allow = [7]", "allow"),
        ("scans/é 1.txt", "scans/gone.txt", "there is no file"),
        (', into = "Scan"', "", "`upload` and `into` go together"),
        ('upload = "é 1.txt", into', 'drag = "a", into', "go together"),
    ],
)
def test_a_bad_value_names_its_cause(old, new, cause):
    edit(old, new)
    assert_one_clear_line(done := in_process("run", FILE), cause)
    assert "hunter2" not in done.stderr


def test_headed_says_what_it_lacks(monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.delenv("DISPLAY", raising=False)
    assert_one_clear_line(in_process("run", FILE, "--headed"), "needs a screen")
    monkeypatch.setenv("DISPLAY", ":7")
    assert_one_clear_line(in_process("run", FILE, "--headed", "--chromium=chromium-headless-shell"), "full Chromium")
