"""The speed benchmark as a picture."""

import statistics
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.plotting import OTHERS, OURS, STYLE


def draw(rates: dict[str, tuple[float, ...]], phases: dict[str, float], path: Path) -> None:
    with rc_context(STYLE):
        figure = Figure(figsize=(8, 5), layout="constrained")
        top, bottom = figure.subplots(2)
        colours = [OURS if name.startswith("readproof") else OTHERS for name in rates]
        bars = top.barh(list(rates), list(map(statistics.median, rates.values())), color=colours)
        top.bar_label(bars, fmt="%.1f", padding=4)
        top.set_title("Rollouts a second, with scripted agents", loc="left", fontweight="bold")
        bars = bottom.barh(list(phases), [1000 * seconds for seconds in phases.values()], color=OURS)
        bottom.bar_label(bars, fmt="%.0f", padding=4)
        bottom.set_title("CPU ms in each phase of a readproof rollout", loc="left", fontweight="bold")
        for axes in (top, bottom):
            axes.invert_yaxis()
            axes.set_xticks([])
            axes.margins(x=0.08)
            axes.tick_params(length=0)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.savefig(path, metadata={"Date": None})
