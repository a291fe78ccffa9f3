"""Run the benchmarks: all of them, or those named. docs/results.md has the figures."""

import argparse
import importlib
from pathlib import Path

BENCHMARKS = {
    "gram": "epochs",
    "joint": "epochs",
    "streamed": "epochs",
    "preprocess": "preprocessing",
    "train": "runs",
    "workers": "runs",
    "sweep": "sweeps",
    "scale": "scale",
    "length": "length",
    "commands": "commands",
    "release": "release",
    "transcripts": "transcripts",
}
NEEDS = {
    "preprocess": ("videos", "face_model"),
    **dict.fromkeys(("train", "sweep"), ("corpus",)),
    "release": ("corpus", "release"),
    "transcripts": ("transcribed",),
}


def videos_in(folder):
    if not (videos := sorted(Path(folder).glob("*.mp4"))):
        raise argparse.ArgumentTypeError(f"there is no .mp4 file in {folder}")
    return videos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--videos", type=videos_in, help="a folder of real 720p clips of about 15 s")
    parser.add_argument("--face-model", help="YuNet's ONNX file")
    parser.add_argument("--corpus", help="rated speech in clips of 10 s, such as the SSPNet folder")
    parser.add_argument("--release", type=Path, help="a checkout of 0.1.0")
    parser.add_argument("--nkululeko", help="the Python of an environment that has it")
    parser.add_argument("--recordings", nargs="*", default=[], help="further ones that `release` scores")
    parser.add_argument("--keep", help="an empty folder in which `release` leaves its homes")
    parser.add_argument("--transcribed", help="a corpus with languages and transcripts; needs faster-whisper")
    parser.add_argument("--files", type=int, default=200, help="to preprocess")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {min(unknown)}. There are {', '.join(BENCHMARKS)}.")
    for name in options.names or BENCHMARKS:
        if lacking := [option for option in NEEDS.get(name, ()) if not getattr(options, option)]:
            print(f"\n{name}: skipped, since it needs --{lacking[0].replace('_', '-')}")
        else:
            getattr(importlib.import_module(BENCHMARKS[name]), name)(options)


if __name__ == "__main__":
    main()
