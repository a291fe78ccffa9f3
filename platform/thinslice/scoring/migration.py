"""An earlier format's model.json as today's. Its weights have the same names."""

from typing import Any

from thinslice.store.migration import EARLIER_DEFAULTS


def from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    extractors = {name: EARLIER_DEFAULTS.get(own["kind"], {}) | own for name, own in old["spec"]["extractors"].items()}
    return old | {"spec": old["spec"] | {"extractors": extractors}}


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """To format 2. It held the whole recipe."""
    blueprint, sources = old["blueprint"], old["sources"]
    extractors = {}
    for name, kind in old["inputs"].items():
        extractors[name] = {"kind": kind} | ({"encoder": sources[name]} if kind.endswith("_states") else {})
        if name == "face":
            extractors[name]["detector"] = {"name": old["detector"]}
        if name == "text":
            extractors[name]["speech"] = sources["speech"]
    return {key: old[key] for key in ("run", "data", "calibrations", "metrics", "history")} | {
        "thinslice": "0.1.0",
        "spec": {"extractors": extractors, "learner": _learner(old), "traits": old["traits"], "sources": sources},
        "recipe": blueprint["recipe"],
    }


def _learner(old: dict[str, Any]) -> dict[str, Any]:
    blueprint, recipe, heads = old["blueprint"], old["blueprint"]["recipe"], old["blueprint"]["heads"]
    inputs = {
        name: {
            "modality": name,
            "width": blueprint["widths"].get(name, 0),
            "summary": blueprint["summaries"].get(name, 0),
            "layers": recipe[name]["layers"],
            "encoder": blueprint["sources"].get(name),
        }
        for name in old["inputs"]
    }
    block = {"width": recipe["width"], "heads": recipe["attention_heads"], "dropout": recipe["dropout"]}
    network = {
        "kind": "joint",
        "inputs": inputs,
        "block": block,
        "fusion_layers": recipe["fusion_layers"],
        "heads": heads,
    }
    if blueprint["pretraining"]:
        network = {"kind": "pretraining", "input": inputs.popitem()[1], "block": block, "classes": len(heads)}
    elif recipe["model"] == "gram":
        network = {"kind": "gram", "notation": recipe["network"], "outputs": len(heads)}
        network |= {key: recipe[key] for key in ("dense", "dropout", "standardise")}
    neural = {"kind": "neural", "network": network, "passage_seconds": recipe["passage_seconds"]}
    ridge = {"kind": "ridge", "summaries": blueprint["summaries"], "traits": len(heads)}
    return {"kind": "residual", "ridge": ridge, "neural": neural} if recipe["ridge"] else neural
