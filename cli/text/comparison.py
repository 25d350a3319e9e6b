"""What `compare` prints. CI jobs read it, so its form is fixed."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from readproof.cli.text.formatting import markdown, markdown_table
from readproof.scorer.analysis.compare import MOVEMENTS, Comparison

_LABELS = {movement: movement.replace("_", " ") for movement in MOVEMENTS}


def comparison_lines(result: Comparison, *, as_markdown: bool) -> Iterator[str]:
    text = cache(markdown) if as_markdown else str
    if result.refused:
        yield f"refused: {_refusal(text(result.base_corpus), text(result.head_corpus))}"
        return
    if result.drift:
        yield f"corpus drift: base {text(result.base_corpus)} vs head {text(result.head_corpus)}; shared cases only"
    moved = ", ".join(f"{label} {len(result.cases[movement])}" for movement, label in _LABELS.items())
    yield (
        f"cases: {moved}, unchanged {result.unchanged_cases}, "
        f"only in base {len(result.only_in_base)}, only in head {len(result.only_in_head)}"
    )
    if as_markdown:
        rows = [(name, *(counts[movement] for movement in MOVEMENTS)) for name, counts in result.by_check()]
        yield ""
        yield from markdown_table([("check", *_LABELS.values()), *rows])
    else:
        for name, counts in result.by_check():
            yield f"  {name:24} " + "  ".join(f"{label} {counts[movement]:3}" for movement, label in _LABELS.items())
    for movement, moves in result.checks.items():
        if moves:
            yield f"\n{movement} ({len(moves)}):"
            yield "\n".join(f"  {text(m.case_id)}  {text(m.check)}: {m.base} -> {m.head}" for m in moves)
    yield f"\nexit {result.exit_code}"


def comparison_document(result: Comparison) -> dict[str, Any]:
    return {
        "status": "refused" if result.refused else "ok",
        "reason": _refusal(result.base_corpus, result.head_corpus) if result.refused else None,
        "corpus": {"base": result.base_corpus or None, "head": result.head_corpus or None, "drift": result.drift},
        "cases": {
            **msgspec.to_builtins(result.cases),
            "unchanged": result.unchanged_cases,
            "only_in_base": result.only_in_base,
            "only_in_head": result.only_in_head,
        },
        "checks": {
            **msgspec.to_builtins(result.checks),
            "unchanged": result.unchanged_checks,
        },
        "by_check": [
            {"name": name, **{movement: counts[movement] for movement in MOVEMENTS}}
            for name, counts in result.by_check()
        ],
        "exit_code": result.exit_code,
    }


def _refusal(base: str, head: str) -> str:
    return (
        f"corpus versions differ ({base} vs {head}); a pass rate is only comparable within one corpus. "
        "Pass allow_corpus_drift to compare the shared case ids anyway."
    )
