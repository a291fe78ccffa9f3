"""Each family of encoders that the manual lists, frozen and fine-tuned, on tiny random weights."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from examples import make_task, shapes_of
from support import CASCADE, features, speech, stills, write_media

from thinslice.config.recipe import load_recipe
from thinslice.features.catalog import resolve
from thinslice.learners.neural import Neural
from thinslice.models.sources import FAMILIES, folder, pin
from thinslice.models.weights import tensors

BLOCKS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
WAV2VEC = BLOCKS | {"conv_dim": (8,) * 7, "num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
WHISPER = {
    "d_model": 32,
    "encoder_layers": 2,
    "decoder_layers": 1,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
}


def tiny(modality, family, place):
    torch.manual_seed(0)
    if family == "timm":
        return timm.models.save_for_hf(timm.create_model("test_resnet"), place, safe_serialization=True)
    if family == "open_clip":
        source, deep = pin("timm/vit_base_patch32_clip_224.openai", "face"), re.compile(r"resblocks\.([2-9]|1\d)")
        shutil.copytree(folder(source), place, ignore=shutil.ignore_patterns("*.safetensors"), dirs_exist_ok=True)
        kept = {name: own for name, own in tensors(source).items() if "visual" in name and not deep.search(name)}
        return safetensors.torch.save_file(kept, place / "open_clip_model.safetensors")
    sizes = {"vision_config": BLOCKS, "text_config": BLOCKS} if family == "siglip" else BLOCKS
    sizes = WHISPER if family == "whisper" else WAV2VEC if modality == "audio" else sizes
    words = {"vocab_size": 30_522} if modality == "text" else {}
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes, **words)).save_pretrained(
        place
    )
    (place / "preprocessor_config.json").write_text("{}")
    for path in (
        Path(folder(pin("sentence-transformers/all-MiniLM-L6-v2", "text"))).glob("tokenizer*.json") if words else ()
    ):
        shutil.copy(path, place)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_media(tmp_path_factory.mktemp("encoders") / "a.mp4", stills(1.5), [speech(1.5)])


@pytest.mark.parametrize(
    ("modality", "family"), [(name, family) for name in ("audio", "face", "text") for family in FAMILIES[name]]
)
def test_a_family_gives_states_and_can_be_fine_tuned(modality, family, recording, tmp_path):
    tiny(modality, family, tmp_path)
    changes = CASCADE | {"modalities": modality, f"{modality}.encoder": str(tmp_path), "width": 16, "precision": "fp32"}

    def row_of(recipe):
        extractor = resolve(recipe, [modality])[modality]
        return features(recording, [extractor], transcript="I like poetry and opera.")[extractor.kind]

    row = row_of(load_recipe("joint", changes))
    assert np.isfinite(row.values).all() and np.isfinite(row.summary).all() and row.summary.std() > 0

    recipe = load_recipe("joint", changes | {f"{modality}.frozen": False, "ridge": False})
    task = make_task(recipe, [{modality: row_of(recipe)}] * 2, np.full((2, 5), 0.9), range(2), epochs=2)
    learner = Neural.of(recipe, shapes_of(recipe))
    (before,), (after,) = learner.start(task).pretrained(), learner.fit(task)[0]["network"].pretrained()
    assert any(not old.equal(new) for old, new in zip(before.parameters(), after.parameters(), strict=True))
