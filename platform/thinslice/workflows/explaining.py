"""`explain`: one page on one recording."""

import os
import posixpath
from pathlib import Path
from typing import Unpack
from urllib.parse import quote

from thinslice import files
from thinslice.config.recipe import Device
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.unrated import as_corpus, clips_to_score
from thinslice.errors import InputError
from thinslice.files import Place
from thinslice.progress import count, say, stage
from thinslice.reports.explanation import Explained, figures_of, render
from thinslice.scoring.explanation import explain_clip
from thinslice.scoring.model import check_window
from thinslice.store import people
from thinslice.store.dataset import identify
from thinslice.store.erasing import erasing_again, require_unforgotten
from thinslice.store.hashes import hash_here
from thinslice.store.home import EXPLANATIONS, Home
from thinslice.workflows.models import load


def explain(
    file: TableSource,
    *,
    model: Place,
    out: Place | None = None,
    speaks_at: float | str | None = None,
    window: float | None = None,
    home: Place | None = None,
    device: Device = "auto",
    **table: Unpack[TableOptions],
) -> Explained:
    """Write a page that shows who was scored, each trait over time, what each modality gave, and the person's cues.

    Args:
        file: A recording, or a table of one clip.
        model: `NAME` (its champion), `NAME@alias`, `NAME/3`, an MLflow URI, or the folder of a bundle.
        out: Where to save the page, as .html. By default in the home, where `forget` reaches it.
        speaks_at: A time at which the rated person speaks, such as 75 or "1:15".
        window: The seconds of each stretch. By default a round number that gives 40 at most.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        device: `cpu` or `gpu`. By default a GPU, if torch can use it.
        table: How to read a table: `columns`, `people` and the other `TableOptions`.
    """
    check_window(window)
    if len(clips := clips_to_score(file, **table)) > 1:
        raise InputError(f"`explain` takes one recording, and these are {count(len(clips), 'clip')}.")
    if out and not (os.fspath(out).lower().endswith((".html", ".htm")) and files.is_writable(files.absolute(out))):
        raise InputError(f"Cannot write {out}: its name must end in .html, in a folder where you may write.")
    place, scorer = Home.at(home), load(model, home=home, device=device)
    say(f"Using {scorer.name}.")
    (clip,) = scorer.people(clips, speaks_at)
    with erasing_again(place), stage("Scoring and writing the page"):
        _, known, rejects = identify(as_corpus("", [clip]), (), place, lambda places: list(hash_here(places)))
        if not known:
            raise InputError(
                f"{clip.name} cannot be scored: {rejects[0]['reason'] if rejects else 'it was forgotten'}."
            )
        found = explain_clip(scorer, clip, window)
        page = (
            files.absolute(out)
            if out
            else place.path(EXPLANATIONS, f"{files.digest(known[0].id, scorer.manifest.run, window)}.html")
        )
        figures = figures_of(found, scorer, page)
        if not out:
            people.record(place, known)
        require_unforgotten(place, [known[0].id])
        files.write(page, render(found, scorer, figures, _address(clip.file, page, is_movable=bool(out))).encode())
    return figures


def _address(recording: str, page: str, is_movable: bool) -> str:
    """From a page that the user placed, a relative one, so that both can be moved together."""
    if files.is_remote(recording) or files.is_remote(page):
        return ""
    return (
        f"./{quote(os.fsencode(posixpath.relpath(recording, posixpath.dirname(page))))}"
        if is_movable
        else Path(recording).as_uri()
    )
