"""Whether coded answers fit their scale, and which way it runs."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from thinslice.corpus.cell_text import parts, plain
from thinslice.corpus.codebook import comparable
from thinslice.corpus.surveys.limesurvey import CODE
from thinslice.corpus.tables import number

MISSING_CODE = re.compile(r"-?(9+[789]?|77+|88+)|-[678]")
LOW_WORDS = {
    "disagree", "inaccurate", "not", "never", "low", "poor", "nicht", "nie", "niedrig", "pas", "désaccord",
    "desacuerdo", "oneens",
}  # fmt: skip
HIGH_WORDS = {"agree", "accurate", "always", "high", "excellent", "zu", "immer", "hoch", "accord", "acuerdo", "eens"}
MOST_POINTS = 11  # of a scale that is no slider
FEWEST_FOR_ONE_UNUSED, FEWEST_FOR_TWO_UNUSED = (
    200,
    25,
)  # answers, among which so many points would not go unused by chance


def position(cell: str, first_code: int) -> float:
    """Of an answer in its scale, from 0, where a survey tool counts the points from a `first_code`."""
    return number(code[1] if (code := CODE.fullmatch(cell)) else cell) - first_code


def has_code_and_word(cell: str) -> bool:
    return parts(cell)[0] != cell


def direction(cells: Iterable[str], middle: float, orders: Sequence[Sequence[str]]) -> int:
    """1 if the words of answers such as `1 - Low` rise with their codes, -1 if they fall, and 0 if that is unknown.

    Args:
        cells: The answers that were given.
        middle: Of the codes' scale.
        orders: The user's, each from the lowest word or code to the highest.
    """
    ranks = {comparable(word): rank - (len(order) - 1) / 2 for order in orders for rank, word in enumerate(order)}
    total = 0.0
    for code, word in map(parts, filter(has_code_and_word, cells)):
        words = set(plain(word).split("_"))
        sign = -1 if words & LOW_WORDS else bool(words & HIGH_WORDS)
        total += ranks.get(comparable(word), ranks.get(comparable(code), sign)) * (float(code) - middle)
    return (total > 0) - (total < 0)


def unknown_direction(cells: Iterable[str]) -> str:
    worded = sorted(filter(has_code_and_word, cells), key=lambda cell: float(parts(cell)[0]))
    shown = " and ".join(map(repr, dict.fromkeys([worded[0], worded[-1]])))
    return f"which way {shown} run is not known. Name the scale's two ends, or all its words: --order LOWEST,HIGHEST"


def off_scale_remedy(outside: Collection[str], different: int) -> str:
    """For the cells that lie `outside` their scale, among so many `different` answers."""
    codes = sorted({parts(cell)[0] for cell in outside})
    missing = f"--missing={','.join(codes)}"
    if all(map(MISSING_CODE.fullmatch, codes)) and len(codes) <= 3:
        return f"if it means no answer, add {missing}"
    if different == 2:
        return "if its two codes mean no and yes, add --order NO,YES; else give your scale with --scale LOW,HIGH"
    return "give yours with --scale LOW,HIGH" + (f", or add {missing} if it means no answer" if len(codes) == 1 else "")


def unused_points(values: Counter[float], low: float, high: float, is_stated: bool) -> str:
    """A refusal if so many answers avoid some points that the raters must have seen another scale.

    Args:
        values: How often each answer was given, from 0 to 1.
        low: The scale's lowest point.
        high: Its highest.
        is_stated: The user gave those, so only gaps between them count.
    """
    points, given = {round(value * (high - low), 6) for value in values}, values.total()
    if not points or high - low >= MOST_POINTS or not all(point.is_integer() for point in points):
        return ""
    gaps = [low + own for own in range(int(min(points)), int(max(points))) if own not in points]
    if gaps and given >= FEWEST_FOR_ONE_UNUSED * (high - low) / 4:
        return f"None of {given:,} answers is a {gaps[0]:g}. List the scale's codes: --order LOWEST,...,HIGHEST"
    unused = round(high - low - max(points))
    if is_stated or not unused or given < (FEWEST_FOR_ONE_UNUSED if unused == 1 else FEWEST_FOR_TWO_UNUSED):
        return ""
    return (
        f"None of {given:,} answers uses the highest {'point' if unused == 1 else f'{unused} points'} of the key's "
        f"{low:g} to {high:g}. Say which scale the raters saw: --scale LOW,HIGH."
    )
