"""`pretrain`: train one of the joint model's encoders on its own task, and register it."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from thinslice.config.recipe import MODALITIES, load_recipe
from thinslice.config.typed import as_changes
from thinslice.corpus.clips import Corpus, Trait
from thinslice.corpus.splits import plan_splits
from thinslice.corpus.unrated import unlabelled_corpus
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.scoring.bundle import write_bundle
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home, check_model_name
from thinslice.workflows import results
from thinslice.workflows.planning import carry_out, make_run, narrowed
from thinslice.workflows.preparation import extraction_for, prepare, say_rejects
from thinslice.workflows.training import model_name, register

CLASS_COLUMNS = ("class", "expression", "label")


def pretrain(
    corpus: Place,
    *,
    modality: str = "audio",
    config: Place = "paper-joint",
    set: Mapping[str, Any] | None = None,
    name: str | None = None,
    home: Place | None = None,
) -> dict[str, Any]:
    if modality not in MODALITIES:
        raise InputError(f"The modality must be audio, face or text, not '{modality}'.")
    fixed = {
        "modalities": [modality],
        "heads": [],
        "folds": 0,
        "refit": False,
        "ridge": False,
        f"{modality}.frozen": False,
    }
    recipe, place = load_recipe(os.fspath(config), {**as_changes(set), **fixed}), Home.at(home)
    if recipe.model != "joint" or (modality != "face" and recipe.encoder(modality).encoder):
        raise InputError(
            "Pretraining is for the joint model's own encoders, as in --config paper-joint. "
            "Hub encoders come pretrained."
        )
    clips = unlabelled_corpus(corpus)
    name = check_model_name(name) if name else f"{model_name(None, clips)}-{modality}"
    extraction = extraction_for(clips, recipe, place)
    classes: list[str] = []
    if modality == "face":
        clips, classes = _with_classes(clips)
        extraction = dataclasses.replace(extraction, inputs={"face": "still"})
    with erasing_again(place):
        prepared = prepare(clips, extraction, recipe, place)
        prepared.require_most(recipe.max_rejected)
        say_rejects(prepared)
        prepared = narrowed(prepared, recipe)
        # No figure of a pretrained encoder is reported on a test, so one held-out part serves to stop it.
        (split,) = plan_splits(prepared.corpus, 0)
        split = dataclasses.replace(
            split, train=np.union1d(split.train, split.validation), validation=split.test, test=split.test[:0]
        )
        run = make_run(prepared, recipe, place, splits=[split], classes=classes)
        carry_out(run, place, "Pretraining")
    history = results.outcomes(run)["final"].history
    losses = {
        "held_out_loss_before": history[0]["validation_loss"],
        "held_out_loss": min(entry["validation_loss"] for entry in history),
    }
    write_bundle(
        place.model(name, run.key),
        results.manifest_of(run, None, losses),
        results.final_weights(run),
        extraction.detector,
    )
    needs = recipe.shape_unlike(load_recipe("paper-joint"), modality)
    return register(run, name, place) | losses | {"modality": modality, "needs": needs}


def _with_classes(corpus: Corpus) -> tuple[Corpus, list[str]]:
    """Each still's class, as its one label."""
    values = next((values for column, values in corpus.groups.items() if column.casefold() in CLASS_COLUMNS), None)
    if values is None:
        raise InputError(
            "Pretraining on faces needs a table of stills with a `class` column of 2 to 30 values, such as expressions."
        )
    classes = sorted(set(values) - {""})
    labels = np.array([[classes.index(value) if value else np.nan] for value in values])
    ratings = [{"": row} for row in labels]
    return dataclasses.replace(corpus, traits=[Trait("class", "class")], labels=labels, ratings=ratings), classes
