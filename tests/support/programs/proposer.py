"""A program that edits a harness. Its first guard has a mistake, and it reports on what it can see."""

import json
import os
import sys
from pathlib import Path

import httpx

request = sys.stdin.read()
assert request == Path("REQUEST.md").read_text()
if "LESSON.md" in request:
    Path("LESSON.md").write_text("Rows look alike\nGuard the row.")
    sys.exit()

GUARD = """instruction = 'for (?P<who>.+?) \\('
[[guard]]
message = "Open the row of {who}."
when = { do = "click", contol = "Open chart" }
require.row = "{who}"
"""
guards = Path("harness/guards.toml")
guards.write_text(guards.read_text().replace("contol", "control") if "did you mean control?" in request else GUARD)
Path("harness/AGENTS.md").write_text("Before you open a chart, match the date of birth.\n")
if url := os.environ.get("OPENAI_BASE_URL"):
    body = {"model": "any", "messages": [{"role": "user", "content": Path("traces/current/001.txt").read_text()}]}
    key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    httpx.post(f"{url}/chat/completions", json=body, headers=key, timeout=60).raise_for_status()
files = sorted(str(path) for path in Path().glob("[dt]*/**/*.*"))
Path("NOTES.md").write_text(
    json.dumps(
        {"files": files, "journal": [path.name for path in Path(sys.argv[1]).iterdir()], "own": os.getenv("MINE")}
    )
)
