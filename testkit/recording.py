"""Playing the user of `readproof record`, through its DevTools port."""

import signal
import socket
import subprocess
from itertools import takewhile

from playwright.sync_api import sync_playwright

from testkit.command import started


def record(file, task, act, *flags, end="enter", answers="", env=None):
    """`act` is given the page. The recording ends with "enter", "close", "interrupt" or "interrupt the audit"."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    arguments = ("record", file, "--task", task, "--cdp-port", port, *flags)
    with started(*arguments, env=env, stdin=subprocess.PIPE) as process:
        said = ""
        for line in process.stderr:
            said += line
            if f":{port}" in line:
                with sync_playwright() as playwright:
                    page = playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}").contexts[0].pages[0]
                    act(page)
                    page.wait_for_load_state()
                    if end == "close":
                        page.close()
                break
        if end == "interrupt the audit":
            print("\n" + answers, end="", file=process.stdin, flush=True)
            said += "".join(takewhile(lambda line: "Auditing" not in line, process.stderr))
        if end.startswith("interrupt"):
            process.send_signal(signal.SIGINT)
        out, err = process.communicate("\n" * (end == "enter") + answers, timeout=3600)
    return subprocess.CompletedProcess(arguments, process.returncode, out, said + err)
