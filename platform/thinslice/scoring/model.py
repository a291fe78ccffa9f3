"""Raw files to scores, with a bundle. It needs neither Ray nor MLflow."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple, Unpack, cast

import numpy as np

from thinslice.analysis.calibration import FEWEST_PEOPLE, GAP_AIM, HUMAN_GAP, Calibration
from thinslice.analysis.heldout import set_name
from thinslice.config.recipe import Device
from thinslice.corpus.cells import READERS
from thinslice.corpus.clips import Clip, Segment
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.export import add_inputs, passage_columns
from thinslice.corpus.grids import is_frame
from thinslice.corpus.unrated import Paths, clips_to_score
from thinslice.errors import Damaged, InputError
from thinslice.features.decoding import NO_FINDER, Decoded, Order, people_in
from thinslice.features.extract import decode_all, encode, with_required
from thinslice.features.extractor import Example, Extractor, Row, why_unusable
from thinslice.learners.learner import State
from thinslice.media.recording import Recording
from thinslice.models.device import limited_to
from thinslice.notes import Code, Note, worded
from thinslice.progress import duration
from thinslice.scoring import course
from thinslice.scoring.bundle import WEIGHTS, read_manifest, read_weights

if TYPE_CHECKING:
    import pandas

SHORTEST_WINDOW = 0.5  # seconds
FAR = 3  # times shorter or longer than any training clip
BRIEF = 3.0  # seconds of speech in which Whisper may well find no word
NOVEL_NOISE, NOVEL = 2.0, 4.0  # a clip like the training clips has a novelty of 1


class Score(NamedTuple):
    values: np.ndarray  # (traits, 3): the score and the ends of its interval, from 0 to 1; NaN for none
    problem: str = ""
    notes: tuple[Note, ...] = ()
    speaks_at: float | None = None  # who was scored
    seconds: float | None = None
    windows: Sequence[course.Window] = ()


class Traced(NamedTuple):
    score: Score
    rows: dict[Extractor, Row]
    example: Example  # those of the rows that were scored
    timeline: course.Timeline
    ticks: np.ndarray  # (ticks, traits): their mean is the score

    def windows(self, clip: Clip, size: float) -> list[course.Window]:
        return [] if self.score.problem else course.windows(self.timeline, self.ticks, clip.segments[0].start, size)


def check_window(window: float | None) -> None:
    if window is not None and not SHORTEST_WINDOW <= window < np.inf:
        raise InputError(f"A window must last {SHORTEST_WINDOW:g} s or more.")


def _by_window(clip: Clip, score: Score) -> Iterator[tuple[Clip, Score]]:
    for start, end, seconds, values in score.windows:
        own = dataclasses.replace(clip, segments=(Segment(start, min(end, clip.segments[-1].end)),))
        ends, problem = np.full((len(values), 2), np.nan), "" if seconds else "the rated person is absent or silent"
        yield own, Score(np.column_stack([values, ends]), problem, score.notes, score.speaks_at, round(seconds, 3))
    if not score.windows:
        yield clip, score


class Model:
    """A trained model. `thinslice.load` finds one by its name."""

    def __init__(self, folder: str, name: str = "", device: Device = "auto") -> None:
        self.folder, self.name, self.device = folder, name or folder, device
        self.manifest = read_manifest(folder, with_detector=True)
        self.spec = self.manifest.spec
        if not self.spec.traits:
            remedy = f"Train from it with --set {self.spec.modalities[0]}.start_from=NAME."
            raise InputError(f"This is a pretrained encoder, which scores nothing. {remedy}")

    def __repr__(self) -> str:
        return f"<thinslice model {self.name}: {', '.join(trait.column for trait in self.spec.traits)}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled, (self.folder, self.name, self.device)

    @cached_property
    def state(self) -> State:
        import safetensors.torch

        try:
            return self.spec.learner.load(safetensors.torch.load(read_weights(self.folder)))
        except (RuntimeError, safetensors.SafetensorError):
            raise Damaged(f"{self.folder}/{WEIGHTS} is damaged, or belongs to another model.") from None

    def predict(
        self,
        paths: Paths,
        *,
        human_correlations: bool = False,
        speaks_at: float | str | None = None,
        each_person: bool = False,
        window: float | None = None,
        **table: Unpack[TableOptions],
    ) -> "pandas.DataFrame":
        """Score recordings. One that cannot be scored gets a `problem` instead.

        Args:
            paths: A file, a folder, a table or a DataFrame with a `file` column, or several of these. A table's other
                columns follow the scores, and a DataFrame keeps its index.
            human_correlations: Make the traits correlate as the raters' do.
            speaks_at: A time at which the rated person speaks, such as 75 or "1:15", for clips that give none.
            each_person: Give a row for each person in a recording, instead of one for the rated person.
            window: Give a row for each stretch of so many seconds. Weighted by `seconds_scored`, they give the score.
            table: How to read a table: `columns`, `people` and the other `TableOptions`.
        """
        check_window(window)
        clips = self.people(clips_to_score(paths, **table), speaks_at, each_person)
        rows = self.table(clips, scores := list(self.score(clips, self.decode(clips), human_correlations, window)))
        if is_frame(paths):
            index = cast("pandas.DataFrame", paths).index[
                np.repeat([clip.row for clip in clips], [len(own.windows) or 1 for own in scores])
            ]
            rows.index = index.set_names([None] * index.nlevels)  # a named index is among the columns too
        return rows

    def people(self, clips: list[Clip], speaks_at: float | str | None = None, each_person: bool = False) -> list[Clip]:
        """The `clips` with the person to score named by `speaks_at`, or once for `each_person`."""
        if speaks_at is None and not each_person:
            return clips
        if not self.spec.finds_person:
            raise InputError(f"{self.name} takes neither `speaks_at` nor `each_person`: {NO_FINDER}. Train it again.")
        if speaks_at is not None and each_person:
            raise InputError("`speaks_at` names one person, so it does not go with `each_person`.")
        if each_person:
            return [own for order in self.orders(clips) for own in people_in(order)]
        try:
            time = READERS["speaks_at"](str(speaks_at))
        except ValueError as error:
            raise InputError(f"speaks_at: {error}.") from None
        return [dataclasses.replace(clip, speaks_at=time) if clip.speaks_at is None else clip for clip in clips]

    def orders(self, clips: Sequence[Clip]) -> list[Order]:
        extractors = with_required(self.spec.extractors.values())
        return [Order(clip, [] if clip.missing else extractors, detector=self.spec.detector) for clip in clips]

    def decode(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        return decode_all(self.orders(clips))

    def score(
        self, clips: Sequence[Clip], decoded: Iterable[Decoded], human: bool = False, window: float | None = None
    ) -> Iterator[Score]:
        """Score the `clips` from what `decode` gave; with the raters' correlations if `human`, and by `window`."""
        if human and len(self.spec.traits) > 1 and not any(own.matrix for own in self.manifest.calibrations.values()):
            raise InputError(
                f"Human correlations need {FEWEST_PEOPLE} held-out people, and this model had fewer. "
                "Train with --folds 5."
            )
        with limited_to(self.device):
            self.state  # noqa: B018  # torch is imported while the first clip is decoded
        for order, recording in zip(self.orders(clips), decoded, strict=True):
            with limited_to(self.device):
                if window is None:
                    score = self._score(order, encode(order, recording), human)[0]
                else:
                    traced = self.trace(order, recording, human)
                    score = traced.score._replace(windows=traced.windows(order.clip, window))
            yield score

    def _score(self, order: Order, made: dict[Extractor, Row], human: bool) -> tuple[Score, Example]:
        rows = self._without_noise({name: made[own] for name, own in self.spec.extractors.items() if made})
        if problem := order.clip.missing or why_unusable(rows):
            return Score(np.full((len(self.spec.traits), 3), np.nan), problem), {}
        example = {name: row for name, row in rows.items() if not row.problem}
        calibration, scores = self._calibration(example), self.spec.learner.predict(self.state, [example])[0].clip(0, 1)
        seconds, found = max(row.seconds for row in rows.values()), next(iter(rows.values())).speaks_at
        notes = (*self._clip_notes(rows), *self._calibration_notes(calibration, human, seconds))
        values = np.stack(calibration.apply(scores, human, seconds), axis=1)
        return Score(values, "", notes, found, round(seconds, 1)), example

    def _calibration(self, example: Example) -> Calibration:
        return self.manifest.calibrations[set_name(self.spec.extractors[name].modality for name in example)]

    def trace(self, order: Order, decoded: Decoded, human: bool = False) -> Traced:
        """Score the clip of an `order` from its `decoded` recordings, and each moment of it."""
        for recording in (own for own in decoded if isinstance(own, Recording)):
            recording.keeps_course = True
        score, example = self._score(order, rows := encode(order, decoded), human)
        timeline = course.Timeline.of(*decoded, score.seconds or 0)
        if score.problem:
            return Traced(score, rows, example, timeline, np.empty(0))
        raw = self.spec.learner.predict(self.state, [example])[0].clip(0, 1)
        deviations = course.deviations(self.spec, self.state, example, timeline) @ self._calibration(example).slopes(
            raw, human
        )
        return Traced(score, rows, example, timeline, score.values[:, 0] + deviations)

    def by_modality(self, traced: Traced) -> dict[str, np.ndarray]:
        """What each adds to the training mean. What calibration makes of a yes-or-no trait is shared out equally."""
        parts = course.by_modality(self.spec, self.state, traced.example, means := np.array(self.manifest.data.means))
        rest = traced.score.values[:, 0] - means - sum(parts.values())
        return {modality: own + rest / len(parts) for modality, own in parts.items()}

    def table(self, clips: Sequence[Clip], scores: Iterable[Score]) -> "pandas.DataFrame":
        """A row for each of the `clips` or their windows: the `scores` on their scales, then a table's columns."""
        import pandas

        given = list(scores)
        clips, scores = zip(*(row for pair in zip(clips, given, strict=True) for row in _by_window(*pair)), strict=True)
        values, problems, notes, times, seconds, _ = zip(*scores, strict=True)
        columns: dict[str, object] = {"file": [clip.name for clip in clips]}
        columns |= passage_columns(clips)
        for trait, own in zip(self.spec.traits, np.stack(values, axis=2), strict=True):
            columns |= dict(zip(trait.score_columns, trait.on_scale(own), strict=True))
        table = pandas.DataFrame(columns | {"problem": problems, "note": list(map(worded, notes))})
        if self.spec.finds_person or any(own.windows for own in given):
            named = (
                found if clip.speaks_at is None else clip.speaks_at for clip, found in zip(clips, times, strict=True)
            )
            table["speaks_at"], table["seconds_scored"] = np.array(list(named), float), np.array(seconds, float)
        add_inputs(table, pandas.DataFrame([clip.cells for clip in clips]))
        return table

    def _without_noise(self, rows: dict[str, Row]) -> dict[str, Row]:
        """Sound without a voice is music or noise. So is sound that has no words and is unlike the training clips."""
        if not self.manifest.data.voiceless and (voiceless := [name for name in rows if rows[name].has(Code.NO_VOICE)]):
            return rows | {name: Row(rows[name].seconds, Code.NO_SPEECH()) for name in voiceless}
        sounds = [name for name in self.spec.inputs_of(["audio"]) if name in rows]
        # Whisper also misses the words of a noisy or a brief voice, so a voice that was found needs more evidence.
        limits = [
            NOVEL_NOISE if row.speaks_at is None else NOVEL
            for row in rows.values()
            if row.has(Code.NO_SPEECH) and (row.speaks_at is None or row.seconds > BRIEF)
        ]
        if limits and any(self._novelty(name, rows[name]) > min(limits) for name in sounds):
            return rows | {name: Row(rows[name].seconds, Code.NO_SPEECH()) for name in sounds}
        return rows

    def _novelty(self, name: str, row: Row) -> float:
        return self.spec.learner.linear.novelty(self.state, name, row) if self.spec.learner.linear else 0.0

    def _clip_notes(self, rows: dict[str, Row]) -> Iterator[Note]:
        data = self.manifest.data
        if data.generated:
            yield Code.GENERATED()
        modalities = {name: own.modality for name, own in self.spec.extractors.items()}
        lacking = {modalities[name]: row.problem for name, row in rows.items() if row.problem}
        yield from (Code.WITHOUT(modality=modality, problem=problem) for modality, problem in lacking.items())
        yield from (note for row in rows.values() for note in row.notes)
        seconds, (shortest, longest) = max(row.seconds for row in rows.values()), data.seconds
        if seconds and longest and not shortest / FAR <= seconds <= longest * FAR:
            yield Code.OTHER_LENGTH(own=duration(seconds), usual=data.length_range)
        if (spoken := max(row.language for row in rows.values())) and data.languages and spoken not in data.languages:
            yield Code.OTHER_LANGUAGE(own=spoken, usual=", ".join(data.languages))
        if novel := {modalities[name] for name, row in rows.items() if self._novelty(name, row) > NOVEL}:
            yield Code.NOVEL(inputs=" and ".join(sorted(novel)))

    def _calibration_notes(self, calibration: Calibration, human: bool, seconds: float) -> Iterator[Note]:
        if calibration.is_too_brief(seconds):
            yield Code.TOO_BRIEF(seconds=seconds)
        if None in calibration.radius:
            yield Code.NO_INTERVAL(fewest=FEWEST_PEOPLE)
        if human and not calibration.matrix and len(self.spec.traits) > 1:
            yield Code.NO_HUMAN_CORRELATIONS(fewest=FEWEST_PEOPLE)
        elif human and (gap := self.manifest.metrics.get(HUMAN_GAP, 0.0)) > GAP_AIM:
            yield Code.HUMAN_GAP(gap=gap)


@dataclass(frozen=True)
class ScoringJob:
    """A few clips to score. Each worker loads the bundle once."""

    model: Model
    clips: list[Clip]
    human: bool
    window: float | None = None

    @property
    def orders(self) -> list[Order]:
        return self.model.orders(self.clips)

    def decode(self) -> Iterable[Decoded]:
        return self.model.decode(self.clips)

    def finish(self, decoded: Iterable[Decoded]) -> list[Score]:
        return list(self.model.score(self.clips, decoded, self.human, self.window))


@cache
def _unpickled(folder: str, name: str, device: Device) -> Model:
    return Model(folder, name, device)
