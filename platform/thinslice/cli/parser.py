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


LIST = {"action": "extend", "type": _names}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "corpus": {"metavar": "CORPUS", "help": "a table, or a First Impressions or SSPNet folder"},
    "answers": {"metavar": "ANSWERS", "nargs": "+", "help": "tables of answers, or a folder of them"},
    "paths": {"metavar": "PATH", "nargs": "+", "help": "recordings, folders, or tables with a `file` column"},
    "file": {"metavar": "FILE", "help": "a recording, or a table of one clip"},
    "models": {"metavar": "M", "nargs": "+", "help": "two or more models; each is compared with the first"},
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
    "--modality": {"choices": ["audio", "face", "text"], "help": "whose encoder to pretrain (default: audio)"},
    "--out": {"metavar": "FILE", "help": "save the table as .csv, .tsv, .xlsx or .parquet"},
    "--human-correlations": {"action": "store_true", "help": "make the traits correlate as the raters' do"},
    "--speaks-at": {"metavar": "TIME", "help": "a time at which the person to score speaks: 75 or 1:15"},
    "--each-person": {"action": "store_true", "help": "give a row for each person in a recording"},
    "--window": {"metavar": "SECONDS", "type": float, "help": "give the scores of each stretch of this length"},
    "--slices": {"metavar": "1,2,5,10", "help": "also test on so many seconds of each clip"},
    "--corpus": {"metavar": "CORPUS", "help": "to compare them on (default: the clips that their training held out)"},
    "--embeddings": {"action": "store_true", "help": "add the encoders' summaries, which are thousands of columns"},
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
TABLE: dict[str, dict[str, Any]] = {
    "--columns": {
        "metavar": "ROLE=TITLE,...",
        "action": "append",
        "help": "which column is which, as in file=Clip,rater=Judge,person=Speaker,start=Onset",
    },
    "--traits": {"metavar": "A,B", "help": "label columns beyond Big Five, hexaco_* and interview", **LIST},
    "--scale": {"metavar": "LOW,HIGH", "type": _scale, "help": "of the labels or answers (default: 0,1, or the key's)"},
    "--missing": {"metavar": "CODE,...", "help": "what stands for no answer, such as -99", **LIST},
    "--order": {
        "metavar": "LOWEST,...,HIGHEST",
        "action": "append",
        "type": _names,
        "help": "the words of a scale, as in low,medium,high; may be repeated",
    },
    "--questionnaire": {
        "metavar": "NAME",
        "help": "bfi10, bfi44, bfi2, tipi, miniipip, ipip50, hexaco60 or a YAML key; two with a comma",
        **LIST,
    },
    "--items": {"metavar": "A,B|FIRST-LAST", "help": "the items' columns, in the key's order", **LIST},
    "--reversed": {
        "choices": ["raw", "recoded"],
        "help": "whether reverse-keyed items are as answered, or reversed already",
    },
    "--time-unit": {"choices": ["s", "ms"], "help": "of times that are plain numbers (default: s)"},
    "--outcomes": {"metavar": "FIRST,TIE,SECOND", "help": "the codes for who wins a comparison of two clips", **LIST},
    "--people": {"metavar": "TABLE", "help": "a row for each person, with their groups, age and self-reports"},
    "--without-raters": {"metavar": "A,B", "help": "raters to leave out", **LIST},
    "--keep-offsets": {"action": "store_true", "help": "do not correct labels for harsh or mild raters"},
}
CHANGES: dict[tuple[str, str], dict[str, Any]] = {  # to an option, in one command
    ("tune", "--config"): {"help": "the sweep: joint (default), gram, joint-table, gram-table or a YAML file"},
    ("pretrain", "--config"): {"help": "the recipe whose encoder is pretrained (default: paper-joint)"},
    ("fetch", "--model"): {"required": False},
    ("explain", "--out"): {"help": "save the page as .html (default: in the home)"},
    ("export", "--out"): {"required": True},
}
COMMANDS = {
    "demo": ("generate a small corpus and run the whole pipeline on it", "--config --set --name"),
    "check": ("show what a corpus holds and what is wrong with it", "corpus --config --set TABLE"),
    "score": ("turn questionnaire answers or comparisons into labels", "answers --out TABLE"),
    "preprocess": ("write the feature shards that are missing", "corpus --config --set TABLE"),
    "pretrain": ("pretrain an encoder of the joint model", "corpus --modality --config --set --name TABLE"),
    "train": ("preprocess, train, evaluate and register", "corpus --config --set --folds --name TABLE"),
    "tune": ("run a sweep and register the winner", "corpus --config --set --name TABLE"),
    "evaluate": ("test a registered model on a corpus", "corpus --model --slices --device TABLE"),
    "compare": ("give paired differences between models", "models --corpus TABLE"),
    "explain": ("write a page on one recording", "file --model --out --speaks-at --window --device TABLE"),
    "export": ("write each clip's labels and cues", "corpus --out --embeddings --config --set TABLE"),
    "predict": (
        "score recordings",
        "paths --model --out --speaks-at --each-person --window --human-correlations --device TABLE",
    ),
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
        table = own.add_argument_group("how to read a table", argument_default=argparse.SUPPRESS)
        for name, argument in TABLE.items() if "TABLE" in names else ():
            table.add_argument(name, **argument)
        for name in (*names.removesuffix("TABLE").split(), "--home", "--json"):
            optional: dict[str, Any] = {"nargs": "?"} if name == "corpus" and not needs_corpus else {}
            own.add_argument(name, **ARGUMENTS[name] | CHANGES.get((command, name), {}) | optional)
    options = vars(parser.parse_args(_joined(arguments or ["--help"])))
    return options | ({"columns": ",".join(options["columns"])} if "columns" in options else {})


def _joined(arguments: list[str]) -> list[str]:
    """`--scale -4,4` as `--scale=-4,4`, or the value would be taken for an option."""
    joined: list[str] = []
    for argument in arguments:
        is_value = joined and joined[-1] in ("--scale", "--missing", "--order", "--outcomes") and argument[:2] != "--"
        joined.append(f"{joined.pop()}={argument}" if is_value else argument)
    return joined
