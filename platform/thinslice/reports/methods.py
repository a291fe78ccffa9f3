"""A paragraph of methods for a paper, with the command, versions, seeds and references."""

import importlib.metadata
import os
import platform
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from thinslice import __version__
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import RESAMPLES
from thinslice.corpus.grids import is_frame, place_of
from thinslice.models.sources import Source
from thinslice.progress import count
from thinslice.scoring.spec import ModelSpec

LIBRARIES = ("torch", "transformers", "timm", "ray", "numpy")
REFERENCES = {  # by a word in a hub model's name, or by what they are cited for
    "whisper": "Radford et al. (2023). Robust speech recognition via large-scale weak supervision. ICML.",
    "clip": "Radford et al. (2021). Learning transferable visual models from natural language supervision. ICML.",
    "dinov2": "Oquab et al. (2024). DINOv2: Learning robust visual features without supervision. TMLR.",
    "siglip": "Zhai et al. (2023). Sigmoid loss for language image pre-training. ICCV.",
    "wav2vec2": "Baevski et al. (2020). wav2vec 2.0: A framework for self-supervised learning of speech "
    "representations. NeurIPS.",
    "mobilenetv3": "Howard et al. (2019). Searching for MobileNetV3. ICCV.",
    "sentence-transformers": "Reimers and Gurevych (2019). Sentence-BERT: Sentence embeddings using Siamese "
    "BERT-networks. EMNLP.",
    "pyannote": "Plaquet and Bredin (2023). Powerset multi-class cross entropy loss for neural speaker diarization. "
    "Interspeech.",
    "bootstrap": "Field and Welsh (2007). Bootstrapping clustered data. Journal of the Royal Statistical Society B, "
    "69, 369-390.",
    "pitch": "Nieradzik (2025). SwiftF0: Fast and accurate monophonic pitch detection. arXiv:2508.18440.",
    "syllables": "de Jong and Wempe (2009). Praat script to detect syllable nuclei and measure speech rate "
    "automatically. Behavior Research Methods, 41, 385-390.",
    "sup-t": "Montiel Olea and Plagborg-Møller (2019). Simultaneous confidence bands: Theory, implementation, and an "
    "application to SVARs. Journal of Applied Econometrics, 34, 1-17.",
}


class Methods(NamedTuple):
    paragraph: str = ""
    command: str = ""
    references: tuple[str, ...] = ()


def command_line(command: str, corpus: Any, options: Mapping[str, Any]) -> str:
    """From the `options` of its function. A report is passed on, so it gives neither folders nor raters' names."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return ",".join(f"{key}={text(own)}" for key, own in value.items())
        if isinstance(value, list | tuple):
            return ",".join(map(text, value))
        if is_frame(value) or isinstance(value, os.PathLike) or str(value).startswith(("/", "~", "./", "../", "s3:")):
            return posixpath.basename(place_of(value))
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    def values_of(name: str, value: Any) -> list[Any]:
        if name == "set":
            return [{key: own} for key, own in value.items()]
        if name in ("people", "config"):
            return [posixpath.basename(place_of(value))]
        return value if name == "order" and not all(isinstance(own, str) for own in value) else [value]

    words = ["thinslice", command, posixpath.basename(place_of(corpus))]
    for name, value in options.items():
        option = f"--{name.replace('_', '-')}"
        for own in [] if value is None else values_of(name, value):
            if own is True:
                words.append(option)
            elif own is not False and text(own):
                words += [option, "RATERS" if name == "without_raters" else text(own)]
    return shlex.join(words)


def methods(spec: ModelSpec, held: HeldOut, evaluation: str, command: str, seed: int) -> Methods:
    """Describe how a report came about.

    Args:
        spec: The model's.
        held: Its results.
        evaluation: How those were held out, in a sentence or two.
        command: That made the report.
        seed: Of its training.
    """
    sentences = [*_model(spec, held, seed), *_statistics(held, evaluation)]
    paragraph = " ".join(sentences)
    cited = (work for key, work in REFERENCES.items() if _cite(key) in paragraph)
    return Methods(paragraph, command, tuple(sorted(cited, key=str.casefold)))


def _cite(key: str) -> str:
    return REFERENCES[key].partition(")")[0].replace(" (", ", ")


def _named(source: Source) -> str:
    name = posixpath.basename(source.name) if source.name.startswith("/") else source.name
    return next((f"{name} ({_cite(key)})" for key in REFERENCES if key in name.lower()), name)


def _model(spec: ModelSpec, held: HeldOut, seed: int) -> Iterator[str]:
    traits, ratings = ", ".join(trait.column for trait in held.corpus.traits), held.corpus.ratings
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES)
    yield (
        f"We predicted observers' ratings of {traits} from {' and '.join(spec.modalities)} with thinslice "
        f"{__version__} (Python {platform.python_version()}, {versions})."
    )
    if (raters := sum(map(len, ratings)) / len(ratings)) > 1:
        yield f"Each label was the mean of {raters:.3g} ratings on average."
    if "voices" in spec.sources:
        yield f"The rated person's turns were found with {_named(spec.sources['voices'])}."
    if encoders := [_named(own) for role, own in spec.sources.items() if role not in ("voices", "speech")]:
        yield f"Recordings were encoded with {', '.join(dict.fromkeys(encoders))}."
    if "speech" in spec.sources:
        yield f"Speech without a transcript was transcribed with {_named(spec.sources['speech'])}."
    learner = spec.learner.description
    if spec.learner.linear and held.probe is not None and np.allclose(held.probe, held.scores, equal_nan=True):
        learner = (
            "Ridge regression on each encoder's summary, stacked, with penalties chosen by leaving out each person"
        )
    yield f"The learner was {learner[0].lower()}{learner[1:]} (seed {seed})."


def _statistics(held: HeldOut, evaluation: str) -> Iterator[str]:
    corpus = held.corpus
    people, leak = count(len(set(corpus.people)), "person", "people"), ", some of whom it was trained on too"
    yield f"It was tested on {count(len(held.ids), 'clip')} of {people}{'' if held.clean.all() else leak}:"
    yield evaluation[0].lower() + evaluation[1:]
    yield f"We report Pearson's r with 95% intervals from {RESAMPLES:,} resamples of people ({_cite('bootstrap')})."
    if "pitch_hz" in held.cues:
        yield f"Pitch was tracked with SwiftF0 ({_cite('pitch')})."
        yield f"Syllables were counted as peaks of intensity ({_cite('syllables')})."
    if "smiling" in held.cues:
        yield f"Smiling is model-labelled, by zero-shot prompts to CLIP ({_cite('clip')})."
    if held.cues or corpus.groups or corpus.covariates:
        yield f"Intervals for cues and confounds hold simultaneously ({_cite('sup-t')})."
        yield "They describe associations, not causes."
