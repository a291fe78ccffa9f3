"""One self-contained page, with its tables and plots beside it."""

import base64
import math
import re
import warnings
from dataclasses import dataclass, field
from typing import Any

from thinslice import files
from thinslice.corpus.export import Table, table_bytes
from thinslice.evaluation import findings, plots
from thinslice.evaluation.calibration import HUMAN_GAP
from thinslice.evaluation.heldout import HeldOut
from thinslice.evaluation.pages import PAGES
from thinslice.evaluation.verdict import verdict


@dataclass
class Search:
    """What a sweep adds to a report."""

    trials: Table
    searched: list[str]
    lead: str
    systems: Table = field(default_factory=list)


@dataclass
class Context:
    title: str
    card: dict[str, str]  # facts for the model card
    histories: dict[str, list[dict[str, float]]] = field(default_factory=dict)
    rejects: Table = field(default_factory=list)
    search: Search | None = None


def write_report(folder: str, held: HeldOut, context: Context) -> dict[str, Any]:
    """Write the report, and return its headline figures."""
    tables, search = findings.tables(held), context.search
    words = verdict(held, tables) + ([search.lead] if search else [])
    if search:
        tables |= {"trials": search.trials} | ({"systems": search.systems} if search.systems else {})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = {
            "scatter": plots.scatter(held, tables["metrics"]),
            "histograms": plots.histograms(held),
            "curves": plots.curves(context.histories),
            "correlations": plots.trait_correlations(held),
            "modalities": plots.modalities(tables.get("modalities", [])),
            "sweep": plots.sweep(search.trials, search.searched) if search else {},
        }
    # The page names nobody. Names stand only in these two tables, from which `forget` can take them out.
    parts = {
        f"{folder}/{name}.csv": table_bytes(rows)
        for name, rows in (tables | {"predictions": findings.predictions(held), "rejects": context.rejects}).items()
        if rows
    }
    for name, svg in (plot for group in drawn.values() for plot in group.items()):
        stem = re.sub(r"\W+", "-", name.lower())[-60:]
        parts[f"{folder}/plots/{stem}.svg"] = svg.encode()
    for place, content in parts.items():
        files.write(place, content)
    for outdated in set(files.listing(folder, deep=True)) - {*parts, f"{folder}/report.html"}:
        files.delete(outdated)
    page = PAGES.get_template("report.html").render(
        context=context,
        verdict=words,
        tables={name: _for_page(rows) for name, rows in tables.items()},
        plots={
            group: {name: base64.b64encode(svg.encode()).decode() for name, svg in panels.items()}
            for group, panels in drawn.items()
        },
        has_people=held.corpus.has_people,
        most_traits=plots.MOST_TRAITS,
    )
    files.write(f"{folder}/report.html", page.encode())
    *traits, mean = tables["metrics"]
    return {
        "verdict": words,
        "mean_r": mean["r"],
        HUMAN_GAP: tables["correlations"][1]["gap"] if len(tables.get("correlations", ())) > 1 else None,
        "metrics": {
            row["trait"]: {key: value for key, value in row.items() if key != "trait"} for row in (*traits, mean)
        },
        "report": f"{folder}/report.html",
    }


def _for_page(rows: Table) -> list[dict[str, tuple[str, str]]]:
    """Each cell as its text, and its interval if it has one."""

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.3f}".replace("-0.000", "0.000").replace("-", "\N{MINUS SIGN}")
        return str(value)

    def cell(row: dict[str, Any], key: str) -> tuple[str, str]:
        if key == "learning_rate":
            return f"{row[key]:.2g}", ""
        low, high = text(row.get(f"{key} low", "")), text(row.get(f"{key} high", ""))
        return text(row[key]), low and f"{low} to {high}"

    return [
        {
            key: cell(row, key)
            for key in row
            if key.removesuffix(" low").removesuffix(" high") == key or key.rpartition(" ")[0] not in row
        }
        for row in rows
    ]
