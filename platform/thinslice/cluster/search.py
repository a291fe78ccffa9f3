"""Which point of a sweep to try next. It starts from the ledger, so Tune needs no snapshot of its own."""

import math
import time
from collections.abc import Callable
from typing import Any

import optuna
from ray.tune.search import Searcher

from thinslice.config.sweep import Range, Sweep
from thinslice.store.trials import FAILED, RUNNING, STOPPED, Ledger, Trial

RANDOM_FIRST = 8


class LedgerSearcher(Searcher):
    def __init__(self, sweep: Sweep, ledger: Ledger, seed: int, moved: Callable[[], None]) -> None:
        super().__init__("r", "max")
        self.sweep, self.ledger, self.seed, self.moved = sweep, ledger, seed, moved
        trials = ledger.trials()
        self.unfinished = [trial for trial in trials if trial.status == RUNNING]
        self.done = [trial for trial in trials if trial.status != RUNNING]
        self.suggested = len(trials)
        self.numbers: dict[str, int] = {}
        self.running: dict[str, dict[str, Any]] = {}  # the latest result of each
        self.started = time.monotonic() - ledger.seconds_spent()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "moved"}

    def suggest(self, trial_id: str) -> dict[str, int] | str:
        if self.unfinished:
            trial = self.unfinished.pop(0)
        elif self.suggested < self.sweep.most_trials:
            point = self.sweep.grid()[self.suggested] if self.sweep.search == "grid" else self._ask_optuna()
            trial = Trial(self.suggested, point)
            self.ledger.write(trial)
            self.suggested += 1
        else:
            return str(Searcher.FINISHED)
        self.numbers[trial_id] = trial.number
        return {"number": trial.number}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.running[trial_id] = result
        self.moved()

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial = self.ledger.read(self.numbers[trial_id])
        out_of_time = self.sweep.share_of_time(time.monotonic() - self.started) >= 1
        if trial.status == RUNNING and not out_of_time:  # a trial that time cut off goes on under a larger budget
            trial.status = FAILED if error else STOPPED
            trial.error = "its worker kept dying, as when memory runs out" if error else ""
            self.ledger.write(trial)
        self.done.append(trial)
        self.running.pop(trial_id, None)
        self.note_time()
        self.moved()

    def progress(self, longest: int) -> tuple[float, str]:
        """The share of the budget that is spent, and a few words. `longest` is the most epochs that a trial has."""
        epochs = [result["epoch"] for result in self.running.values()]
        scores = [trial.r for trial in self.done if trial.status != FAILED]
        scores = [r for r in (*scores, *(result["r"] for result in self.running.values())) if not math.isnan(r)]
        trials = len(self.done) + sum(epochs) / max(1, longest)
        share = max(trials / self.sweep.most_trials, self.sweep.share_of_time(time.monotonic() - self.started))
        words = f"{len(self.done)} done" + (f", {len(epochs)} running, to epoch {max(epochs)}" if epochs else "")
        return share, words + (f", best validation r {max(scores):.3f}" if scores else "")

    def note_time(self) -> None:
        self.ledger.note_seconds(time.monotonic() - self.started)

    def _ask_optuna(self) -> dict[str, Any]:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        dimensions = {key: self.sweep.dimension(key) for key in self.sweep.space}
        space = {key: self._distribution(key, values) for key, values in dimensions.items()}
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_FIRST, seed=(self.seed * 100_003 + self.suggested) % 2**32
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in self.done:
            # A choice goes to Optuna as its position, since it may be a list. A failure counts as the worst result.
            params = {
                key: values.index(trial.point[key]) if isinstance(values, list) else trial.point[key]
                for key, values in dimensions.items()
            }
            value = -1.0 if math.isnan(trial.r) or trial.status == FAILED else trial.r
            study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=value))
        asked = study.ask(space).params
        return {
            key: values[asked[key]] if isinstance(values, list) else asked[key] for key, values in dimensions.items()
        }

    def _distribution(self, key: str, values: Range | list[Any]) -> Any:
        if isinstance(values, list):
            return optuna.distributions.CategoricalDistribution(range(len(values)))
        if self.sweep.is_whole(key):
            return optuna.distributions.IntDistribution(int(values.low), int(values.high), values.log)
        return optuna.distributions.FloatDistribution(values.low, values.high, values.log)
