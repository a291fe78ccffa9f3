"""The keys that format 1 gave a run and a sweep, so that those whose features still hold go on where they stopped."""

from typing import Any

from thinslice import files
from thinslice.config.recipe import MODALITIES, Recipe, Resources, short_key
from thinslice.config.sweep import Sweep
from thinslice.corpus.splits import Split
from thinslice.runs.keys import fingerprint, positions, row_keys
from thinslice.scoring.spec import ModelSpec
from thinslice.store.dataset import Dataset
from thinslice.store.migration import format_1_settings

LATER_KEYS = (
    "learner",
    "extractors",
    "whole_clip",
    "word_sample",
    "find_person",
    "voice_model",
    "keep_level",
    "degraded_copies",
)


def run_key(recipe: Recipe, spec: ModelSpec, data: Dataset, splits: list[Split]) -> str | None:
    if not (features := _features_key(recipe, spec, data)):
        return None
    neural = getattr(spec.learner, "neural", spec.learner)
    values = _values(recipe, "probe", "max_rejected", "face_model", "speech_model", "folds")
    values |= {"modalities": ["audio"], "passage_seconds": getattr(neural, "passage_seconds", 0)}
    return files.digest(values, features, fingerprint(data), positions(splits), {}, None if spec.traits else [])


def sweep_key(sweep: Sweep, fixed: dict[str, Any], recipe: Recipe, spec: ModelSpec, data: Dataset) -> str:
    fixed = {key: value for key, value in fixed.items() if short_key(key) not in LATER_KEYS}
    about = [fingerprint(data), [clip.split for clip in data.corpus.clips], _features_key(recipe, spec, data)]
    return files.digest("sweep", list(sweep.space.items()), sweep.search, sweep.table, fixed, _values(recipe), [about])


def _values(recipe: Recipe, *without: str) -> dict[str, Any]:
    left_out = (*LATER_KEYS, *Resources.__dataclass_fields__, *without)
    values = {key: value for key, value in recipe.flat().items() if key not in left_out}
    keys = "encoder", "frozen", "layers", "start_from"
    return values | {modality: {key: values[modality][key] for key in keys} for modality in MODALITIES}


def _features_key(recipe: Recipe, spec: ModelSpec, data: Dataset) -> str | None:
    settings = [format_1_settings(extractor) for extractor in spec.extractors.values()]
    if list(spec.extractors) != ["audio"] or None in settings or recipe.architecture.learner != "auto":
        return None
    return files.digest(settings, {role: source.revision for role, source in spec.sources.items()}, row_keys(data))
