"""From prepared clips and a recipe to the plan that workers carry out."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from thinslice import files
from thinslice.config.recipe import PLACEMENT, Recipe
from thinslice.corpus.splits import Split, plan_splits
from thinslice.errors import InputError
from thinslice.evaluation.reliability import halvings, mean_ratings
from thinslice.models.blueprint import Blueprint
from thinslice.progress import count, say, stage
from thinslice.scoring.bundle import read_manifest, read_weights
from thinslice.store.erasing import require_unforgotten
from thinslice.store.examples import Examples
from thinslice.store.home import Home
from thinslice.training.plan import Plan
from thinslice.workflows.preparation import Prepared

FEWEST_CLIPS = 10  # with a modality, for it to be learnt
SHORTEST_PASSAGE = 20.0
OUTSIDE_THE_KEY = (*PLACEMENT, "probe", "max_rejected", "face_model", "speech_model", "folds")


@dataclasses.dataclass(frozen=True)
class Run:
    key: str
    prepared: Prepared  # with just the traits, modalities and clips that the plan uses
    plan: Plan


def narrowed(prepared: Prepared, recipe: Recipe) -> Prepared:
    """Keep the recipe's heads, the modalities that enough clips have, and the clips that have some of both."""
    corpus = prepared.corpus.with_traits(prepared.corpus.traits_of(recipe.heads))
    counts: dict[str, int] = {
        modality: sum(modality in location for location in prepared.locations) for modality in recipe.modalities
    }
    modalities = [
        modality for modality, number in counts.items() if number >= min(FEWEST_CLIPS, max(1, *counts.values()))
    ]
    if not modalities:
        raise InputError(f"No clip has any of the recipe's modalities: {', '.join(recipe.modalities)}.")
    locations = [
        {name: found for name, found in location.items() if name in modalities} for location in prepared.locations
    ]
    prepared = dataclasses.replace(
        prepared, corpus=corpus, extraction=prepared.extraction.only(modalities), locations=locations
    )
    labelled = ~np.isnan(corpus.labels).all(1) if corpus.traits else np.ones(len(locations), bool)
    usable = [position for position, location in enumerate(locations) if location and labelled[position]]
    return prepared.take(sorted(usable, key=lambda position: (prepared.ids[position], corpus.clips[position].name)))


def make_run(
    prepared: Prepared,
    recipe: Recipe,
    home: Home,
    starts: dict[str, str] | None = None,
    splits: list[Split] | None = None,
    classes: Sequence[str] | None = None,
) -> Run:
    """`starts` has the bundles of pretrained encoders. With `classes`, even none, the run pretrains an encoder."""
    if splits is None:
        prepared = narrowed(prepared, recipe)
        splits = plan_splits(prepared.corpus, recipe.folds)
    corpus, extraction = prepared.corpus, prepared.extraction
    # Longer recordings are scored in passages like those that the model has seen.
    longest = max(row.seconds for facts in prepared.facts for row in facts.values()) or math.inf
    passage = min(recipe.passage_seconds, max(SHORTEST_PASSAGE, math.ceil(min(1.1 * longest, 1e6))))
    frozen = [modality for modality, feature in extraction.inputs.items() if feature.endswith("_states")]
    recipe = recipe.changed(
        {"modalities": list(extraction.inputs), "passage_seconds": passage, "ridge": recipe.ridge and bool(frozen)}
    )
    examples = Examples(prepared.locations)
    first = {
        name: examples.row(next(p for p, found in enumerate(prepared.locations) if name in found), name)
        for name in frozen
    }
    blueprint = Blueprint(
        recipe,
        heads=tuple(trait.head for trait in corpus.traits) if classes is None else tuple(classes),
        sources={
            name: source for name, source in extraction.sources.items() if name != "speech" and name not in frozen
        },
        widths={name: row.values.shape[1] for name, row in first.items() if row.values is not None},
        summaries={name: len(row.summary) for name, row in first.items() if row.summary is not None},
        pretraining=classes is not None,
    )
    starts = {modality: folder for modality, folder in (starts or {}).items() if modality in recipe.modalities}
    references = [halving.reference for halving in halvings(corpus.ratings)] if recipe.ridge else []
    others = mean_ratings(corpus.ratings, references, without=True) if references else []
    key = files.digest(
        {name: value for name, value in recipe.values().items() if name not in OUTSIDE_THE_KEY},
        prepared.features_key,
        fingerprint(prepared),
        [[split.name, *(side.tolist() for side in (split.train, split.validation, split.test))] for split in splits],
        {modality: check_start(folder, modality, recipe) for modality, folder in starts.items()},
        classes,
        *(own.round(9).tolist() for own in others),
    )
    weights = {modality: read_weights(folder) for modality, folder in starts.items()}
    labels = corpus.labels if corpus.labels.size else np.zeros((len(corpus.clips), 1))
    return Run(
        key,
        prepared,
        Plan(
            f"{home.run(key)}/work",
            blueprint,
            prepared.locations,
            labels,
            corpus.people,
            splits,
            weights,
            tuple(others),
        ),
    )


def fingerprint(prepared: Prepared) -> str:
    """Of the recordings, their people and their labels; not of the files' names or the rows' order."""
    corpus = prepared.corpus
    firsts = np.unique(corpus.people, return_index=True)[1][corpus.people]
    traits = [dataclasses.asdict(trait) for trait in corpus.traits]
    return files.digest(prepared.ids, firsts.tolist(), corpus.labels.round(9).tolist(), traits)


def check_start(folder: str, modality: str, recipe: Recipe) -> str:
    """Return the pretrained encoder's key, if it fits."""
    manifest = read_manifest(folder)
    name, own = recipe.encoder(modality).start_from, manifest.blueprint
    if not own.pretraining or own.recipe.modalities != (modality,):
        raise InputError(
            f"{name} is not a pretrained {modality} encoder. Make one with `thinslice pretrain --modality {modality}`."
        )
    if differing := [f"{key}={value}" for key, value in own.recipe.shape_unlike(recipe, modality).items()]:
        raise InputError(
            f"{name} was pretrained with {' and '.join(differing)}. Give this recipe the same, with --set."
        )
    return manifest.run


def note_clips(folder: str, *prepared: Prepared) -> None:
    """So that `forget` knows whose predictions a folder may hold."""
    files.write_json(f"{folder}/clips.json", sorted({clip for own in prepared for clip in own.ids}))


def describe(run: Run) -> str:
    prepared, folds = run.prepared, len(run.plan.splits) - 1
    clips, people = count(len(prepared.ids), "clip"), count(len(set(prepared.corpus.people)), "person", "people")
    protocol = f"{folds} folds that share no person, then the final model" if folds else "one held-out split"
    return f"{clips} of {people}, with {', '.join(prepared.extraction.inputs)}: {protocol}."


def carry_out(run: Run, home: Home, title: str = "Training") -> None:
    """Finish the plan, with no Ray if it is finished."""
    note_clips(run.plan.folder, run.prepared)
    for place in run.plan.discard_damaged():
        say(f"{place} was damaged, and is made again.")
    if run.plan.finished:
        say(f"{title}: finished before, with the same recipe and data.")
        return
    if any(place.endswith(".safetensors") for place in files.listing(run.plan.folder, deep=True)):
        say(f"{title} goes on from its last checkpoint.")
    from thinslice.cluster.train import run_on_workers

    with stage(title, may_end_early=run.plan.blueprint.recipe.patience > 0, may_resume=True) as update:
        run_on_workers(run.plan, home, update)
    require_unforgotten(home, run.prepared.ids)
