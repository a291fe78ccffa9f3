"""`demo`: the whole pipeline on a generated corpus."""

import posixpath
from collections.abc import Mapping
from typing import Any

from thinslice.config.reading import as_changes
from thinslice.demo.corpus import generate
from thinslice.files import Place
from thinslice.progress import say, stage
from thinslice.store.home import DEMO_TABLE, Home
from thinslice.workflows.training import train


def demo_corpus(home: Place | None = None) -> str:
    place = Home.at(home)
    place.prepare()
    say(
        "This corpus is generated: drawn faces, synthetic voices and planted effects. "
        "Its figures say nothing about real people."
    )
    with stage("Generating clips"):
        table = generate(posixpath.dirname(place.path(DEMO_TABLE)), people=40, clips=1, seconds=3, fps=1)
    say(f"Its table is {table}")
    return table


def demo(
    *, config: Place = "joint", set: Mapping[str, Any] | None = None, name: str | None = None, home: Place | None = None
) -> dict[str, Any]:
    """`train` on the generated corpus, with its arguments, and always on Ray."""
    table, changes = demo_corpus(home), {"executor": "ray", **as_changes(set)}
    return {**train(table, config=config, set=changes, name=name, home=home), "generated": True, "corpus": table}
