"""A sweep's log: one file for each trial, from which a killed sweep goes on."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from thinslice import files

RUNNING, FINISHED, STOPPED, FAILED = "running", "finished", "stopped early", "failed"
OUT_OF_TIME = "out of time"


@dataclass
class Trial:
    number: int
    point: dict[str, Any]
    status: str = RUNNING
    r: float = math.nan  # on the people who choose, in the epoch that it would keep
    history: list[dict[str, float]] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)  # of those people's clips, in that epoch
    error: str = ""
    rung: int = 0  # the epoch at which it pauses, to be ranked against the others; 0 for none
    fold_r: list[float] = field(default_factory=list)  # as `r`, within each fold's training people


@dataclass(frozen=True)
class TrialLog:
    folder: str

    def _place(self, number: int) -> str:
        return f"{self.folder}/trials/{number:05}.json"

    def write(self, trial: Trial) -> None:
        files.write_json(self._place(trial.number), dataclasses.asdict(trial))

    def read(self, number: int) -> Trial:
        return self._read(self._place(number))

    def _read(self, place: str) -> Trial:
        return Trial(
            **files.read_json(place, f"Delete {self.folder}/trials, and the sweep goes over its trials again.")
        )

    def trials(self) -> list[Trial]:
        return [self._read(place) for place in files.json_parts(f"{self.folder}/trials")]

    def seconds_spent(self) -> float:
        place = f"{self.folder}/seconds.json"
        return files.read_json(place, kind=float) if files.exists(place) else 0.0

    def record_seconds(self, seconds: float) -> None:
        files.write_json(f"{self.folder}/seconds.json", seconds)
