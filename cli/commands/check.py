"""`readproof check`"""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from readproof.cli.console.output import say, show, warn
from readproof.cli.options.shared import F, format_option, key_option, policy_option, rulings_option, runs_option
from readproof.cli.text.formatting import counted
from readproof.cli.text.gate import GateReport, ledger_words
from readproof.cli.text.outcomes import confinement_words
from readproof.cli.text.report import note_lines, rule_details
from readproof.common.errors import InputError
from readproof.journal.folder import RunFolder
from readproof.journal.late_write import read_late_write
from readproof.journal.reader import OutcomeRow, Run, read_run
from readproof.scorer.analysis import gate
from readproof.scorer.analysis.gate import GateResult, GateThresholds
from readproof.scorer.analysis.policy import Requirements, read_policy
from readproof.scorer.analysis.rules import evaluate
from readproof.scorer.analysis.rulings import apply_rulings, read_rulings
from readproof.scorer.receipts.chain import Verification, claimed_key, is_signed, verify
from readproof.scorer.receipts.keys import key_id, read_public_key
from readproof.scorer.receipts.statements import VerificationError

_DEFAULT = GateThresholds()


def _share(flag: str, default: float | None, low: float, high: float, text: str) -> Callable[[F], F]:
    def within(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
        if value is not None and not low <= value <= high:
            raise click.BadParameter(f"give a share from {low:g} to {high:g}, such as 0.05 for 5 in 100")
        return value

    return click.option(
        flag, type=float, default=default, callback=within, metavar="SHARE", show_default=True, help=text
    )


@click.command()
@_share("--alpha", _DEFAULT.alpha, 1e-9, 0.5, "How often an unchanged agent may fail, over all the tests.")
@_share("--max-drop", None, 1e-9, 1, "Require evidence that any drop in right outcomes is smaller than this.")
@_share("--min-graded", _DEFAULT.min_graded, 0, 1, "The share of cases that must be graded, and paired.")
@click.argument("run_id", metavar="RUN")
@click.option("--min-pairs", type=click.IntRange(1), default=_DEFAULT.min_pairs, show_default=True, metavar="N",
              help="How many cases must be graded in both runs.")  # fmt: skip
@click.option("--baseline", metavar="RUN", help="The run that this one must not be worse than.")
@click.option("--require-confined", is_flag=True,
              help="Fail unless the receipts show that the agent could not reach the store.")  # fmt: skip
@runs_option
@policy_option
@key_option
@rulings_option
@format_option("text", "markdown", "json", "junit")
def check(
    run_id: str,
    baseline: str | None,
    require_confined: bool,
    runs: str,
    policy: Path | None,
    key: Path | None,
    rulings: Path | None,
    form: str,
    **settings: float,
) -> int:
    """Gate a run against a baseline or a policy, allowing for chance.

    It also verifies the receipts. Exits 0 on a pass, 2 on a fail or too little evidence, and 1 on bad input.
    With neither a baseline nor a policy, every graded case must pass.

    \b
    Examples:
      readproof check pr --baseline main --require-confined
      readproof check pr --baseline main --max-drop 0.05 --key signing-key.pub --format junit
    """
    thresholds = GateThresholds(**settings)  # type: ignore[arg-type]
    if baseline is None and thresholds.max_drop is not None:
        raise InputError("--max-drop needs --baseline")
    folders = [RunFolder.find(runs, name) for name in (run_id, baseline) if name is not None]
    requirements = read_policy(policy) if policy else None
    signer = read_public_key(key) if key else None
    ruled = read_rulings(rulings)

    receipts = [_receipts(folder, signer) for folder in folders]
    findings = [finding for finding, _ in receipts]
    scripted = False
    # Figures from a run that is not as it was signed are not worth printing.
    if all(finding.status == "pass" for finding in findings):
        head, *bases = (read_run(folder, OutcomeRow, warn) for folder in folders)
        for run in (head, *bases):
            say(*note_lines(apply_rulings(run.cases, ruled)))
        findings += _findings(head, bases[0] if bases else None, requirements, thresholds)
        if bases and (agent := _agent_ignoring_harness(head, bases[0])):
            warn(f"the two harnesses differ, but the {agent} agent reads none, so this cannot tell them apart")
        scripted = head.ours is not None and head.ours.settings.agent.name == "scripted"
    if require_confined:
        _, verified = receipts[0]
        findings.append(gate.all_confined(verified.confinement if verified else None))
    result = GateReport(run_id, baseline, findings, scripted)
    forms = {"text": result.as_text, "markdown": result.as_markdown, "json": result.as_json, "junit": result.as_junit}
    show(forms[form]())
    return result.exit_code


def _receipts(folder: RunFolder, signer: Ed25519PublicKey | None) -> tuple[GateResult, Verification | None]:
    name = f"receipts of {folder.path.name}"
    if not is_signed(folder):
        if signer:
            return GateResult(name, "fail", "there are none, and --key demands them"), None
        return GateResult(name, "pass", "there are none to verify; --key would demand them"), None
    try:
        key = signer or claimed_key(folder)
        verified = verify(folder, key)
    except VerificationError as damage:
        return GateResult(name, "fail", str(damage)), None
    caveat = "" if signer else "; give --key to confirm whose key that is"
    if verified.run_id != folder.path.name:
        caveat += f"; they were signed for run {verified.run_id!r}, which was copied or renamed"
    parts = [f"{counted(verified.verdicts, 'verdict')}, as signed by key {key_id(key)[:16]}{caveat}"]
    if verified.ledger:
        parts.append(f"ledger: {ledger_words(verified.ledger)}")
    parts.append(f"confinement: {confinement_words(verified.confinement)}")
    return GateResult(name, "pass", "; ".join(parts)), verified


def _agent_ignoring_harness(head: Run[OutcomeRow], base: Run[OutcomeRow]) -> str | None:
    """The agent's name, if the runs differ in their harness and that agent does not read one."""
    if head.ours is None or base.ours is None:
        return None
    old, new = base.ours.settings, head.ours.settings
    alike = old.agent == new.agent and old.harness != new.harness
    return new.agent.name if alike and new.agent.name in ("replay", "noop") else None


def _findings(
    head: Run[OutcomeRow], base: Run[OutcomeRow] | None, policy: Requirements | None, thresholds: GateThresholds
) -> Iterator[GateResult]:
    yield gate.graded_enough(head, thresholds)
    for run in filter(None, (head, base)):
        if warning := read_late_write(run.folder):
            yield GateResult(f"late writes of {run.folder.path.name}", "indeterminate", warning)
    if base is not None:
        yield from gate.against_baseline(base, head, thresholds)
    if policy is not None:
        for rule in evaluate(policy, head, base):
            yield GateResult(f"policy {rule.id}", rule.status, "; ".join(rule_details(rule)) or "met")
    if base is None and policy is None:
        yield gate.all_right(head)
