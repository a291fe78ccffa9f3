"""Whole commands from raw files, against a checkout of the first release."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pandas
from nkululeko_run import nkululeko
from timing import race, show

from thinslice.corpus.reading import read_corpus

CHECKOUT = Path(__file__).parents[1]


def command(checkout, home, *arguments):
    environment = os.environ | {"PYTHONPATH": f"{checkout}/platform", "THINSLICE_HOME": home}
    line = [sys.executable, "-m", "thinslice", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, env=environment, check=True, capture_output=True).stdout)


def relabelled(source, path):
    """The same clips, with the square of each label."""
    corpus = read_corpus(source)
    table = pandas.DataFrame(corpus.labels**2, columns=[trait.name for trait in corpus.traits])
    names = "file", "person", "language", "transcript"
    columns = {name: [getattr(clip, name) for clip in corpus.clips] for name in names}
    table.assign(**columns).to_csv(path, index=False)
    return path


def release(options):
    with nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder:
        sides = {"thinslice": (CHECKOUT, f"{folder}/new"), "the release": (options.release, f"{folder}/old")}

        def timed(title, rounds, *arguments, **others):
            rivals = {name: partial(command, *own, *arguments) for name, own in sides.items()}
            answers = race(f"release: {title}", rivals | others, rounds, warm_up=False)
            if arguments[0] == "train":
                show("mean r", {name: answers[name]["mean_r"] for name in sides})

        recipe = "--name", "timed", "--folds", 5, "--set", f"face_model={options.face_model or 'auto'}"
        others = {"Nkululeko": partial(nkululeko, options.nkululeko, options.corpus, folder)}
        timed("train", 1, "train", options.corpus, *recipe, **(others if options.nkululeko else {}))
        clip = read_corpus(options.corpus).clips[0].file
        timed("predict, one file", options.rounds, "predict", clip, "--model", "timed/1")
        for path in options.recordings:
            timed(f"predict, {path}", 1, "predict", path, "--model", "timed/1")
        timed("train again, with other labels", 1, "train", relabelled(options.corpus, f"{folder}/t.csv"), *recipe)
