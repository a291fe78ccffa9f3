"""How time and memory grow, on generated features and tables."""

import resource
import tempfile
import time

import numpy as np
from timing import processes

from thinslice.config.recipe import load_recipe
from thinslice.features.extractor import Row
from thinslice.learners.learner import Shapes, Task
from thinslice.learners.residual import Residual
from thinslice.models.specs import InputSpec
from thinslice.store.examples import Examples
from thinslice.store.shards import read_index, write_shard

SHAPES = {"audio": (1.0, 512, 5632), "face": (1.0, 768, 6912), "text": (0.4, 384, 1536)}  # steps a second, and widths
MEMORY = 0.5e9


def fit_default(clips, seconds, modalities):
    """The ridge path and one epoch of `joint`, streamed. Returns bytes a clip, seconds, and the peak memory."""
    random, written = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        for modality in modalities:
            rate, width, summary = SHAPES[modality]
            values = random.normal(size=(round(rate * seconds), width)).astype(np.float16)
            for keys in np.array_split(np.arange(clips).astype(str), clips // 32):
                rows = {
                    key: Row(seconds, values=values, summary=random.standard_normal(summary, np.float32))
                    for key in keys
                }
                written += write_shard(f"{folder}/{modality}", rows, dict.fromkeys(rows, ""))
        started = time.perf_counter()
        indexes = {modality: read_index(f"{folder}/{modality}") for modality in modalities}
        locations = [
            {name: (key, index[key]) for name, index in indexes.items()}
            for key in random.permutation(clips).astype(str)
        ]
        inputs = {name: InputSpec(modality=name, width=SHAPES[name][1], summary=SHAPES[name][2]) for name in modalities}
        recipe, sides = load_recipe("joint", {"epochs": 1}), np.split(np.arange(clips), [clips * 9 // 10])
        task = Task(
            Examples(locations, MEMORY), random.random((clips, 5)), np.arange(clips) // 10, *sides, recipe.training
        )
        Residual.of(recipe, Shapes(inputs, ("big_five",) * 5, seconds)).fit(task)
        return written / clips, time.perf_counter() - started, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def scale(options):
    print(f"\nscale: the ridge path and one epoch of `joint`, with {MEMORY / 1e9:g} GB of features in memory")
    for clips, seconds, modalities in ((10_100, 74, list(SHAPES)), (25_000, 15, ["audio"]), (100_000, 15, ["audio"])):
        with processes() as pool:
            size, taken, peak = pool.submit(fit_default, clips, seconds, modalities).result()
        print(
            f"  {clips:>7,} clips of {seconds} s, {'+'.join(modalities)}: {size / 1e3:.0f} kB a clip, {taken:.0f} s, "
            f"{peak / 1e9:.1f} GB",
            flush=True,
        )
