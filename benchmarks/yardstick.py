"""The yardstick: whole-clip means and spreads of a stock encoder's layers, with scikit-learn's ridge regression.

It shares no code with thinslice. It takes the clips, labels and people from the predictions.csv of a run with five
folds, draws the same folds, and prints both r with a paired interval over people.
"""

import argparse
import hashlib
from pathlib import Path

import av
import numpy as np
import pandas
import torch
import torch.nn.functional as F
import transformers
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

FOLDS, RATE = 5, 16_000


def moments(layers):  # each (positions, width)
    return torch.cat([part for layer in layers for part in (layer.float().mean(0), layer.float().std(0))]).numpy()


def sound_features(dtype):
    """Whisper's stock encoder refuses input that is not padded to 30 s, so its layers are called in turn."""
    mel = transformers.WhisperFeatureExtractor.from_pretrained("openai/whisper-base")
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-base", dtype=dtype).encoder

    def features(path):
        with av.open(path) as file:
            resampler = av.AudioResampler("flt", "mono", RATE)
            frames = [new for frame in (*file.decode(audio=0), None) for new in resampler.resample(frame)]
        wave = np.concatenate([frame.to_ndarray()[0] for frame in frames])[: 30 * RATE]
        spectrum = mel(wave, sampling_rate=RATE, padding="longest", return_tensors="pt").input_features.to(dtype)
        layers = [F.gelu(encoder.conv2(F.gelu(encoder.conv1(spectrum)))).mT]
        hidden = layers[0] + encoder.embed_positions.weight[: layers[0].shape[1]]
        layers += [hidden := layer(hidden, None) for layer in encoder.layers]  # fmt: skip
        return moments(layer[0] for layer in layers)

    return features


def picture_features(dtype):
    """DINOv2's last layer, over the patches of up to 15 whole frames at 168 pixels."""
    encoder = transformers.AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype)

    def features(path):
        with av.open(path) as file:
            frames = [frame.to_ndarray(width=168, height=168, format="rgb24") for frame in file.decode(video=0)]
        pixels = (np.stack(frames[:: 1 + len(frames) // 15]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        states = encoder(torch.from_numpy(pixels).permute(0, 3, 1, 2).to(dtype)).last_hidden_state
        return np.concatenate([states[:, 0].float().mean(0), moments([states[:, 1:].flatten(0, 1)])])

    return features


def out_of_fold(x, y, people):
    """The penalty is chosen within each fold's training people, on inner folds that share no person."""
    draws = [int.from_bytes(hashlib.sha256(f"test {name.casefold()}".encode()).digest()[:6]) / 2**48 for name in people]
    folds, scores = np.floor(np.array(draws) * FOLDS), np.empty_like(y)
    for fold in np.unique(folds):
        train, scaler = folds != fold, StandardScaler().fit(x[folds != fold])
        inner = list(GroupKFold(FOLDS).split(x[train], groups=people[train]))
        ridge = RidgeCV(x.shape[1] * 2.0 ** np.arange(-3, 4), cv=inner).fit(scaler.transform(x[train]), y[train])
        scores[~train] = ridge.predict(scaler.transform(x[~train])).reshape(-1, y.shape[1])
    return scores


def mean_r(scores, y):
    return np.mean([np.corrcoef(own, rated)[0, 1] for own, rated in zip(scores.T, y.T, strict=True)])


def paired(ours, theirs, y, people):
    members, random = list(pandas.Series(people).groupby(people).indices.values()), np.random.default_rng(0)
    resamples = (
        np.concatenate([members[n] for n in random.integers(len(members), size=len(members))]) for _ in range(2000)
    )
    low, high = np.quantile(
        [mean_r(ours[own], y[own]) - mean_r(theirs[own], y[own]) for own in resamples], [0.025, 0.975]
    )
    first, second = mean_r(ours, y), mean_r(theirs, y)
    return f"thinslice {first:.3f}, the yardstick {second:.3f}: {first - second:+.3f} ({low:+.3f} to {high:+.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", help="a report's predictions.csv")
    parser.add_argument("--folder", type=Path, required=True, help="where the table's file names start")
    parser.add_argument("--read", nargs="+", choices=["sound", "pictures"], default=["sound"])
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    parser.add_argument("--cache", type=Path, help="a folder that keeps each clip's features")
    options = parser.parse_args()
    table = pandas.read_csv(options.predictions, dtype={"person": str})
    traits = [column.removesuffix("_rated") for column in table if column.endswith("_rated")]
    readers = {"sound": sound_features, "pictures": picture_features}
    readers = [readers[name](getattr(torch, options.dtype)) for name in options.read]

    @torch.inference_mode()
    def features(name):
        kept = options.cache and options.cache / f"{Path(name).name}.npy"
        if kept and kept.exists():
            return np.load(kept)
        values = np.concatenate([read(str(options.folder / name)) for read in readers])
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            np.save(kept, values)
        return values

    x, y = np.stack([features(name) for name in table["file"]]), table[[f"{trait}_rated" for trait in traits]].values
    people = table["person"].to_numpy(str)
    print(paired(table[traits].values, out_of_fold(x, y, people), y, people))


if __name__ == "__main__":
    main()
