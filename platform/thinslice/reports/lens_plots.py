"""The report's plots of cues, projections and slices."""

from typing import Any

import numpy as np

from thinslice.analysis.findings import Findings
from thinslice.analysis.lens import Lens
from thinslice.analysis.metrics import Interval
from thinslice.reports.cue_names import CUE_NAMES
from thinslice.reports.plots import GREY, MODEL, MOST_TRAITS, RATERS, Plots, panel


def lens(found: Lens | None) -> Plots:
    """A panel for each trait, all on one scale. A filled point's interval excludes zero."""
    plots: Plots = {}
    pairs = found.cues if found else {}
    reach = min(1.0, np.nanmax([0.3, *(abs(end) + 0.05 for pair in pairs.values() for own in pair for end in own)]))
    for trait in list(dict.fromkeys(trait for trait, _ in pairs))[:MOST_TRAITS]:
        cues = {cue: pair for (own, cue), pair in pairs.items() if own == trait}
        with panel(plots, f"{trait}: correlations of the cues", 2.3, 0.6 + 0.26 * len(cues)) as axes:
            for side, (name, colour) in enumerate((("Raters", RATERS), ("Model", MODEL))):
                for row, (value, low, high) in enumerate(pair[side] for pair in cues.values()):
                    fill = colour if low > 0 or high < 0 else "white"
                    axes.plot([low, high], [row - 0.17 + 0.34 * side] * 2, color=colour, linewidth=1)
                    axes.plot(value, row - 0.17 + 0.34 * side, "os"[side], color=colour, mfc=fill, markersize=4)
                axes.plot([], [], "os"[side], color=colour, markersize=4, label=name)
            axes.axvline(0, color=GREY, linewidth=0.7, linestyle="--")
            axes.set_yticks(range(len(cues)), [CUE_NAMES[cue].short for cue in cues], size=8)
            axes.set(xlabel="r", xlim=(-reach, reach), ylim=(len(cues) - 0.5, -0.6))
            axes.set_title(trait, pad=15)
            axes.legend(
                loc="lower center", bbox_to_anchor=(0.5, 0.99), ncols=2, fontsize=7.5, borderaxespad=0, borderpad=0.1
            )
    return plots


def _line(axes: Any, sizes: list[float], points: list[Interval]) -> None:
    values, lows, highs = np.array(points).T
    axes.fill_between(sizes, lows, highs, color=MODEL, alpha=0.15, linewidth=0)
    axes.plot(sizes, values, color=MODEL, marker="o", markersize=4)
    axes.set_xscale("log")
    axes.set_xticks(sizes, [f"{size:.3g}" if size < 15 else f"{size:,.0f}" for size in sizes])
    axes.minorticks_off()


def projections(found: Findings) -> Plots:
    plots: Plots = {}
    curves = {("People trained on", "The probe's mean r"): found.people_curve}
    curves |= {("Raters of a clip", "The labels' reliability"): found.rater_curves[0]} if found.rater_curves else {}
    for (x, y), curve in ((names, curve) for names, curve in curves.items() if curve):
        with panel(plots, f"{y} against {x.lower()}", 3.0, 2.0) as axes:
            _line(axes, curve.sizes, list(map(curve.values.at, range(len(curve.sizes)))))
            axes.plot(curve.sizes[-1], curve.values.value[-1], "o", color=MODEL, mfc="white", label="Twice today's")
            axes.plot(curve.sizes[-2], curve.check.value[0], "x", color=RATERS, label="Projected from half")
            axes.set(xlabel=x, title=y)
            axes.legend(loc="lower right", fontsize=7.5)
    return plots


def slices(found: Findings) -> Plots:
    plots: Plots = {}
    if found.slices:
        with panel(plots, "Mean r against the length of a slice", 3.0, 2.0) as axes:
            _line(axes, list(found.slices), [own.r.at() for own in found.slices.values()])
            axes.axhline(found.model["r"].value[-1], color=GREY, linewidth=0.7, linestyle="--", label="Whole clips")
            axes.set(xlabel="Seconds", title="Mean r")
            axes.legend(loc="lower right", fontsize=7.5)
    return plots
