"""Taking a run's folder for writing: a new one, or one that this plan resumes."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from readproof.common.errors import InputError
from readproof.common.files import sync
from readproof.journal.lock import locked, writing
from readproof.journal.meta import Meta, read_meta
from readproof.orchestrator.runner.plan import Plan

_DIGESTS = {
    "app": "the app",
    "harness": "the harness",
    "digest": "the agent's code or script",
    "corpus": "the tasks or their rules",
}


@contextmanager
def claim(plan: Plan) -> Iterator[None]:
    """A new folder that never gets as far as being signed is removed again."""
    folder = plan.folder
    with locked(folder.path), ExitStack() as undo:
        with writing(folder.path):
            if folder.meta.exists():
                _require_same(plan, read_meta(folder))
                if plan.model and not plan.meta.search and (folder.verdicts.exists() or folder.ledger_head.exists()):
                    require_ledger(folder.ledger)
            else:
                _create(plan)
                undo.callback(lambda: None if folder.head.exists() else shutil.rmtree(folder.path))
        yield


def _create(plan: Plan) -> None:
    folder = plan.folder
    # Written first, so that what a kill leaves of a new run can be told from somebody's files.
    draft = folder.path / ".starting"
    if not draft.exists() and any(folder.path.iterdir()):
        raise InputError(f"{folder.path} holds files but is not a run; choose another --run-id")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(plan.meta)) + b"\n")
    shutil.rmtree(folder.harness, ignore_errors=True)
    plan.harness.write(folder.harness)
    sync(draft)
    draft.replace(folder.meta)
    for path in (folder.harness, folder.path, folder.path.parent):
        sync(path)


def _require_same(plan: Plan, earlier: Meta | None) -> None:
    if earlier is None:
        raise InputError(f"{plan.folder.path} was written by another tool; choose another --run-id")
    old, new = (msgspec.to_builtins(meta.settings) for meta in (earlier, plan.meta))
    refuse_changes(f"run {plan.meta.run_id!r}", old, new)
    old, new = ({"corpus": m.corpus_version, "rewards": m.rewards, "scores": m.scores} for m in (earlier, plan.meta))
    refuse_changes(f"run {plan.meta.run_id!r}", old, new)


def require_ledger(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} is missing, so what was spent is not known; use another --run-id")


def refuse_changes(what: str, old: object, new: object) -> None:
    if changed := list(_differences("", old, new)):
        raise InputError(f"cannot resume {what}: {'; '.join(changed)}. Restore that, or choose another --run-id")


def _differences(name: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences("agent" if key == "name" else key, old.get(key), new.get(key))
    elif old != new and name in _DIGESTS:
        yield f"{_DIGESTS[name]} changed"
    elif old != new:
        yield f"{name} changed from {_shown(old)} to {_shown(new)}"


def _shown(value: object) -> str:
    return ",".join(value) if isinstance(value, list | tuple) else "unset" if value is None else str(value)
