"""Epochs of each paper's network on generated features, on a GPU if there is one. Needs no Ray."""

import io
from functools import partial

import numpy as np
import plain
import torch
import torch.nn.functional as F
from PIL import Image
from timing import race, race_apart, show
from torch.utils.data import DataLoader, TensorDataset

from thinslice.config.recipe import load_recipe
from thinslice.features.extractor import Row
from thinslice.learners.learner import Shapes, Task
from thinslice.learners.neural import Neural
from thinslice.learners.training import feed
from thinslice.learners.training.batches import collate
from thinslice.learners.training.loop import fit
from thinslice.models.build import build_network
from thinslice.models.hardware import best_device, has_fast_bf16, tune_process
from thinslice.models.sources import pin
from thinslice.models.specs import InputSpec
from thinslice.store.examples import Examples

TRAITS, PLAIN = 5, "plain PyTorch, fp32"
GPU = torch.cuda.is_available()
SCALE, GRAM_EPOCHS, JOINT_EPOCHS = (8, 10, 10) if GPU else (1, 5, 2)  # a GPU gets more clips and more epochs


def labels_for(examples):
    return np.random.default_rng(1).normal(0.5, 0.1, (len(examples), TRAITS)).astype(np.float32)


def gram_examples(count=480 * SCALE):
    clips = np.random.default_rng(0).standard_normal((count, 1528, 39), np.float32).astype(np.float16)
    return [{"audio": Row(15.28, values=clip)} for clip in clips]


def joint_examples(count=32 * SCALE, lasting=(4, 20)):
    def jpeg():
        face = Image.fromarray(random.integers(0, 255, (8, 8, 3), np.uint8)).resize((128, 128))
        face.save(buffer := io.BytesIO(), "JPEG", quality=95)
        return buffer.getvalue()

    random = np.random.default_rng(0)
    return [
        {
            "audio": Row(seconds, values=random.normal(size=(int(100 * seconds), 80)).astype(np.float16)),
            "face": Row(seconds, images=[jpeg() for _ in range(int(3 * seconds))]),
            "text": Row(seconds, text=" ".join(map(str, random.integers(1, 8000, int(3 * seconds))))),
        }
        for seconds in random.uniform(*lasting, count)
    ]


def our_epochs(config, changes, examples, epochs):
    tune_process()
    recipe, labels = load_recipe(config, changes | {"epochs": epochs}), labels_for(examples)
    encoders = {"face": pin(recipe.face.encoder, "face")} if "face" in recipe.inputs else {}
    inputs = {
        name: InputSpec(modality=name, layers=own.layers, encoder=encoders.get(name))
        for name, own in recipe.inputs.items()
    }
    network = build_network(Neural.of(recipe, Shapes(inputs, ("big_five",) * TRAITS, 0)).network)
    network.prepare(collate(examples[:8], network), torch.from_numpy(labels))
    clips = np.arange(len(examples))
    task = Task(Examples.holding(examples), labels, clips, clips, clips[:0], recipe.training)
    return lambda: fit(network.to(best_device()), task).history[-1]["train_loss"]


def plain_gram(place="cpu"):
    examples, network = gram_examples(), plain.PlainGram(TRAITS).to(best_device())
    clips = torch.from_numpy(np.stack([example["audio"].values for example in examples])).float()
    labels = torch.from_numpy(labels_for(examples))
    dataset = TensorDataset(clips.to(place), (labels - labels.mean(0)).to(place))  # ours starts from the mean too
    loader = DataLoader(dataset, 16, True, pin_memory=GPU and place == "cpu")
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=1e-4)
    return lambda: [plain.epoch(network, optimizer, loader, F.mse_loss) for _ in range(GRAM_EPOCHS)][-1]


def plain_joint():
    """Its faces are decoded and its words are numbered before the clock starts."""
    examples, network = joint_examples(), plain.PlainJoint(TRAITS).to(best_device())
    clips = [
        (
            torch.from_numpy(example["audio"].values).float(),
            torch.tensor(list(map(int, example["text"].text.split()))),
            torch.from_numpy(np.stack([Image.open(io.BytesIO(face)) for face in example["face"].images])),
            torch.from_numpy(row),
        )
        for example, row in zip(examples, labels_for(examples), strict=True)
    ]
    loader = DataLoader(clips, 8, True, collate_fn=plain.pad_joint, pin_memory=GPU)
    optimizer = torch.optim.RAdam(network.parameters(), 1e-4)
    return lambda: [plain.epoch(network, optimizer, loader, F.l1_loss) for _ in range(JOINT_EPOCHS)][-1]


def ours(config, make_examples, epochs, precision):
    return our_epochs(config, {"precision": precision}, make_examples(), epochs)


def compare(config, clips, baselines, make_examples, epochs, rounds):
    precisions = ["bf16", "fp32"] if has_fast_bf16(best_device()) else ["fp32"]
    rivals = {f"thinslice, {name}": partial(ours, config, make_examples, epochs, name) for name in precisions}
    title = f"{config}: {epochs} epochs of {clips}, set-up included, on {best_device()}"
    losses = race_apart(title, baselines | rivals, rounds)
    show("training loss at the end", losses)


def gram(options):
    baselines = {PLAIN: plain_gram} | ({"the same, its data on the GPU": partial(plain_gram, "cuda")} if GPU else {})
    compare("paper-gram", f"{480 * SCALE} clips of 15 s", baselines, gram_examples, GRAM_EPOCHS, options.rounds)


def joint(options):
    compare(
        "paper-joint",
        f"{32 * SCALE} clips of 4 to 20 s",
        {PLAIN: plain_joint},
        joint_examples,
        JOINT_EPOCHS,
        options.rounds,
    )


def streamed(options):
    """The pace for clips like the second paper's, whose faces are too many to stay on a GPU."""
    feed.GPU_SHARE, clips, passes = 0, joint_examples(8 * SCALE, (59, 89)), 2
    rivals = {"thinslice": our_epochs("paper-joint", {}, clips, passes)}
    race(
        f"paper-joint: {passes} epochs of {len(clips)} clips of about 74 s, on {best_device()}", rivals, options.rounds
    )
