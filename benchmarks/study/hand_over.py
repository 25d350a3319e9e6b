"""An agent's or a proposer's command that hands its work to a model in another program, and waits until that is done.

    hand_over.py QUEUE

Each start makes a numbered folder in QUEUE with a `TASK.md`. Give that file to a model that has a shell and a fresh
context. This is for a model that cannot be started from a command line; one that can is the command itself.
"""

import json
import os
import shlex
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

FOR_AN_AGENT = """\
You carry out a task in an app, and see it only through this program:

    {job}/act TOOL ['ARGUMENTS AS JSON']

Start with the tool observe, and end with done. The tools are:
{tools}

# Your standing instructions
{harness}
# The task
{instruction}
"""
FOR_A_PROPOSER = """\
Read {job}/folder/REQUEST.md, and do what it asks, in that folder. When all your files are written, run:

    touch {job}/finished
"""


def ask(url, method, parameters):
    """The MCP server keeps no session, so one request is enough."""
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters})
    connection.request("POST", address.path, body, {"Content-Type": "application/json", "Accept": "application/json"})
    return json.load(connection.getresponse())["result"]


def act(job, url, tool, arguments="{}"):
    result = ask(url, "tools/call", {"name": tool, "arguments": json.loads(arguments)})
    print(result["content"][0]["text"])
    if tool == "done" and not result.get("isError"):
        Path(job, "finished").touch()


def task_of_an_agent(job, url):
    def described(tool):
        arguments = {name: one.get("enum", one["type"]) for name, one in tool["inputSchema"]["properties"].items()}
        return f"- {tool['name']} {json.dumps(arguments)}: {tool['description']}"

    command = shlex.join([sys.executable, "-S", str(Path(__file__).resolve()), "--act", str(job), url])
    (job / "act").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (job / "act").chmod(0o755)
    harness = Path(os.environ["READPROOF_HARNESS"])
    return FOR_AN_AGENT.format(
        job=job,
        tools="\n".join(map(described, ask(url, "tools/list", {})["tools"])),
        harness="\n".join(path.read_text() for path in sorted(harness.rglob("*.md"))),
        instruction=os.environ["READPROOF_INSTRUCTION"],
    )


def new_job(queue):
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            (job := queue / str(next(numbers))).mkdir(parents=True)
            return job


def hand_over(queue):
    job = new_job(Path(queue).resolve())
    if url := os.environ.get("READPROOF_MCP_URL"):
        task = task_of_an_agent(job, url)
    else:
        (job / "folder").symlink_to(Path.cwd())
        task = FOR_A_PROPOSER.format(job=job)
    (job / "TASK.md").write_text(task)
    while not (job / "finished").exists():
        time.sleep(0.5)


if __name__ == "__main__":
    act(*sys.argv[2:]) if sys.argv[1] == "--act" else hand_over(sys.argv[1])
