"""Which clips of another corpus a stored model can be tested on."""

from collections.abc import Callable

import numpy as np

from thinslice.corpus.clips import Corpus
from thinslice.corpus.codebook import TableOptions
from thinslice.corpus.grids import TableSource
from thinslice.corpus.reading import read_corpus
from thinslice.errors import InputError
from thinslice.progress import count, say
from thinslice.runs.heldout import materials
from thinslice.scoring.model import Model
from thinslice.store.dataset import Dataset, identify, require_found
from thinslice.store.hashes import Hasher
from thinslice.store.home import Home

FEWEST_CLIPS = 3


class AllSeen(InputError):
    """The model was trained on the corpus."""


def read_matching(source: TableSource, table: TableOptions, model: Model) -> Corpus:
    """With the model's traits. Without a `scale`, labels that do not lie in 0 to 1 are on the model's own."""
    own = model.spec.traits
    names = [trait.name for trait in own]
    corpus, scales = read_corpus(source, known=names, **table), {(trait.low, trait.high) for trait in own} - {(0, 1)}
    if corpus.errors and table.get("scale") is None and len(scales) == 1 and not table.get("questionnaire"):
        corpus = read_corpus(source, known=names, **table | TableOptions(scale=scales.pop()))
    corpus.validate()
    for warning in corpus.warnings:
        say(warning)
    if not (shared := [name for name in names if name in {trait.name for trait in corpus.traits}]):
        columns = ", ".join(trait.column for trait in own)
        raise InputError(f"The corpus has none of the traits that {model.name} scores: {columns}.")
    return corpus.with_traits(shared)


def unseen_data(
    corpus: Corpus, model: Model, home: Home, hasher: Hasher, prepare: Callable[[Corpus], Dataset]
) -> tuple[Dataset, int]:
    """`prepare` the labelled clips that the model was not trained on, and count those that it was."""
    seen = set(model.manifest.data.files)

    def require_enough(clips: int, trained: int) -> None:
        if clips < FEWEST_CLIPS:
            raise (AllSeen if trained else InputError)(
                f"Only {count(clips, 'labelled clip')} can be tested, and {FEWEST_CLIPS} are needed. "
                f"{model.name} was trained on {trained:,} of the corpus's {len(corpus.clips):,}."
            )

    require_found(corpus, 1.0)
    trained = {own.clip for own in identify(corpus, (), home, hasher)[1] if seen.intersection(own.hashes)}
    labelled = ~np.isnan(corpus.labels).all(1)
    testable = [position for position, clip in enumerate(corpus.clips) if labelled[position] and clip not in trained]
    require_enough(len(testable), len(trained))
    data = prepare(corpus.take(testable))
    data.report_rejects(1.0)
    fresh = data.take(position for position, own in enumerate(materials(data)) if own.samples not in seen)
    require_enough(len(fresh.items), left_out := len(trained) + len(data.items) - len(fresh.items))
    if left_out:
        say(f"Leaving out {count(left_out, 'clip')} that {model.name} was trained on.")
    return fresh, left_out
