"""A report's table for its page, for LaTeX and for R. A figure with an interval has three columns, as `tables` says."""

import math
import re
from typing import Any

from pandas import DataFrame

from thinslice.corpus.cell_text import plain

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\N{MINUS SIGN}": "$-$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}", "\n": " "}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def for_page(table: DataFrame) -> list[dict[str, tuple[str, str]]]:
    """Each cell as its text, and its interval if it has one."""

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.3f}".replace("-0.000", "0.000").replace("-", "\N{MINUS SIGN}")
        return str(value)

    def cell(row: dict[str, Any], key: str) -> tuple[str, str]:
        low, high = text(row.get(f"{key} low", "")), text(row.get(f"{key} high", ""))
        is_plain = key.endswith(("learning_rate", "seconds")) or (key == "size" and isinstance(row[key], float))
        return f"{row[key]:.4g}" if is_plain and isinstance(row[key], float) else text(
            row[key]
        ), low and f"{low} to {high}"

    ends = {f"{key} {end}" for key in table for end in ("low", "high")}
    return [{key: cell(row, key) for key in row if key not in ends} for row in table.to_dict("records")]


def latex(table: DataFrame) -> bytes:
    """A `tabular` for the package booktabs."""
    rows = for_page(table)

    def line(cells: Any) -> str:
        return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells) + r" \\"

    body = (line(f"{text} ({interval})" if interval else text for text, interval in row.values()) for row in rows)
    lines = [rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}", r"\toprule", line(rows[0]), r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()


def tidy(table: DataFrame) -> DataFrame:
    """With names of letters, digits and underscores, which R and Stata take as they are."""
    return table.rename(columns=lambda title: plain(re.sub("'s?", "", title).replace("1-MAE", "one minus MAE")))
