"""A sample of transcripts decides whether the rest are made. The summaries here are generated."""

import numpy as np
import pytest
from support import SMALL

from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip, Corpus, Trait
from thinslice.features.catalog import resolve
from thinslice.features.extractor import Row
from thinslice.runs import screening
from thinslice.store.dataset import Dataset, Item
from thinslice.store.examples import Examples

CLIPS = 600


def screen(monkeypatch, seed, in_words, changes=(), **description):
    """The modalities that are kept, and the clips that were transcribed."""
    random, recipe = np.random.default_rng(seed), load_recipe("joint", SMALL | {"whole_clip": False} | dict(changes))
    heard, said = random.normal(size=(2, CLIPS, 3))
    labels = 0.5 + 0.05 * (heard + [in_words, 0, 0] * said + 0.7 * random.normal(size=heard.shape))
    signals = {"audio": heard, "text": np.hstack([said, 0.3 * heard])}
    summaries = {
        name: own @ random.normal(size=(own.shape[1], 60)) + random.normal(size=(CLIPS, 60))
        for name, own in signals.items()
    }
    stored = Examples.holding([{name: Row(summary=own[n]) for name, own in summaries.items()} for n in range(CLIPS)])
    monkeypatch.setattr(screening, "Examples", lambda locations, memory: Examples(locations, kept=stored.kept))
    clips = [Clip(f"{n}.wav", str(n), f"p{n // 2}", **description) for n in range(CLIPS)]
    corpus, transcribed = Corpus("", clips, [Trait(n, n) for n in "abc"], [{}] * CLIPS, labels, {}, True), []

    def prepare(some, extractors):
        transcribed.extend(some.clips if "text" in extractors else ())
        locations = [{name: stored.locations[int(clip.name)][name] for name in extractors} for clip in some.clips]
        items = [Item(clip.name, ("", ""), own, {}) for clip, own in zip(some.clips, locations, strict=True)]
        return Dataset(some, items, extractors, [], 0)

    return list(screening.screened(corpus, resolve(recipe, ["audio", "text"]), recipe, prepare)), transcribed


@pytest.mark.parametrize("seed", range(5))
def test_words_are_kept_where_they_alone_tell_a_trait_and_not_where_they_repeat_the_sound(seed, monkeypatch):
    assert screen(monkeypatch, seed, 0.7)[0] == ["audio", "text"]
    kept, transcribed = screen(monkeypatch, seed, 0)
    assert kept == ["audio"] and len(transcribed) == len({clip.person for clip in transcribed}) == 96


def test_nothing_is_screened_where_the_words_cost_nothing_or_the_user_says_so(monkeypatch):
    assert screen(monkeypatch, 0, 0, transcript="Hello.") == (["audio", "text"], [])
    assert screen(monkeypatch, 0, 0, {"word_sample": 0}) == (["audio", "text"], [])
    assert screen(monkeypatch, 0, 0, {"text.frozen": False}) == (["audio", "text"], [])


def test_the_people_of_a_single_test_split_are_not_in_the_sample(monkeypatch):
    _, transcribed = screen(monkeypatch, 0, 0, {"folds": 0})
    clips = [Clip("", str(n), f"p{n // 2}") for n in range(CLIPS)]
    (split,) = screening.plan_splits(Corpus("", clips, [], [], np.empty(0), {}, True), 0)
    assert transcribed and {int(clip.name) for clip in transcribed}.isdisjoint(split.test)
