"""What pretraining, joint heads and a sweep do to accuracy. Each difference has a paired interval over people."""

import argparse
from pathlib import Path

import numpy as np
import pandas
from PIL import Image

import thinslice
from thinslice.analysis.metrics import estimate
from thinslice.corpus.reading import read_corpus
from thinslice.corpus.splits import plan_splits
from thinslice.demo.corpus import generate
from thinslice.demo.media import Looks, portrait
from thinslice.store.home import Home

SMALL = {"width": 128, "fusion_layers": 1, "audio.layers": 2, "face.layers": 1, "text.layers": 2}
QUICK = {"batch_size": 16, "optimizer": "adam", "learning_rate": 3e-4}


def held_out(result):
    return pandas.read_csv(Path(result["report"]).with_name("predictions.csv"), index_col="clip")


def paired(before, after, labels, people):
    first, second = (estimate(scores, labels, people)["r"] for scores in (before, after))
    difference = "{:+.3f} ({:+.3f} to {:+.3f})".format(*(second - first).at(-1))
    return f"r {first.value[-1]:.3f} to {second.value[-1]:.3f}, {difference}"


def compare(title, first, second):
    """Two lists of results of `train` or `tune`, on the held-out clips and traits that both have."""
    tables = [pandas.concat(map(held_out, results)) for results in (first, second)]
    clips = tables[0].index.intersection(tables[1].index)
    traits = [trait for trait in first[0]["metrics"] if trait in second[0]["metrics"] and trait != "mean"]
    labels, people = (
        tables[0].loc[clips, [f"{trait}_rated" for trait in traits]].to_numpy(),
        tables[0].loc[clips, "person"].to_numpy(),
    )
    print(f"{title}: {paired(*(table.loc[clips, traits].to_numpy() for table in tables), labels, people)}", flush=True)


def pretraining(modality, unlabelled, corpus, epochs, options):
    changes = SMALL | QUICK | {"face_model": options.face_model}
    encoder = thinslice.pretrain(unlabelled, modality=modality, set=changes | {"epochs": epochs[0]})
    print(f"{modality}: held-out loss {encoder['held_out_loss_before']:.2f} to {encoder['held_out_loss']:.2f}")
    changes |= {"modalities": modality, "epochs": epochs[1], "learning_rate": 1e-4}
    starts = ({}, {f"{modality}.start_from": encoder["model"]})
    compare(
        f"{modality}, pretrained",
        *([thinslice.train(corpus, config="paper-joint", set=changes | start, name="study")] for start in starts),
    )


def generated_stills(folder):
    random, rows = np.random.default_rng(0), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(300):
        looks = Looks(
            skin=tuple(np.array(Looks.skin) * random.uniform(0.7, 1.05)), smile=number % 3 / 2, tie=random.random()
        )
        Image.fromarray(portrait(looks)).save(folder / f"{number}.png")
        rows.append({"file": f"{number}.png", "class": ["frown", "neutral", "smile"][number % 3]})
    pandas.DataFrame(rows).to_csv(folder / "stills.csv", index=False)
    return folder / "stills.csv"


def heads(folder):
    table = pandas.read_csv(generate(str(folder), people=100, clips=1, seconds=2.5))
    table.loc[25:, [column for column in table if column.startswith("hexaco")]] = np.nan
    table.to_csv(folder / "scarce.csv", index=False)
    changes = ({"face_model": "cascade", "heads": own} for own in ("hexaco", "big_five,hexaco"))
    compare(
        "HEXACO alone, then joint",
        *([thinslice.train(folder / "scarce.csv", set=own, name="study")] for own in changes),
    )


def sweep(sspnet, folder):
    """A sweep tests once, on a fifth of the people. So it is run five times, with another fifth held out each time."""
    corpus, tables = read_corpus(sspnet), []
    rows = pandas.DataFrame(corpus.labels, columns=[trait.name for trait in corpus.traits])
    rows["file"], rows["person"] = zip(*((clip.file, clip.person) for clip in corpus.clips), strict=True)
    folder.mkdir(parents=True, exist_ok=True)
    for fold in plan_splits(corpus, 5)[:-1]:
        tables.append(folder / f"{fold.name}.csv")
        rows.assign(split=np.where(rows.index.isin(fold.test), "test", "train")).to_csv(tables[-1], index=False)
    swept = [thinslice.tune(table, config="gram", name="study") for table in tables]
    published = [thinslice.train(table, config="paper-gram", name="study") for table in tables]
    for table, first, second in zip(tables, published, swept, strict=True):
        compare(f"{table.stem}: paper-gram, then {second['winner']}", [first], [second])
    compare("all folds", published, swept)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["audio", "text", "face", "heads", "sweep"])
    parser.add_argument("--sspnet")
    parser.add_argument("--portraits", help="First Impressions as a table of short videos with transcripts")
    parser.add_argument("--face-model", default="auto")
    options, folder = parser.parse_args(), Path(Home.at().path("studies"))
    studies = {
        "audio": lambda: pretraining("audio", options.sspnet, options.sspnet, (12, 10), options),
        "text": lambda: pretraining("text", options.portraits, options.portraits, (4, 3), options),
        "face": lambda: pretraining("face", generated_stills(folder / "stills"), options.portraits, (3, 1), options),
        "heads": lambda: heads(folder / "heads"),
        "sweep": lambda: sweep(options.sspnet, folder / "sweep"),
    }
    for name in options.names:
        studies[name]()


if __name__ == "__main__":
    main()
