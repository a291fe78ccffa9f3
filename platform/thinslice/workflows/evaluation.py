"""`evaluate`: test a registered model on a corpus."""

from functools import partial
from typing import Unpack

from thinslice.cluster import executor
from thinslice.cluster.session import is_embedded
from thinslice.config.recipe import Device, Resources
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.files import Place
from thinslice.models.device import limited_to
from thinslice.progress import count, say, stage
from thinslice.registry.access import check_access
from thinslice.registry.publishing import open_registry
from thinslice.registry.runs import log_run
from thinslice.reports.report import Context, logged_metrics, model_card, write_report
from thinslice.reports.results import Evaluated
from thinslice.runs.evaluation import read_matching, unseen_data
from thinslice.runs.heldout import held_out_of_model
from thinslice.runs.keys import fingerprint, run_key
from thinslice.store.erasing import erasing_again, require_unforgotten
from thinslice.store.home import Home
from thinslice.store.people import marks_of
from thinslice.workflows.models import load


def evaluate(
    corpus: TableSource,
    *,
    model: Place,
    home: Place | None = None,
    device: Device = "auto",
    **table: Unpack[TableOptions],
) -> Evaluated:
    """Test a model on a corpus, less the clips that it was trained on.

    Args:
        corpus: A table, a DataFrame, or a First Impressions or SSPNet folder.
        model: `NAME` (its champion), `NAME@alias`, `NAME/3`, an MLflow URI, or the folder of a bundle.
        home: For features, runs and models. By default THINSLICE_HOME, or the user's data folder.
        device: `cpu` or `gpu`. By default a GPU, if torch can use it.
        table: How to read the corpus: `columns`, `traits`, `scale`, `people` and the other `TableOptions`.
    """
    place, scorer, asked = (
        Home.at(home),
        load(model, home=home, device=device if is_embedded() else "auto"),
        Resources(device=device),
    )
    manifest, prepare = (
        scorer.manifest,
        partial(executor.prepare, extractors=scorer.spec.extractors, home=place, asked=asked),
    )
    say(f"Using {scorer.name}.")
    check_access(place)
    with erasing_again(place), limited_to(device):
        clips = read_matching(corpus, table, scorer)
        data, trained = unseen_data(clips, scorer, place, partial(executor.hash_files, asked), prepare)
        key = run_key(["evaluate", manifest.run], data)
        with stage("Scoring and writing the report"):
            held = held_out_of_model(scorer, data, marks_of(place, manifest.data.clips))
            method = f"On another corpus, less {count(trained, 'clip')} that the model was trained on."
            card = model_card(scorer.spec, manifest.data, method, len(data.rejects))
            figures = write_report(
                place.report(key), held, Context(f"thinslice: {scorer.name}, evaluated", card, rejects=data.rejects)
            )
        require_unforgotten(place, data.ids)
    with open_registry(place, f"The report is in {figures['report']}.") as registry:
        params, metrics = {"model": scorer.name, "data_fingerprint": fingerprint(data)}, logged_metrics(figures)
        run_id = log_run(registry, key, f"evaluate {scorer.name}", params, metrics, folder=place.report(key))
    return Evaluated(
        model=scorer.name, run_id=run_id, clips=len(data.items), rejected=len(data.rejects), left_out=trained, **figures
    )
