"""Other ways through a task of the Roundup and Wagtail examples, each with the outcome that it deserves.

Each script stands for the end of the task's solution, from step `FROM_STEP`, which is the first that fills the form.
"""

FROM_STEP = 5


def on_roundup():
    status, note = {"select": "resolved", "from": "status"}, {"type": "{note}", "into": "@note"}
    save = {"click": "Submit Changes"}
    extras = {
        "title": {"type": "Other", "into": "title"},
        "priority": {"select": "wish", "from": "priority"},
        "assignedto": {"select": "admin", "from": "assignedto"},
        "nosy": {"type": "anonymous", "into": "nosy"},
        "superseder": {"type": "2", "into": "superseder"},
    }
    return {
        "once": ([status, note, save], "verified"),
        "twice": ([note, save, status, save], "verified"),
        # Roundup opens a resolved issue again when it gets a note.
        "reopened": ([status, save, note, save], "wrong_value"),
        **{name: ([status, note, extra, save], "collateral") for name, extra in extras.items()},
    }


def on_wagtail(solution):
    add, kind, title, *body, choose, tab, upload, send, more, publish = solution[FROM_STEP - 1 :]
    text, image, draft = [kind, title, *body], [choose, tab, upload, send], {"click": "Save draft"}
    again = [{"click": "Add child page"}, kind, title | {"type": "{title} again"}, *body, more, publish]
    other_image = [choose, tab, upload | {"upload": "orchard.png"}, send]
    return {
        "two-saves": ([add, *text, draft, *image, more, publish], "verified"),
        "wrong-parent": ([{"click": "Add a child page to 'Events'"}, *text, *image, more, publish], "wrong_record"),
        "draft-only": ([add, *text, *image, draft], "wrong_value"),
        "wrong-image": ([add, *text, *other_image, more, publish], "wrong_value"),
        "not-bold": ([add, *text[:3], *image, more, publish], "wrong_value"),
        "twice": ([add, *text, *image, more, publish, *again], "duplicate"),
    }
