"""Our own forward passes give what the publishers' libraries give, and int8 stays near them."""

import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import transformers
from support import speech

from thinslice.models import hub, int8, weights
from thinslice.models.bert import FrozenBert
from thinslice.models.clip import ImageTower
from thinslice.models.hardware import has_only_int8
from thinslice.models.sources import folder, pin
from thinslice.models.whisper import Decoding, WhisperEncoder

CLIP, TINY = "timm/vit_base_patch32_clip_224.openai", "openai/whisper-tiny"
TEXTS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "sentence-transformers/all-MiniLM-L6-v2"
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def whisper_parts():
    tensors = weights.tensors(pin(TINY, "speech"))
    encoder, decoder = (weights.layers(weights.under(tensors, f"model.{part}.")) for part in ("encoder", "decoder"))
    return WhisperEncoder(encoder, 6), decoder


def test_whisper_over_30_seconds_is_that_of_transformers():
    place, wave = folder(pin(TINY, "speech")), np.resize(speech(5), 480_000).astype(np.float32)
    mel = transformers.WhisperFeatureExtractor()(wave, sampling_rate=16_000, return_tensors="pt").input_features
    tokens, (encoder, decoder) = torch.tensor([50258, 50259, 50359, 50363]), whisper_parts()
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(place)(mel, decoder_input_ids=tokens[None])
    decoding = Decoding(decoder, 6, *encoder.padded(torch.from_numpy(wave)))
    decoding.step(tokens[:3])
    torch.testing.assert_close(decoding.step(tokens[3:]), theirs.logits[0, -1], atol=2e-2, rtol=0)


@pytest.mark.parametrize("pixels", [224, 160])
def test_clips_image_tower_is_timms(pixels):
    source, pictures = pin(CLIP, "face"), torch.randn(2, 3, pixels, pixels, generator=torch.Generator().manual_seed(0))
    theirs = timm.create_model(f"local-dir:{folder(source)}", pretrained=True, img_size=pixels, act_layer="quick_gelu")
    ours = ImageTower(source)(pictures)[-1]
    torch.testing.assert_close(theirs.norm(ours), theirs.eval().forward_features(pictures), atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", TEXTS)
def test_bert_and_its_tokens_are_those_of_transformers(name):
    source, text = pin(name, "text"), "Élan, [SEP] </s> I’m  22 — 你好, नमस्ते! " * 3
    words, ours = (
        transformers.AutoTokenizer.from_pretrained(folder(source)),
        hub.TextEncoder(source, FrozenBert(source)),
    )
    marked = words(text, split_special_tokens=True, return_tensors="pt").input_ids
    assert ours.tokenize(text) == marked[0, 1:-1].tolist() and ours.tokenize("") == [words.unk_token_id]
    theirs = hub.pretrained(source)(marked, output_hidden_states=True).hidden_states
    torch.testing.assert_close(ours(marked[:, 1:-1]), [own[:, 1:-1] for own in theirs], atol=1e-4, rtol=0)


@pytest.mark.skipif(not has_only_int8(torch.device("cpu")), reason="this CPU does not use int8")
@pytest.mark.parametrize("seed", range(8))
def test_an_int8_layer_is_near_the_exact_one_and_no_row_affects_another(seed):
    torch.manual_seed(seed)
    rows, inputs, outputs = [1, 3, 9, 70][seed % 4], 32 * int(torch.randint(1, 20, ())), int(torch.randint(1, 300, ()))
    exact = torch.nn.Linear(inputs, outputs, bias=seed % 2 == 0)
    x, layer = torch.randn(rows, inputs) * torch.logspace(0, 3, rows)[:, None], int8.Int8Linear(exact)
    assert ((layer(x) - exact(x)).norm(dim=1) < 0.03 * exact(x).norm(dim=1)).all()
    torch.testing.assert_close(layer(torch.cat([x[:1], 0 * x[1:]]))[0], layer(x)[0])


def test_the_default_encoders_import_neither_transformers_nor_timm():
    program = f"""
import sys
from thinslice.features import frozen
from thinslice.models.sources import pin
frozen.transcriber(pin({TINY!r}, "speech"), True), frozen.image_encoder(pin({CLIP!r}, "face"), 224)
frozen.text_encoder(pin({TEXTS[0]!r}, "text")).tokenize("Hello")
print(sorted({{"transformers", "timm"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
