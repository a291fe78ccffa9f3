"""Make ge2e.onnx from the weights in Resemblyzer 0.1.4: `python convert.py resemblyzer/pretrained.pt`. Needs onnx."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from torchaudio.functional import melscale_fbanks

SHA256 = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
FLOAT = onnx.TensorProto.FLOAT
GATES = [0, 3, 1, 2]  # torch has input, forget, cell, output; ONNX has input, output, forget, cell


def convert(checkpoint: Path, target: Path) -> None:
    if hashlib.sha256(checkpoint.read_bytes()).hexdigest() != SHA256:
        sys.exit(f"{checkpoint} is not Resemblyzer's file. It is a pickle, so no other is opened.")
    state = torch.load(checkpoint, "cpu", weights_only=False)["model_state"]

    def gates(name: str) -> torch.Tensor:
        return state[f"lstm.{name}"].unflatten(0, (4, -1))[GATES].flatten(0, 1)[None]

    weights = {"mel": melscale_fbanks(201, 0, 8000, 40, 16_000, "slaney", "slaney")}
    weights |= {"projection": state["linear.weight"].T, "bias": state["linear.bias"]}
    nodes = [make_node("MatMul", ["power", "mel"], ["x0"])]
    for n in range(3):
        weights |= {f"w{n}": gates(f"weight_ih_l{n}"), f"r{n}": gates(f"weight_hh_l{n}")}
        weights[f"b{n}"] = torch.cat([gates(f"bias_ih_l{n}"), gates(f"bias_hh_l{n}")], 1)
        nodes.append(make_node("LSTM", [f"x{n}", f"w{n}", f"r{n}", f"b{n}"], [f"y{n}", f"h{n}"], hidden_size=256))
        nodes.append(make_node("Squeeze", [f"y{n}"], [f"x{n + 1}"], axes=[1]))
    nodes[-1] = make_node("Squeeze", ["h2"], ["last"], axes=[0])
    nodes += [make_node("Gemm", ["last", "projection", "bias"], ["z"]), make_node("Relu", ["z"], ["embedding"])]
    graph = make_graph(
        [make_node("Cast", [f"{name}16"], [name], to=FLOAT) for name in weights] + nodes,
        "ge2e",
        [make_tensor_value_info("power", FLOAT, ["frames", "batch", 201])],
        [make_tensor_value_info("embedding", FLOAT, ["batch", 256])],
        [onnx.numpy_helper.from_array(own.numpy().astype(np.float16), f"{name}16") for name, own in weights.items()],
    )
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 11)], ir_version=7), target)


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(__file__).with_name("ge2e.onnx"))
