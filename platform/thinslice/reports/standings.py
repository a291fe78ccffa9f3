"""How a sweep's trials stand against each other."""

from typing import Any, NamedTuple

import numpy as np
import pandas
from pandas import DataFrame

from thinslice.analysis.metrics import estimate, measure, with_mean
from thinslice.progress import count
from thinslice.reports.tables import trait_names
from thinslice.reports.verdict import NEGLIGIBLE, figure
from thinslice.runs.heldout import held_out
from thinslice.runs.sweeps import SweepRuns
from thinslice.store.trials import FAILED, OUT_OF_TIME, Trial

TABLE_METRICS = ("r", "1-MAE", "accuracy", "F1")


class Standings(NamedTuple):
    trials: list[Trial]
    winner: Trial
    lead: str  # in words
    systems: DataFrame  # the papers' tables: each system's test figures for each trait

    @property
    def table(self) -> DataFrame:
        return DataFrame(
            {"trial": trial.number, **shown(trial.point), "validation r": trial.r}
            | {"epochs": int(trial.history[-1]["epoch"]) if trial.history else 0}
            | {"status": "winner" if trial is self.winner else ": ".join(filter(None, (trial.status, trial.error)))}
            for trial in self.trials
        )


def standings(runs: SweepRuns, trials: list[Trial]) -> Standings:
    ranked, cut = runs.ranked(trials), sum(trial.status == OUT_OF_TIME for trial in trials)
    advice = f" Time ran out for {count(cut, 'trial')}; run it again with more `minutes` to go on." if cut else ""
    return Standings(
        trials, ranked[0], _lead(runs, ranked) + advice, _systems(runs, trials) if runs.sweep.table else DataFrame()
    )


def shown(point: dict[str, Any]) -> dict[str, Any]:
    return {key: "+".join(map(str, value)) if isinstance(value, list) else value for key, value in point.items()}


def _lead(runs: SweepRuns, ranked: list[Trial]) -> str:
    """Whether the winner beats the runner-up, on the clips that ranked both."""
    if len(ranked) < 2 or not (ranked[0].scores and ranked[1].scores):
        return "The winner has no runner-up to be compared with."
    first, second = (
        run.data.take(runs.selection_clips(run.splits[-1])) for run in (runs.at(one.point) for one in ranked[:2])
    )
    _, *shared = np.intersect1d(first.ids, second.ids, return_indices=True)
    labels, people = first.corpus.labels[shared[0]], first.corpus.people[shared[0]]
    best, next_best = (
        estimate(np.array(one.scores)[own], labels, people)["r"] for one, own in zip(ranked, shared, strict=False)
    )
    lead = (best - next_best).at()
    size = "perhaps noise" if np.isnan(lead.low) else "more than noise" if lead.low > 0 else "within noise"
    size = "too little to matter" if lead.value < NEGLIGIBLE else size
    return f"Trial {ranked[0].number} leads the runner-up on validation by r {figure(lead, 3)}, which is {size}."


def _systems(runs: SweepRuns, trials: list[Trial]) -> DataFrame:
    parts = []
    for trial in trials:
        if trial.status != FAILED and (run := runs.at(trial.point)).finished:
            held = held_out(run)
            figures = measure(held.scores, held.corpus.labels, held.means)
            values = DataFrame([with_mean(figures[name]) for name in TABLE_METRICS], columns=trait_names(held.corpus))
            parts.append(DataFrame({"metric": TABLE_METRICS, **shown(trial.point)}).join(values))
    table = pandas.concat(parts).sort_index(kind="stable")
    return table[[*table.columns.drop("mean"), "mean"]]
