"""Each network against a plain transcription of its paper."""

import math

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from examples import HEADS, make_network
from sklearn.linear_model import Ridge as PlainRidge
from torch import nn

from thinslice.config.sweep import load_sweep
from thinslice.features.extractor import Row
from thinslice.learners import ridge_solver as fitting
from thinslice.learners.training.batches import collate
from thinslice.learners.training.inference import run_network
from thinslice.learners.training.optimizer import HUB_LR_SCALE, make_optimizer, schedule, set_schedule
from thinslice.models.image_encoder import ImageEncoder
from thinslice.models.linear import LinearModel
from thinslice.models.sources import folder, pin
from thinslice.models.transformer import Dropout

NETWORKS = [*load_sweep("gram-table").space["network"], "GRU(8)+P+D", "C(8)+M+D", "3C(8)+G+B+D", "C(8)+B+GRU(8)+M+B"]


def convolve(x, layer):  # (T, width)
    kernel = layer.kernel.weight.unflatten(1, (3, -1)).mT
    return F.conv1d(x.T, kernel, layer.kernel.bias, padding="same").T


def test_the_gram_network_and_its_loss_are_the_papers():
    recipe, network, examples, labels = make_network("paper-gram", {"network": "C(12)+G+B+2D", "dropout": 0.0})
    labels = torch.from_numpy(np.nan_to_num(labels, nan=0.5)).float()
    norm, first, second = network.over_clip
    styles = []
    for example in examples:
        h = F.relu(convolve(network.features(torch.from_numpy(example["audio"].values)), network.over_time[0]))
        styles.append((h.T @ h / len(h))[torch.ones(12, 12).tril().bool()])
    s = F.relu(F.batch_norm(torch.stack(styles), None, None, norm.weight, norm.bias, training=True))
    o = network.output(F.relu(second(F.relu(first(s))))) + labels.new_tensor(network.targets.mean.tolist())
    weights = [layer.weight for layer in (network.over_time[0].kernel, first, second, network.output)]
    loss = F.mse_loss(o, labels) + 1e-4 * sum(weight.square().sum() for weight in weights) / 2
    expected = torch.autograd.grad(loss, weights)

    outputs = network(collate(examples, network))
    torch.testing.assert_close(outputs, o, atol=1e-4, rtol=0)
    network.losses(outputs, labels).mean().backward()
    optimizer = make_optimizer(network, recipe.training)
    optimizer.step()
    for weight, gradient in zip(weights, expected, strict=True):  # Adam's first moment is a tenth of the whole gradient
        torch.testing.assert_close(10 * optimizer.state[weight]["exp_avg"], gradient, atol=2e-6, rtol=1e-3)


def stock_transformer(x, ours):
    for block in ours.blocks:
        layer = nn.TransformerEncoderLayer(32, 4, 128, 0.0, F.silu, norm_first=True)
        layer.self_attn.in_proj_weight, layer.self_attn.in_proj_bias = block.qkv.weight, block.qkv.bias
        layer.self_attn.out_proj, layer.linear1, layer.linear2 = block.mix, block.expand, block.shrink
        layer.norm1, layer.norm2 = block.attention_norm, block.inner_norm
        x = layer(x)
    return ours.norm(x)


def sinusoids(steps):
    return torch.tensor(
        [[(math.sin, math.cos)[i % 2](t / 10_000 ** ((i - i % 2) / 32)) for i in range(32)] for t in range(steps)]
    )


@pytest.mark.parametrize("longest", [200, 450], ids=["padded", "one by one"])
def test_the_joint_network_and_its_loss_are_the_papers(longest):
    _, network, examples, labels = make_network("paper-joint", longest=longest)
    network.eval()
    expected = []
    for example in examples:
        parts, streams = [], collate([example], network).streams
        for modality in (modality for modality in ("audio", "text", "face") if modality in example):
            front, x = network.encoders[modality].front, streams[modality].values
            if modality == "audio":
                x = front.standardise(x[: len(x) // 4 * 4])
                for layer in (front.first, front.second):
                    x = F.max_pool1d(F.silu(convolve(x, layer)).T, 2).T
            elif modality == "face":
                pixels = (x.permute(0, 3, 1, 2) - front.encoder.mean) / front.encoder.spread
                x = front.project(front.standardise(front.encoder.model.forward_features(pixels).mean((2, 3))))
            else:
                x = front.weight[x]
            parts.append(
                stock_transformer(x + sinusoids(len(x)), network.encoders[modality].transformer)
                + network.segments[modality]
            )
        hidden = stock_transformer(torch.cat(parts), network.fusion)
        h = (network.pooling.score(network.pooling.hidden(hidden).tanh()).softmax(0) * hidden).sum(0)
        y, z = (network.heads[head](h).sigmoid() for head in ("big_five", "hexaco"))
        expected.append(torch.stack([y[0], z[0], y[1], z[1], z[2]]))
    expected, labels = torch.stack(expected), torch.from_numpy(labels).float()
    outputs = network(collate(examples, network))
    torch.testing.assert_close(outputs, expected, atol=1e-5, rtol=0)
    errors = (expected - labels).abs().nan_to_num()
    loss = sum(errors[:, [head == own for head in HEADS]].mean(1).mean() for own in ("big_five", "hexaco"))
    torch.testing.assert_close(network.losses(outputs, labels).mean(), loss)


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        *(("paper-gram", {"network": network}) for network in NETWORKS),
        ("paper-joint", {}),
        ("paper-joint", {"modalities": "face,text"}),
    ],
)
def test_a_score_is_the_same_alone_and_in_a_padded_batch(config, changes):
    _, network, examples, _ = make_network(config, changes)
    network(collate(examples, network))  # moves batch norm's statistics
    together = run_network(network, examples, 120)
    np.testing.assert_allclose(
        np.concatenate([run_network(network, [example], 120) for example in examples]), together, atol=1e-6
    )
    assert together.std(0).min() > 0


def test_a_long_clip_is_the_mean_of_all_its_passages():
    _, network, examples, _ = make_network("paper-gram", {"network": "C(8)+P+D"})
    parts = [example["audio"].values[:100] * (number + 1) for number, example in enumerate(examples)]
    whole = run_network(network, [{"audio": Row(6.0, values=np.concatenate(parts))}], 1.0)
    np.testing.assert_allclose(
        whole[0], run_network(network, [{"audio": Row(1.0, values=part)} for part in parts], 1.0).mean(0)
    )


def test_our_radam_is_torchs():
    recipe, network, examples, labels = make_network("paper-joint", {"modalities": "text", "learning_rate": 1e-2})
    twins = [parameter.detach().clone() for parameter in network.parameters()]
    ours, theirs = make_optimizer(network, recipe.training), torch.optim.RAdam(twins, 1e-2)
    for step in range(1, 13):
        network.losses(network(collate(examples, network)), torch.from_numpy(labels)).mean().backward()
        for twin, parameter in zip(twins, network.parameters(), strict=True):
            twin.grad = parameter.grad.clone()
        theirs.param_groups[0]["eps"] = 1e-8 * (1 - 0.999**step) ** 0.5  # torch adds it before correcting the bias
        theirs.step()
        set_schedule(ours, *schedule(recipe.training, step))
        ours.step()
        ours.zero_grad()
    torch.testing.assert_close([parameter.detach() for parameter in network.parameters()], twins, atol=1e-5, rtol=1e-4)


def test_the_face_encoder_with_folded_norms_is_timms():
    source = pin("timm/mobilenetv3_small_100.lamb_in1k", "face")
    ours = ImageEncoder(source, 128, torch.float32).train()
    theirs = timm.create_model(f"local-dir:{folder(source)}", pretrained=True).eval()
    pictures = torch.randint(255, (3, 128, 128, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    cells = theirs.forward_features((pictures.permute(0, 3, 1, 2) - ours.mean) / ours.spread).flatten(2)
    states, expected = ours(pictures)[0], torch.stack([cells.amax(2), cells.mean(2), cells.std(2)], 1)
    torch.testing.assert_close(states, expected, atol=1e-3, rtol=1e-3)
    (states[:, 1].mean() + expected[:, 1].mean()).backward()
    torch.testing.assert_close(ours.model.conv_stem.scale.grad, theirs.bn1.weight.grad, atol=1e-4, rtol=1e-2)


def test_weights_from_the_hub_and_no_others_learn_slowly():
    recipe, network, _, _ = make_network("paper-joint")
    groups = make_optimizer(network, recipe.training).param_groups
    slow = {parameter for group in groups if group["lr_scale"] == HUB_LR_SCALE for parameter in group["params"]}
    assert slow == set(network.encoders["face"].front.encoder.parameters()) != set()


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(1000, 256))
    assert (dropped == 0).float().mean(0).sub(0.1).abs().max() < 0.04 and dropped.mean() == pytest.approx(1, abs=0.005)


def ridge_on(summaries, labels, people):
    ridge = LinearModel({name: rows.shape[1] for name, rows in summaries.items()}, labels.shape[1])
    return ridge, fitting.fit_ridges(
        [ridge], summaries.get, lambda name: np.empty(0), [labels], people, np.ones(len(people))
    )[0].numpy()


@pytest.mark.parametrize("width", [10, 200], ids=["few features", "many"])
def test_ridge_leaves_out_each_person_as_refitting_would(width, monkeypatch):
    monkeypatch.setattr(fitting, "PENALTIES", torch.tensor([0.5]))
    random = np.random.default_rng(0)
    x, people = random.normal(size=(60, width)).astype(np.float16).astype(np.float32), random.integers(25, size=60)
    y = 0.5 + 0.1 * x[:, :10].sum(1, keepdims=True) / 3
    ridge, left_out = ridge_on({"audio": x}, y, people)
    z = (x - x.mean(0)) / x.std(0) / width**0.5
    expected = np.empty(60)
    for person in set(people):
        expected[people == person] = (
            PlainRidge(0.5).fit(z[people != person], y[people != person, 0]).predict(z[people == person])
        )
    # The two differ only by the factor that undoes the shrinking.
    assert np.corrcoef(left_out[:, 0], expected)[0, 1] > 0.9999
    assert (
        np.corrcoef(ridge([{"audio": row} for row in x])[:, 0], PlainRidge(0.5).fit(z, y[:, 0]).predict(z))[0, 1]
        > 0.9999
    )


def test_a_useless_modality_does_not_hurt_even_if_it_tells_people_apart():
    random = np.random.default_rng(0)
    people = np.repeat(np.arange(200), 3)
    useful, useless = (
        random.normal(size=(200, width))[people] + 0.1 * random.normal(size=(600, width)) for width in (20, 500)
    )
    labels = 0.5 + 0.02 * useful @ random.normal(size=(20, 3)) + random.normal(0, 0.05, (200, 3))[people]
    both, r = {"audio": useful.astype(np.float32), "face": useless.astype(np.float32)}, []
    for names in (["audio"], ["audio", "face"]):
        ridge, _ = ridge_on({name: both[name][:300] for name in names}, labels[:300], people[:300])
        scores = ridge([{name: both[name][n] for name in names} for n in range(300, 600)])
        r.append(np.mean([np.corrcoef(scores[:, trait], labels[300:, trait])[0, 1] for trait in range(3)]))
    assert r[0] > 0.7 and r[1] > r[0] - 0.01


def test_a_trait_with_few_labels_borrows_from_one_with_many():
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 100)).astype(np.float32)
    truth = 0.5 + 0.01 * x @ random.normal(size=(100, 1)) + random.normal(0, 0.03, (600, 2))
    labels, r = np.where(np.arange(400)[:, None] < [400, 30], truth[:400], np.nan), []
    for traits in ([1], [0, 1]):
        ridge, _ = ridge_on({"audio": x[:400]}, labels[:, traits], np.arange(400))
        r.append(np.corrcoef(ridge([{"audio": row} for row in x[400:]])[:, -1], truth[400:, 1])[0, 1])
    assert r[0] < 0.6 < 0.85 < r[1]
