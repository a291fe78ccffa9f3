"""From a recipe and a corpus to a run."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath

import numpy as np

from thinslice.config.recipe import Recipe
from thinslice.corpus.clips import Corpus
from thinslice.corpus.paths import AUDIO_SUFFIXES
from thinslice.corpus.splits import Split, people_on_two_sides, plan_splits
from thinslice.errors import InputError
from thinslice.features.catalog import check_options, resolve
from thinslice.features.extractor import Extractor
from thinslice.learners.catalog import check_learner, choose_learner
from thinslice.learners.learner import Learner, Shapes
from thinslice.models.sources import Source, pin
from thinslice.models.specs import InputSpec
from thinslice.notes import Code
from thinslice.progress import count, say, some
from thinslice.runs.run import Run
from thinslice.scoring.bundle import read_manifest, read_weights
from thinslice.scoring.spec import ModelSpec
from thinslice.store.dataset import Dataset, require_found
from thinslice.store.examples import Examples
from thinslice.store.home import Home, check_model_name

FEWEST_CLIPS = 10  # with an input, for it to be learnt
GENERIC_NAMES = ("clips", "corpus", "data", "dataframe", "labels", "ratings", "scores", "table")


def check_trainable(corpus: Corpus, *recipes: Recipe) -> None:
    """Refuse before any work what could not be trained on, and say what is doubtful."""
    corpus.validate()
    for recipe in recipes:
        check_options(recipe)
        check_learner(recipe)
        corpus.traits_of(recipe.data.heads)
    require_found(corpus, recipes[0].data.max_rejected)
    plan_splits(corpus, recipes[0].data.folds)
    for line in (*corpus.reading, *corpus.warnings):
        say(line)
    if shared := people_on_two_sides(corpus):
        people = count(len(shared), "person", "people")
        say(f"Your split puts {people} on two sides. It is kept; the report shows what that leaks.")


def modalities_for(corpus: Corpus, *recipes: Recipe) -> list[str]:
    """Those that the recipes read, less the face where no file could hold one."""
    sound_only = all(clip.file.lower().endswith(AUDIO_SUFFIXES) for clip in corpus.clips)
    asked = list[str](dict.fromkeys(modality for recipe in recipes for modality in recipe.data.modalities))
    return [modality for modality in asked if not (sound_only and modality == "face")] or asked


def extractors_for(corpus: Corpus, recipe: Recipe, home: Home, download: bool = True) -> dict[str, Extractor]:
    """What the recipe reads of the corpus."""
    home.prepare()
    return resolve(recipe, modalities_for(corpus, recipe), download=download, pin_file=home.detector_pin)


def model_name(name: str | None, corpus: Corpus) -> str:
    """By default the corpus's name, so that the models of one corpus compete for its champion."""
    path = PurePath(corpus.source)
    own = path.parent.name if path.stem.lower() in GENERIC_NAMES and path.parent.name else path.stem
    return check_model_name(name or re.sub(r"\W+", "-", own).strip("-")[:60] or "model")


def say_doubtful_clips(data: Dataset) -> None:
    clips = zip(data.corpus.clips, data.modalities, strict=True)
    sound_only = [clip.label for clip, has in clips if has == {"audio"}]
    if sound_only and any(extractor.modality == "text" for extractor in data.extractors.values()):
        found = count(len(sound_only), "clip")
        say(f"Only sound, with no words or face, was found in {found}, used as rated: {some(sound_only)}.")
    if several := [data.corpus.clips[n].label for n, item in enumerate(data.items) if item.has(Code.TOOK)]:
        found = count(len(several), "clip")
        say(f"Several people speak in {found}, and `preprocess` shows who was taken: {some(several)}.")


def narrowed(data: Dataset, recipe: Recipe) -> Dataset:
    """Keep the recipe's heads, the inputs that enough clips have, and the clips that have some of both, in order."""
    corpus = data.corpus.with_traits(data.corpus.traits_of(recipe.data.heads))
    counts = {name: sum(name in item.location for item in data.items) for name in data.extractors}
    fewest = min(FEWEST_CLIPS, max(1, *counts.values()))
    if not (extractors := {name: own for name, own in data.extractors.items() if counts[name] >= fewest}):
        raise InputError(f"No clip has any of the recipe's modalities: {', '.join(recipe.data.modalities)}.")
    items = [
        item._replace(location={name: item.location[name] for name in extractors if name in item.location})
        for item in data.items
    ]
    labelled = ~np.isnan(corpus.labels).all(1) if corpus.traits else np.ones(len(items), bool)
    usable = [position for position, item in enumerate(items) if item.location and labelled[position]]
    data = dataclasses.replace(data, corpus=corpus, items=items, extractors=extractors)
    return data.take(sorted(usable, key=lambda position: (items[position].id, corpus.clips[position].name)))


def make_run(data: Dataset, recipe: Recipe, home: Home, starts: Mapping[str, bytes] | None = None) -> Run:
    """The run that trains a `recipe` on the `data`. `starts` has the weights of pretrained encoders, by input."""
    data = narrowed(data, recipe)
    spec, splits = resolve_spec(data, recipe), plan_splits(data.corpus, recipe.data.folds)
    used = {name: weights for name, weights in (starts or {}).items() if name in spec.extractors}
    return Run(spec, data, splits, recipe, home, used)


def resolve_spec(
    data: Dataset, recipe: Recipe, learner_of: Callable[[Recipe, Shapes], Learner] = choose_learner
) -> ModelSpec:
    """The model that a `recipe` asks for, on data that are `narrowed`."""
    examples, inputs, sources = Examples(data.locations), {}, dict[str, Source]()
    for name, extractor in data.extractors.items():
        own, fields = recipe.inputs[name], vars(extractor)
        row = examples.row(next(n for n, item in enumerate(data.items) if name in item.location), name)
        tuned = own.encoder and "encoder" not in fields and recipe.architecture.model == "joint"
        inputs[name] = InputSpec(
            modality=extractor.modality,
            width=0 if row.summary is None or row.values is None else row.values.shape[1],
            summary=0 if row.summary is None else len(row.summary),
            layers=own.layers,
            encoder=pin(own.encoder, extractor.modality) if tuned else None,
        )
        found = {name: fields.get("encoder", inputs[name].encoder), "speech": fields.get("speech")}
        found["voices"] = extractor.person and extractor.person.segmenter
        sources |= {role: source for role, source in found.items() if source}
    longest = max(item.seconds for item in data.items)
    learner = learner_of(recipe, Shapes(inputs, tuple(trait.head for trait in data.corpus.traits), longest))
    extractors = {
        name: own.trained_on([item.facts[name].seconds for item in data.items if name in item.location])
        for name, own in data.extractors.items()
    }
    return ModelSpec(extractors=extractors, learner=learner, traits=tuple(data.corpus.traits), sources=sources)


def encoder_settings(recipe: Recipe, name: str) -> dict[str, object]:
    """The values that decide whether a pretrained encoder fits this input."""
    own, shared = recipe.inputs[name], recipe.architecture
    encoder = {f"{name}.layers": own.layers, f"{name}.encoder": own.encoder and pin(own.encoder, name).name}
    return {"width": shared.width, "attention_heads": shared.attention_heads} | encoder


def starting_weights(recipe: Recipe, locate: Callable[[str], str]) -> dict[str, bytes]:
    """Those of each input's `start_from`, whose bundle `locate` finds, if they fit the recipe."""
    weights = {}
    for name, start in ((name, own.start_from) for name, own in recipe.inputs.items() if own.start_from):
        if not (settings := read_manifest(folder := locate(start)).spec.learner.encoder_settings(name)):
            raise InputError(
                f"{start} is not a pretrained {name} encoder. Make one with `thinslice pretrain --modality {name}`."
            )
        ours = encoder_settings(recipe, name)
        if differing := [f"{key}={value}" for key, value in settings.items() if value != ours[key]]:
            raise InputError(
                f"{start} was pretrained with {' and '.join(differing)}. Give this recipe the same, with --set."
            )
        weights[name] = read_weights(folder)
    return weights


def tested_splits(run: Run) -> list[Split]:
    """The final model's test where it has one, and else the folds."""
    return run.splits[-1:] if len(run.splits[-1].test) else run.splits[:-1]


def describe(run: Run) -> str:
    clips, people = count(len(run.data.items), "clip"), count(len(set(run.data.corpus.people)), "person", "people")
    folds = len(run.splits) - 1
    protocol = f"{folds} folds that share no person, then the final model" if folds else "one held-out split"
    return f"{clips} of {people}, with {', '.join(run.spec.modalities)}: {protocol}."
