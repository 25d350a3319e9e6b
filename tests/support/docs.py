"""The examples in the manual, so that tests run what readers are shown."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)


def all_blocks(page):
    """The language and the text of each code block, in order."""
    return FENCE.findall((ROOT / page).read_text())


def blocks(page, language):
    return [text for name, text in all_blocks(page) if name == language]


def command_lines(block):
    return [line for line in block.replace("\\\n", "").splitlines() if line.strip()]


def commands(page):
    return [line for block in blocks(page, "sh") for line in command_lines(block)]
