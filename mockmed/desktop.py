"""MockMed as a desktop program. It draws the pages that the server sends as JSON.

python -m readproof.mockmed.desktop URL
"""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urljoin
from urllib.request import ProxyHandler, Request, build_opener

try:
    import tkinter as tk
    from tkinter import font, messagebox
except ImportError:
    sys.exit("this Python has no tkinter; run: apt-get install python3-tk")

Page = dict[str, Any]

PAPER, INK, ACCENT, SHADE = "#eef1f3", "#1c2b33", "#0c4f5e", "#d5dee3"


class Client:
    """The desktop program's window."""

    def __init__(self, root: tk.Tk, url: str) -> None:
        self._root = root
        self._history = [url]
        self._open = build_opener(ProxyHandler({})).open
        self._body = tk.Frame(root)
        bar = tk.Frame(root, background=ACCENT, padx=24, pady=8)
        bar.pack(fill="x")
        tk.Label(bar, text="MockMed", font="Heading", background=ACCENT, foreground="white").pack(side="left")
        tk.Button(bar, text="Referral queue", command=partial(self.visit, "/")).pack(side="left", padx=48)
        root.bind("<Alt-Left>", lambda event: self._back())
        root.event_delete("<<LineStart>>", "<Control-Key-a>")
        root.event_add("<<SelectAll>>", "<Control-a>")
        self.visit(url)

    def visit(self, path: str, form: dict[str, str] | None = None) -> None:
        data = None if form is None else urlencode(form).encode()
        try:
            response = self._open(Request(urljoin(self._history[0], path), data, {"Accept": "application/json"}))
        except HTTPError as refusal:
            response = refusal
        with response:
            page = json.load(response)
        if response.url != self._history[-1]:
            self._history.append(response.url)
        self._body.destroy()
        self._body = tk.Frame(self._root, padx=48, pady=16)
        self._body.pack(fill="both", expand=True)
        self._root.focus_force()
        for message, colour in ((page["notice"], "#17603a"), (page.get("problem"), "#93261b")):
            if message:
                self._say(message, foreground=colour)
        getattr(self, f"_{page['page']}")(page)

    def _back(self) -> None:
        if len(self._history) > 1:
            self._history.pop()
            self.visit(self._history[-1])

    def _queue(self, page: Page) -> None:
        def turn(number: int, search: str) -> None:
            self.visit(f"/?{urlencode({'q': search, 'page': number})}")

        self._say(f"Waiting referrals: {page['waiting']}", font="Heading")
        if page["pages"] > 1 or page["search"]:
            tk.Label(row := self._row(), text="Name, birth date or MRN").pack(side="left")
            (search := tk.Entry(row, width=28, background="white")).pack(side="left", padx=12, ipady=4)
            search.insert(0, page["search"])
            self._button(row, "Search", lambda: turn(1, search.get()))
        columns = {"Patient": "name", "Date of birth": "dob", "MRN": "mrn", "Reason": "reason", "Priority": "priority"}
        rows = [
            ([r[key] for key in columns.values()], partial(self.visit, f"/patients/{r['id']}"))
            for r in page["referrals"]
        ]
        self._table(list(columns), rows, "Open chart")
        row = self._row()
        for text, number in (("Previous page", page["number"] - 1), ("Next page", page["number"] + 1)):
            if 1 <= number <= page["pages"]:
                self._button(row, text, partial(turn, number, page["search"]))

    def _chart(self, page: Page) -> None:
        def delete(encounter: int) -> None:
            if messagebox.askokcancel("MockMed", "Delete this encounter?"):
                self.visit(f"{chart}/encounters/{encounter}/delete", {})

        chart = self._patient(page)
        self._button(self._row(), "New encounter", partial(self.visit, f"{chart}/encounters/new"))
        rows = [
            ([r["created_at"], page["types"][r["type"]], r["note"]], partial(delete, r["id"]))
            for r in page["encounters"]
        ]
        self._table(["Date", "Type", "Note"], rows, "Delete")

    def _form(self, page: Page) -> None:
        def save(**more: str) -> None:
            self.visit(f"{chart}/encounters/new", {"type": kind.get(), "note": note.get("1.0", "end-1c"), **more})

        def reveal(*items: tuple[str, Callable[[], object]]) -> None:
            row = self._row()
            for item in items:
                self._button(row, *item)

        chart, kind = self._patient(page), tk.StringVar(value=page["kind"] or "none")
        self._say("Encounter type")
        row = self._row()
        for code, label in page["types"].items():
            tk.Radiobutton(row, text=label, variable=kind, value=code).pack(side="left", padx=(0, 48))
        self._say("Note")
        (note := tk.Text(self._body, height=5, background="white", wrap="word", padx=8, pady=8)).pack(fill="x")
        note.insert("1.0", page["note"])
        finish = [("Save and close", save)] if page["release"] == "menu" else []
        clear = ("Clear the form", partial(self.visit, f"{chart}/encounters/new"))
        actions = (("Quick save", partial(save, quick="1")), ("Finish", partial(reveal, *finish, clear)))
        first = ("Actions", partial(reveal, *actions)) if page["release"] else ("Save encounter", save)
        reveal(first, ("Back to chart", partial(self.visit, chart)))

    def _signed_out(self, page: Page) -> None:
        self._say("Your session has ended.", font="Heading")
        self._button(self._row(), "Sign in again", partial(self.visit, "/session", {}))

    def _not_found(self, page: Page) -> None:
        self._say("There is no such page or patient.", font="Heading")

    def _patient(self, page: Page) -> str:
        """Returns the path of the chart."""
        patient = page["patient"]
        self._say(patient["name"], font="Heading")
        self._say(f"Date of birth {patient['dob']}, {patient['mrn']}")
        return f"/patients/{patient['id']}"

    def _table(self, heads: Sequence[str], rows: Sequence[tuple[list[str], Callable[[], object]]], verb: str) -> None:
        table = self._row()
        for column, head in enumerate([*heads, ""]):
            tk.Label(table, text=head, background=SHADE, anchor="w", padx=20, pady=6).grid(
                row=0, column=column, sticky="ew"
            )
        for number, (cells, command) in enumerate(rows, 1):
            for column, cell in enumerate(cells):
                tk.Label(table, text=cell, padx=20, wraplength=720).grid(row=number, column=column, sticky="w")
            tk.Button(table, text=verb, command=command).grid(row=number, column=len(cells), pady=5)

    def _say(self, text: str, **style: Any) -> None:
        tk.Label(self._body, text=text, **style).pack(anchor="w", pady=4)

    def _row(self) -> tk.Frame:
        (row := tk.Frame(self._body)).pack(fill="x", pady=8)
        return row

    def _button(self, row: tk.Frame, text: str, command: Callable[[], object]) -> None:
        tk.Button(row, text=text, command=command).pack(side="left", padx=(0, 48))


def main(url: str) -> None:
    root = tk.Tk(className="MockMed")
    root.geometry("1280x720+0+0")
    root.tk_setPalette(background=PAPER, foreground=INK)
    fonts = [
        font.Font(name="Body", family="sans-serif", size=-16),
        font.Font(name="Heading", family="sans-serif", size=-22),
    ]
    root.option_add("*Font", fonts[0].name)
    Client(root, url)
    root.mainloop()


if __name__ == "__main__":
    main(sys.argv[1])
