"""Successive halving (Jamieson and Talwalkar, 2016): every trial pauses at each rung, and the best go on.

A trial is ranked only against others at the same rung, so the order in which they ran gives none an advantage.
"""

import math
from dataclasses import dataclass

from thinslice.config.sweep import Sweep
from thinslice.learners.learner import Progress
from thinslice.store.trials import FAILED, RUNNING, STOPPED, Trial

FIRST_RUNG, KEPT_ONE_IN = 1 / 30, 4  # so trials of 60 epochs pause after 2, 8 and 32


@dataclass(frozen=True)
class Halving:
    sweep: Sweep
    rungs: tuple[int, ...]  # the last is the most epochs that any trial has

    @classmethod
    def of(cls, sweep: Sweep) -> "Halving":
        """A grid is asked for in order to see every point, so only Optuna's trials pause."""
        longest = max(recipe.training.epochs for recipe in sweep.sample_recipes())
        rung, rungs = max(2, round(FIRST_RUNG * longest)), []
        while sweep.search == "optuna" and rung < longest:
            rungs.append(rung)
            rung *= KEPT_ONE_IN
        return cls(sweep, (*rungs, longest))

    def promotion(self, trials: list[Trial]) -> tuple[Trial, int] | None:
        """A paused trial that is to go on, with its next rung.

        A rung is ranked once all its trials are there. Under a budget in time they may never be, so then the best
        quarter of those so far go on, as in ASHA (Li et al., 2020).
        """
        is_whole = len(trials) >= self.sweep.most_trials
        for rung, higher in zip(self.rungs, self.rungs[1:], strict=False):
            members = [trial for trial in trials if trial.rung >= rung and trial.status != FAILED]
            arrived = [trial for trial in members if trial.rung > rung or trial.status != RUNNING]
            is_whole = is_whole and len(arrived) == len(members)
            share = len(arrived) / KEPT_ONE_IN
            kept = math.ceil(share) if is_whole else int(share) if self.sweep.minutes else 0
            for trial in sorted(arrived, key=lambda trial: -_r_at(trial, rung))[:kept]:
                if trial.status == STOPPED and trial.rung == rung:
                    return trial, higher
        return None

    @property
    def planned_epochs(self) -> float:
        """Of all trials together, if none ends early."""
        trials, total = self.sweep.most_trials, 0.0
        for lower, rung in zip((0, *self.rungs), self.rungs, strict=False):
            total += trials * max(1, rung - lower)
            trials = -(-trials // KEPT_ONE_IN) if trials < math.inf else trials
        return total


def _r_at(trial: Trial, rung: int) -> float:
    history = [entry for entry in trial.history if entry["epoch"] <= rung]
    r = Progress(history).chosen["validation_r"] if history else math.nan
    return -math.inf if math.isnan(r) else r
