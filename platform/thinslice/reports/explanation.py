"""The page of `explain`, and its figures as data."""

import base64
import hashlib
import math
from typing import Any, TypedDict

import numpy as np

from thinslice.corpus.clips import Trait
from thinslice.media.recording import Crop
from thinslice.notes import worded
from thinslice.reports.cue_names import CUE_NAMES
from thinslice.reports.pages import PAGES
from thinslice.scoring.bundle import PERCENTILES
from thinslice.scoring.course import Window
from thinslice.scoring.explanation import Explanation
from thinslice.scoring.model import Model

THUMBNAIL = 96  # pixels


class Parts(TypedDict):
    """On the trait's scale."""

    score: float
    low: float
    high: float
    training_mean: float
    modalities: dict[str, float]  # with the training mean, they add up to the score


class Explained(TypedDict):
    model: str
    file: str
    speaks_at: float | None
    seconds_scored: float | None
    note: str
    traits: dict[str, Parts]
    course: list[dict[str, Any]]  # for each stretch: `start`, `end`, `seconds_scored`, `words`, and each trait's score
    cues: dict[str, dict[str, float]]  # `value`, and `percentile` among the training clips, from 5 to 95
    page: str


def figures_of(found: Explanation, model: Model, page: str) -> Explained:
    traits, data = model.spec.traits, model.manifest.data
    return Explained(
        model=model.name,
        file=found.clip.name,
        speaks_at=found.score.speaks_at,
        seconds_scored=found.score.seconds,
        note=worded(found.score.notes),
        traits={
            trait.column: Parts(
                **dict(zip(("score", "low", "high"), trait.on_scale(found.score.values[t]).tolist(), strict=True)),  # type: ignore[typeddict-item]
                training_mean=trait.on_scale(data.means[t]),
                modalities={name: float(own[t]) * (trait.high - trait.low) for name, own in found.modalities.items()},
            )
            for t, trait in enumerate(traits)
        },
        course=[
            {"start": own.start, "end": own.end, "seconds_scored": own.seconds, "words": _words(found, own)}
            | {trait.column: float(trait.on_scale(value)) for trait, value in zip(traits, own.scores, strict=True)}
            for own in found.windows
        ],
        cues={
            name: {"value": value, "percentile": _percentile(value, data.cues.get(name))}
            for name, value in found.cues.items()
        },
        page=page,
    )


def _words(found: Explanation, window: Window) -> str:
    last = math.inf if window is found.windows[-1] else window.end
    return " ".join(word for time, word in found.words if window.start <= time < last)


def _percentile(value: float, usual: tuple[float, ...] | None) -> float:
    """A value that many clips share gets the middle of their percentiles."""
    return float(np.interp([value - 1e-6, value + 1e-6], usual, PERCENTILES).mean()) if usual else math.nan


def render(found: Explanation, model: Model, figures: Explained, media: str) -> str:
    """The page. `media` is the address of the recording as seen from it, or nothing if a browser cannot open that."""
    start, end = found.windows[0].start, max([found.windows[-1].end, *found.voices[:, 1]])
    script = PAGES.loader.get_source(PAGES, "explain.js")[0]  # type: ignore[union-attr]
    return PAGES.get_template("explain.html").render(
        **figures,
        media=media,
        has_picture=bool(found.faces),
        transcript=found.clip.transcript,
        start=start,
        end=end,
        voices=[found.voices[found.voices[:, 2] == voice, :2].tolist() for voice in np.unique(found.voices[:, 2])],
        curves=[_curve(found, t, trait) for t, trait in enumerate(model.spec.traits)],
        stretches=[(own, _words(found, own), _face(found.faces, own)) for own in found.windows if own.seconds],
        model_traits=model.spec.traits,
        cue_names=CUE_NAMES,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _curve(found: Explanation, t: int, trait: Trait) -> dict[str, Any]:
    """Bars from the whole score to each stretch's, on an axis that all traits share in width."""
    score = found.score.values[t, 0]
    deviations = np.array([own.scores - found.score.values[:, 0] for own in found.windows])
    reach = max(0.05, np.nanmax(abs(deviations)))
    bars = [
        (own.start, own.end, deviation / reach)
        for own, deviation in zip(found.windows, deviations[:, t], strict=True)
        if own.seconds
    ]
    return {"trait": trait.column, "bars": bars, "axis": [trait.on_scale(score + side * reach) for side in (1, 0, -1)]}


def _face(crops: list[Crop], window: Window) -> str:
    from thinslice.features.face import decoded
    from thinslice.media.crops import jpeg, resized

    if not (inside := [crop for crop in crops if window.start <= crop.time < window.end]):
        return ""
    return base64.b64encode(jpeg(resized(decoded(inside[len(inside) // 2])[..., ::-1], THUMBNAIL, THUMBNAIL))).decode()
