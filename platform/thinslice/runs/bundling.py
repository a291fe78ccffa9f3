"""From a finished run to its bundle."""

from collections import Counter

import numpy as np

from thinslice.analysis.calibration import Calibration
from thinslice.analysis.lens import FEWEST_PEOPLE
from thinslice.analysis.metrics import average
from thinslice.notes import Code
from thinslice.runs.heldout import materials
from thinslice.runs.keys import fingerprint
from thinslice.runs.run import Run
from thinslice.scoring.bundle import PERCENTILES, Manifest, TrainingData, write_bundle
from thinslice.store.erasing import require_unforgotten
from thinslice.store.home import DEMO_TABLE
from thinslice.store.people import mark

VOICELESS = 0.1  # the share of training clips without a voice from which a model scores such sounds


def training_data(run: Run) -> TrainingData:
    final = run.splits[-1]
    learnt = run.data.take(np.union1d(final.train, final.validation))
    fitted = learnt if run.recipe.training.refit else run.data.take(final.train)
    seconds = [item.seconds for item in learnt.items]
    languages = Counter(filter(None, learnt.languages))
    hashes = {*(own for item in learnt.items for own in item.hashes), *(own.samples for own in materials(learnt))}
    raters, people = {rater for given in learnt.corpus.ratings for rater in given}, len(set(learnt.corpus.people))
    return TrainingData(
        fingerprint=fingerprint(run.data),
        clips=tuple(sorted(set(learnt.ids))),
        files=tuple(sorted(hashes - {""})),
        people=people,
        means=tuple(average(learnt.corpus.labels, 0).tolist()),
        seconds=(min(seconds), max(seconds)),
        languages=tuple(code for code, number in languages.most_common() if number >= 0.05 * languages.total()),
        generated=learnt.corpus.source.endswith(f"/{DEMO_TABLE}"),
        voiceless=sum(item.has(Code.NO_VOICE) for item in learnt.items) >= VOICELESS * len(learnt.items),
        unfitted=tuple(sorted(set(learnt.ids) - set(fitted.ids))),
        unfitted_people=people - len(set(fitted.corpus.people)),
        raters=None if "" in raters else tuple(sorted(map(mark, raters))),
        cues={
            name: tuple(np.nanpercentile(values, PERCENTILES).tolist())
            for name, values in learnt.cues.items()
            if len(set(learnt.corpus.people[~np.isnan(values)])) >= FEWEST_PEOPLE
        },
    )


def store_model(run: Run, name: str, metrics: dict[str, float], calibrations: dict[str, Calibration]) -> None:
    """Write the bundle of a `run` under the model's `name`, with its `metrics` and `calibrations`."""
    manifest = Manifest(
        run=run.key,
        spec=run.spec,
        data=training_data(run),
        calibrations=calibrations,
        metrics=metrics,
        history=tuple(run.outcome(run.splits[-1]).history),
        recipe=run.recipe.flat() | {"modalities": run.spec.modalities},
    )
    weights = run.weights()
    require_unforgotten(run.home, run.data.ids)
    write_bundle(run.home.model(name, run.key), manifest, weights)
