"""Random features and small networks, for tests that need no recording and no Ray."""

import dataclasses
import io

import numpy as np
import torch
from PIL import Image

from thinslice.config.recipe import load_recipe
from thinslice.features.extractor import Row
from thinslice.learners.learner import Shapes, Task
from thinslice.learners.neural import Neural
from thinslice.learners.training.batches import collate
from thinslice.models.build import build_network
from thinslice.models.sources import pin
from thinslice.models.specs import InputSpec
from thinslice.store.examples import Examples

HEADS = ("big_five", "hexaco", "big_five", "hexaco", "hexaco")
SMALL = {"width": 32, "audio.layers": 2, "face.layers": 1, "text.layers": 1, "dense": 16, "precision": "fp32"}


def jpeg(random):
    buffer = io.BytesIO()
    Image.fromarray(random.integers(0, 255, (8, 8, 3), np.uint8)).resize((128, 128)).save(buffer, "JPEG")
    return buffer.getvalue()


def make_examples(count, recipe, seed=0, longest=450):
    """Of mixed lengths. After the first, a clip lacks each modality but one now and then."""
    random, examples = np.random.default_rng(seed), []
    for number in range(count):
        frames = int(random.integers(100, longest))
        rows = {
            "audio": Row(
                frames / 100,
                values=random.normal(size=(frames, 39 if recipe.architecture.model == "gram" else 80)).astype(
                    np.float16
                ),
            ),
            "face": Row(1.0, images=[jpeg(random) for _ in range(random.integers(1, 4))]),
            "text": Row(1.0, text=" ".join(map(str, random.integers(0, 50, random.integers(1, 12))))),
        }
        kept = [
            name for name in recipe.data.modalities if number == 0 or random.random() < 0.6
        ] or recipe.data.modalities[:1]
        examples.append({name: rows[name] for name in kept})
    labels = random.uniform(0.2, 0.8, (count, len(HEADS)))
    labels[1::3, [1, 3, 4]] = np.nan
    return examples, labels


def shapes_of(recipe):
    inputs = {
        name: InputSpec(
            modality=name,
            layers=own.layers,
            encoder=pin(own.encoder, name) if own.encoder and recipe.architecture.model == "joint" else None,
        )
        for name, own in recipe.inputs.items()
    }
    return Shapes(inputs, HEADS, 0)


def make_network(config, changes=None, count=6, **options):
    recipe = load_recipe(config, SMALL | (changes or {}))
    examples, labels = make_examples(count, recipe, **options)
    torch.manual_seed(0)
    network = build_network(Neural.of(recipe, shapes_of(recipe)).network)
    network.prepare(collate(examples, network), torch.from_numpy(labels))
    return recipe, network, examples, labels


def make_task(recipe, examples, labels, train, validation=(), epochs=1, **options):
    training, sides = (
        dataclasses.replace(recipe.training, epochs=epochs),
        (np.array(side, int) for side in (train, validation)),
    )
    return Task(Examples.holding(examples), labels, np.arange(len(labels)), *sides, training, **options)
