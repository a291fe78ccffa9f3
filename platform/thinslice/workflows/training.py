"""`train`: preprocess what is missing, train, evaluate and register."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from thinslice.config.recipe import PLACEMENT, Recipe, load_recipe
from thinslice.config.typed import as_changes
from thinslice.corpus.clips import Corpus
from thinslice.corpus.reading import Scale, read_corpus
from thinslice.corpus.splits import people_on_two_sides, plan_splits
from thinslice.errors import InputError
from thinslice.evaluation.report import Context, Search, write_report
from thinslice.features.resolve import resolve
from thinslice.files import Place
from thinslice.progress import count, say, some, stage
from thinslice.scoring.bundle import write_bundle
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home, check_model_name
from thinslice.workflows import results
from thinslice.workflows.models import locate_model
from thinslice.workflows.planning import Run, carry_out, check_start, describe, make_run
from thinslice.workflows.preparation import Prepared, extraction_for, is_stored, prepare, require_found, say_rejects

GENERIC_NAMES = ("clips", "corpus", "data", "labels", "ratings", "scores", "table")


def train(
    corpus: Place,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    folds: int | None = None,
    name: str | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> dict[str, Any]:
    """Train a recipe on a corpus and register the model. Returns what `thinslice train --json` prints."""
    recipe = load_recipe(os.fspath(config), {**as_changes(set), **({} if folds is None else {"folds": folds})})
    clips, place = read_usable(corpus, traits, scale, recipe), Home.at(home)
    name = model_name(name, clips)
    starts = starting_encoders(recipe, place)
    with erasing_again(place):
        return finish(make_run(prepare_for_training(clips, recipe, place), recipe, place, starts), name, place)


def read_usable(corpus: Place, traits: Sequence[str], scale: Scale | None, recipe: Recipe) -> Corpus:
    """Read a corpus, and refuse before any work what could not be trained on."""
    clips = read_corpus(corpus, traits, scale)
    clips.require_sound()
    clips.traits_of(recipe.heads)
    require_found(clips, recipe.max_rejected)
    plan_splits(clips, recipe.folds)
    for warning in clips.warnings:
        say(warning)
    if shared := people_on_two_sides(clips):
        say(
            f"Your split puts {count(len(shared), 'person', 'people')} on two sides. It is kept; "
            "the report shows what that leaks."
        )
    return clips


def prepare_for_training(corpus: Corpus, recipe: Recipe, home: Home) -> Prepared:
    prepared = prepare(corpus, extraction_for(corpus, recipe, home), recipe, home)
    prepared.require_most(recipe.max_rejected)
    say_rejects(prepared)
    rows = zip(prepared.corpus.clips, prepared.facts, prepared.locations, strict=True)
    if nobody := [clip.label for clip, facts, has in rows if "text" in facts and list(has) == ["audio"]]:
        say(
            f"Only sound, with no words or face, was found in {count(len(nobody), 'clip')}, used as rated: "
            f"{some(nobody)}."
        )
    return prepared


def model_name(name: str | None, corpus: Corpus) -> str:
    """By default the corpus's name, so that the models of one corpus compete for its champion."""
    path = PurePath(corpus.source)
    own = path.parent.name if path.stem.lower() in GENERIC_NAMES and path.parent.name else path.stem
    return check_model_name(name or re.sub(r"\W+", "-", own).strip("-")[:60] or "model")


def starting_encoders(recipe: Recipe, home: Home) -> dict[str, str]:
    names = {modality: recipe.encoder(modality).start_from for modality in recipe.modalities}
    folders: dict[str, str] = {modality: locate_model(name, home)[0] for modality, name in names.items() if name}
    for modality, folder in folders.items():
        check_start(folder, modality, recipe)
    return folders


def finish(run: Run, name: str, home: Home, search: Search | None = None) -> dict[str, Any]:
    """Carry out a run, then write its report, then its bundle, and register it last."""
    say(describe(run))
    carry_out(run, home)
    held, folder = results.held_out(run), f"{home.run(run.key)}/report"
    if held.probe is None:
        held.probe = _probe(run, home)
    with stage("Writing the report"):
        manifest, folds = results.manifest_of(run, held, {}), len(results.tested_splits(run))
        method = f"Out of fold, over {folds} folds; the final model is another." if folds > 1 else "One held-out split."
        histories = {split: outcome.history for split, outcome in results.outcomes(run).items()}
        card = results.model_card(manifest, method, len(run.prepared.rejects))
        figures = write_report(
            folder, held, Context(f"thinslice: {name}", card, histories, run.prepared.rejects, search)
        )
        manifest = dataclasses.replace(manifest, metrics=results.logged_metrics(figures))
        write_bundle(home.model(name, run.key), manifest, results.final_weights(run), run.prepared.extraction.detector)
    return register(run, name, home) | figures


def register(run: Run, name: str, home: Home) -> dict[str, Any]:
    from thinslice.registry.champion import challenge
    from thinslice.registry.publishing import open_registry, publish

    bundle, ids, corpus = home.model(name, run.key), run.prepared.ids, run.prepared.corpus
    traits = [trait.name for trait in corpus.traits]
    labels = {clip: dict(zip(traits, row, strict=True)) for clip, row in zip(ids, corpus.labels, strict=True)}
    remedy = f"The model is safe in {bundle}: run the same command again to register it."
    with stage("Registering"), open_registry(home, remedy, fresh=bundle) as registry:
        version = publish(registry, name, run.key)
        champion, why = challenge(registry, version, labels, dict(zip(ids, corpus.people.tolist(), strict=True)))
    return {
        "model": str(version),
        "name": name,
        "version": version.number,
        "champion": champion,
        "champion_reason": why,
        "run_id": version.run_id,
        "registry": registry.shown_uri,
        "bundle": bundle,
        "clips": len(run.prepared.ids),
        "rejected": len(run.prepared.rejects),
    }


def _probe(run: Run, home: Home) -> Any:
    """The probe's held-out scores, if its features are stored or the recipe asks for them."""
    own = run.plan.blueprint.recipe
    shared = {key: getattr(own, key) for key in (*PLACEMENT, "modalities", "face_model", "speech_model")}
    recipe = load_recipe("joint", {**shared, "epochs": 0})
    try:
        extraction = resolve(recipe, own.modalities, download=own.probe, pin_file=home.detector_pin)
    except InputError:
        if own.probe:
            raise
        return None
    if not own.probe and not is_stored(run.prepared, extraction, home):
        return None
    prepared = prepare(run.prepared.corpus, extraction, recipe, home)
    if prepared.ids != run.prepared.ids:
        return None
    probe = make_run(prepared, recipe, home, splits=run.plan.splits)
    carry_out(probe, home, "Fitting the probe")
    return results.test_scores(probe)["probe"]
