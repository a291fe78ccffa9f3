"""Raw files to scores, with a bundle. It needs neither Ray nor MLflow."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from thinslice.corpus.clips import Clip
from thinslice.corpus.unrated import clips_to_score
from thinslice.errors import InputError
from thinslice.evaluation.calibration import FEWEST_PEOPLE, GAP_AIM, HUMAN_GAP, Calibration
from thinslice.evaluation.heldout import set_name
from thinslice.features.extract import NO_SPEECH, Decoded, Order, decode_all, encode
from thinslice.features.spec import Example, Row, why_unusable
from thinslice.files import Place
from thinslice.progress import duration
from thinslice.scoring.bundle import WEIGHTS, read_extraction, read_manifest, read_weights

if TYPE_CHECKING:
    import pandas

    from thinslice.models.network import Network

FAR = 3  # times shorter or longer than any training clip
# The mean square of a standardised summary is 1 for the training clips.
STRANGE_NOISE, STRANGE = 2.0, 4.0

Paths = Place | Iterable[Place]


class Model:
    def __init__(self, folder: str, name: str = "") -> None:
        self.folder, self.name = folder, name or folder
        self.manifest = read_manifest(folder)
        self.extraction = read_extraction(folder, self.manifest)

    def __repr__(self) -> str:
        return f"<thinslice model {self.name}: {', '.join(trait.column for trait in self.manifest.traits)}>"

    @cached_property
    def network(self) -> "Network":
        import safetensors.torch

        from thinslice.models.build import build_network
        from thinslice.models.hardware import best_device

        network = build_network(self.manifest.blueprint)
        try:
            network.load_state_dict(safetensors.torch.load(read_weights(self.folder)))
        except (RuntimeError, safetensors.SafetensorError):
            raise InputError(f"{self.folder}/{WEIGHTS} is damaged, or belongs to another model.") from None
        return network.to(best_device()).eval()

    def predict(self, paths: Paths, *, human_correlations: bool = False) -> "pandas.DataFrame":
        """Score files, folders or tables of files. A file that cannot be scored gets a `problem` instead."""
        import pandas

        clips = clips_to_score([paths] if isinstance(paths, str | os.PathLike) else list(paths))
        return pandas.DataFrame(list(self.score(clips, self.decode(clips), human_correlations)))

    def _orders(self, clips: Sequence[Clip]) -> list[Order]:
        return [Order(clip, () if clip.missing else tuple(self.extraction.features)) for clip in clips]

    def decode(self, clips: Sequence[Clip]) -> Iterator[Decoded]:
        return decode_all(self.extraction, self._orders(clips))

    def features(self, order: Order, decoded: Decoded) -> dict[str, Row]:
        rows = encode(self.extraction, order, decoded)
        return {modality: rows[feature] for modality, feature in self.extraction.inputs.items() if feature in rows}

    def outputs(self, examples: Iterable[Example], *, ridge_only: bool = False) -> np.ndarray:
        from thinslice.training.inference import run_network

        seconds = self.manifest.blueprint.recipe.passage_seconds
        return run_network(self.network, examples, seconds, ridge_only=ridge_only).clip(0, 1)

    @property
    def why_no_human_correlations(self) -> str:
        if len(self.manifest.traits) < 2 or any(known.matrix for known in self.manifest.calibrations.values()):
            return ""
        return (
            f"Human correlations need {FEWEST_PEOPLE} held-out people, and this model had fewer. Train with --folds 5."
        )

    def score(self, clips: Sequence[Clip], decoded: Iterable[Decoded], human: bool = False) -> Iterator[dict[str, Any]]:
        """The rows of the table of predictions."""
        if human and self.why_no_human_correlations:
            raise InputError(self.why_no_human_correlations)
        for order, recording in zip(self._orders(clips), decoded, strict=True):
            clip, rows = order.clip, self._without_noise(self.features(order, recording))
            problem, note = clip.missing or why_unusable(rows), ""
            ends: Sequence[np.ndarray] = [np.full(len(self.manifest.traits), np.nan)] * 3
            if not problem:
                example = {modality: row for modality, row in rows.items() if not row.problem}
                calibration = self.manifest.calibrations[set_name(example)]
                ends = calibration.apply(self.outputs([example])[0], human)
                note = "; ".join(self._notes(rows, calibration.radius) + self._human_notes(calibration) * human)
            row: dict[str, Any] = {"file": clip.name}
            if clip.start or clip.end:
                row |= {"start": clip.start, "end": math.nan if clip.end is None else clip.end}
            for t, trait in enumerate(self.manifest.traits):
                row |= {
                    trait.column + suffix: trait.on_scale(side[t])
                    for suffix, side in zip(("", "_low", "_high"), ends, strict=True)
                }
            yield row | {"problem": problem, "note": note}

    def _without_noise(self, rows: dict[str, Row]) -> dict[str, Row]:
        """Sound that has no words and is unlike the training clips is music or noise, not a voice."""
        sound, words = rows.get("audio"), rows.get("text")
        if sound and words and words.problem == NO_SPEECH and self._strangeness("audio", sound) > STRANGE_NOISE:
            return rows | {"audio": Row(sound.seconds, NO_SPEECH)}
        return rows

    def _strangeness(self, modality: str, row: Row) -> float:
        ridge = getattr(self.network, "ridge", None)
        return ridge.strangeness(modality, row.summary) if ridge and row.summary is not None else 0.0

    def _human_notes(self, calibration: Calibration) -> list[str]:
        gap = self.manifest.metrics.get(HUMAN_GAP, 0.0)
        if not calibration.matrix and len(self.manifest.traits) > 1:
            return [f"no human correlations: fewer than {FEWEST_PEOPLE} people with such clips were held out"]
        return [f"on held-out people, the correlations stayed {gap:.2f} from the raters'"] if gap > GAP_AIM else []

    def _notes(self, rows: dict[str, Row], radius: Sequence[float | None]) -> list[str]:
        data = self.manifest.data
        notes = ["the model learnt from generated clips, and says nothing about real people"] if data.generated else []
        notes += [f"scored without {modality}: {row.problem}" for modality, row in rows.items() if row.problem]
        notes += [note for row in rows.values() for note in row.note.split("; ") if note]
        seconds, (shortest, longest) = max(row.seconds for row in rows.values()), data.seconds
        if seconds and longest and not shortest / FAR <= seconds <= longest * FAR:
            notes.append(f"it lasts {duration(seconds)}, but the training clips lasted {data.lasting}")
        spoken = rows["text"].language if "text" in rows else ""
        if spoken and data.languages and spoken not in data.languages:
            notes.append(f"its language ({spoken}) is not that of the training clips ({', '.join(data.languages)})")
        if strange := [modality for modality, row in rows.items() if self._strangeness(modality, row) > STRANGE]:
            notes.append(f"it is unlike the training clips in {' and '.join(strange)}, so the intervals may not hold")
        if None in radius:
            notes.append(f"no interval: fewer than {FEWEST_PEOPLE} people with such clips and labels were held out")
        return list(dict.fromkeys(notes))
