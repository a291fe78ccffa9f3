"""Which point of a sweep to try next. It starts from the sweep's log, so Tune needs no snapshot of its own."""

import math
import time
from collections.abc import Callable
from typing import Any

import optuna
from ray.tune.search import Searcher

from thinslice.config.sweep import Sweep
from thinslice.runs.halving import Halving
from thinslice.store.trials import FAILED, RUNNING, STOPPED, Trial, TrialLog

RANDOM_FIRST = 8
ROUNDS = 6  # the fewest in which a search's trials follow each other, so that later ones learn from earlier ones


def trials_at_once(sweep: Sweep, room: int) -> tuple[int, int]:
    """The most trials of a `sweep` that run at once where there is `room` for so many, and the same for guided ones."""
    guided = int(min(room, max(2, sweep.most_trials / ROUNDS))) if sweep.search == "optuna" else room
    return max(guided, min(room, RANDOM_FIRST)), guided


class LogSearcher(Searcher):
    def __init__(
        self, sweep: Sweep, log: TrialLog, seed: int, guided_at_once: int, on_progress: Callable[[], None]
    ) -> None:
        super().__init__("r", "max")
        self.sweep, self.log, self.guided_at_once, self.on_progress = sweep, log, guided_at_once, on_progress
        self.trials, self.halving = {trial.number: trial for trial in log.trials()}, Halving.of(sweep)
        self.unfinished = [trial for trial in self.trials.values() if trial.status == RUNNING]
        self.numbers: dict[str, int] = {}  # of the trials that run
        self.running: dict[str, dict[str, Any]] = {}  # the latest result of each
        self.is_stopped = False  # by the budget in time
        self.started = time.monotonic() - log.seconds_spent()
        ranked = [trial for trial in self.trials.values() if self._is_ranked(trial)]
        self.study = _Study(sweep, seed * 100_003 + len(self.trials), ranked) if sweep.search == "optuna" else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "on_progress"}

    def _is_ranked(self, trial: Trial) -> bool:
        """Whether it has reached the first rung."""
        return trial.status != RUNNING or trial.rung > self.halving.rungs[0]

    def suggest(self, trial_id: str) -> dict[str, int] | str | None:
        number = len(self.trials)
        if self.unfinished:
            trial = self.unfinished.pop(0)
        elif promotion := self.halving.promotion(list(self.trials.values())):
            trial, trial.rung = promotion
            trial.status = RUNNING
        elif number >= self.sweep.most_trials:
            return None if self.numbers else str(Searcher.FINISHED)
        elif number >= RANDOM_FIRST and len(self.numbers) >= self.guided_at_once:
            return None
        else:
            point = self.study.ask(number) if self.study else self.sweep.grid()[number]
            trial = self.trials[number] = Trial(number, point, rung=self.halving.rungs[0])
        self.log.write(trial)
        self.numbers[trial_id] = trial.number
        return {"number": trial.number}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self.running[trial_id] = result
        self.on_progress()

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial = self.log.read(self.numbers.pop(trial_id))
        if trial.status == RUNNING and not self.is_stopped:  # a trial that time cut off goes on under a larger budget
            trial.status = FAILED if error else STOPPED
            trial.error = "its worker kept dying, as when memory runs out" if error else ""
            self.log.write(trial)
        self.trials[trial.number] = trial
        if self.study and trial.rung <= self.halving.rungs[0]:
            self.study.tell(trial)
        self.running.pop(trial_id, None)
        self.record_time()
        self.on_progress()

    def progress(self) -> tuple[float, str]:
        """The share of the budget that is spent, and a few words."""
        done = [trial for trial in self.trials.values() if trial.status != RUNNING]
        epochs = [result["epoch"] for result in self.running.values()]
        scores = [trial.r for trial in done if trial.status != FAILED]
        scores = [r for r in (*scores, *(result["r"] for result in self.running.values())) if not math.isnan(r)]
        spent = (sum(max(1, trial.rung) for trial in done) + sum(epochs)) / self.halving.planned_epochs
        share = max(min(1.0, spent), self.share_of_time())
        words = f"{len(done)} done" + (f", {len(epochs)} running, to epoch {max(epochs)}" if epochs else "")
        return share, words + (f", best validation r {max(scores):.3f}" if scores else "")

    def share_of_time(self) -> float:
        return self.sweep.share_of_time(time.monotonic() - self.started)

    def record_time(self) -> None:
        self.log.record_seconds(time.monotonic() - self.started)


class _Study:
    """Optuna's TPE. It sees a choice as its position, since a choice may be a list."""

    def __init__(self, sweep: Sweep, seed: int, done: list[Trial]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.RandomSampler(seed % 2**32)
        # The constant liar keeps trials that run at once from trying the same point.
        self.guide = optuna.samplers.TPESampler(n_startup_trials=1, seed=seed % 2**32, constant_liar=True)
        self.study, self.asked = optuna.create_study(direction="maximize", sampler=sampler), dict[int, int]()
        self.choices = {key: values for key, values in sweep.space.items() if isinstance(values, list)}
        self.space = {key: _distribution(sweep, key) for key in sweep.space}
        for trial in done:
            self.tell(trial)

    def ask(self, number: int) -> dict[str, Any]:
        if number >= RANDOM_FIRST:
            self.study.sampler = self.guide
        self.asked[number] = (asked := self.study.ask(self.space)).number
        return {key: self.choices[key][own] if key in self.choices else own for key, own in asked.params.items()}

    def tell(self, trial: Trial) -> None:
        value = -1.0 if math.isnan(trial.r) or trial.status == FAILED else trial.r
        if trial.number in self.asked:
            self.study.tell(self.asked[trial.number], value)
            return
        params = {key: self.choices[key].index(own) if key in self.choices else own for key, own in trial.point.items()}
        self.study.add_trial(optuna.trial.create_trial(params=params, distributions=self.space, value=value))


def _distribution(sweep: Sweep, key: str) -> Any:
    if isinstance(values := sweep.dimension(key), list):
        return optuna.distributions.CategoricalDistribution(range(len(values)))
    if sweep.is_whole(key):
        return optuna.distributions.IntDistribution(int(values.low), int(values.high), values.log)
    return optuna.distributions.FloatDistribution(values.low, values.high, values.log)
