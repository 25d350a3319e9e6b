"""What `check` prints, as text, markdown, JSON and JUnit XML, and what it and `verify` say of a ledger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

from readproof.cli.text.formatting import markdown, markdown_table, pretty_json
from readproof.common.errors import printable
from readproof.scorer.analysis.gate import GateResult
from readproof.scorer.analysis.rules import RuleStatus, overall
from readproof.scorer.receipts.ledger import LedgerVerification

_WORDS = {"pass": "pass", "fail": "FAIL", "indeterminate": "NOT ENOUGH EVIDENCE"}


def ledger_words(ledger: LedgerVerification) -> str:
    if ledger.state == "elsewhere":
        return "not checked, since it is in the folder of the run's search or repair, which is not here"
    if ledger.state == "unsigned":
        return "not signed, since release 0.1.0 wrote it, so an edit would not show"
    words = f"{ledger.signed} of its {ledger.signed + ledger.unsigned} entries are as signed"
    if ledger.state == "open":
        words += f", and {ledger.unsigned or 'none'} came after the last signature"
        words += " (its command was cut off, or is still running)"
    if ledger.adopted:
        words += f", and a resume found {ledger.adopted} of the signed ones unsigned and took them as they were"
    return words


@dataclass(frozen=True)
class GateReport:
    """The result of `check`: a finding for each test of the gate. `scripted` is set if the scripted agent ran."""

    run: str
    baseline: str | None
    findings: Sequence[GateResult]
    scripted: bool

    @property
    def status(self) -> RuleStatus:
        return overall(finding.status for finding in self.findings)

    @property
    def exit_code(self) -> int:
        return 0 if self.status == "pass" else 2

    @property
    def title(self) -> str:
        against = f" against {self.baseline}" if self.baseline else ""
        agent = " (scripted agent)" if self.scripted else ""
        return f"readproof check {self.run}{against}{agent}: {_WORDS[self.status]}"

    def as_text(self) -> Iterator[str]:
        yield printable(f"{self.title} (exit {self.exit_code})")
        for finding in self.findings:
            yield printable(f"  {finding.name}: {_WORDS[finding.status]}")
            yield from (printable(f"      {part}") for part in finding.message.split("; "))

    def as_markdown(self) -> Iterator[str]:
        yield f"### {markdown(self.title)}\n"
        rows = [(finding.name, _WORDS[finding.status], finding.message) for finding in self.findings]
        yield from markdown_table([("what", "result", "detail"), *rows], align="---")

    def as_json(self) -> Iterator[str]:
        head = {"format": 1, "run": self.run, "baseline": self.baseline, "scripted": self.scripted}
        yield pretty_json(head | {"status": self.status, "exit_code": self.exit_code, "findings": self.findings})

    def as_junit(self) -> Iterator[str]:
        failed = sum(finding.status != "pass" for finding in self.findings)
        counts = {"tests": str(len(self.findings)), "failures": str(failed), "errors": "0"}
        root = ElementTree.Element("testsuites", counts)
        suite = ElementTree.SubElement(root, "testsuite", counts, name=printable(self.title))
        for finding in self.findings:
            case = ElementTree.SubElement(suite, "testcase", classname="readproof.check", name=printable(finding.name))
            if finding.status != "pass":
                ElementTree.SubElement(case, "failure", type=finding.status, message=printable(finding.message))
            ElementTree.SubElement(case, "system-out").text = printable(finding.message)
        ElementTree.indent(root)
        yield ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode()
