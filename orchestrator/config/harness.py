"""Reading a user's harness, and the parts of any harness that an episode enforces."""

import difflib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from readproof.common.errors import InputError
from readproof.journal.harness import GUARDS, PROCEDURES, Harness
from readproof.journal.steps import Call, name_of
from readproof.orchestrator.config.guards import parse_guards
from readproof.orchestrator.config.procedures import parse_procedure
from readproof.orchestrator.config.toml import parse_toml, read_toml
from readproof.workers.harness.guards import Guard, Guards
from readproof.workers.protocol import Enforced

_log = logging.getLogger("readproof")


def read_harness(folder: Path) -> Harness:
    """The harness in the folder, all of which is known to be valid."""
    harness = Harness.read(folder)
    # From the files themselves, since a harness drops extra blank lines and an error names a line.
    for name in harness.files:
        if name.endswith(".toml"):
            read_toml(folder / name)
    enforced_parts(harness, f"{folder}/")
    for name in (GUARDS, PROCEDURES):
        near = difflib.get_close_matches(name, [entry.name for entry in folder.iterdir()], n=1, cutoff=0.8)
        if near and not (folder / name).exists():
            _log.warning("%s is not part of the harness. Should it be called %s?", folder / near[0], name)
    for entry in sorted(folder.glob(f"{PROCEDURES}/[!.]*[!~]")):
        if f"{PROCEDURES}/{entry.name}" not in harness.files:
            _log.warning("%s is not part of the harness, since a procedure is %s/<name>.toml.", entry, PROCEDURES)
    return harness


def enforced_parts(harness: Harness, folder: str = "") -> Enforced:
    """Raises `InputError`, which names a file after `folder`."""
    documents = {
        path: parse_toml(text, folder + path) for path, text in sorted(harness.files.items()) if path.endswith(".toml")
    }
    written = documents.pop(GUARDS, {})
    procedures = [parse_procedure(Path(path).stem, document, folder + path) for path, document in documents.items()]
    guards = parse_guards(written, [one.procedure for one in procedures], folder + GUARDS)
    if guards.actions and (name_of(Call) in guards.actions) != bool(documents):
        cause = "lacks `call`, so no procedure could be used" if documents else "has `call`, and there is no procedure"
        raise InputError(f"{folder}{GUARDS}: `actions` {cause}")
    return Enforced(guards, tuple(procedures))


def idle_guards(guards: Guards, instructions: Sequence[str], excused: Sequence[Guard] = ()) -> Iterator[str]:
    """A sentence for each guard that applies to none of these instructions."""
    found = [guards.values_in(instruction).keys() for instruction in instructions]
    for number, guard in enumerate(guards.guards, 1):
        if found and guard not in excused and not any(values >= set(guard.needs) for values in found):
            needs = ", ".join(f"{{{name}}}" for name in guard.needs)
            yield f"{GUARDS}: guard {number} never applies, since `instruction` finds {needs} in no task's instruction"
