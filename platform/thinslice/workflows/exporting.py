"""`export`: labels, cues and embeddings, for other tools."""

import os
from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from thinslice import files
from thinslice.cluster.executor import prepare
from thinslice.config.recipe import load_recipe
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.export import check_destination, write_table
from thinslice.corpus.grids import TableSource, place_of
from thinslice.corpus.unrated import any_corpus
from thinslice.errors import InputError
from thinslice.features.cues import cue_extractors
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.reports.clip_table import clip_table
from thinslice.runs.planning import extractors_for
from thinslice.store.erasing import erasing_again, require_unforgotten
from thinslice.store.home import Home


class Exported(TypedDict):
    clips: int
    rejected: int  # of those; their rows have a `problem`
    cues: list[str]  # that were measured
    columns: int
    out: str


def export(
    corpus: TableSource,
    *,
    out: Place,
    embeddings: bool = False,
    config: Place = "joint",
    set: Mapping[str, Any] | None = None,
    home: Place | None = None,
    **table: Unpack[TableOptions],
) -> Exported:
    """Write a row for each clip, with its labels if it has any, and its cues.

    Args:
        corpus: A table, a DataFrame, or any folder of recordings.
        out: Where to save the rows, as .csv, .tsv, .xlsx or .parquet.
        embeddings: Add the summaries of the recipe's frozen encoders, which are thousands of columns.
        config: A shipped recipe, or a YAML file.
        set: Values to change, such as `{"modalities": "audio"}`.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    inputs = [place_of(own) for own in (corpus, table.get("people")) if own is not None]
    check_destination(target := files.absolute(out), inputs)
    recipe, place, clips = load_recipe(os.fspath(config), set), Home.at(home), any_corpus(corpus, **table)
    extractors = extractors_for(clips, recipe, place)
    if not embeddings and not (extractors := {own.kind: own for own in cue_extractors(extractors.values())}):
        raise InputError("This recipe measures no cues: they need sound or a frozen face encoder, and `find_person`.")
    with erasing_again(place), limited_to(recipe.resources.device):
        data = prepare(clips, extractors, place, recipe.resources)
        data.say_rejects()
        rows = clip_table(clips, data, embeddings)
        require_unforgotten(place, data.ids)
        write_table(target, rows)
    return Exported(
        clips=len(rows), rejected=len(data.rejects), cues=list(data.cues), columns=rows.shape[1], out=target
    )
