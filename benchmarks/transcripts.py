"""Transcripts through `preprocess`, against faster-whisper in int8 with the same model. Both are told the language."""

import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas
from conditions import read_sound
from runs import apart, command
from timing import race, show

from thinslice.config.recipe import Features
from thinslice.corpus.reading import read_corpus

MODEL = Features().speech_model
WORDS_ONLY = "--config", "paper-joint", "--set", "modalities=text", "--set", "find_person=false"


def word_errors(found, truth):
    """The Levenshtein distance between their words, and the number of true ones."""
    found, truth = (re.findall(r"[\w']+", text.lower()) for text in (found, truth))
    costs = list(range(len(truth) + 1))
    for row, word in enumerate(found, 1):
        above, costs = costs, [row]
        for column, true in enumerate(truth):
            costs.append(min(above[column] + (word != true), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1], len(truth)


def ours(table, folder):
    done = command("preprocess", table, *WORDS_ONLY, "--home", tempfile.mkdtemp(dir=folder))
    texts = pandas.read_parquet(done["features"]["transcript"]).set_index("key")["text"].fillna("")
    return pandas.read_csv(done["list"]).set_index("file")["text_key"].map(texts).fillna("")


def theirs(clips, converted):
    """At its quickest: greedy, without timestamps or retries, and a file for each core."""
    from faster_whisper import WhisperModel

    cores = len(os.sched_getaffinity(0))
    model = WhisperModel(converted, compute_type="int8", cpu_threads=1, num_workers=cores)

    def words(clip):
        wave = read_sound(clip.file).astype("float32")  # its own reader fails with PyAV 19
        parts, _ = model.transcribe(wave, clip.language, beam_size=1, temperature=0, without_timestamps=True)
        return clip.file, " ".join(part.text for part in parts)

    with ThreadPoolExecutor(cores) as pool:
        return dict(pool.map(words, clips))


def transcripts(options):
    from ctranslate2.converters import TransformersConverter

    clips = read_corpus(options.transcribed).clips
    with tempfile.TemporaryDirectory() as folder:
        converted = TransformersConverter(MODEL, copy_files=["tokenizer.json"]).convert(f"{folder}/model", None, "int8")
        rows = [{"file": clip.file, "language": clip.language} for clip in clips]
        pandas.DataFrame(rows).to_csv(table := f"{folder}/clips.csv", index=False)
        rivals = {"thinslice": partial(ours, table, folder), "faster-whisper": partial(apart, theirs, clips, converted)}
        found = race(f"transcripts: {len(clips)} files, start-up included", rivals, options.rounds, warm_up=False)
    errors = {name: [word_errors(own[clip.file], clip.transcript) for clip in clips] for name, own in found.items()}
    show("word error rate", {name: sum(a for a, _ in own) / sum(b for _, b in own) for name, own in errors.items()})
