"""The loop alone and on several workers. Needs no Ray: with GPUs it runs under NCCL on all of them."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from examples import make_network, make_task

from thinslice.errors import Failure
from thinslice.learners.training import checkpoint
from thinslice.learners.training.batches import collate, shuffled_batches
from thinslice.learners.training.feed import Feed
from thinslice.learners.training.inference import run_network
from thinslice.learners.training.loop import fit
from thinslice.models.batch import Padded
from thinslice.models.hardware import best_device

GPUS = torch.cuda.device_count()
# RAdam's first steps are plain momentum, so a wrong gradient shows in the weights, and rounding does not.
EXACT = {"dropout": 0.0, "optimizer": "radam", "learning_rate": 0.05}
CASES = {
    "gram": ("paper-gram", EXACT | {"network": "C(8)+B+G+B+D", "batch_size": 4}, 7),
    "a last batch of one": ("paper-gram", EXACT | {"network": "C(8)+G+B+D", "batch_size": 4}, 9),
    "a worker without a clip": ("paper-gram", EXACT | {"network": "C(8)+B+P+D", "batch_size": 1}, 3),
    "lacking modalities": ("paper-joint", EXACT | {"batch_size": 2}, 8),
}


def train(config, changes, clips, epochs=1, checkpoint="", report=lambda state, done: None):
    recipe, network, examples, labels = make_network(config, changes, clips + 1)
    task = make_task(recipe, examples, labels, range(clips), [clips], epochs, checkpoint=checkpoint, report=report)
    return network, fit(network.to(best_device()), task)


def work(rank, workers, folder):
    torch.set_num_threads(1)
    if GPUS:
        torch.cuda.set_device(rank)
        torch.backends.cudnn.allow_tf32 = False
    dist.init_process_group("nccl" if GPUS else "gloo", f"file://{folder}/rendezvous", rank=rank, world_size=workers)
    results = {name: train(*case)[0].state_dict() for name, case in CASES.items()}
    train(*CASES["gram"], checkpoint=f"{folder}/checkpoint")
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_steps_on_several_workers_match_steps_on_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    workers = GPUS or 2
    torch.multiprocessing.spawn(work, (workers, str(tmp_path)), workers)
    shared = [torch.load(tmp_path / f"{rank}.pt", map_location=best_device()) for rank in range(workers)]
    for name, case in CASES.items():
        alone, before = (
            train(*case)[0].state_dict(),
            make_network(*case[:2], case[2] + 1)[1].to(best_device()).state_dict(),
        )
        counted = [key for key in alone if not key.endswith("num_batches_tracked")]
        assert max((alone[key] - before[key]).abs().max() for key in counted) > 1e-3
        for results in shared:
            torch.testing.assert_close(
                {key: results[name][key] for key in counted}, {key: alone[key] for key in counted}, atol=1e-4, rtol=1e-4
            )
    resumed = train(*CASES["gram"], epochs=2, checkpoint=str(tmp_path / "checkpoint"))[1]
    assert resumed.history[-1] == pytest.approx(train(*CASES["gram"], epochs=2)[1].history[-1], rel=1e-3)


@pytest.mark.skipif(GPUS > 0, reason="a GPU's sums come in no fixed order")
@pytest.mark.parametrize(
    ("config", "changes"),
    [("paper-gram", {"network": "C(8)+G+B+D", "averaging": share}) for share in (0, 0.7)] + [("paper-joint", {})],
)
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, config, changes):
    changes = changes | {"batch_size": 4, "precision": "auto", "learning_rate": 0.01}
    seen = []

    def die_in_the_third_epoch(state, done):
        if done > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(config, changes, 8, 5, str(tmp_path / "c"), die_in_the_third_epoch)
    resumed, state = train(config, changes, 8, 5, str(tmp_path / "c"), lambda state, done: seen.append(done))
    unbroken, expected = train(config, changes, 8, 5)
    assert min(seen) > 1 and [entry["train_loss"] for entry in state.history] == [
        entry["train_loss"] for entry in expected.history
    ]
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("streamed", [False, True], ids=["kept on the device", "streamed"])
@pytest.mark.parametrize(
    ("config", "changes"),
    [("paper-gram", {"network": "C(8)+B+C(8)+G+B+D"}), ("paper-gram", {"network": "GRU(8)+M+D"}), ("paper-joint", {})],
)
def test_batches_padded_for_a_gpu_give_the_same_outputs_and_gradients(config, changes, streamed, monkeypatch):
    recipe, network, examples, labels = make_network(config, changes | {"dropout": 0.0, "passage_seconds": 3}, 9)
    monkeypatch.setattr("thinslice.learners.training.feed.LOADED_AT_ONCE", 2)
    random = np.random.default_rng(0)
    task = make_task(recipe, examples, labels, range(1, 9))
    plan = shuffled_batches(8, 4, random), random.random(8)
    packed, padded = Feed(network, task), Feed(network, task)
    padded.pads = True
    if streamed:
        padded._resident = None

    def step(batch):
        outputs = network(batch)
        loss = network.losses(outputs, batch.labels).sum()
        return outputs, torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)

    for first, second in zip(packed.epoch(*plan), padded.epoch(*plan), strict=True):
        assert all(isinstance(stream, Padded) for stream in second.streams.values())
        torch.testing.assert_close(step(first), step(second), atol=1e-4, rtol=1e-3)


def test_scores_after_fast_training_are_not_shifted_by_stale_statistics():
    changes = {"network": "2C(8)+G+B+D", "dropout": 0.0, "learning_rate": 0.03, "batch_size": 32}
    recipe, network, examples, labels = make_network("paper-gram", changes, 32)
    fit(network, make_task(recipe, examples, labels, range(32), epochs=5))
    scored, trained = run_network(network, examples, 120), network.train()(collate(examples, network)).detach().numpy()
    np.testing.assert_allclose(scored.mean(0), trained.mean(0), atol=0.005)


@pytest.mark.skipif(GPUS > 0, reason="a GPU's sums come in no fixed order")
def test_averaging_keeps_the_mean_of_the_epochs_and_leaves_training_alone(tmp_path):
    def weights(epochs, averaging):
        changes = {"network": "C(8)+G+B+D", "learning_rate": 0.01, "averaging": averaging}
        recipe, network, examples, labels = make_network("paper-gram", changes, 8)
        fit(network, make_task(recipe, examples, labels, range(8), (), epochs, checkpoint=f"{tmp_path}/{averaging}"))
        return torch.nn.utils.parameters_to_vector(network.parameters())

    first, second, third = (weights(epochs, 0) for epochs in (1, 2, 3))
    for _ in range(2):  # the second time from the finished checkpoint
        torch.testing.assert_close(weights(3, 0.6), 0.6 * (first + second) / 2 + 0.4 * third)


def test_early_stopping_keeps_the_best_epoch():
    changes = {"network": "C(8)+P+D", "patience": 2, "learning_rate": 0.05}
    network, state = train("paper-gram", changes, 8, 100)
    assert state.epoch == state.chosen["epoch"] + 2 < 100
    _, _, examples, labels = make_network("paper-gram", changes, 9)
    loss = np.nansum((run_network(network, examples[8:], 120) - labels[8:]) ** 2) / labels.shape[1]
    assert loss == pytest.approx(min(entry["validation_loss"] for entry in state.history), rel=1e-3)


@pytest.mark.parametrize(("config", "changes"), [("paper-gram", {"network": "C(8)+G+B+D"}), ("paper-joint", {})])
def test_bf16_learns_as_fp32_does(config, changes):
    changes = changes | {"dropout": 0.0, "optimizer": "adam", "learning_rate": 1e-3}
    full, half = (
        [entry["train_loss"] for entry in train(config, changes | {"precision": name}, 8, 4)[1].history]
        for name in ("fp32", "bf16")
    )
    assert half == pytest.approx(full, rel=0.1) and half != full and half[-1] < half[0]


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(Failure, match="diverged"):
        train("paper-gram", {"network": "C(8)+G+D", "learning_rate": 1e30, "batch_size": 2}, 8)


@pytest.mark.parametrize("seed", range(30))
def test_an_epoch_holds_each_clip_once_and_no_batch_of_one(seed):
    random = np.random.default_rng(seed)
    count, size = int(random.integers(2, 60)), int(random.integers(2, 20))
    batches = shuffled_batches(count, size, random)
    assert sorted(np.concatenate(batches)) == list(range(count)) and all(
        2 <= len(batch) <= size + 1 for batch in batches
    )


def test_a_costly_checkpoint_is_saved_first_last_and_every_fifth_epoch(tmp_path, monkeypatch):
    saved, save = [], checkpoint.save_checkpoint
    monkeypatch.setattr(checkpoint, "SHARE", 1e-9)
    monkeypatch.setattr(checkpoint, "save_checkpoint", lambda *own: saved.append(own[-1].epoch) or save(*own))
    recipe, network, examples, labels = make_network("paper-gram", {"network": "C(8)+G+B+D"})
    fit(network, make_task(recipe, examples, labels, range(len(examples)), epochs=7, checkpoint=str(tmp_path / "c")))
    assert saved == [1, 5, 7]
