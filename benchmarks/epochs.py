"""Epochs of each paper's network on generated features, on a GPU if there is one. Needs no Ray."""

import io

import numpy as np
import plain
import torch
import torch.nn.functional as F
from PIL import Image
from timing import race
from torch.utils.data import DataLoader

from thinslice.config.recipe import load_recipe
from thinslice.features.spec import Row
from thinslice.models.blueprint import Blueprint
from thinslice.models.build import build_network
from thinslice.models.hardware import best_device, has_fast_bf16
from thinslice.models.sources import pin
from thinslice.training.batches import collate
from thinslice.training.feed import Data
from thinslice.training.loop import fit

TRAITS = 5
SCALE, EPOCHS = (8, 20) if torch.cuda.is_available() else (1, 2)  # a GPU gets more clips and more epochs


def ours(config, changes, examples, labels):
    recipe = load_recipe(config, changes)
    sources = {"face": pin(recipe.face.encoder, "face")} if recipe.model == "joint" else {}
    network = build_network(Blueprint(recipe, ("big_five",) * TRAITS, sources))
    network.prepare(collate(examples[:8], network), torch.from_numpy(labels))
    data = Data(examples, labels, np.arange(len(examples)), np.arange(0))
    return lambda: fit(network.to(best_device()), data, recipe, EPOCHS).history[-1]["train_loss"]


def compare(title, config, baseline, examples, labels, rounds):
    precisions = ["bf16", "fp32"] if has_fast_bf16(best_device()) else ["fp32"]
    rivals = {f"thinslice, {name}": ours(config, {"precision": name}, examples, labels) for name in precisions}
    rivals = {"plain PyTorch, fp32": lambda: [baseline() for _ in range(EPOCHS)][-1], **rivals}
    losses = race(f"{title}, {EPOCHS} epochs with their set-up, on {best_device()}", rivals, rounds)
    print("  training loss at the end:", ", ".join(f"{loss:.4f}" for loss in losses.values()))


def gram(options):
    random = np.random.default_rng(0)
    clips, labels = (
        random.normal(size=(480 * SCALE, 1528, 39)).astype(np.float16),
        random.normal(0.5, 0.1, (480 * SCALE, TRAITS)),
    )
    network = plain.PlainGram(TRAITS).to(best_device())
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=1e-4)
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(clips).float(), torch.from_numpy(labels).float())
    loader = DataLoader(dataset, 16, shuffle=True, pin_memory=torch.cuda.is_available())
    examples = [{"audio": Row(15.28, values=clip)} for clip in clips]
    title = f"paper-gram: {len(clips)} clips of 15 s"
    compare(
        title,
        "paper-gram",
        lambda: plain.epoch(network, optimizer, loader, F.mse_loss),
        examples,
        labels,
        options.rounds,
    )


def joint(options):
    random = np.random.default_rng(0)
    labels, examples, clips = random.normal(0.5, 0.1, (32 * SCALE, TRAITS)), [], []
    for row in labels:
        seconds = random.uniform(4, 20)
        bands, words = (
            random.normal(size=(int(100 * seconds), 80)).astype(np.float16),
            random.integers(1, 8000, int(3 * seconds)),
        )
        faces = [
            Image.fromarray(random.integers(0, 255, (8, 8, 3), np.uint8)).resize((128, 128))
            for _ in range(int(3 * seconds))
        ]
        jpegs = [face.save(buffer := io.BytesIO(), "JPEG", quality=95) or buffer.getvalue() for face in faces]
        examples.append(
            {
                "audio": Row(seconds, values=bands),
                "face": Row(seconds, images=jpegs),
                "text": Row(seconds, text=" ".join(map(str, words))),
            }
        )
        clips.append(
            (
                torch.from_numpy(bands).float(),
                torch.from_numpy(words),
                torch.from_numpy(np.stack(faces)),
                torch.from_numpy(row).float(),
            )
        )
    network = plain.PlainJoint(TRAITS).to(best_device())
    optimizer = torch.optim.RAdam(network.parameters(), 1e-4)
    loader = DataLoader(clips, 8, shuffle=True, collate_fn=plain.pad_joint, pin_memory=torch.cuda.is_available())
    title = f"paper-joint: {len(clips)} clips of 4 to 20 s"
    compare(
        title,
        "paper-joint",
        lambda: plain.epoch(network, optimizer, loader, F.l1_loss),
        examples,
        labels,
        options.rounds,
    )
