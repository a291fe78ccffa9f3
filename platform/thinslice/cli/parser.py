"""The commands and their options. Each option is defined once, so it means the same everywhere."""

import argparse
from typing import Any, NoReturn

from thinslice import __version__
from thinslice.errors import InputError


def _scale(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not LOW,HIGH, such as 1,5") from None
    return low, high


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _change(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"'{text}' is not key=value, such as epochs=30")
    return key.strip(), value


ARGUMENTS: dict[str, dict[str, Any]] = {
    "corpus": {"metavar": "CORPUS", "help": "a table, or a First Impressions or SSPNet folder"},
    "answers": {"metavar": "ANSWERS", "nargs": "+", "help": "tables of answers, or a folder of them"},
    "paths": {"metavar": "PATH", "nargs": "+", "help": "recordings, folders, or tables with a `file` column"},
    "person": {"metavar": "PERSON", "help": "as the `person` column has it"},
    "name": {"metavar": "NAME", "nargs": "?", "help": "list this model only"},
    "--config": {
        "metavar": "NAME|FILE",
        "help": "the recipe: joint (default), accurate, paper-joint, paper-gram or a YAML file",
    },
    "--set": {
        "metavar": "KEY=VALUE",
        "action": "append",
        "type": _change,
        "help": "change one value, as in epochs=30; may be repeated",
    },
    "--sweep": {"metavar": "NAME|FILE", "help": "a sweep, as `tune --config` takes it"},
    "--folds": {"metavar": "K", "type": int, "help": "cross-validate first; 0 for one held-out split"},
    "--name": {"help": "of the registered model (default: the corpus's)"},
    "--model": {"metavar": "M", "required": True, "help": "NAME (its champion), NAME@alias, NAME/3 or an MLflow URI"},
    "--traits": {"metavar": "A,B", "type": _names, "help": "label columns beyond Big Five, hexaco_* and interview"},
    "--scale": {"metavar": "LOW,HIGH", "type": _scale, "help": "the labels' scale, if it is not 0,1"},
    "--questionnaire": {
        "metavar": "NAME",
        "required": True,
        "action": "extend",
        "type": _names,
        "help": "bfi10, bfi44, ipip50, hexaco60 or a YAML key; two with a comma",
    },
    "--reversed": {
        "choices": ["raw", "recoded"],
        "help": "whether reverse-keyed items are as answered, or reversed already",
    },
    "--modality": {"choices": ["audio", "face", "text"], "help": "whose encoder to pretrain (default: audio)"},
    "--out": {"metavar": "FILE", "help": "save the table as .csv, .tsv, .xlsx or .parquet"},
    "--human-correlations": {"action": "store_true", "help": "make the traits correlate as the raters' do"},
    "--speaks-at": {"metavar": "TIME", "help": "a time at which the person to score speaks: 75 or 1:15"},
    "--each-person": {"action": "store_true", "help": "give a row for each person in a recording"},
    "--device": {"choices": ["auto", "cpu", "gpu"], "help": "where to compute (default: a GPU, if torch can use it)"},
    "--champion": {"metavar": "NAME/3", "help": "move the champion alias to this version"},
    "--delete": {"metavar": "NAME/3", "help": "delete this version, and every copy of its weights"},
    "--undo": {"action": "store_true", "help": "take a forgotten person back"},
    "--ui": {
        "metavar": "PORT",
        "nargs": "?",
        "const": 5000,
        "type": int,
        "help": "serve MLflow's page on this machine (default port: 5000)",
    },
    "--yes": {"action": "store_true", "help": "delete without asking"},
    "--home": {
        "metavar": "DIR|s3://...",
        "help": "for features, runs and models (default: THINSLICE_HOME, or your data folder)",
    },
    "--json": {"action": "store_true", "help": "print one JSON object, and nothing else, on standard output"},
}
CONFIGS = {
    "tune": "the sweep: joint (default), gram, joint-table, gram-table or a YAML file",
    "pretrain": "the recipe whose encoder is pretrained (default: paper-joint)",
}
COMMANDS = {
    "demo": ("generate a small corpus and run the whole pipeline on it", "--config --set --name"),
    "check": ("show what a corpus holds and what is wrong with it", "corpus --config --set --traits --scale"),
    "score": ("turn raters' questionnaire answers into labels", "answers --questionnaire --reversed --out"),
    "preprocess": ("write the feature shards that are missing", "corpus --config --set --traits --scale"),
    "pretrain": ("pretrain an encoder of the joint model", "corpus --modality --config --set --name"),
    "train": ("preprocess, train, evaluate and register", "corpus --config --set --folds --name --traits --scale"),
    "tune": ("run a sweep and register the winner", "corpus --config --set --name --traits --scale"),
    "evaluate": ("test a registered model on a corpus", "corpus --model --traits --scale --device"),
    "predict": ("score recordings", "paths --model --out --speaks-at --each-person --human-correlations --device"),
    "models": ("list or delete versions, move the champion, or open MLflow's page", "name --champion --delete --ui"),
    "fetch": ("fetch pretrained models, for machines without internet", "--config --sweep --model --set"),
    "forget": ("delete what is stored about one person", "person --yes --undo"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}\nSee `{self.prog} --help`.")


def parse(arguments: list[str], *, needs_corpus: bool = True) -> dict[str, Any]:
    """The command's name under `command`, and the options that were given."""
    parser = _Parser(prog="thinslice", description="Learn apparent personality from recordings.")
    parser.add_argument("--version", action="version", version=f"thinslice {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command, (purpose, names) in COMMANDS.items():
        own = commands.add_parser(
            command, help=purpose, description=purpose, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        for name in (*names.split(), "--home", "--json"):
            changes: dict[str, Any] = {"help": CONFIGS[command]} if name == "--config" and command in CONFIGS else {}
            if name == "--model" and command == "fetch":
                changes["required"] = False
            if name == "corpus" and not needs_corpus:
                changes["nargs"] = "?"
            own.add_argument(name, **ARGUMENTS[name] | changes)
    return vars(parser.parse_args(_joined(arguments or ["--help"])))


def _joined(arguments: list[str]) -> list[str]:
    """`--scale -4,4` as `--scale=-4,4`, or the value would be taken for an option."""
    if "--scale" in arguments[:-1]:
        at = arguments.index("--scale")
        return [*arguments[:at], f"--scale={arguments[at + 1]}", *arguments[at + 2 :]]
    return arguments
