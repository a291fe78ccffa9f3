"""The default recipe's encoders, and `predict`, against transformers' stock pipelines with the same models."""

import difflib
import pickle
import tempfile
import warnings
from functools import cache

import cv2
import numpy as np
import torch
import transformers
from PIL import Image
from preprocessing import plain_faces, plain_sound
from timing import race

import thinslice
from thinslice.config.recipe import load_recipe
from thinslice.corpus.clips import Clip
from thinslice.demo.corpus import generate
from thinslice.features.catalog import resolve
from thinslice.features.decoding import Order
from thinslice.features.extract import decode_all, encode, with_required
from thinslice.features.extractor import detector_of
from thinslice.media.recording import evenly

RECIPE = load_recipe("joint")


@cache
def stock():
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    return (
        transformers.pipeline(
            "automatic-speech-recognition", RECIPE.features.speech_model, generate_kwargs={"num_beams": 1}
        ),
        transformers.pipeline("image-feature-extraction", RECIPE.face.encoder),
        transformers.pipeline("feature-extraction", RECIPE.text.encoder),
    )


@torch.inference_mode()
def stock_features(wave, pictures):
    """The transcript, and the pooled states. It sees the same 15 moments as thinslice, but only the upper body."""
    speech, vision, language = stock()
    text = speech(wave)["text"].strip()
    mel = speech.feature_extractor(wave, sampling_rate=16_000, return_tensors="pt").input_features
    layers = torch.cat(speech.model.model.encoder(mel.to(speech.device), output_hidden_states=True).hidden_states)[
        :, : len(wave) // 320
    ]
    seen = torch.cat(vision(evenly(pictures, 15), batch_size=8, return_tensors=True))[:, 0].mean(0)
    return text, torch.cat(
        [
            layers.mean(1).flatten().cpu(),
            layers.std(1).flatten().cpu(),
            seen,
            language(text, return_tensors=True)[0].mean(0),
        ]
    )


def plain_inputs(path, face_model):
    bodies = [
        picture[max(0, y - h // 2) : y + 2 * h, max(0, x - w) : x + 2 * w]
        for picture, (x, y, w, h) in plain_faces(path, face_model)
    ]
    return plain_sound(path).numpy(), [Image.fromarray(cv2.cvtColor(body, cv2.COLOR_BGR2RGB)) for body in bodies]


def encoders(options):
    extractors = resolve(
        RECIPE.changed({"face_model": options.face_model, "find_person": False}), RECIPE.data.modalities
    )
    orders = [
        Order(Clip(str(path)), with_required(extractors.values()), {}, detector_of(extractors.values()))
        for path in options.videos
    ]
    inputs = [plain_inputs(str(path), options.face_model) for path in options.videos]
    decoded = list(map(pickle.dumps, decode_all(orders)))
    rivals = {
        "stock pipelines": lambda: [stock_features(*own)[0] for own in inputs],
        "thinslice": lambda: [
            encode(order, pickle.loads(own))[extractors["text"].requires].text
            for order, own in zip(orders, decoded, strict=True)
        ],
    }
    theirs, ours = (
        " ".join(texts).split()
        for texts in race(f"transcripts and frozen encoders: {len(orders)} videos", rivals, options.rounds).values()
    )
    print(f"  words in common: {difflib.SequenceMatcher(None, theirs, ours, autojunk=False).ratio():.0%}")


def predict(options):
    path = str(options.videos[-1])
    with tempfile.TemporaryDirectory() as home:
        changes = {"face_model": options.face_model, "epochs": 0}
        model = thinslice.load(
            thinslice.train(generate(f"{home}/corpus", 12, 1, 2), set=changes, folds=0, home=home)["bundle"]
        )

        def script():
            features = stock_features(*plain_inputs(path, options.face_model))[1].numpy()
            return features @ np.ones((len(features), 11))

        race(
            "predict: one 15 s video, model loaded",
            {"plain script": script, "thinslice": lambda: model.predict(path)},
            options.rounds,
        )
