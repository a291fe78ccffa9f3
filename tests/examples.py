"""Random features and small networks, for tests that need no recording and no Ray."""

import io

import numpy as np
import torch
from PIL import Image

from thinslice.config.recipe import load_recipe
from thinslice.features.spec import Row
from thinslice.models.blueprint import Blueprint
from thinslice.models.build import build_network
from thinslice.models.sources import pin
from thinslice.training.batches import collate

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
                values=random.normal(size=(frames, 39 if recipe.model == "gram" else 80)).astype(np.float16),
            ),
            "face": Row(1.0, images=[jpeg(random) for _ in range(random.integers(1, 4))]),
            "text": Row(1.0, text=" ".join(map(str, random.integers(0, 50, random.integers(1, 12))))),
        }
        kept = [name for name in recipe.modalities if number == 0 or random.random() < 0.6] or recipe.modalities[:1]
        examples.append({name: rows[name] for name in kept})
    labels = random.uniform(0.2, 0.8, (count, len(HEADS)))
    labels[1::3, [1, 3, 4]] = np.nan
    return examples, labels


def make_network(config, changes=None, count=6, **options):
    recipe = load_recipe(config, SMALL | (changes or {}))
    sources = {
        name: pin(recipe.encoder(name).encoder, name) for name in recipe.modalities if recipe.encoder(name).encoder
    }
    examples, labels = make_examples(count, recipe, **options)
    torch.manual_seed(0)
    network = build_network(Blueprint(recipe, HEADS, sources))
    network.prepare(collate(examples, network), torch.from_numpy(labels))
    return recipe, network, examples, labels
