"""The report's plots, as SVG."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from thinslice.analysis.findings import Contribution
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import correlations
from thinslice.learners.learner import History
from thinslice.reports.standings import Standings, shown
from thinslice.store.trials import STOPPED

MODEL, RATERS, GREY = "#0072B2", "#D55E00", "#666666"  # told apart by colour-blind readers too
STYLE = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a user's $ is a $
    "svg.hashsalt": "thinslice",
}
MOST_POINTS = 1500
MOST_TRAITS = 16

Plots = dict[str, bytes]  # one panel each, so that a page can lay them out at any width


@contextmanager
def panel(plots: Plots, name: str, width: float = 2.7, height: float = 2.6) -> Iterator[Any]:
    with matplotlib.rc_context(STYLE):
        figure = Figure((width, height))
        yield figure.add_subplot()
        text = io.BytesIO()
        figure.savefig(
            text, format="svg", bbox_inches="tight", pad_inches=0.06, metadata={"Date": None, "Creator": None}
        )
        plots[name] = text.getvalue()


def scatter(held: HeldOut, r: np.ndarray) -> Plots:
    plots: Plots = {}
    step = math.ceil(len(held.ids) / MOST_POINTS)
    for t, trait in enumerate(held.corpus.traits[:MOST_TRAITS]):
        rated, scored = (trait.on_scale(side[::step, t]) for side in (held.corpus.labels, held.scores))
        low, high = np.nanmin([rated, scored]), np.nanmax([rated, scored])
        limits = low - 0.04 * (high - low) - 1e-6, high + 0.04 * (high - low) + 1e-6
        with panel(plots, f"{trait.column}: predicted against rated", 2.1, 2.1) as axes:
            axes.plot(limits, limits, color=GREY, linewidth=0.7, linestyle="--")
            opacity = 0.35 if len(rated) > 200 else 0.7
            axes.plot(rated, scored, "o", color=MODEL, markersize=3, markeredgewidth=0, alpha=opacity)
            axes.set(title=trait.column, xlabel="Rated", ylabel="Predicted", xlim=limits, ylim=limits, aspect="equal")
            axes.locator_params(nbins=4)
            axes.text(0.05, 0.9, f"r = {r[t]:.2f}", transform=axes.transAxes)
    return plots


def histograms(held: HeldOut) -> Plots:
    plots: Plots = {}
    for t, trait in enumerate(held.corpus.traits[:MOST_TRAITS]):
        with panel(plots, f"{trait.column}: histogram", 2.1, 1.5) as axes:
            rated, scored = (
                trait.on_scale(side[:, t][~np.isnan(side[:, t])]) for side in (held.corpus.labels, held.scores)
            )
            edges = np.histogram_bin_edges([*rated, *scored], 16)
            axes.stairs(*np.histogram(rated, edges), color=RATERS, label="Rated", fill=True, alpha=0.5)
            axes.stairs(*np.histogram(scored, edges), color=MODEL, label="Predicted", linewidth=1.3)
            axes.set(title=trait.column, xlabel="Score", ylabel="Clips")
            axes.margins(y=0.3)
            axes.legend(loc="upper center", fontsize=7, ncols=2, borderaxespad=0, handlelength=1, columnspacing=1)
    return plots


def curves(histories: dict[str, History]) -> Plots:
    plots: Plots = {}
    titles = {"train_loss": "Training loss", "validation_loss": "Validation loss", "validation_r": "Validation r"}
    for key, title in titles.items():
        lines = {name: [(one["epoch"], one[key]) for one in own if key in one] for name, own in histories.items()}
        if any(len(points) > 1 for points in lines.values()):
            with panel(plots, title, height=2.0) as axes:
                for name, points in lines.items():
                    style = {"color": MODEL} if name == "final" else {"color": GREY, "alpha": 0.5, "linewidth": 0.8}
                    axes.plot(*zip(*points, strict=True), marker="." if len(points) < 15 else "", **style)
                axes.set(title=title, xlabel="Epoch")
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return plots


def trait_correlations(held: HeldOut) -> Plots:
    plots: Plots = {}
    names = [trait.column for trait in held.corpus.traits[:MOST_TRAITS]]
    panels = {"Raters": held.corpus.labels, "Model": held.scores}
    if held.human_scores is not None:
        panels["Model, with human correlations"] = held.human_scores
    for title, values in panels.items() if len(names) > 1 else ():
        with panel(plots, f"{title}: correlations between traits", *[1.0 + 0.34 * len(names)] * 2) as axes:
            matrix = correlations(values[:, :MOST_TRAITS])
            axes.pcolormesh(matrix, cmap="RdBu", vmin=-1, vmax=1, edgecolor="white", linewidth=0.5)
            for (row, column), value in np.ndenumerate(matrix):
                text = f"{value:.2f}".replace("0.", ".").replace("1.00", "1").replace("-", "\N{MINUS SIGN}")
                style = {"ha": "center", "va": "center", "size": 7.5, "color": "white" if abs(value) > 0.6 else "black"}
                axes.text(column + 0.5, row + 0.5, "" if np.isnan(value) else text, **style)
            axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=40, ha="right", rotation_mode="anchor", size=8)
            axes.set_yticks(np.arange(len(names)) + 0.5, names, size=8)
            axes.set(title=title, aspect="equal", ylim=(len(names), 0))
            axes.spines[:].set_visible(False)
            axes.tick_params(length=0)
    return plots


def modalities(rows: dict[str, Contribution]) -> Plots:
    plots: Plots = {}
    for part, title in enumerate(("Each modality alone", "What it adds to the others")) if rows else ():
        with panel(plots, title, height=1.3) as axes:
            for position, (value, low, high) in enumerate(own[part].at() for own in rows.values()):
                axes.plot([low, high], [position] * 2, color=MODEL)
                axes.plot(value, position, "o", color=MODEL)
            axes.axvline(0, color=GREY, linewidth=0.7, linestyle="--")
            axes.set_yticks(range(len(rows)), list(rows))
            axes.set(title=title, xlabel="Mean r, with its 95% interval", ylim=(len(rows) - 0.5, -0.5))
    return plots


def sweep(standings: Standings) -> Plots:
    plots: Plots = {}
    scored = [trial for trial in standings.trials if not math.isnan(trial.r)]
    for key in standings.winner.point:
        values = [shown(trial.point)[key] for trial in scored]
        with panel(plots, f"Validation r against {key}", height=2.0) as axes:
            if not all(isinstance(value, float) for value in values):
                order = sorted(set(values), key=lambda value: (isinstance(value, str), value))
                tilt = {"rotation": 40, "ha": "right"} if sum(len(str(value)) for value in order) > 24 else {}
                axes.set_xticks(range(len(order)), map(str, order), **tilt)
                axes.set_xlim(-0.5, len(order) - 0.5)
                values = [order.index(value) for value in values]
            elif min(values) > 0 and max(values) > 8 * min(values):
                axes.set_xscale("log")
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("")
            for value, trial in zip(values, scored, strict=True):
                colour, fill = (
                    RATERS if trial is standings.winner else MODEL,
                    "none" if trial.status == STOPPED else "full",
                )
                axes.plot(value, trial.r, "o", color=colour, markersize=4.5, fillstyle=fill)
            axes.set(xlabel=key, ylabel="Validation r")
    return plots
