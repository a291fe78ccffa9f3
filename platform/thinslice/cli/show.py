"""Each command's result, for a person to read."""

import os
import shlex
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from thinslice.errors import InputError
from thinslice.progress import count, for_terminal, say, some

Result = dict[str, Any]
BAR = 30
NOT_GIVEN = "not given"
MOST_PROFILES = 20


def _line(text: str = "") -> None:
    print(for_terminal(text))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.2g}" if 0 < abs(value) < 0.005 else f"{value:.3f}"
    return "" if value is None else for_terminal(", ".join(value) if isinstance(value, list) else str(value))


def _table(rows: list[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = Table(*(Column(Text(for_terminal(column))) for column in columns), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(_cell(row.get(column))) for column in columns))
    Console(width=10_000, highlight=False).print(table)  # a wrapped row is better than a figure cut short


def _home(options: Result) -> str:
    return f" --home {shlex.quote(options['home'])}" if "home" in options else ""


def check(result: Result, options: Result) -> None:
    facts = [
        count(result["clips"], "clip"),
        "people unknown" if result["people"] is None else count(result["people"], "person", "people"),
    ]
    facts += [count(result[name], name[:-1]) for name in ("raters", "transcripts") if result[name]]
    _line("\n".join([*result["reading"], ", ".join(facts)]))
    _table([{"trait": trait, **figures} for trait, figures in result["traits"].items()])
    for column, groups in result["groups"].items():
        _line(f"Groups by {column}: {some([f'{group or NOT_GIVEN} ({size:,})' for group, size in groups.items()], 10)}")
    if result["covariates"]:
        _line(f"Numbers about the people: {', '.join(result['covariates'])}")
    if result["splits"]:
        *folds, final = result["splits"].values()
        recipe = options.get("config", "the default recipe")
        sides = ", ".join(f"{size:,} {side}" for side, size in final.items() if size)
        _line(f"Split for {recipe}: {f'{len(folds)} folds, then ' if folds else ''}{sides}")
    for kind in ("warning", "error"):
        for message in result[f"{kind}s"]:
            _line(f"{kind.capitalize()}: {message}")
    _line("The errors must be mended first." if result["errors"] else "The corpus can be trained on.")


def score(result: Result, options: Result) -> None:
    facts = ", ".join(count(result[name], name[:-1]) for name in ("rows", "clips", "raters"))
    _line("\n".join([*result["reading"], facts]))
    _table(
        [
            {"trait": trait} | {name.replace("_", " "): value for name, value in figures.items()}
            for trait, figures in result["traits"].items()
        ]
    )
    if any(figures.get("against_scale") for figures in result["traits"].values()):
        _line("An item that runs against its scale may be keyed the wrong way round, or have been reversed already.")
    for note in result["notes"]:
        _line(note)
    if not result["clips"]:
        _line("There is no `file` column, so these scores belong to no recording and cannot be trained on.")
        _line("If a column names the recordings, add --columns file=TITLE. Self-reports serve as a table for --people.")
    _line(f"Labels, from 0 to 1: {result['out']}" if result["out"] else "Nothing was saved: add --out labels.csv.")


def preprocess(result: Result, options: Result) -> None:
    having = ", ".join(f"{number:,} with {modality}" for modality, number in result["modalities"].items())
    _line(
        f"{count(result['clips'], 'usable clip')} ({having}); {result['computed']:,} needed work, "
        f"{len(result['rejects']):,} rejected."
    )
    for key, title in (
        ("several_voices", "Several people speak in"),
        ("second_face", "A second face recurs in"),
        ("damaged", "Damaged or cut short, and used as far as they go"),
    ):
        if result[key]:
            _line(f"{title}: {some(result[key])}")
    _line(f"Every clip: {result['list']}")
    if result["contact_sheet"]:
        _line(f"Who was taken: {result['contact_sheet']}")


def evaluate(result: Result, options: Result) -> None:
    _table(
        [
            {
                "trait": trait,
                "r": f"{row['r']:.3f}",
                "95% interval": f"{row['r low']:.2f} to {row['r high']:.2f}".replace("nan to nan", ""),
                "1-MAE": row["1-MAE"],
            }
            for trait, row in result["metrics"].items()
        ]
    )
    if result["slices"]:
        _table([row | {"seconds": f"{row['seconds']:g}"} for row in result["slices"]])
    _line("\n".join(result["verdict"]))
    _line(f"\nReport: {result['report']}")


def compare(result: Result, options: Result) -> None:
    _table(result["differences"])
    _line("\n".join(result["verdict"]))


def explain(result: Result, options: Result) -> None:
    _table(
        [
            {"trait": trait, "score": own["score"], "training mean": own["training_mean"]}
            | {modality: f"{part:+.3f}" for modality, part in own["modalities"].items()}
            for trait, own in result["traits"].items()
        ]
    )
    _line(f"Note: {result['note']}\n" * bool(result["note"]) + f"Page: {result['page']}")


def export(result: Result, options: Result) -> None:
    _line(f"Cues: {', '.join(result['cues']) or 'none could be measured'}")
    problems = f" The `problem` column says why {result['rejected']:,} have none." if result["rejected"] else ""
    _line(f"{count(result['clips'], 'clip')} and {count(result['columns'], 'column')} in {result['out']}.{problems}")


def train(result: Result, options: Result) -> None:
    evaluate(result, options)
    _line(f"Registered {result['model']}. {result['champion_reason']}")
    example = (
        shlex.quote(result["corpus"].replace("demo.csv", "clips/generated-000-0.mp4"))
        if "generated" in result
        else "FILE"
    )
    _line(f"Score a recording: thinslice predict {example} --model {result['model']}{_home(options)}")


def tune(result: Result, options: Result) -> None:
    _table(result["trials"])
    if result["systems"]:
        _table(result["systems"])
    train(result, options)


def pretrain(result: Result, options: Result) -> None:
    _line(
        f"The held-out loss went from {result['held_out_loss_before']:.3f} to {result['held_out_loss']:.3f}. "
        f"Registered {result['model']}."
    )
    if result["held_out_loss"] >= result["held_out_loss_before"]:
        _line("It has learnt nothing. Give it more recordings or epochs.")
    changes = {f"{result['modality']}.start_from": result["model"], **result["needs"]}
    settings = " ".join(f"--set {shlex.quote(f'{key}={value}')}" for key, value in changes.items())
    _line(f"Start from it: thinslice train CORPUS --config paper-joint {settings}{_home(options)}")


def predict(result: Result, options: Result) -> None:
    rows = result["predictions"]
    if sys.stdout.isatty() and "window" in options and not result["out"]:
        _table([{key: row[key] for key in row if not key.endswith(("_low", "_high", "note"))} for row in rows])
    elif sys.stdout.isatty() and len(rows) <= MOST_PROFILES and "window" not in options:
        for row in rows:
            _profile(row, result["traits"])
    elif not result["out"]:
        from pandas import DataFrame

        from thinslice.corpus.export import table_bytes

        text = table_bytes(DataFrame(rows)).decode("utf-8-sig").replace("\r\n", "\n")
        sys.stdout.write(for_terminal(text) if sys.stdout.isatty() else text)
    unscored = sum(bool(row["problem"]) for row in rows)
    saved = " The `problem` column says why the rest were not." if unscored else ""
    saved += f" Saved in {result['out']}." if result["out"] else ""
    total = count(len(rows), "window" if "window" in options else "clip")
    say(
        f"{len(rows) - unscored:,} of {total} scored by {result['model']}.{saved} These are "
        "impressions, not anyone's personality."
    )


def _profile(row: Result, traits: list[Result]) -> None:
    who = f", the person who speaks at {row['speaks_at']:g} s" if row.get("speaks_at", -1) >= 0 else ""
    _line(
        f"\n{row['file']}{who}" + (f" ({row['seconds_scored']:g} s scored)" if row.get("seconds_scored", 0) > 0 else "")
    )
    for trait in () if row["problem"] else traits:
        column, span = trait["column"], trait["high"] - trait["low"]
        value, low, high = (row[column + suffix] for suffix in ("", "_low", "_high"))
        filled, reach = (round(BAR * (end - trait["low"]) / span) for end in (value, high if high == high else value))
        sure = round(BAR * (low - trait["low"]) / span) if low == low else filled
        bar = "█" * sure + "▓" * (filled - sure) + "░" * (reach - filled) + "·" * (BAR - reach)
        interval = f"  ({low:.2f} to {high:.2f})" if low == low else ""
        _line(f"  {column:<{max(len(trait['column']) for trait in traits)}} {bar} {value:.2f}{interval}")
    if row["problem"] or row["note"]:
        _line(f"  Not scored: {row['problem']}" if row["problem"] else f"  Note: {row['note']}")


def models(result: Result, options: Result) -> None:
    rows = [
        {name.replace("_", " "): value for name, value in row.items() if name != "run_id"}
        | {"created": f"{datetime.fromtimestamp(row['created']):%Y-%m-%d %H:%M}"}
        for row in result["versions"]
    ]
    _table(rows)
    _line("Each r is from its own held-out clips, so two may not compare." if rows else "No model is registered yet.")
    if not any(map(os.environ.get, ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"))):
        _line(f"For MLflow's own tools: export MLFLOW_TRACKING_URI={shlex.quote(result['registry'])}")


def fetch(result: Result, options: Result) -> None:
    _table([{"model": name, "folder": folder} for name, folder in result["models"].items()])
    _line("A machine that sees these folders needs no internet." if result["models"] else "No model is needed.")


def confirm_forgetting(found: Result, sure: bool) -> bool:
    features = [f"{count(number, 'row')} of {folder}" for folder, number in found["feature_rows"].items()]
    rest = [
        count(found["table_rows"], "row") + " of predictions and lists",
        count(found["working_folders"], "working folder") + " of runs",
        count(found["contact_sheets"], "contact sheet or page of `explain`", "contact sheets and pages of `explain`"),
    ]
    say(
        "\n  ".join(
            [f"{found['person']} has {count(found['clips'], 'clip')}{':' if found['files'] else '.'}", *found["files"]]
        )
    )
    if found["kept_files"]:
        say(
            "\n  ".join(["These were filed under them once, and are kept as someone else's now:", *found["kept_files"]])
        )
    say("\n  ".join(["This deletes:", *features, *rest]))
    if sure:
        return True
    say("Source recordings are not touched. Delete? [y/N]")
    answer = sys.stdin.readline()
    if not answer:
        raise InputError("Nothing was deleted, since nobody answered. Add --yes to delete without asking.")
    return answer.strip().lower() in ("y", "yes")


def forget(result: Result, options: Result) -> None:
    if result.get("taken_back"):
        _line(f"{result['person']} is taken back. The next run makes their features again.")
        return
    done = f"{result['person']} is forgotten, and will be left out of later runs. --undo takes them back."
    _line(done if result["deleted"] else "Nothing was deleted.")
    if result["models"]:
        _line(
            f"These models were trained on them: {', '.join(result['models'])}. Retrain, then delete each with "
            f"`thinslice models --delete NAME/N{_home(options)}`."
        )


SHOWS: dict[str, Callable[[Result, Result], None]] = {"demo": train} | {
    show.__name__: show
    for show in (
        check,
        score,
        preprocess,
        pretrain,
        train,
        tune,
        evaluate,
        compare,
        explain,
        export,
        predict,
        models,
        fetch,
        forget,
    )
}
