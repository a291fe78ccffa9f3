"""`pretrain`: train one of the joint model's encoders on its own task, and register it."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from thinslice.cluster import executor
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.unrated import unlabelled_corpus
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.registry.access import check_access
from thinslice.registry.registering import register
from thinslice.reports.results import Pretrained
from thinslice.runs import planning
from thinslice.runs.bundling import store_model
from thinslice.runs.pretraining import needed_changes, pretraining_recipe, pretraining_run, with_classes
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home, check_model_name
from thinslice.workflows.training import training_set


def pretrain(
    corpus: TableSource,
    *,
    modality: str = "audio",
    config: Place = "paper-joint",
    set: Mapping[str, Any] | None = None,
    name: str | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Pretrained:
    """Pretrain an encoder, from which a recipe can start with `audio.start_from=NAME`.

    Args:
        corpus: A folder, table or DataFrame of recordings; for the face, a table of stills with a `class` column.
        modality: audio, face or text.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"epochs": 10}`.
        name: Of the registered encoder. By default the corpus's, and the modality.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus, as for `train`. Labels play no part.
    """
    recipe, place = pretraining_recipe(os.fspath(config), set, modality), Home.at(home)
    clips = unlabelled_corpus(corpus, **table)
    name = check_model_name(name or f"{planning.model_name(None, clips)}-{modality}")
    check_access(place, name)
    with erasing_again(place), limited_to(recipe.resources.device):
        run = pretraining_run(
            training_set(with_classes(clips) if modality == "face" else clips, recipe, place), recipe, place
        )
        executor.carry_out(run, "Pretraining")
        losses = [entry["validation_loss"] for entry in run.outcome(run.splits[-1]).history]
        store_model(run, name, metrics := {"held_out_loss_before": losses[0], "held_out_loss": min(losses)}, {})
    return Pretrained(**register(run, name), **metrics, modality=modality, needs=needed_changes(run))  # type: ignore[typeddict-item]
