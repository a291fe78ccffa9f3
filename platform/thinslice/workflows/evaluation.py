"""`evaluate`: test a registered model on a corpus."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.corpus.clips import Corpus
from thinslice.corpus.reading import Scale, read_corpus
from thinslice.errors import InputError
from thinslice.evaluation.heldout import HeldOut, modality_sets, set_name
from thinslice.evaluation.leaks import SAME_PERSON
from thinslice.evaluation.reliability import halvings
from thinslice.evaluation.report import Context, write_report
from thinslice.files import Place
from thinslice.progress import count, say, stage
from thinslice.scoring.model import Model
from thinslice.store import people
from thinslice.store.erasing import erasing_again, require_unforgotten
from thinslice.store.examples import Examples
from thinslice.store.home import Home
from thinslice.training.plan import PROBE
from thinslice.workflows import results
from thinslice.workflows.models import load
from thinslice.workflows.planning import fingerprint
from thinslice.workflows.preparation import Prepared, file_hashes, hashed, prepare, require_found, say_rejects

FEWEST_CLIPS = 3
MEMORY = 2e9


def evaluate(
    corpus: Place, *, model: Place, home: Place | None = None, traits: Sequence[str] = (), scale: Scale | None = None
) -> dict[str, Any]:
    place, scorer = Home.at(home), load(model, home=home)
    manifest = scorer.manifest
    say(f"Using {scorer.name}.")
    recipe = manifest.blueprint.recipe.anywhere()
    with erasing_again(place):
        fresh, trained = _unseen(_matched(corpus, traits, scale, scorer), scorer, recipe, place)
        if trained:
            say(f"Leaving out {count(trained, 'clip')} that {scorer.name} was trained on.")
        key = files.digest("evaluate", manifest.run, fingerprint(fresh), fresh.features_key)
        with stage("Scoring and writing the report"):
            held = _held_out(scorer, fresh, _known_people(scorer, fresh, place))
            method = f"On another corpus, less {count(trained, 'clip')} that the model was trained on."
            card = results.model_card(manifest, method, len(fresh.rejects))
            context = Context(f"thinslice: {scorer.name}, evaluated", card, rejects=fresh.rejects)
            figures = write_report(f"{place.run(key)}/report", held, context)
        require_unforgotten(place, fresh.ids)

    from thinslice.registry.publishing import open_registry
    from thinslice.registry.runs import log_run

    with open_registry(place, f"The report is in {figures['report']}.") as registry:
        params = {"model": scorer.name, "data_fingerprint": fingerprint(fresh)}
        run_id = log_run(
            registry,
            key,
            f"evaluate {scorer.name}",
            params,
            results.logged_metrics(figures),
            folder=f"{place.run(key)}/report",
        )
    counts = {"clips": len(fresh.ids), "rejected": len(fresh.rejects), "left_out": trained}
    return {"model": scorer.name, "run_id": run_id, **counts, **figures}


def _unseen(corpus: Corpus, scorer: Model, recipe: Recipe, home: Home) -> tuple[Prepared, int]:
    """Preprocess the labelled clips that the model was not trained on, and count those that it was."""
    seen = set(scorer.manifest.data.files)

    def require_enough(clips: int, trained: int) -> None:
        if clips < FEWEST_CLIPS:
            raise InputError(
                f"Only {count(clips, 'labelled clip')} can be tested, and {FEWEST_CLIPS} are needed. "
                f"{scorer.name} was trained on {trained:,} of the corpus's {len(corpus.clips):,}."
            )

    require_found(corpus, 1.0)
    corpus, contents = hashed(corpus, recipe, home)
    trained = np.array([not seen.isdisjoint(file_hashes(clip, contents)) for clip in corpus.clips], bool)
    testable = np.flatnonzero(~trained & ~np.isnan(corpus.labels).all(1)).tolist()
    require_enough(len(testable), trained.sum())
    prepared = prepare(corpus.take(testable), scorer.extraction, recipe, home)
    prepared.require_most(1.0)
    say_rejects(prepared)
    fresh = prepared.take([position for position, own in enumerate(prepared.materials) if own.samples not in seen])
    left_out = int(trained.sum()) + len(prepared.ids) - len(fresh.ids)
    require_enough(len(fresh.ids), left_out)
    return fresh, left_out


def _matched(source: Place, traits: Sequence[str], scale: Scale | None, scorer: Model) -> Corpus:
    """With the model's traits. Without a `scale`, labels that do not lie in 0 to 1 are on the model's own."""
    own = scorer.manifest.traits
    names = [trait.name for trait in own]
    corpus = read_corpus(source, traits, scale, known=names)
    if corpus.errors and scale is None and (own[0].low, own[0].high) != (0, 1):
        corpus = read_corpus(source, traits, (own[0].low, own[0].high), known=names)
    corpus.require_sound()
    shared = [name for name in names if name in {trait.name for trait in corpus.traits}]
    if not shared:
        raise InputError(
            f"The corpus has none of the traits that {scorer.name} scores: {', '.join(trait.column for trait in own)}."
        )
    return corpus.with_traits(shared)


def _known_people(scorer: Model, prepared: Prepared, home: Home) -> np.ndarray:
    """The clips whose person has the name of someone whom the model learnt from, as far as this home knows."""
    marks = people.marks_of(home, scorer.manifest.data.clips)
    return np.array([bool(clip.person) and people.mark(clip.person) in marks for clip in prepared.corpus.clips])


def _held_out(scorer: Model, prepared: Prepared, known: np.ndarray) -> HeldOut:
    manifest, examples = scorer.manifest, Examples(prepared.locations, MEMORY)
    modalities, width = manifest.blueprint.recipe.modalities, len(manifest.traits)

    def scores(some: Sequence[str], ridge_only: bool = False) -> np.ndarray:
        found = np.full((len(examples), width), np.nan)
        if usable := [position for position, location in enumerate(prepared.locations) if set(some) & set(location)]:
            found[usable] = scorer.outputs(
                (examples.some(position, some) for position in usable), ridge_only=ridge_only
            )
        return found

    by_set = {set_name(some): scores(some) for some in modality_sets(modalities)}
    if manifest.blueprint.recipe.ridge:
        by_set[PROBE] = scores(modalities, ridge_only=True)
    held = results.held_out_of(prepared, by_set, np.tile(manifest.data.means, (len(examples), 1)), {SAME_PERSON: known})
    held.apply(manifest.calibrations)
    columns = [[trait.name for trait in manifest.traits].index(trait.name) for trait in prepared.corpus.traits]
    held = dataclasses.replace(
        held,
        by_set={name: values[:, columns] for name, values in held.by_set.items()},
        means=held.means[:, columns],
        probe=None if held.probe is None else held.probe[:, columns],
        plain=tuple(side[:, columns] for side in held.plain or ()),
        human=tuple(side[:, columns] for side in held.human or ()),
    )
    held.halvings = halvings(held.corpus.ratings)
    raters = {rater for given in held.corpus.ratings for rater in given}
    if manifest.data.raters is not None and set(manifest.data.raters).isdisjoint(map(people.mark, raters)):
        held.refitted = [held.scores] * len(held.halvings)  # it learnt from none of these raters
    return held
