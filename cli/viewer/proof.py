"""One run as one page that needs nothing else."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path

from readproof.cli.text.failures import masked
from readproof.cli.viewer import cases
from readproof.cli.viewer.pages import render
from readproof.cli.viewer.receipts import check_receipts
from readproof.cli.viewer.runs import JournalIndex, full_run, read_card
from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.scorer.analysis.outcomes import confinement_counts
from readproof.scorer.analysis.summary import summarise

# So that the page stays small enough to attach. The worst cases are the ones that are shown.
LISTED, TRACED, GRID_COLUMNS = 500, 20, 100


def proof_page(folder: RunFolder, key: Path | None, *, anyway: bool, evidence: bool) -> bytes:
    JournalIndex(folder.path).confine_all(folder.path)
    card, run = read_card(folder.path.name, folder.path), full_run(folder.path)
    receipts = check_receipts(folder, key)
    rows = cases.worst_first(run.cases.values())
    summary = summarise(rows)

    caveats = []
    if failed := next((row for row in rows if row.status == "ERROR"), None):
        cause = f": {masked(failed.error)}" if failed.error and (evidence or not anyway) else ""
        share = f"{summary.statuses['ERROR']} of {len(rows)} cases"
        caveats.append(f"{share} ended in ERROR and were not graded (first {failed.case_id}{cause})")
    if receipts.state == "damaged":
        caveats.append(f"its receipts do not verify ({receipts.detail})")
    if caveats and not anyway:
        quoted = " and ".join(f'"{caveat}"' for caveat in caveats)
        remedy = "" if receipts.state == "damaged" else "resume the run, or "
        raise InputError(
            f"run {folder.path.name!r} was not published, because of the caveat {quoted}; "
            f"{remedy}give --publish-anyway, which the page then records"
        )

    traces, pictures = {}, {}
    for row in rows[:TRACED] if evidence else ():
        if row.status != "PASS" and (rollout := cases.rollout_folder(run, row)):
            traces[row.case_id] = trace = cases.read_trace(rollout)
            if None in trace.pictures:
                pictures[row.case_id] = b64encode(rollout.screenshot(None).read_bytes()).decode()
    # Every case of a run has the same [sensitive].
    first = next(filter(None, (cases.rollout_folder(run, row) for row in rows)), None)
    return render(
        "proof",
        sensitive=cases.read_trace(first).sensitive,
        card=card,
        confinement=confinement_counts(run),
        receipts=receipts,
        caveats=caveats,
        summary=summary,
        legend=cases.legend(rows),
        grid=cases.grid(run, width=GRID_COLUMNS),
        rows=rows[:LISTED],
        total=len(rows),
        evidence=evidence,
        traces=traces,
        pictures=pictures,
        version=version("readproof"),
    )
