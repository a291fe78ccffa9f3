"""A network's outputs for whole clips. Validation, the report and `predict` all score through here."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from thinslice.features.extractor import Example
from thinslice.learners.training.batches import collate, passages, raw_seconds
from thinslice.models.hardware import any_length_attention
from thinslice.models.network import Network

BATCH_SECONDS = 160
BATCH_CLIPS = 128


@torch.no_grad()
@any_length_attention()
def run_network(
    network: Network,
    examples: Iterable[Example],
    passage_seconds: float,
    labels: np.ndarray | None = None,
    baseline: Callable[[list[Example]], torch.Tensor] | None = None,
) -> np.ndarray:
    """One row for each example: the mean over its passages. Pretraining needs `labels`; a residual, its `baseline`."""
    network.eval()
    device = next(network.parameters()).device
    owners, outputs = [], []
    for group in _groups(examples, passage_seconds):
        clips, parts = [clip for clip, _ in group], [part for _, part in group]
        owners += clips
        batch = collate(parts, network, None if labels is None else labels[clips]).to(device)
        with torch.autocast(device.type, enabled=False):
            batch.baseline = baseline(parts) if baseline else None
        outputs.append(network(batch))
    if not outputs:
        return np.empty((0, 0))
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    return np.add.reduceat(torch.cat(outputs).double().cpu().numpy(), starts) / np.bincount(owners)[:, None]


def _groups(examples: Iterable[Example], passage_seconds: float) -> Iterator[list[tuple[int, Example]]]:
    group: list[tuple[int, Example]] = []
    seconds = 0.0
    for clip, example in enumerate(examples):
        for part in passages(example, passage_seconds):
            group.append((clip, part))
            seconds += raw_seconds(part)
            if seconds >= BATCH_SECONDS or len(group) >= BATCH_CLIPS:
                yield group
                group, seconds = [], 0.0
    if group:
        yield group
