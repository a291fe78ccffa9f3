"""What the commands that preprocess, train or test return, and print with `--json`."""

from typing import Any, TypedDict

from thinslice.store.dataset import Reject


class Preprocessed(TypedDict):
    clips: int  # that are usable
    computed: int  # that needed work
    modalities: dict[str, int]  # the clips that have each
    rejects: list[Reject]
    several_voices: list[str]  # files
    second_face: list[str]
    damaged: list[str]
    features: dict[str, str]  # the folder of each kind's shards, or of each further extractor's by its name
    list: str  # the path of the table of all clips
    contact_sheet: str | None


class Figures(TypedDict):
    verdict: list[str]
    mean_r: float
    metrics: dict[str, dict[str, float]]  # by trait or `mean`; then `r`, `r low`, `r high`, `1-MAE` and so on
    human_correlation_gap: float | None
    slices: list[dict[str, float]]  # for each length that `evaluate` was given: `seconds`, `r`, `coverage` and so on
    report: str  # the page's path


class Logged(TypedDict):
    model: str  # NAME/VERSION
    run_id: str  # MLflow's
    clips: int
    rejected: int


class Registered(Logged):
    name: str
    version: int
    champion: bool
    champion_reason: str
    registry: str  # its URI
    bundle: str  # its folder


class Evaluated(Logged, Figures):
    left_out: int  # clips that the model was trained on


class Trained(Registered, Figures):
    pass


class Tuned(Trained):
    winner: dict[str, Any]  # its point
    trials: list[dict[str, Any]]
    systems: list[dict[str, Any]]  # of a sweep that is a `table`


class Pretrained(Registered):
    modality: str
    held_out_loss_before: float
    held_out_loss: float
    needs: dict[str, Any]  # what a recipe must set in order to start from it
