"""The tables, in plain words. One thing is called better than another only where a paired interval excludes zero."""

import math
from typing import Any

from thinslice.corpus.export import Table
from thinslice.evaluation.findings import MEAN
from thinslice.evaluation.groups import SMALL_GROUP, disparities
from thinslice.evaluation.heldout import HeldOut
from thinslice.progress import count, some

UNRELIABLE = 0.5  # an ICC below which most of the labels' variance is noise
NEGLIGIBLE = 0.002  # two models that are almost the same can differ reliably, and by nothing that matters


def figure(row: dict[str, Any], name: str, digits: int = 2) -> str:
    if math.isnan(row[f"{name} low"]):
        return f"{row[name]:.{digits}f} (too few people for an interval)"
    return f"{row[name]:.{digits}f} (95% interval {row[f'{name} low']:.{digits}f} to {row[f'{name} high']:.{digits}f})"


def compared(row: dict[str, Any], words: tuple[str, str, str]) -> str:
    if math.isnan(row["difference low"]):
        return "from too few people to compare with"
    if abs(row["difference"]) < NEGLIGIBLE and row["difference low"] * row["difference high"] > 0:
        return "much the same as"
    return words[0] if row["difference low"] > 0 else words[1] if row["difference high"] < 0 else words[2]


def verdict(held: HeldOut, tables: dict[str, Table]) -> list[str]:
    return [*_strength(held, tables), *_leaks(held, tables), *_noise(tables), *_rivals(held, tables), *_bias(held)]


def _strength(held: HeldOut, tables: dict[str, Table]) -> list[str]:
    *traits, mean = tables["metrics"]
    people = len(set(held.corpus.people))
    who = f"{count(len(held.ids), 'held-out clip')} of {count(people, 'person', 'people')}"
    strength = "strongly" if mean["r"] >= 0.7 else "moderately" if mean["r"] >= 0.4 else "weakly"
    claim = f"agrees {strength} with the raters" if mean["r low"] > 0 else "is not shown to agree with the raters"
    lines = [f"On {who}, the model {claim}: mean r {figure(mean, 'r')}."]
    if mean["r low"] > 0 and (unlearnt := [row["trait"] for row in traits if not row["r low"] > 0]):
        lines.append(f"No agreement is shown for {some(unlearnt, 12)}.")
    if people < SMALL_GROUP:
        lines.append("So few people were held out that every figure is rough.")
    return lines


def _leaks(held: HeldOut, tables: dict[str, Table]) -> list[str]:
    lines = []
    if "leaks" in tables:
        clean = next((row for row in tables["leaks"] if row["held-out clips"] == "without leaks"), None)
        kinds = " and ".join(
            f"{count(int(clips.sum()), 'clip')} with {kind}" for kind, clips in held.leaks.items() if clips.any()
        )
        rest = f"Without them, mean r is {figure(clean, 'r')}." if clean else "No held-out clip is free of it."
        lines.append(f"That figure holds a leak: {kinds}. {rest}")
    if not held.corpus.has_people:
        lines.append("There is no `person` column, so whether someone is on two sides of the split is unknown.")
    return lines


def _noise(tables: dict[str, Table]) -> list[str]:
    noisy = [row for row in tables.get("raters", [])[:-1] if row["ICC"] < UNRELIABLE]
    figures = [
        f"{row['trait']} (ICC {max(row['ICC'], 0):.2f}, which caps r near {row['ceiling']:.2f})" for row in noisy
    ]
    return [f"The raters agree so little that these labels are mostly noise: {some(figures)}."] if noisy else []


def _rivals(held: HeldOut, tables: dict[str, Table]) -> list[str]:
    rows = {(row["baseline"], row["metric"]): row for row in tables["baselines"] if row["trait"] == MEAN}
    mean = rows["training mean", "1-MAE"]
    words = "better than", "worse than", "not measurably different from"
    lines = [
        f"Its 1-MAE of {mean['model']:.3f} is {compared(mean, words)} the {mean['its value']:.3f} of always guessing "
        "the training mean."
    ]
    if probe := rows.get(("probe", "r")):
        lines.append(
            f"Its r of {probe['model']:.3f} is {compared(probe, words)} the {probe['its value']:.3f} of the probe, "
            "a ridge regression on frozen encoders."
        )
    if "raters" in tables and held.refitted:
        row = tables["raters"][-1]
        model, raters = row["model's r"], row["raters' r"]
        learner = "It" if held.refitted[0] is held.scores else "Refitted without the latter, its ridge part"
        lines.append(
            f"Half of the raters agree with the other half at r {raters:.2f}. {learner} reaches {model:.2f} against "
            f"the same half, which is {compared(row, words)} that."
        )
    return lines


def _bias(held: HeldOut) -> list[str]:
    lines = []
    for found in disparities(held):
        relation = "a gap not measurably different from that in"
        relation = "a wider gap than in" if found.high < 0 else "a narrower gap than in" if found.low > 0 else relation
        lines.append(
            f"Scores differ by {found.column}: on {found.trait}, the group {found.group} has an impact ratio of "
            f"{found.model:.2f}, {relation} the raters' labels ({found.raters:.2f})."
        )
    return lines
