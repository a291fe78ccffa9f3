"""From a finished plan to held-out scores, a report and a bundle."""

from collections import Counter
from typing import Any

import numpy as np

from thinslice.corpus.splits import Split
from thinslice.demo.corpus import is_generated
from thinslice.evaluation.calibration import HUMAN_GAP
from thinslice.evaluation.heldout import HeldOut, set_name
from thinslice.evaluation.leaks import SAME_PERSON, SAME_RECORDING, shares_recording
from thinslice.evaluation.metrics import METRICS, average
from thinslice.evaluation.reliability import halvings
from thinslice.progress import count
from thinslice.scoring.bundle import Manifest, TrainingData, describe
from thinslice.store.people import mark
from thinslice.store.tensors import read_tensors
from thinslice.training.plan import PROBE, REFIT, Outcome
from thinslice.workflows.planning import Run, fingerprint
from thinslice.workflows.preparation import Prepared


def outcomes(run: Run) -> dict[str, Outcome]:
    return {split.name: run.plan.outcome(split) for split in run.plan.splits}


def tested_splits(run: Run) -> list[Split]:
    """The final model's test where it has one, and else the folds."""
    return run.plan.splits[-1:] if len(run.plan.splits[-1].test) else run.plan.splits[:-1]


def test_scores(run: Run) -> dict[str, np.ndarray]:
    found, splits = outcomes(run), tested_splits(run)
    return {
        name: np.concatenate([found[split.name].test[name] for split in splits]) for name in found[splits[0].name].test
    }


def languages_of(prepared: Prepared) -> list[str]:
    spoken = (facts["text"].language if "text" in facts else "" for facts in prepared.facts)
    return [clip.language or heard for clip, heard in zip(prepared.corpus.clips, spoken, strict=True)]


def held_out_of(
    prepared: Prepared, by_set: dict[str, np.ndarray], means: np.ndarray, leaks: dict[str, np.ndarray]
) -> HeldOut:
    present = [set_name(location) for location in prepared.locations]
    scores = {name: values for name, values in by_set.items() if not name.startswith((PROBE, REFIT))}
    refitted = [by_set[f"{REFIT}{number}"] for number in range(sum(name.startswith(REFIT) for name in by_set))]
    languages, probe = languages_of(prepared), by_set.get(PROBE)
    return HeldOut(prepared.corpus, prepared.ids, present, languages, scores, means, probe, leaks, refitted=refitted)


def held_out(run: Run) -> HeldOut:
    prepared, splits = run.prepared, tested_splits(run)
    labels, people = prepared.corpus.labels, prepared.corpus.people
    seen = [np.union1d(split.train, split.validation) for split in splits]
    pairs = list(zip(splits, seen, strict=True))
    materials = prepared.materials
    leaks = {
        SAME_PERSON: np.concatenate([np.isin(people[split.test], people[learnt]) for split, learnt in pairs]),
        SAME_RECORDING: np.concatenate(
            [shares_recording(*([materials[p] for p in side] for side in (split.test, own))) for split, own in pairs]
        ),
    }
    means = np.concatenate([np.tile(average(labels[learnt], 0), (len(split.test), 1)) for split, learnt in pairs])
    held = held_out_of(
        prepared.take(np.concatenate([split.test for split in splits]).tolist()), test_scores(run), means, leaks
    )
    held.halvings = halvings(prepared.corpus.ratings)
    held.folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    held.seen = [run.plan.outcome(split).seen for split in splits]
    held.cross_calibrate([labels[learnt] for learnt in seen])
    return held


def manifest_of(run: Run, held: HeldOut | None, metrics: dict[str, float]) -> Manifest:
    final = run.plan.splits[-1]
    learnt = run.prepared.take(np.union1d(final.train, final.validation).tolist())
    seconds = [max(row.seconds for row in facts.values()) for facts in learnt.facts]
    languages = Counter(filter(None, languages_of(learnt)))
    hashes = {*(own for pair in learnt.hashes for own in pair), *(own.samples for own in learnt.materials)}
    fitted = learnt if run.plan.blueprint.recipe.refit else run.prepared.take(final.train.tolist())
    raters = {rater for given in learnt.corpus.ratings for rater in given}
    data = TrainingData(
        fingerprint=fingerprint(run.prepared),
        clips=tuple(sorted(set(learnt.ids))),
        files=tuple(sorted(hashes - {""})),
        people=len(set(learnt.corpus.people)),
        means=tuple(average(learnt.corpus.labels, 0).tolist()),
        seconds=(min(seconds), max(seconds)),
        languages=tuple(code for code, number in languages.most_common() if number >= 0.05 * languages.total()),
        generated=is_generated(learnt.corpus.source),
        unfitted=tuple(sorted(set(learnt.ids) - set(fitted.ids))),
        unfitted_people=len(set(learnt.corpus.people)) - len(set(fitted.corpus.people)),
        raters=None if "" in raters else tuple(sorted(map(mark, raters))),
    )
    return Manifest(
        run=run.key,
        blueprint=run.plan.blueprint,
        traits=tuple(run.prepared.corpus.traits) if held else (),
        data=data,
        calibrations=held.calibrations(run.plan.outcome(final).seen, run.prepared.corpus.labels) if held else {},
        metrics=metrics,
        history=tuple(outcomes(run)["final"].history),
        **describe(run.prepared.extraction),
    )


def logged_metrics(figures: dict[str, Any]) -> dict[str, float]:
    """A report's figures under MLflow's names, such as `r/openness` and `1-MAE/mean`."""
    logged = {f"{name}/{trait}": row[name] for trait, row in figures["metrics"].items() for name in METRICS}
    return logged | ({} if figures[HUMAN_GAP] is None else {HUMAN_GAP: figures[HUMAN_GAP]})


def model_card(manifest: Manifest, evaluation: str, rejected: int) -> dict[str, str]:
    recipe, data = manifest.blueprint.recipe, manifest.data
    kind = f"The speaking-style network {recipe.network}" if recipe.model == "gram" else "The joint transformer"
    sources = "; ".join(f"{role}: {source.name} at {source.revision[:12]}" for role, source in manifest.sources.items())
    languages = f", in {', '.join(data.languages)}" if data.languages else ""
    clips = count(len(data.clips), "generated clip" if data.generated else "clip")
    fitted = "It was fitted on all of them." if recipe.refit else "Some of them only chose the epoch."
    if data.unfitted_people:
        fitted = f"It was fitted on {data.people - data.unfitted_people:,} of them, and the others chose the epoch."
    return {
        "Model": f"{kind}, reading {', '.join(manifest.inputs)}."
        + (f" Faces are found by {manifest.detector}." if "face" in manifest.inputs else ""),
        "Pretrained parts": sources or "None",
        "Traits": ", ".join(f"{trait.column} ({trait.low:g} to {trait.high:g})" for trait in manifest.traits),
        "Training data": f"{clips} of {count(data.people, 'person', 'people')}, lasting "
        f"{data.lasting}{languages}. {fitted} Fingerprint {data.fingerprint}.",
        "Evaluation": evaluation
        + (f" {count(rejected, 'clip')} could not be used; rejects.csv says why." if rejected else ""),
    }


def final_weights(run: Run) -> bytes:
    return read_tensors(run.plan.place(run.plan.splits[-1], "weights.safetensors"))
