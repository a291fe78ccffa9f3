"""The tables, in plain words. One thing is called better than another only where a paired interval excludes zero."""

import math
from typing import Any

from thinslice.corpus.export import Table
from thinslice.evaluation.findings import MEAN, SMALL_GROUP
from thinslice.evaluation.heldout import HeldOut
from thinslice.progress import count, some

FOUR_FIFTHS = 0.8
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
    return [*_strength(held, tables), *_leaks(held, tables), *_rivals(tables), *_bias(tables.get("groups", []))]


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


def _rivals(tables: dict[str, Table]) -> list[str]:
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
    if "raters" in tables:
        row = tables["raters"][-1]
        model, raters = row["model's r"], row["raters' r"]
        lines.append(
            f"Against half of the raters it reaches r {model:.2f}, "
            f"{compared(row, words)} the other half's {raters:.2f}."
        )
    return lines


def _bias(groups: Table) -> list[str]:
    lines = []
    low = [row for row in groups if not row["small"] and row["model's impact ratio"] < FOUR_FIFTHS]
    for column in dict.fromkeys(row["column"] for row in low):
        worst = min((row for row in low if row["column"] == column), key=lambda row: row["model's impact ratio"])
        model, raters = worst["model's impact ratio"], worst["raters' impact ratio"]
        relation = "a wider gap than in" if model < raters - 0.05 else "a gap that is also in"
        lines.append(
            f"Scores differ by {column}: on {worst['trait']}, the group {worst['group']} has an impact ratio of "
            f"{model:.2f}, {relation} the raters' labels ({raters:.2f})."
        )
    return lines
