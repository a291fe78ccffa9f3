"""The default's windows, the states that its extractors share, and the network that must earn its place."""

from dataclasses import replace

import numpy as np
import pytest
from examples import HEADS, make_task
from support import SMALL, features, speech, stills, write_media

from thinslice.analysis.metrics import mean_r
from thinslice.analysis.reliability import label_weights
from thinslice.config.recipe import WHOLE_CLIP, load_recipe
from thinslice.features import frozen
from thinslice.features.audio_states import AudioStates
from thinslice.features.catalog import resolve
from thinslice.features.extractor import Row
from thinslice.learners.learner import Shapes
from thinslice.learners.residual import Residual
from thinslice.learners.ridge import Ridge
from thinslice.media.recording import RATE
from thinslice.models.sources import Source
from thinslice.models.specs import InputSpec

LOOPED, WHOLE = AudioStates(encoder=Source("", "")), AudioStates(encoder=Source("", ""), **WHOLE_CLIP)


def share_covered(extractor, samples):
    starts, size = extractor.placed(samples)
    return np.unique((np.add.outer(starts, np.arange(0, size, 16)) % samples) // 160).size / np.ceil(samples / 160)


@pytest.mark.parametrize("seed", range(20))
def test_windows_cover_a_clip_and_lie_within_the_training_clips_lengths(seed):
    random = np.random.default_rng(seed)
    seconds = np.exp(random.uniform(0, 4, 3))
    trained, samples = WHOLE.trained_on(seconds.tolist()), int(RATE * np.exp(random.uniform(0, 5)))
    assert all(share_covered(own, samples) > 0.93 for own in (LOOPED, WHOLE, trained))
    assert all(trained.placed(own) == WHOLE.placed(own) for own in (seconds * RATE).astype(int).tolist())
    assert min(30, 0.9 * seconds.min()) <= trained.placed(samples)[1] / RATE <= min(30, 1.05 * seconds.max())


@pytest.mark.parametrize("seconds", [3, 4.2, 5, 7, 10, 15.3])
def test_a_clip_played_twice_has_the_same_looped_windows(seconds):
    samples = int(seconds * RATE)
    assert {start % samples for start in LOOPED.placed(2 * samples)[0]} == set(LOOPED.placed(samples)[0])


@pytest.mark.parametrize(
    ("name", "variants"),
    [
        ("audio", [{"depth": 1}, {"depth": 0, "std_every": 2}, {"depth": 3}]),
        ("audio", [{"depth": 2, "states": "outputs"}, {"depth": 3, "states": "outputs"}]),
        ("face", [{"layers_read": 2}, {"layers_read": 3, "layer_stride": 0}, {"pooling": ("mean", "std")}]),
    ],
)
def test_extractors_of_one_encoder_share_one_pass_and_give_their_own_rows(name, variants, tmp_path, monkeypatch):
    path = write_media(tmp_path / "a.mp4", stills(1.5), [speech(1.5)])
    usual = resolve(load_recipe("joint", SMALL), [name])[name]
    extractors, passes, run = [replace(usual, **own) for own in variants], [], frozen.run
    alone = [features(path, [own])[own.kind].summary for own in extractors]
    monkeypatch.setattr(frozen, "run", lambda *arguments: passes.append(1) or run(*arguments))
    for position, expected in enumerate(alone):
        last = [*extractors[position + 1 :], *extractors[: position + 1]]
        np.testing.assert_array_equal(features(path, last)[usual.kind].summary, expected)
    assert len(passes) == len(extractors) == len({own.tobytes() for own in alone})


@pytest.mark.parametrize("is_planted", [False, True])
def test_the_network_is_kept_only_where_the_steps_tell_more_than_the_summaries(is_planted):
    random = np.random.default_rng(0)
    summaries, hidden = random.normal(size=(300, 20)).astype(np.float32), random.normal(size=(300, 1))
    labels = 0.5 + 0.05 * (summaries[:, : len(HEADS)] + hidden)
    steps = (random.normal(size=(300, 4, 8)) * 0.3 + is_planted * hidden[:, None]).astype(np.float16)
    examples = [{"audio": Row(9.0, values=own, summary=summary)} for own, summary in zip(steps, summaries, strict=True)]
    recipe = load_recipe("joint", {"modalities": "audio", "width": 16, "learning_rate": 3e-3})
    learner = Residual.of(recipe, Shapes({"audio": InputSpec(modality="audio", width=8, summary=20)}, HEADS, 9.0))
    state, progress = learner.fit(make_task(recipe, examples, labels, range(200), range(200, 300), epochs=8))
    weights = learner.save(state)
    assert bool(progress.chosen["epoch"]) == is_planted == any(not name.startswith("ridge.") for name in weights)
    np.testing.assert_allclose(learner.predict(learner.load(weights), examples), learner.predict(state, examples))


@pytest.mark.parametrize("seed", range(3))
def test_clips_with_more_raters_count_for_more_and_left_out_scores_stay_honest(seed):
    random = np.random.default_rng(seed)
    summaries = random.normal(size=(1300, 60)).astype(np.float32)
    truth = 0.5 + summaries @ random.normal(0, 0.006, (60, len(HEADS)))
    counts = random.choice([1, 12], len(truth))
    ratings = [
        {str(n): own + random.normal(0, 0.15, len(own)) for n in range(k)} for own, k in zip(truth, counts, strict=True)
    ]
    labels = np.array([np.mean(list(given.values()), axis=0) for given in ratings])
    examples, learner = (
        [{"audio": Row(summary=own)} for own in summaries],
        Ridge(summaries={"audio": 60}, traits=len(HEADS)),
    )

    def fitted(weights):
        task = make_task(load_recipe("joint"), examples, labels, range(300), weights=weights)
        (state,) = learner.fit_many(task, [labels])
        return mean_r(learner.predict(state, examples[300:]), truth[300:]), mean_r(
            state["left_out"].numpy(), truth[:300]
        )

    (plain, _), (weighted, left_out) = fitted(None), fitted(label_weights(ratings, labels))
    assert weighted > plain + 0.05 and left_out == pytest.approx(weighted, abs=0.04)
    assert (
        fitted(np.full(len(labels), 7.0))[0] == pytest.approx(plain)
        and label_weights(ratings[:1] * 9, labels[:9]) is None
    )
