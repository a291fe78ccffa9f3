"""Run the benchmarks: all of them, or those named. docs/results.md has the figures."""

import argparse
import importlib
from pathlib import Path

BENCHMARKS = {
    "gram": "epochs",
    "joint": "epochs",
    "preprocess": "preprocessing",
    "encoders": "scoring",
    "predict": "scoring",
    "scale": "scale",
    "commands": "scale",
}
NEED_VIDEOS = ("preprocess", "encoders", "predict")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument(
        "--videos",
        type=lambda folder: sorted(Path(folder).glob("*.mp4")),
        help="a folder of real 720p clips of about 15 s",
    )
    parser.add_argument("--face-model", help="YuNet's ONNX file")
    parser.add_argument("--files", type=int, default=200, help="to preprocess")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.names or BENCHMARKS:
        if name in NEED_VIDEOS and not (options.videos and options.face_model):
            print(f"\n{name}: skipped, since it needs --videos and --face-model")
        else:
            getattr(importlib.import_module(BENCHMARKS[name]), name)(options)


if __name__ == "__main__":
    main()
