"""Nkululeko's regression on one trait and one split, with Whisper's features and SVR."""

import configparser
import subprocess
from pathlib import Path

import pandas

from thinslice.corpus.reading import read_corpus


def nkululeko(python, source, folder):
    """`python` is that of an environment that has it."""
    corpus, table, settings = read_corpus(source), f"{folder}/nkululeko.csv", configparser.ConfigParser()
    rows = [{"file": clip.file, "speaker": clip.person} for clip in corpus.clips]
    pandas.DataFrame(rows).assign(trait=corpus.labels[:, 0]).to_csv(table, index=False)
    data = {"databases": "['d']", "d": table, "d.type": "csv", "d.absolute_path": True, "target": "trait"}
    settings.read_dict(
        {
            "EXP": {"root": folder, "name": "nkululeko", "type": "regression", "save": False},
            "DATA": data | {"d.split_strategy": "speaker_split"},
            "FEATS": {"type": "['whisper']", "scale": "standard"},
            "MODEL": {"type": "svr"},
        }
    )
    with Path(folder, "nkululeko.ini").open("w") as file:
        settings.write(file)
    subprocess.run([python, "-m", "nkululeko.nkululeko", "--config", file.name], check=True, capture_output=True)
