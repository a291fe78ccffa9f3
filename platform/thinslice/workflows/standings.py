"""How a sweep's trials stand against each other, for its report."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thinslice.config.sweep import Sweep
from thinslice.corpus.export import Table
from thinslice.evaluation.findings import ends, trait_names
from thinslice.evaluation.metrics import average, estimate, measure
from thinslice.evaluation.report import Search
from thinslice.evaluation.verdict import NEGLIGIBLE, figure
from thinslice.progress import count
from thinslice.store.trials import FAILED, OUT_OF_TIME, Trial
from thinslice.workflows import results
from thinslice.workflows.planning import Run

RunOf = Callable[[dict[str, Any]], Run]  # of a point of the sweep


def standings(sweep: Sweep, trials: list[Trial], ranked: list[Trial], run_of: RunOf) -> Search:
    return Search(
        _trial_rows(trials, ranked[0]),
        list(sweep.space),
        _lead(ranked, run_of) + _cut_short(trials),
        _systems(trials, run_of) if sweep.table else [],
    )


def _shown(point: dict[str, Any]) -> dict[str, Any]:
    return {key: "+".join(map(str, value)) if isinstance(value, list) else value for key, value in point.items()}


def _trial_rows(trials: list[Trial], winner: Trial) -> Table:
    return [
        {
            "trial": trial.number,
            **_shown(trial.point),
            "validation r": trial.r,
            "epochs": int(trial.history[-1]["epoch"]) if trial.history else 0,
        }
        | {"status": "winner" if trial is winner else f"{trial.status}: {trial.error}" if trial.error else trial.status}
        for trial in trials
    ]


def _lead(ranked: list[Trial], run_of: RunOf) -> str:
    """Whether the winner beats the runner-up, on the validation clips of both."""
    if len(ranked) < 2 or not (ranked[0].scores and ranked[1].scores):
        return "The winner has no runner-up to be compared with."
    runs = [run_of(trial.point) for trial in ranked[:2]]
    rows = [run.plan.splits[-1].validation for run in runs]
    _, first, second = np.intersect1d(
        *(np.array(run.prepared.ids)[own] for run, own in zip(runs, rows, strict=True)), return_indices=True
    )
    labels, people = runs[0].plan.labels[rows[0][first]], runs[0].plan.people[rows[0][first]]
    best, next_best = (
        estimate(np.array(trial.scores)[own], labels, people)["r"]
        for trial, own in zip(ranked, (first, second), strict=False)
    )
    lead = ends("lead", best - next_best)
    size = "more than noise" if lead["lead low"] > 0 else "within noise"
    size = "perhaps noise" if np.isnan(lead["lead low"]) else size
    size = "too little to matter" if lead["lead"] < NEGLIGIBLE else size
    return (
        f"Trial {ranked[0].number} leads the runner-up on validation by r {figure(lead, 'lead', 3)}, which is {size}."
    )


def _cut_short(trials: list[Trial]) -> str:
    cut = sum(trial.status == OUT_OF_TIME for trial in trials)
    return f" Time ran out for {count(cut, 'trial')}; run it again with more `minutes` to go on." if cut else ""


def _systems(trials: list[Trial], run_of: RunOf) -> Table:
    """The papers' tables: each system's test figures for each trait."""
    rows: Table = []
    for trial in (trial for trial in trials if trial.status != FAILED):
        run = run_of(trial.point)
        if run.plan.finished:
            held = results.held_out(run)
            figures = measure(held.scores, held.corpus.labels, held.means)
            for metric in ("r", "1-MAE", "accuracy", "F1"):
                values = [*figures[metric].tolist(), float(average(figures[metric]))]
                rows.append(
                    {
                        "metric": metric,
                        **_shown(trial.point),
                        **dict(zip(trait_names(held.corpus), values, strict=True)),
                    }
                )
    columns = sorted(dict.fromkeys(column for row in rows for column in row), key=lambda column: column == "mean")
    order = list(dict.fromkeys(row["metric"] for row in rows))
    return [
        {column: row.get(column, np.nan) for column in columns}
        for row in sorted(rows, key=lambda row: order.index(row["metric"]))
    ]
