"""How far an integer network is from its float graph."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf, log10
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from weights import graph as floats
from weights.graph import WHITE, Floats, Graph
from weights.images import Frame
from weights.model import evaluate
from weights.network import Conv, Network, Tensor, flow
from weights.planes import Planes


def decibels(signal: float, noise: float) -> float:
    """A ratio of two powers."""
    return inf if not noise else 10 * log10(signal / noise) if signal else -inf


def psnr(pixels: ArrayLike, wanted: ArrayLike) -> float:
    """Peak signal-to-noise ratio in dB of values in 0..255."""
    return decibels(WHITE**2, float(np.mean(np.subtract(pixels, wanted, dtype=float) ** 2)))


def agreement(classes: ArrayLike, wanted: ArrayLike) -> float:
    """The share of pixels that have the wanted class."""
    return float(np.mean(np.equal(classes, np.rint(wanted))))


class LayerError(NamedTuple):
    name: str
    snr: float  # dB of this node's output, with all the error that has reached it
    alone: float  # PSNR in dB of the picture if this node made the only error
    saturated: float  # the share of its values that are beyond its range


def real(planes: Planes, tensor: Tensor) -> Floats:
    """What a node's integers stand for."""
    return planes * tensor.scale[:, None, None]


def real_step(node: Conv) -> Floats:
    """What one unit of a convolution's total stands for."""
    return node.tensor.scale * 0.5**node.shift


def restated(graph: Graph, network: Network) -> Graph:
    """The same function, with each separable convolution's inside centred as `network` has it."""
    nodes = dict(graph.by_name)
    for node in filter(graph.is_inner, graph.nodes):
        quantised, (reader,) = network.by_name[node.name], graph.readers[node.name]
        assert isinstance(node, floats.Conv)
        assert isinstance(reader, floats.Conv)
        assert isinstance(quantised, Conv)
        moved = quantised.bias * real_step(quantised) - node.bias
        nodes[node.name] = replace(node, bias=node.bias + moved)
        nodes[reader.name] = replace(reader, bias=reader.bias - moved @ reader.weights[0, 0])
    return replace(graph, nodes=tuple(nodes.values()))


def float_picture(graph: Graph, frame: Frame, errors: Mapping[str, Floats] | None = None) -> Floats:
    """The float graph's RGB result in unrounded pixels, with `errors` added at some nodes."""

    def step(node: floats.Node, planes: list[Floats]) -> Floats:
        return (
            node(*planes) + errors[node.name] if errors and node.name in errors else node(*planes)
        )

    *_, (_, result) = flow(graph.nodes, graph.input_planes(frame), step)
    return graph.picture(result)


def layer_errors(graph: Graph, network: Network, frames: Iterable[Frame]) -> list[LayerError]:
    """The error of each node that can make one, on frames of a size that the graph takes."""
    graph = restated(graph, network)
    exact_kinds = floats.Input | floats.MaxPool | floats.Concat
    nodes = [node for node in graph.nodes if not isinstance(node, exact_kinds)]
    sums = []
    for frame in frames:
        exact = dict(graph.evaluate(frame))
        got = {name: real(x, network.by_name[name].tensor) for name, x in evaluate(network, frame)}
        picture = graph.picture(exact[graph.nodes[-1].name])
        rows = []
        for node in nodes:
            tensor, wanted = network.by_name[node.name].tensor, exact[node.name]
            own = got[node.name] - node(*(got[name] for name in node.inputs))
            alone = float_picture(graph, frame, {node.name: own}) - picture
            steps = np.rint(wanted / tensor.scale[:, None, None])
            beyond = (steps < tensor.low) | (steps > tensor.high)
            rows.append([np.mean(x**2) for x in (wanted, got[node.name] - wanted, alone, beyond)])
        sums.append(rows)
    return [
        LayerError(node.name, decibels(signal, noise), decibels(WHITE**2, alone), beyond)
        for node, (signal, noise, alone, beyond) in zip(nodes, np.mean(sums, axis=0), strict=True)
    ]
