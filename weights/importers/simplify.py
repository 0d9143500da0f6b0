"""Joins neighbouring nodes, so that the hardware has fewer layers and rounds less often."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from weights.graph import Add, Conv, Function, Leak, Node, Sum, readers_of
from weights.planes import by_weight


def leading_to(nodes: Sequence[Node], result: str) -> list[Node]:
    needed = {result}
    for node in reversed(nodes):
        if node.name in needed:
            needed.update(node.inputs)
    return [node for node in nodes if node.name in needed]


def fuse(nodes: Sequence[Node]) -> list[Node]:
    """Join each node to its input, wherever it is the only reader and one node can do for both."""
    readers = readers_of(nodes)
    fused: dict[str, Node] = {}
    home: dict[str, str] = {}
    for original in nodes:
        node = replace(original, inputs=tuple(home[name] for name in original.inputs))
        if len(node.inputs) == 1 and len(readers[original.inputs[0]]) == 1:
            first = fused[node.inputs[0]]
            if both := _into_first(first, node) or _into_second(first, node):
                follows = bool(first.layers) and node.reads == first.layers[-1:]
                layers = first.layers * follows + node.layers
                node = replace(both, layers=layers, reads=(first if follows else node).reads)
                del fused[first.name]
        fused[node.name], home[original.name] = node, node.name
    return list(fused.values())


def _into_first(first: Node, second: Node) -> Node | None:
    match first, second:
        case Sum(), Add():
            ceiling = min(first.ceiling, second.ceiling)
            return replace(first, relu=first.relu or second.relu, ceiling=ceiling)
        case Conv(relu=False, denominator=None), Conv(is_gain=True, relu=False):
            gain = second.weights.ravel()
            return replace(
                first, weights=first.weights * gain, bias=first.bias * gain + second.bias
            )
        case Conv(groups=1, denominator=None), Conv(relu=False) if _chooses_channels(second):
            choice = second.weights[0, 0]
            weights, bias = first.weights @ choice, first.bias @ choice
            return replace(first, channels=second.channels, weights=weights, bias=bias)
        case Function(bound=None), _ if _is_curve(second):
            alike = _for_one_channel(second)

            def both(x: np.ndarray) -> np.ndarray:
                return alike(first(x).reshape(1, 1, -1)).reshape(x.shape)

            return replace(first, function=both)
    return None


def _into_second(first: Node, second: Node) -> Node | None:
    if not (isinstance(first, Conv) and isinstance(second, Conv)):
        return None
    if first.relu or second.denominator:
        return None
    if _chooses_channels(first) and second.groups == 1:
        return replace(second, inputs=first.inputs, weights=first.weights[0, 0] @ second.weights)
    # An offset cannot move past zero padding, nor into phases that would each need their own.
    every_tap_counts = not any(
        axis.upsample > 1 or (axis.is_padded and second.edge == "zero")
        for axis in (second.rows, second.columns)
    )
    if first.is_gain and (every_tap_counts or not first.bias.any()):
        bias = second.bias + (second.weights * by_weight(second, first.bias)).sum(axis=(0, 1, 2))
        weights = second.weights * by_weight(second, first.weights.ravel())
        return replace(second, inputs=first.inputs, weights=weights, bias=bias)
    return None


def _chooses_channels(node: Conv) -> bool:
    ones = (np.count_nonzero(node.weights, axis=2) == 1) & (node.weights.sum(axis=2) == 1)
    return node.is_pointwise and node.groups == 1 and bool(ones.all()) and not node.bias.any()


def _is_curve(node: Node) -> bool:
    """Whether it does the same to every value, whatever its channel."""
    match node:
        case Conv(is_gain=True):
            return not (np.ptp(node.weights) or np.ptp(node.bias))
        case Leak():
            return not np.ptp(node.slopes)
    return isinstance(node, Function | Add)


def _for_one_channel(node: Node) -> Node:
    match node:
        case Conv():
            return replace(node, groups=1, weights=node.weights[..., :1], bias=node.bias[:1])
        case Leak():
            return replace(node, slopes=node.slopes[:1])
    return node
