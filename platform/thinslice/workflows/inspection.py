"""`check` and `preprocess`."""

import base64
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from thinslice import files
from thinslice.config.recipe import load_recipe
from thinslice.corpus.export import table_bytes
from thinslice.corpus.reading import Scale, read_corpus
from thinslice.corpus.splits import people_on_two_sides, plan_splits
from thinslice.corpus.unrated import unlabelled_corpus
from thinslice.errors import InputError
from thinslice.features.extract import SECOND_FACE, THUMBNAILS
from thinslice.features.recording import evenly
from thinslice.features.spec import Row
from thinslice.files import Place
from thinslice.progress import count, some
from thinslice.store.erasing import erasing_again
from thinslice.store.home import Home
from thinslice.store.shards import fetch
from thinslice.workflows.preparation import (
    Prepared,
    extraction_for,
    prepare,
    require_found,
    say_rejects,
    without_forgotten_names,
)

CLIPS_ON_A_SHEET = 400


def check(
    corpus: Place,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> dict[str, Any]:
    """What a corpus holds, and all that is wrong with it. `errors` would stop `train`; `warnings` would not."""
    recipe, clips = load_recipe(os.fspath(config), set), read_corpus(corpus, traits, scale)
    clips = without_forgotten_names(clips, Home.at(home))
    errors, warnings, splits = clips.errors, clips.warnings, {}
    try:
        require_found(clips, recipe.max_rejected)
    except InputError as error:
        errors.append(str(error))
    try:
        splits = {
            split.name: {side: len(getattr(split, side)) for side in ("train", "validation", "test")}
            for split in plan_splits(clips, recipe.folds)
        }
    except InputError as error:
        errors.append(str(error))
    if shared := people_on_two_sides(clips):
        warnings.append(f"Your split puts {count(len(shared), 'person', 'people')} on two sides: {some(shared)}.")
    summary = {}
    for trait, labels in zip(clips.traits, clips.labels.T, strict=True):
        values = trait.low + labels[~np.isnan(labels)] * (trait.high - trait.low)
        figures = (
            {"mean": values.mean(), "spread": values.std(), "lowest": values.min(), "highest": values.max()}
            if len(values)
            else {}
        )
        summary[trait.column] = {
            "head": trait.head,
            "labels": len(values),
            **{name: round(float(value), 6) for name, value in figures.items()},
        }
    return {
        "clips": len(clips.clips),
        "people": len(np.unique(clips.people)) if clips.has_people else None,
        "raters": len({rater for given in clips.ratings for rater in given if rater}),
        "transcripts": sum(bool(clip.transcript) for clip in clips.clips),
        "traits": summary,
        "groups": {column: dict(sorted(Counter(values).items())) for column, values in clips.groups.items()},
        "splits": splits,
        "errors": errors,
        "warnings": warnings,
    }


def preprocess(
    corpus: Place,
    *,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
) -> dict[str, Any]:
    """Write the feature shards that are missing. Labels play no part, so `traits` and `scale` change nothing."""
    recipe, place, clips = load_recipe(os.fspath(config), set), Home.at(home), unlabelled_corpus(corpus)
    with erasing_again(place):
        prepared = prepare(clips, extraction_for(clips, recipe, place), recipe, place)
        say_rejects(prepared)
        return _listed(prepared, place)


def _listed(prepared: Prepared, place: Home) -> dict[str, Any]:
    extraction = prepared.extraction
    listed = [
        {"file": clip.label, "person": clip.person, "clip": own_id, "reason": "", "note": _notes(facts)}
        | {f"{modality}_key": key for modality, (key, _) in location.items()}
        for clip, own_id, facts, location in zip(
            prepared.corpus.clips, prepared.ids, prepared.facts, prepared.locations, strict=True
        )
    ]
    folder = place.path(
        "corpora", files.digest(prepared.corpus.source, [extraction.folder(feature) for feature in extraction.features])
    )
    files.write(f"{folder}/clips.csv", table_bytes([*listed, *prepared.rejects]))
    return {
        "clips": len(listed),
        "computed": prepared.computed,
        "modalities": {
            modality: sum(modality in location for location in prepared.locations) for modality in extraction.inputs
        },
        "rejects": prepared.rejects,
        "second_face": [row["file"] for row in listed if SECOND_FACE in row["note"]],
        "damaged": [row["file"] for row in listed if "cut short" in row["note"]],
        "features": {feature: place.features(extraction.folder(feature)) for feature in extraction.features},
        "list": f"{folder}/clips.csv",
        "contact_sheet": _contact_sheet(prepared, f"{folder}/faces.html"),
    }


def _notes(facts: dict[str, Row]) -> str:
    notes = (note for row in facts.values() for note in (row.problem, *row.note.split("; ")))
    return "; ".join(dict.fromkeys(filter(None, notes)))


def _contact_sheet(prepared: Prepared, place: str) -> str | None:
    from thinslice.evaluation.pages import PAGES

    faces = [
        (f"{clip.person}: {clip.label}" if clip.person else clip.label, *location["face"])
        for clip, location in zip(prepared.corpus.clips, prepared.locations, strict=True)
        if "face" in location
    ]
    if not faces:
        return None
    flagged = [face for face in faces if SECOND_FACE in face[2].facts.note]
    shown = flagged + [face for face in faces if SECOND_FACE not in face[2].facts.note][:CLIPS_ON_A_SHEET]
    pictures = {
        key: [base64.b64encode(image).decode() for image in evenly(row.images, THUMBNAILS)]
        for key, row in fetch({key: entry for _, key, entry in shown})
    }
    clips = [(name, entry.facts.note, pictures[key]) for name, key, entry in shown]
    files.write(place, PAGES.get_template("faces.html").render(clips=clips, total=len(faces)).encode())
    return place
