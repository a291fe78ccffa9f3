"""`demo`: the whole pipeline on a generated corpus."""

from collections.abc import Mapping
from typing import Any

from thinslice.demo.corpus import FOLDER, generate
from thinslice.files import Place
from thinslice.progress import say, stage
from thinslice.store.home import Home
from thinslice.workflows.training import train


def demo_corpus(home: Place | None = None) -> str:
    place = Home.at(home)
    place.prepare()
    say(
        "This corpus is generated: drawn faces, synthetic voices and planted effects. "
        "Its figures say nothing about real people."
    )
    with stage("Generating clips"):
        table = generate(place.path(FOLDER))
    say(f"Its table is {table}")
    return table


def demo(
    *, config: Place = "joint", set: Mapping[str, Any] | None = None, name: str | None = None, home: Place | None = None
) -> dict[str, Any]:
    table = demo_corpus(home)
    return train(table, config=config, set=set, name=name, home=home) | {"generated": True, "corpus": table}
