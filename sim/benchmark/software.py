"""The same network in software on this machine, and the commands that users wait for."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from sim.benchmark.timing import run_module
from weights import graph as floats
from weights import model
from weights.geometry import Size
from weights.images import read_image, resize, write_image
from weights.load import SAMPLE
from weights.network import Network


def frame_rates(graph: floats.Graph, network: Network) -> dict[str, float]:
    """Frames/s at 256x256 by the clock on the wall, on as many cores as each cares to use."""
    frame = resize(read_image(SAMPLE), Size(256, 256))
    session = onnxruntime.InferenceSession(to_onnx(graph))
    feed = {graph.nodes[0].name: graph.input_planes(frame)[None].astype(np.float32)}
    *_, (_, expected) = graph.evaluate(frame)
    np.testing.assert_allclose(session.run(None, feed)[0][0], expected, atol=1e-3)

    def rate(run: Callable[[], object]) -> float:
        times = []
        for _ in range(40):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return round(1 / float(np.median(times)), 1)

    return {
        "onnxruntime": rate(lambda: session.run(None, feed)),
        "integer_model": rate(lambda: list(model.run(network, [frame]))),
    }


def to_onnx(graph: floats.Graph) -> bytes:
    """Enough of ONNX for the thesis's network. `frame_rates` checks what it computes."""
    nodes, constants = [], []
    for node in graph.nodes[1:]:
        inputs = list(node.inputs)
        attributes: dict[str, Any] = {}
        if isinstance(node, floats.Conv):
            rows, columns = node.rows, node.columns
            if rows.upsample > 1:
                kind, weights = "ConvTranspose", node.weights[::-1, ::-1].transpose(2, 3, 0, 1)
                ends = [axis.kernel - axis.upsample for axis in (rows, columns)]
                attributes = {"strides": [rows.upsample, columns.upsample], "pads": [0, 0, *ends]}
            else:
                kind, weights = "Conv", node.weights.transpose(3, 2, 0, 1)
                pads = [rows.before, columns.before, rows.after, columns.after]
                attributes = {"pads": pads, "group": node.groups}
            for suffix, values in ("weights", weights), ("bias", node.bias):
                inputs.append(f"{node.name}.{suffix}")
                constants.append(numpy_helper.from_array(values.astype(np.float32), inputs[-1]))
        elif isinstance(node, floats.MaxPool):
            tile = [node.rows.kernel, node.columns.kernel]
            kind, attributes = "MaxPool", {"kernel_shape": tile, "strides": tile}
        else:
            kind = "Sum" if isinstance(node, floats.Add) else "Sigmoid"
        relu = isinstance(node, floats.Sum) and node.relu
        nodes.append(helper.make_node(kind, inputs, [node.name + ".sum" * relu], **attributes))
        if relu:
            nodes.append(helper.make_node("Relu", [f"{node.name}.sum"], [node.name]))

    i, o = (
        helper.make_tensor_value_info(node.name, TensorProto.FLOAT, [1, node.channels, 256, 256])
        for node in (graph.nodes[0], graph.nodes[-1])
    )
    described = helper.make_graph(nodes, "flarenet", [i], [o], constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(described, opset_imports=opsets, ir_version=8).SerializeToString()


def command_costs(folder: Path, announce: Callable[[str], None]) -> dict[str, dict[str, float]]:
    """Each command with the default model, on a small input and a large one."""
    for size in Size(32, 32), Size(256, 256), Size(4000, 3000):
        write_image(folder / f"{size}.jpg", resize(read_image(SAMPLE), size))
    commands = [
        "rtl.build --board zcu --size 256x256 --fps 60",
        "rtl.build --board zcu",
        "sim 256x256.jpg",
        "sim 256x256.jpg --engine model",
        "sim 4000x3000.jpg",
        "sim 32x32.jpg --engine amaranth --model flarenet-simple",
        "sim --layer conv1 --model flarenet-simple",
        "weights.quantize flarenet-simple --precision w10a10",
    ]
    costs = {}
    for command in commands:
        announce(command)
        module, *words = command.split()
        arguments = [folder / word if word.endswith(".jpg") else word for word in words]
        out = folder / ("out.flarenet" if module == "weights.quantize" else "out")
        if command == "sim 256x256.jpg":
            run_module(module, *arguments, "--out", out)  # the points time the first run's parts
        costs[command] = run_module(module, *arguments, "--out", out)
    return costs
