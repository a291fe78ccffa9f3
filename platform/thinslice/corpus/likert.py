"""Answers on a Likert scale, as numbers, words or both, to values from 0 to 1."""

import dataclasses
import math
import re
from collections import Counter
from dataclasses import dataclass, field

from thinslice.config.questionnaire import Questionnaire
from thinslice.corpus.tables import number, plain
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
NUMBER_AND_WORD = re.compile(r"(-?\d+)\s*[-=:.(]?\s*([^\W\d].*)|([^\W\d].*)\((-?\d+)\)")  # 4 - Agree, Agree (4)
MANY_ANSWERS = 100  # among so many, a point that nobody chose is taken not to exist


@dataclass
class Reading:
    values: dict[str, float] = field(default_factory=dict)  # by cell; NaN for no answer
    faults: dict[str, str] = field(default_factory=dict)  # why a cell cannot be read
    zeros: set[str] = field(default_factory=set)  # cells that hold a 0 on a scale from 1, which is read as no answer
    notes: list[str] = field(default_factory=list)


def read_answers(cells: Counter[str], key: Questionnaire) -> Reading:
    """Read all the answers to one questionnaire together, since they show which scale the raters saw.

    Args:
        cells: How often each answer was given.
        key: The questionnaire, whose `low` and `high` are the scale of answers that are numbers.
    """
    reading, stated = Reading(), key
    key = _with_labelled_ends(cells, key)
    if key != stated:
        reading.notes.append(f"The answers' labelled ends are {key.low} and {key.high}, and were read so.")
    span = key.high - key.low
    numbers, words = {}, {}
    for cell in cells:
        both = NUMBER_AND_WORD.fullmatch(cell)
        words[cell] = plain(both[2] or both[3] if both else cell)
        try:
            numbers[cell] = (number(both[1] or both[4] if both else cell, key.high) - key.low) / span
        except ValueError:
            reading.faults[cell] = f"'{cell}' is neither a number nor a word of the scale"
    own = {plain(word): (value - key.low) / span for word, value in key.words.items()}
    by_word = {cell: own[word] for cell in cells for word in (words[cell], plain(cell)) if word in own}
    strengths = {cell: strength for cell in cells.keys() - by_word if (strength := _strength(words[cell])) is not None}
    bare = {cell for cell in numbers.keys() - by_word.keys() - strengths.keys() if not math.isnan(numbers[cell])}
    misfit = False
    if strengths:
        steps = _steps(set(strengths.values()), sum(cells[cell] for cell in strengths), bool(bare), span + 1)
        by_word |= {cell: steps.index(strength) / (len(steps) - 1) for cell, strength in strengths.items()}
        misfit = len(steps) != span + 1 and not (bare and set(map(abs, strengths.values())) <= {0, EXTREME})
        if misfit:
            reading.notes.append(
                f"The words are those of {len(steps)} points, and were read so. A key's `words` overrule that."
            )
    conflicts = sorted(cell for cell in by_word.keys() & numbers if abs(by_word[cell] - numbers[cell]) > 1e-9)
    if conflicts:
        reading.notes.append(f"Numbers and words disagree, as in '{conflicts[0]}'. The words were followed.")
    if bare and conflicts and all(abs(by_word[cell] + numbers[cell] - 1) < 1e-9 for cell in by_word.keys() & numbers):
        numbers = {cell: 1 - value if 0 <= value <= 1 else value for cell, value in numbers.items()}
    elif bare and (conflicts or misfit) and any(0 <= numbers[cell] <= 1 for cell in bare):
        raise InputError(
            f"The answers' words do not fit a scale of {key.low} to {key.high}, so the numbers without a word "
            f"({some(sorted(bare))}) cannot be placed. Give a key with the scale's `low`, `high` and `words`."
        )
    for cell, value in (numbers | by_word).items():
        reading.faults.pop(cell, None)
        if key.low == 1 and cell in bare and math.isclose(value, -1 / span):
            reading.zeros.add(cell)
            value = math.nan
        if value < 0 or value > 1:
            reading.faults[cell] = f"{cell} is off the scale of {key.low} to {key.high}; leave a missing answer empty"
        else:
            reading.values[cell] = value
    return reading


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
        raise InputError("The answers' words may be those of five points or of seven. Give a key with their `words`.")
    if len(milder) < 2 and (points == 7 and not many):
        milder = sorted({*milder, 2 if 3 in milder else 3} if milder else {2, 3})
    side = [*(milder or [3]), *([] if len(milder) > 1 and many and not has_extreme else [EXTREME])]
    return [*(-strength for strength in reversed(side)), *([0] if 0 in seen or not many else []), *side]
