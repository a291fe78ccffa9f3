"""Answers on a Likert scale, as numbers, words or both, to values from 0 to 1."""

import dataclasses
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from thinslice.config.questionnaire import Questionnaire
from thinslice.corpus.cell_text import NUMBER_AND_WORD, parts, plain
from thinslice.corpus.codebook import Codebook, comparable
from thinslice.corpus.scales import (
    direction,
    has_code_and_word,
    off_scale_remedy,
    position,
    unknown_direction,
    unused_points,
)
from thinslice.corpus.tables import number
from thinslice.errors import InputError
from thinslice.progress import some

SIGNS = {"agree": 1, "accurate": 1, "disagree": -1, "inaccurate": -1}
EXTREME = 4
STRENGTHS = {
    **dict.fromkeys(("strongly", "very", "completely", "totally"), EXTREME),
    **dict.fromkeys(("", "moderately", "mostly"), 3),
    "somewhat": 2,
    **dict.fromkeys(("a_little", "slightly"), 1),
}
NEUTRAL = re.compile(r"neutral|(neutral_)?(no_opinion|undecided|neither_(dis|in)?(agree|accurate)_nor_\w+)")
MANY_ANSWERS = 100  # among so many, a point that nobody chose is taken not to exist


@dataclass
class Reading:
    values: dict[str, float] = field(default_factory=dict)  # by cell; NaN for no answer
    faults: dict[str, str] = field(default_factory=dict)  # why a cell cannot be read
    zeros: set[str] = field(default_factory=set)  # cells that hold a 0 on a scale from 1, which is read as no answer
    notes: list[str] = field(default_factory=list)
    misfit: str = ""  # why the numbers seem to be those of another scale


def read_answers(cells: Counter[str], key: Questionnaire, codebook: Codebook, first_code: int | None) -> Reading:
    """Read all the answers to one questionnaire together, since they show which scale the raters saw.

    Args:
        cells: How often each answer was given.
        key: The questionnaire, whose `low` and `high` are the scale of answers that are numbers.
        codebook: What the user said.
        first_code: That of the lowest point, where a survey tool codes answers by their position.
    """
    if first_code is not None:
        key = dataclasses.replace(key, low=first_code, high=first_code + key.high - key.low)
    reading, stated = Reading(), _with_words(key, cells, codebook.order)
    key = _with_labelled_ends(cells, stated)
    if key != stated:
        reading.notes.append(f"The answers' labelled ends are {key.low:g} and {key.high:g}, and were read so.")
    span = key.high - key.low
    numbers, words = {}, {}
    for cell in cells:
        code, words[cell] = parts(cell)[0], plain(parts(cell)[1])
        try:
            numbers[cell] = (
                number(code, key.high) - key.low if first_code is None else position(code, first_code)
            ) / span
        except ValueError:
            reading.faults[cell] = (
                f"'{cell}' is neither a number nor a word of the scale; give the scale's words with --order "
                "LOWEST,...,HIGHEST, or name it with --missing if it means no answer"
            )
    own = {comparable(word): (value - key.low) / span for word, value in key.words.items()}
    by_word = {cell: own[word] for cell in cells for word in map(comparable, (*parts(cell), cell)) if word in own}
    strengths = {cell: strength for cell in cells.keys() - by_word if (strength := _strength(words[cell])) is not None}
    bare = {cell for cell in numbers.keys() - by_word.keys() - strengths.keys() if not math.isnan(numbers[cell])}
    misfit = False
    if strengths:
        steps = _steps(set(strengths.values()), sum(cells[cell] for cell in strengths), bool(bare), round(span) + 1)
        by_word |= {cell: steps.index(strength) / (len(steps) - 1) for cell, strength in strengths.items()}
        misfit = len(steps) != span + 1 and not (bare and set(map(abs, strengths.values())) <= {0, EXTREME})
        if misfit:
            reading.notes.append(
                f"The words are those of {len(steps)} points, and were read so. --order overrules that."
            )
    conflicts = sorted(cell for cell in by_word.keys() & numbers if abs(by_word[cell] - numbers[cell]) > 1e-9)
    worded = [cell for cell in bare if has_code_and_word(cell) and 0 <= numbers[cell] <= 1]
    if worded and not by_word:
        if not (sign := direction(worded, key.low + span / 2, codebook.order)):
            raise InputError(f"The answers have codes and words, but {unknown_direction(worded)}")
        if sign < 0:
            reading.notes.append(f"The codes run against their words, as in '{min(worded)}'. The words were followed.")
            numbers = {cell: 1 - value if 0 <= value <= 1 else value for cell, value in numbers.items()}
    if conflicts and not key.words:
        reading.notes.append(f"Numbers and words disagree, as in '{conflicts[0]}'. The words were followed.")
    if bare and conflicts and all(abs(by_word[cell] + numbers[cell] - 1) < 1e-9 for cell in by_word.keys() & numbers):
        numbers = {cell: 1 - value if 0 <= value <= 1 else value for cell, value in numbers.items()}
    elif bare and (conflicts or misfit) and any(0 <= numbers[cell] <= 1 for cell in bare):
        raise InputError(
            f"The answers' words do not fit a scale of {key.low:g} to {key.high:g}, so the numbers without a word "
            f"({some(sorted(bare))}) cannot be placed. Give the scale's ends with --scale LOW,HIGH."
        )
    reading.zeros = {cell for cell in bare if key.low == 1 and math.isclose(numbers[cell], -1 / span)}
    values = numbers | by_word | dict.fromkeys(reading.zeros, math.nan)
    outside = [cell for cell, value in values.items() if value < 0 or value > 1]
    fault = f"is off the scale of {key.low:g} to {key.high:g}; {off_scale_remedy(outside, len(numbers))}"
    reading.values = {cell: value for cell, value in values.items() if cell not in outside}
    reading.faults = {cell: cause for cell, cause in reading.faults.items() if cell not in values}
    reading.faults |= {cell: f"{cell} {fault}" for cell in outside}
    if not (by_word or reading.zeros or reading.faults):
        given: Counter[float] = Counter()
        for cell in bare:
            given[values[cell]] += cells[cell]
        reading.misfit = unused_points(given, key.low, key.high, bool(codebook.scale))
    return reading


def _with_words(key: Questionnaire, cells: Counter[str], orders: Sequence[Sequence[str]]) -> Questionnaire:
    """With the words of the order that most answers use, spread evenly. Two among many answers only name the ends."""

    def uses(order: Sequence[str]) -> int:
        known = set(map(comparable, order))
        return sum(times for cell, times in cells.items() if not known.isdisjoint(map(comparable, parts(cell))))

    order = max(orders, key=uses, default=())
    if not uses(order) or (len(order) == 2 and len(set(cells) - {""}) > 2):
        return key
    high = key.low + len(order) - 1
    return dataclasses.replace(key, high=high, words={word: key.low + rank for rank, word in enumerate(order)})


def _with_labelled_ends(cells: Counter[str], key: Questionnaire) -> Questionnaire:
    """The key, on the scale that answers such as `1 - Strongly disagree` and `7 - Strongly agree` show."""
    pairs = (both for cell in cells if (both := NUMBER_AND_WORD.fullmatch(cell)))
    ends = {int(both[1] or both[4]) for both in pairs if _strength(plain(both[2] or both[3])) in (EXTREME, -EXTREME)}
    return dataclasses.replace(key, low=min(ends), high=max(ends)) if len(ends) == 2 and not key.words else key


def _strength(word: str) -> int | None:
    """From -4 for "strongly disagree" to 4 for "strongly agree"; None for other text."""
    if NEUTRAL.fullmatch(word):
        return 0
    for verb, sign in SIGNS.items():
        adverb = re.fullmatch(rf"(?:(\w+)_)?{verb}(?:_(\w+))?", word)
        if adverb and (adverb[1] or adverb[2] or "") in STRENGTHS:
            return sign * STRENGTHS[adverb[1] or adverb[2] or ""]
    return None


def _steps(seen: set[int], answers: int, among_numbers: bool, points: int) -> list[int]:
    """The strength of each point of the scale, from the lowest. The key has so many `points`."""
    milder = sorted({abs(strength) for strength in seen} - {0, EXTREME})
    has_extreme, many = bool(seen & {EXTREME, -EXTREME}), answers >= MANY_ANSWERS and not among_numbers
    if len(milder) == 2 and not has_extreme and points != 7 and not many:
        raise InputError(
            "The answers' words may be those of five points or of seven. List them: --order LOWEST,...,HIGHEST"
        )
    if len(milder) < 2 and (points == 7 and not many):
        milder = sorted({*milder, 2 if 3 in milder else 3} if milder else {2, 3})
    side = [*(milder or [3]), *([] if len(milder) > 1 and many and not has_extreme else [EXTREME])]
    return [*(-strength for strength in reversed(side)), *([0] if 0 in seen or not many else []), *side]
