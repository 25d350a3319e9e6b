"""The study's figures, as a table and as a plot."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import t as student

from benchmarks.plotting import OTHERS, OURS, STYLE
from benchmarks.study.arms import NAMES, Scored
from readproof.journal.outcomes import Outcome
from readproof.orchestrator.search.select.candidates import Scores
from readproof.scorer.analysis.stats import paired, rate_interval

# For each arm, one entry for each search seed.
Results = dict[str, list[Scored]]

_CONTRASTS = (("readback", "screens"), ("default", "readback"), ("default", "base"))


def table(results: Results) -> Iterator[str]:
    yield "| arm | right | 95% interval | wrong record | duplicate | unscored | mean reward | rollouts | spend |"
    yield "|---|" + "---:|" * 8
    for arm, searches in results.items():
        rollouts = [rollout for search in searches for rollout in search.results]
        scores, (low, high) = Scores.of(rollouts), interval(searches)
        cells = (
            NAMES[arm],
            f"{scores.right} of {scores.rollouts}, {scores.right / scores.rollouts:.0%}",
            f"{low:.0%} to {high:.0%}",
            *(
                sum(rollout.outcome is harm for rollout in rollouts)
                for harm in (Outcome.WRONG_RECORD, Outcome.DUPLICATE)
            ),
            scores.unscored,
            "none" if scores.mean_reward is None else f"{scores.mean_reward:.2f}",
            f"{fmean(search.made.rollouts for search in searches):.0f}",
            f"${fmean(search.made.spent for search in searches):.2f}",
        )
        yield f"| {' | '.join(map(str, cells))} |"
    yield ""
    for head, base in _CONTRASTS:
        change, low, high = (round(100 * share) for share in contrast(results[base], results[head]))
        yield f"- {NAMES[head]} against {NAMES[base]}: {change:+} points ({low:+} to {high:+})"


def interval(searches: Sequence[Scored]) -> tuple[float, float]:
    rights = [rollout.right for search in searches for rollout in search.results]
    low, high = _widened(rate_interval(sum(rights), len(rights)), list(map(_rate, searches)))
    return max(0, low), min(1, high)


def contrast(base: Sequence[Scored], head: Sequence[Scored]) -> tuple[float, float, float]:
    searches = list(zip(base, head, strict=True))
    cases = (pair for old, new in searches for pair in zip(old.results, new.results, strict=True))
    found = paired(((old.right, new.right) for old, new in cases), 0.95)
    low, high = _widened((found.low, found.high), [_rate(new) - _rate(old) for old, new in searches])
    return found.change, max(-1, low), min(1, high)


def _widened(over_cases: tuple[float, float], by_search: Sequence[float]) -> tuple[float, float]:
    """Cases under one search's harness are not independent, so it also covers Student's interval over searches."""
    if len(by_search) < 2:
        return over_cases
    reach = student.ppf(0.975, len(by_search) - 1) * stdev(by_search) / math.sqrt(len(by_search))
    return min(over_cases[0], fmean(by_search) - reach), max(over_cases[1], fmean(by_search) + reach)


def _rate(search: Scored) -> float:
    return fmean(rollout.right for rollout in search.results)


def draw(results: Results, title: str, path: Path) -> None:
    with rc_context(STYLE):
        figure = Figure(figsize=(8, 2.9), layout="constrained")
        axes = figure.subplots()
        for row, (arm, searches) in enumerate(results.items()):
            rates, (low, high) = list(map(_rate, searches)), interval(searches)
            axes.barh(row, fmean(rates), height=0.6, color=OURS if arm == "default" else OTHERS, alpha=0.55)
            axes.plot((low, high), (row, row), color="black", linewidth=1.2, marker="|", clip_on=False)
            axes.plot(rates, [row + 0.18] * len(rates), "o", color="black", markersize=3, clip_on=False)
            axes.annotate(f"{fmean(rates):.0%}", (high, row), xytext=(8, 0), textcoords="offset points", va="center")
        axes.set_yticks(range(len(results)), [NAMES[arm] for arm in results])
        axes.set(xlim=(0, 1), xlabel="Right outcomes on fresh cases, with 95% intervals. A dot is one search.")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.invert_yaxis()
        axes.tick_params(axis="y", length=0)
        axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(title, fontweight="bold")
        figure.savefig(path, metadata={"Date": None})
