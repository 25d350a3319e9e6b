"""The examples in the manual, so that tests run what readers are shown."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)
    return [text for name, text in found if name == language]
