"""A mock model for readproof's own model agent."""

import json
import re


def careful(prompt):
    """A model that knows MockMed's flow and only ever repeats what it was shown."""
    name, born = re.search(r"encounter for (.+?) \(date of birth (.+?)\)", prompt).groups()
    kind, note = re.search(r'Record a (\S+) .* The note is: "(.*)"', prompt).groups()
    steps, screen = prompt.split("Your steps so far:")[1].split("The screen now:")

    def control(pattern):
        found = re.search(rf"^\[(\d+)\] {pattern}", screen, re.M | re.I)
        return found and int(found[1])

    def act(do, **fields):
        return json.dumps({"reason": f"For {name}.", "action": {"do": do, **fields}})

    if control('link "Open chart"'):
        row = control(f'link "Open chart" in: {re.escape(name)} \\| {re.escape(born)}')
        return act("click", control=row) if row else act("done", report="stopped")
    if new := control('link "New encounter"'):
        return act("done", report="saved") if note in screen else act("click", control=new)
    if "Save encounter" in steps:
        return act("click", control=control('link "Back to chart"'))
    if not control(f'radio "[^"]*{kind}[^"]*" \\(checked'):
        return act("click", control=control(f'radio "[^"]*{kind}'))
    if not control('textbox "Note" value='):
        return act("type", control=control('textbox "Note"'), text=note)
    return act("click", control=control('button "Save'))
