"""`evaluate`: test a registered model on a corpus."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

import numpy as np

from thinslice.analysis.heldout import HeldOut
from thinslice.cluster import executor
from thinslice.cluster.session import is_embedded
from thinslice.config.recipe import Device, Resources
from thinslice.corpus.clips import Corpus
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.progress import count, say, stage
from thinslice.registry.access import check_access
from thinslice.registry.publishing import open_registry
from thinslice.registry.runs import log_run
from thinslice.reports.methods import command_line, methods
from thinslice.reports.report import Context, logged_metrics, model_card, write_report
from thinslice.reports.results import Evaluated
from thinslice.runs.evaluation import AllSeen, read_matching, unseen_data
from thinslice.runs.heldout import held_out_of_model, stored_scores
from thinslice.runs.keys import fingerprint, run_key
from thinslice.runs.slices import Scorer, checked_lengths, out_of_fold, slice_scores
from thinslice.scoring.model import Model
from thinslice.store.dataset import Dataset
from thinslice.store.erasing import erasing_again, require_unforgotten
from thinslice.store.home import Home
from thinslice.store.people import marks_of
from thinslice.workflows.models import load


def evaluate(
    corpus: TableSource,
    *,
    model: Place,
    slices: str | Sequence[float] = (),
    home: Place | None = None,
    device: Device = "auto",
    **table: Unpack[TableOptions],
) -> Evaluated:
    """Test a model on a corpus, less the clips that it was trained on.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        model: `NAME` (its champion), `NAME@alias`, `NAME/3`, an MLflow URI, or the folder of a bundle.
        slices: Also test on so many seconds of each clip. If the model saw them all, it is fitted again in folds.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        device: `cpu` or `gpu`. By default a GPU, if torch can use it.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    place, scorer = Home.at(home), load(model, home=home, device=device if is_embedded() else "auto")
    manifest, lengths = scorer.manifest, checked_lengths(slices, scorer)
    say(f"Using {scorer.name}.")
    check_access(place)
    with erasing_again(place), limited_to(device):
        held, data, trained, method = _test(read_matching(corpus, table, scorer), scorer, lengths, place, device)
        key = run_key(["evaluate", manifest.run, *lengths], data)
        with stage("Writing the report"):
            card = model_card(scorer.spec, manifest.data, method, len(data.rejects))
            command = command_line("evaluate", corpus, {"model": scorer.name, "slices": lengths, **table})
            paragraph = methods(scorer.spec, held, method, command, manifest.recipe.get("seed", 0))
            context = Context(f"thinslice: {scorer.name}, evaluated", card, rejects=data.rejects, methods=paragraph)
            figures = write_report(place.report(key), held, context)
        require_unforgotten(place, data.ids)
    with open_registry(place, f"The report is in {figures['report']}.") as registry:
        params, metrics = {"model": scorer.name, "data_fingerprint": fingerprint(data)}, logged_metrics(figures)
        run_id = log_run(registry, key, f"evaluate {scorer.name}", params, metrics, folder=place.report(key))
    return Evaluated(
        model=scorer.name, run_id=run_id, clips=len(data.items), rejected=len(data.rejects), left_out=trained, **figures
    )


def _test(
    corpus: Corpus, model: Model, lengths: list[float], home: Home, device: Device
) -> tuple[HeldOut, Dataset, int, str]:
    """The results, their clips, the number of those left out, and the method in a sentence."""
    asked = Resources(device=device)
    prepare = partial(executor.prepare, home=home, asked=asked)
    whole = partial(prepare, extractors=model.spec.extractors)
    score: Scorer = partial(stored_scores, model)
    try:
        data, trained = unseen_data(corpus, model, home, partial(executor.hash_files, asked), whole)
        method = f"On another corpus, less {count(trained, 'clip')} that the model was trained on."
        known = marks_of(home, model.manifest.data.clips)
    except AllSeen:
        if not lengths:
            raise
        say(f"{model.name} was trained on these clips, so its ridge part is fitted again, without each fold's people.")
        labelled = corpus.take(np.flatnonzero(~np.isnan(corpus.labels).all(1)).tolist())
        as_trained = {name: own.trained_on([]) for name, own in model.spec.extractors.items()}
        data, trained, known = prepare(labelled, as_trained), 0, set()
        score, method = (
            out_of_fold(model, data, prepare),
            "Out of fold, with the model's ridge part fitted again in 5 folds.",
        )
    held = held_out_of_model(model, data, score(data), known)
    held.slices = {seconds: slice_scores(model, held, data, seconds, score, prepare) for seconds in lengths}
    return held, data, trained, method
