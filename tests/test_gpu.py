"""What a GPU computes, against what a CPU does. Needs no Ray."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from examples import HEADS, jpeg, make_network

from thinslice.config.recipe import load_recipe
from thinslice.features import frozen
from thinslice.features.recording import RATE, Sound
from thinslice.features.spec import Row
from thinslice.models.blueprint import Blueprint
from thinslice.models.build import build_network
from thinslice.models.sources import pin
from thinslice.training import feed, step
from thinslice.training.batches import collate
from thinslice.training.feed import Data
from thinslice.training.inference import run_network
from thinslice.training.loop import fit
from thinslice.training.ridge import fit_ridge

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
    data = Data(examples, labels, np.arange(11), np.arange(11, 14))
    history = fit(network.to(device), data, recipe, epochs, checkpoint).history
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
    data = Data(examples, labels, np.arange(12), np.arange(0))

    def watch(state, done):  # from the end of the second step to the end of the third
        torch.cuda.set_sync_debug_mode("error" if round(3 * done) % 3 == 1 else "default")

    fit(network.cuda(), data, recipe, 12, report=watch)
    assert len(replays) > 15


def test_the_default_recipe_scores_as_on_a_cpu(replays):
    random = np.random.default_rng(0)
    summaries = random.normal(size=(200, 40)).astype(np.float32)
    labels = 0.5 + 0.1 * summaries[:, : len(HEADS)]
    steps = (random.normal(size=(random.integers(5, 30), 24)).astype(np.float16) for _ in labels)
    examples = [{"audio": Row(9.0, values=own, summary=summary)} for own, summary in zip(steps, summaries, strict=True)]
    recipe = load_recipe("joint", {"modalities": "audio", "dropout": 0.0, "precision": "fp32"})

    def scores(device):
        torch.manual_seed(0)
        network = build_network(Blueprint(recipe, HEADS, {}, {"audio": 24}, {"audio": 40}))
        network.prepare(collate(examples, network), torch.from_numpy(labels))
        baseline = fit_ridge(network.to(device).ridge, lambda modality: summaries, labels, np.arange(200) // 2)
        fit(network, Data(examples, labels, np.arange(200), np.arange(0), baseline), recipe, 4)
        return run_network(network, examples, 120)

    np.testing.assert_allclose(scores("cuda"), scores("cpu"), atol=2e-3)
    assert replays


@pytest.mark.parametrize("modality", ["audio", "face", "text"])
def test_each_pretraining_task_lowers_its_loss(modality):
    recipe, network, examples, _ = make_network("paper-joint", STEADY | {"modalities": modality, "optimizer": "adam"})
    examples = [{modality: replace(own[modality], images=own[modality].images[:1])} for own in examples]
    sources = {"face": pin(recipe.face.encoder, "face")} if modality == "face" else {}
    network, labels = build_network(Blueprint(recipe, ("a", "b"), sources, pretraining=True)), np.arange(6)[:, None] % 2
    network.prepare(collate(examples, network), torch.from_numpy(labels))
    history = fit(network.cuda(), Data(examples, labels, np.arange(6), np.arange(0)), recipe, 20).history
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_frozen_encoders_give_a_cpus_features(monkeypatch):
    random, recipe = np.random.default_rng(0), load_recipe("joint")
    audio, face, text = (pin(recipe.encoder(name).encoder, name) for name in recipe.modalities)
    sound = Sound(io.BytesIO((3000 * random.normal(size=12 * RATE)).astype(np.int16).tobytes()))
    crops = {"head": [jpeg(random) for _ in range(20)]}

    def features(device):
        monkeypatch.setattr(frozen, "best_device", lambda: torch.device(device))
        for loader in (getattr(frozen, name) for name in dir(frozen)):
            getattr(loader, "cache_clear", lambda: None)()
        frozen.transcribe(audio, sound, "")
        return [
            *frozen.audio_states(audio, sound),
            *frozen.face_states(face, crops, 7.0),
            *frozen.text_states(text, "So I went to the shop, and it was shut. " * 9, 40.0),
        ]

    for ours, theirs in zip(features("cpu"), features("cuda"), strict=True):
        assert np.linalg.norm((ours - theirs).astype(float)) < 0.03 * np.linalg.norm(ours.astype(float))
