"""The arithmetic of the thesis's HLS design, `ap_fixed<18, 8>`.

The input, every weight, every bias and every single product are floored to a multiple of 1/1024.
"""

from dataclasses import replace

import numpy as np

from weights import graph as floats
from weights.errors import UserError
from weights.graph import WHITE, Floats, Graph
from weights.names import plain_name
from weights.network import Network, Node, Tensor
from weights.nodes import conv_node, weightless_node
from weights.precision import THESIS

FRACTION_BITS = 10
ONE = 1 << FRACTION_BITS
LOW, HIGH = -(1 << 17), (1 << 17) - 1


def thesis_network(graph: Graph) -> Network:
    if max(np.abs([graph.metadata.input_range, graph.metadata.output_range]).flat) * ONE > HIGH:
        raise UserError(f"--precision {THESIS} holds values only within ±128; use auto or wNaM")
    source, *rest = _with_converters(graph)
    tensors = {source.name: _pixels(source, graph.input_step)}
    nodes: list[Node] = [weightless_node(source, tensors)]
    for node in rest:
        last = node is rest[-1]
        tensors[node.name] = _pixels(node, graph.output_step) if last else _tensor(node, tensors)
        if isinstance(node, floats.Conv):
            weights, bias = _floored(node.weights, node), _floored(node.bias, node)
            shift = np.zeros(node.channels, np.int64)
            nodes.append(conv_node(node, tensors[node.name], weights, bias, shift, FRACTION_BITS))
        else:
            nodes.append(weightless_node(node, tensors))
    metadata = replace(graph.metadata, precision=THESIS)
    return Network(nodes=tuple(nodes), outputs=(nodes[-1].name,), metadata=metadata)


def _with_converters(graph: Graph) -> list[floats.Node]:
    """The nodes, with tables from pixels to fixed point and, unless one ends them, back."""

    def converter(node: floats.Node, suffix: str) -> floats.Function:
        return floats.Function(
            name=plain_name(f"{node.name}_{suffix}", graph.by_name),
            inputs=(node.name,),
            channels=node.channels,
            function=lambda x: np.floor(x * ONE) / ONE,
            domain=HIGH / ONE,
        )

    nodes = floats.inserted(graph.nodes, converter(graph.nodes[0], "fixed"))
    if not isinstance(nodes[-1], floats.Function):
        nodes.append(converter(nodes[-1], "pixels"))
    return nodes


def _pixels(node: floats.Node, step: float) -> Tensor:
    return Tensor(low=0, high=WHITE, scale=np.full(node.channels, step))


def _tensor(node: floats.Node, tensors: dict[str, Tensor]) -> Tensor:
    source = tensors[node.inputs[0]]
    low, high = LOW, HIGH
    if isinstance(node, floats.MaxPool):
        return source
    if isinstance(node, floats.Function):
        values = node(np.arange(source.low, source.high + 1) * source.scale[0])
        low, high = (int(end(np.rint(values * ONE).clip(LOW, HIGH))) for end in (np.min, np.max))
    elif isinstance(node, floats.Sum) and node.relu:
        low, high = 0, int(min(node.ceiling * ONE, HIGH))
    return Tensor(low=low, high=high, scale=np.full(node.channels, 1 / ONE))


def _floored(values: Floats, node: floats.Node) -> Floats:
    floored = np.floor(values * ONE)
    if floored.min() < LOW or floored.max() > HIGH:
        raise UserError(
            f"{node.name} has weights beyond the ±128 of --precision {THESIS}; use auto or wNaM"
        )
    return floored
