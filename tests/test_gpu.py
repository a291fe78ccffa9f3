"""What a GPU computes, against what a CPU does. Needs no Ray."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import HEADS, jpeg, make_network, make_task, shapes_of

from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip
from thinslice.features import frozen
from thinslice.features.catalog import resolve
from thinslice.features.extract import with_required
from thinslice.features.extractor import Row
from thinslice.learners.learner import Shapes
from thinslice.learners.neural import Neural
from thinslice.learners.residual import Residual
from thinslice.learners.training import feed, step
from thinslice.learners.training.loop import fit
from thinslice.media.recording import RATE, Crop, Recording, Sound
from thinslice.models.specs import InputSpec

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

STEADY = {
    "dropout": 0.0,
    "optimizer": "radam",
    "learning_rate": 0.01,
    "batch_size": 4,
    "passage_seconds": 3,
    "patience": 0,
}
NETWORKS = {
    "gram": ("paper-gram", {"network": "C(8)+B+C(8)+G+B+D"}),
    "recurrent": ("paper-gram", {"network": "GRU(8)+M+D"}),
    "joint": ("paper-joint", {}),
}


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def replays(monkeypatch):
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: counted.append(replay(graph)))
    return counted


def losses(device, config, changes, epochs=12, checkpoint=""):
    recipe, network, examples, labels = make_network(config, STEADY | changes, 14)
    task = make_task(recipe, examples, labels, range(11), range(11, 14), epochs, checkpoint=checkpoint)
    history = fit(network.to(device), task).history
    return np.array([[entry["train_loss"], entry["validation_loss"]] for entry in history])


@pytest.mark.parametrize("share", [feed.GPU_SHARE, 0], ids=["kept on the GPU", "streamed"])
@pytest.mark.parametrize("name", NETWORKS)
def test_replayed_steps_learn_as_a_cpus_do(name, share, replays, monkeypatch):
    monkeypatch.setattr(feed, "GPU_SHARE", share)
    expected = losses("cpu", *NETWORKS[name])
    np.testing.assert_allclose(losses("cuda", *NETWORKS[name]), expected, rtol=1e-2)
    assert len(replays) > 15 and expected[-1, 0] < 0.9 * expected[0, 0]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_run_with_dropout_resumes_and_draws_as_it_would_without_graphs(name, tmp_path, monkeypatch):
    config, changes = NETWORKS[name][0], NETWORKS[name][1] | {"dropout": 0.3}
    losses("cuda", config, changes, 5, str(tmp_path / "c"))
    resumed = losses("cuda", config, changes, 12, str(tmp_path / "c"))
    monkeypatch.setattr(step, "MOST_GRAPHS", 0)
    np.testing.assert_allclose(resumed, losses("cuda", config, changes), rtol=1e-2)


@pytest.mark.parametrize("name", NETWORKS)
def test_no_step_waits_for_the_host(name, replays):
    recipe, network, examples, labels = make_network(NETWORKS[name][0], STEADY | NETWORKS[name][1], 12)

    def watch(state, done):  # from the end of the second step to the end of the third
        torch.cuda.set_sync_debug_mode("error" if round(3 * done) % 3 == 1 else "default")

    fit(network.cuda(), make_task(recipe, examples, labels, range(12), epochs=12, report=watch))
    assert len(replays) > 15


def test_the_default_recipe_scores_as_on_a_cpu(replays, monkeypatch):
    random = np.random.default_rng(0)
    summaries = random.normal(size=(200, 40)).astype(np.float32)
    labels = 0.5 + 0.1 * summaries[:, : len(HEADS)]
    steps = (random.normal(size=(random.integers(5, 30), 24)).astype(np.float16) for _ in labels)
    examples = [{"audio": Row(9.0, values=own, summary=summary)} for own, summary in zip(steps, summaries, strict=True)]
    recipe = load_recipe("joint", {"modalities": "audio", "dropout": 0.0, "precision": "fp32"})

    def scores(device):
        monkeypatch.setattr("thinslice.models.hardware.best_device", lambda: torch.device(device))
        learner = Residual.of(recipe, Shapes({"audio": InputSpec(modality="audio", width=24, summary=40)}, HEADS, 9.0))
        return learner.predict(learner.fit(make_task(recipe, examples, labels, range(200), epochs=4))[0], examples)

    np.testing.assert_allclose(scores("cuda"), scores("cpu"), atol=2e-3)
    assert replays


@pytest.mark.parametrize("modality", ["audio", "face", "text"])
def test_each_pretraining_task_lowers_its_loss(modality):
    recipe, network, examples, _ = make_network("paper-joint", STEADY | {"modalities": modality, "optimizer": "adam"})
    examples = [{modality: replace(own[modality], images=own[modality].images[:1])} for own in examples]
    task = make_task(recipe, examples, np.arange(6.0)[:, None] % 2, range(6), epochs=20)
    history = Neural.for_pretraining(recipe, shapes_of(recipe), 2).fit(task)[1].history
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_frozen_encoders_give_a_cpus_features(monkeypatch):
    random, recipe = np.random.default_rng(0), load_recipe("joint")
    extractors = resolve(recipe.changed({"face_model": "cascade", "find_person": False}), recipe.data.modalities)
    sound = Sound(io.BytesIO((3000 * random.normal(size=12 * RATE)).astype(np.int16).tobytes()))
    crops = {view: [Crop(n / 3, jpeg(random)) for n in range(20)] for view in extractors["face"].crops}

    def features(device):
        monkeypatch.setattr(frozen, "best_device", lambda: torch.device(device))
        needed = with_required(extractors.values())
        rows = [Row(40.0, text="So I went to the shop, and it was shut. " * 9) for _ in needed]
        for extractor, row in zip(needed, rows, strict=True):
            extractor.extract(row, Clip(""), Recording(sound=sound, crops=crops))
        return [array for row in rows if row.summary is not None for array in (row.values, row.summary)]

    for ours, theirs in zip(features("cpu"), features("cuda"), strict=True):
        assert np.linalg.norm((ours - theirs).astype(float)) < 0.03 * np.linalg.norm(ours.astype(float))
