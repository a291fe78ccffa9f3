"""The columns that are neither labels nor roles: groups of people, and numbers about them."""

import numpy as np

from thinslice.corpus.cell_text import plain
from thinslice.corpus.checks import MAYBE_PERSON, PERSON
from thinslice.corpus.clips import SELF, Corpus, person_id
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.tables import MISSING, number

MAX_GROUPS = 30
FEW_VALUES = 6  # a column with no more different numbers holds the codes of groups
PEOPLE_A_LEVEL = 10  # with so many for each of its values, a column of more numbers is also one of groups


def classify_columns(corpus: Corpus, columns: dict[str, list[str]], codebook: Codebook) -> None:
    """Set the groups and covariates of a `corpus`. Names, addresses, notes and raters' comments are neither.

    Args:
        corpus: It is changed in place.
        columns: Each clip's cell, by title.
        codebook: For its codes of no answer.
    """
    people = [person_id(clip.person) or position for position, clip in enumerate(corpus.clips)]
    for title, cells in columns.items():
        spelling: dict[str, str] = {}
        cells = ["" if cell.casefold() in MISSING else cell for cell in cells]
        cells = cells if set(cells) <= {"", "0", "1"} else list(map(codebook.answer, cells))  # 0 is a code there
        values = [spelling.setdefault(person_id(cell), cell) for cell in cells]
        members = {pair for pair in zip(people, values, strict=True) if pair[1]}
        kinds, is_self_report = len(set(values) - {""}), plain(title).startswith(SELF)
        name, is_personal = plain(title).replace("_", ""), len(members) == len({person for person, _ in members})
        fewest = 2  # members of the average group
        if (kinds > FEW_VALUES or is_self_report) and is_personal and (numbers := _numbers(values)) is not None:
            if not (PERSON.fullmatch(name) or MAYBE_PERSON.fullmatch(name)):
                corpus.covariates[plain(title) if is_self_report else title] = numbers
            if is_self_report:
                continue
            fewest = PEOPLE_A_LEVEL
        if 2 <= kinds <= min(MAX_GROUPS, len(members) / fewest):
            corpus.groups[title] = values


def _numbers(cells: list[str]) -> np.ndarray | None:
    try:
        values = {cell: number(cell, 100) for cell in set(cells)}
    except ValueError:
        return None
    return np.array([values[cell] for cell in cells]) if len(set(values.values())) > 1 else None
