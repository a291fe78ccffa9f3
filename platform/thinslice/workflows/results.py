"""From a finished plan to held-out scores, a report and a bundle."""

from collections import Counter
from typing import Any

import numpy as np

from thinslice import files
from thinslice.corpus.export import Table
from thinslice.corpus.splits import Split
from thinslice.demo.corpus import is_generated
from thinslice.evaluation.heldout import HeldOut, set_name
from thinslice.evaluation.metrics import METRICS, average
from thinslice.progress import count
from thinslice.scoring.bundle import Manifest, TrainingData, describe
from thinslice.training.plan import PROBE, Outcome
from thinslice.workflows.planning import Run, fingerprint
from thinslice.workflows.preparation import Prepared

SAME_PERSON, SAME_FILE = "a person on both sides", "an identical file on both sides"
CALIBRATION_PARTS = 5


def outcomes(run: Run) -> dict[str, Outcome]:
    return {split.name: run.plan.outcome(split) for split in run.plan.splits}


def tested_splits(run: Run) -> list[Split]:
    """The final model's test where it has one, and else the folds."""
    return run.plan.splits[-1:] if len(run.plan.splits[-1].test) else run.plan.splits[:-1]


def test_scores(run: Run) -> dict[str, np.ndarray]:
    found, splits = outcomes(run), tested_splits(run)
    return {name: np.concatenate([found[split.name].test[name] for split in splits]) for name in found["final"].test}


def languages_of(prepared: Prepared) -> list[str]:
    spoken = (facts["text"].language if "text" in facts else "" for facts in prepared.facts)
    return [clip.language or heard for clip, heard in zip(prepared.corpus.clips, spoken, strict=True)]


def held_out_of(
    prepared: Prepared, by_set: dict[str, np.ndarray], means: np.ndarray, leaks: dict[str, np.ndarray]
) -> HeldOut:
    present = [set_name(location) for location in prepared.locations]
    scores = {name: values for name, values in by_set.items() if name != PROBE}
    return HeldOut(
        prepared.corpus, prepared.ids, present, languages_of(prepared), scores, means, by_set.get(PROBE), leaks
    )


def held_out(run: Run) -> HeldOut:
    prepared, splits = run.prepared, tested_splits(run)
    labels, people = prepared.corpus.labels, prepared.corpus.people
    seen = [np.union1d(split.train, split.validation) for split in splits]
    pairs = list(zip(splits, seen, strict=True))
    leaks = {
        kind: np.concatenate([np.isin(values[split.test], values[learnt]) for split, learnt in pairs])
        for kind, values in ((SAME_PERSON, people), (SAME_FILE, np.array(prepared.ids)))
    }
    means = np.concatenate([np.tile(average(labels[learnt], 0), (len(split.test), 1)) for split, learnt in pairs])
    held = held_out_of(
        prepared.take(np.concatenate([split.test for split in splits]).tolist()), test_scores(run), means, leaks
    )
    if len(splits) > 1:
        parts = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
        held.cross_calibrate(parts, {part: labels[learnt] for part, learnt in enumerate(seen)})
    else:
        held.cross_calibrate(
            held.corpus.people % CALIBRATION_PARTS, dict.fromkeys(range(CALIBRATION_PARTS), labels[seen[0]])
        )
    return held


def selection(run: Run) -> Table:
    """The predictions by which the champion is chosen: out of fold, or else on validation."""
    found, (*folds, final), name = outcomes(run), run.plan.splits, set_name(run.plan.blueprint.recipe.modalities)
    parts = [(fold.test, found[fold.name].test[name]) for fold in folds] or [
        (final.validation, found["final"].validation)
    ]
    traits = [trait.name for trait in run.prepared.corpus.traits]
    return [
        {"clip": run.prepared.ids[position], **dict(zip(traits, row.tolist(), strict=True))}
        for positions, scores in parts
        for position, row in zip(positions, scores, strict=True)
    ]


def manifest_of(run: Run, held: HeldOut | None, metrics: dict[str, float]) -> Manifest:
    final = run.plan.splits[-1]
    learnt = run.prepared.take(np.union1d(final.train, final.validation).tolist())
    seconds = [max(row.seconds for row in facts.values()) for facts in learnt.facts]
    languages = Counter(filter(None, languages_of(learnt)))
    data = TrainingData(
        fingerprint=fingerprint(run.prepared),
        clips=tuple(sorted(set(learnt.ids))),
        files=tuple(sorted(set(learnt.hashes))),
        people=len(set(learnt.corpus.people)),
        means=tuple(average(learnt.corpus.labels, 0).tolist()),
        seconds=(min(seconds), max(seconds)),
        languages=tuple(code for code, number in languages.most_common() if number >= 0.05 * languages.total()),
        generated=is_generated(learnt.corpus.source),
    )
    calibrations = {}
    if held:
        clean = ~np.any(list(held.leaks.values()), axis=0)  # a leaked clip's error is too small for a stranger's
        calibrations = held.calibrations(learnt.corpus.labels, clean)
    return Manifest(
        run=run.key,
        blueprint=run.plan.blueprint,
        traits=tuple(run.prepared.corpus.traits) if held else (),
        data=data,
        calibrations=calibrations,
        metrics=metrics,
        history=tuple(outcomes(run)["final"].history),
        **describe(run.prepared.extraction),
    )


def logged_metrics(figures: dict[str, Any]) -> dict[str, float]:
    """A report's figures under MLflow's names, such as `r/openness` and `1-MAE/mean`."""
    return {f"{name}/{trait}": row[name] for trait, row in figures["metrics"].items() for name in METRICS}


def model_card(manifest: Manifest, evaluation: str, rejected: int) -> dict[str, str]:
    recipe, data = manifest.blueprint.recipe, manifest.data
    kind = f"The speaking-style network {recipe.network}" if recipe.model == "gram" else "The joint transformer"
    sources = "; ".join(f"{role}: {source.name} at {source.revision[:12]}" for role, source in manifest.sources.items())
    languages = f", in {', '.join(data.languages)}" if data.languages else ""
    clips = count(len(data.clips), "generated clip" if data.generated else "clip")
    return {
        "Model": f"{kind}, reading {', '.join(manifest.inputs)}."
        + (f" Faces are found by {manifest.detector}." if "face" in manifest.inputs else ""),
        "Pretrained parts": sources or "None",
        "Traits": ", ".join(f"{trait.column} ({trait.low:g} to {trait.high:g})" for trait in manifest.traits),
        "Training data": f"{clips} of {count(data.people, 'person', 'people')}, lasting "
        f"{data.lasting}{languages}. Fingerprint {data.fingerprint}.",
        "Evaluation": evaluation
        + (f" {count(rejected, 'clip')} could not be used; rejects.csv says why." if rejected else ""),
    }


def final_weights(run: Run) -> bytes:
    return files.read(run.plan.place(run.plan.splits[-1], "weights.safetensors"))
