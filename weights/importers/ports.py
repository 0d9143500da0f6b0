"""Adds the nodes that let a graph's scales be met: at its ports, and after fixed scales."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from weights.errors import UserError
from weights.geometry import Axis
from weights.graph import (
    WHITE,
    Add,
    ArgMax,
    Concat,
    Conv,
    Dpcm,
    Function,
    Graph,
    Input,
    MaxPool,
    Multiply,
    Node,
    Recurrence,
    inserted,
    readers_of,
)
from weights.names import plain_name
from weights.network import Metadata


def connected(nodes: list[Node], metadata: Metadata) -> Graph:
    """The graph whose ends are pixels times a step, for a model that works in any range."""
    widths = nodes[0].channels, nodes[-1].channels
    if metadata.channel_order == "bgr" and max(widths) > 3:
        raise UserError(
            f"--bgr is for three channels, and the model has {max(widths)}; leave it out"
        )
    if isinstance(nodes[-1], ArgMax):  # a pixel is the number of its class
        metadata = replace(metadata, output_range=(0.0, float(WHITE)))
    for node in nodes[:-1]:
        if isinstance(node, ArgMax):
            raise UserError(f"the argmax {node.name} is supported only as a model's last step")
    nodes = _with_ports(nodes, metadata)
    for name in [node.name for node in nodes if isinstance(node, Concat | Multiply)]:
        if _scale_is_bound(name, readers_of(nodes)):
            nodes = _rescaled(nodes, name)
    return Graph(nodes=tuple(nodes), metadata=metadata)


def _with_ports(nodes: list[Node], metadata: Metadata) -> list[Node]:
    def offset(node: Node, by: float, span: tuple[float, float]) -> Function:
        return Function(
            name=plain_name(f"{node.name}_offset", {other.name for other in nodes}),
            inputs=(node.name,),
            channels=node.channels,
            function=lambda x: x + by,
            domain=float(np.abs(span).max()),
        )

    if black := metadata.input_range[0]:
        moved = replace(offset(nodes[0], black, metadata.input_range), layers=nodes[0].layers)
        nodes = inserted([replace(nodes[0], layers=()), *nodes[1:]], moved)
    last = nodes[-1]
    black = metadata.output_range[0]
    # Adds and pools could tie the two ports to one step; a table lets their steps differ.
    steps_differ = np.ptp(metadata.input_range) != np.ptp(metadata.output_range)
    if black or (steps_differ and not isinstance(last, Function | ArgMax)):
        return [*nodes, offset(last, -black, metadata.output_range)]
    if isinstance(last, Input | MaxPool | Dpcm):  # these cannot saturate at black and white
        name = plain_name(f"{last.name}_clip", {other.name for other in nodes})
        return [*nodes, Add(name=name, inputs=(last.name,), channels=last.channels)]
    return nodes


def _scale_is_bound(name: str, readers: Mapping[str, list[Node]]) -> bool:
    """Whether what reads a node needs it at some scale other than the one it happens to have."""

    def binds(reader: Node) -> bool:
        match reader:
            case MaxPool() | Dpcm() | Conv(denominator=int(), relu=False):
                return _scale_is_bound(reader.name, readers)
            case Concat() | Multiply() | Recurrence() | Conv(denominator=None):
                return False
        return True

    return not readers[name] or any(map(binds, readers[name]))


def _rescaled(nodes: list[Node], name: str) -> list[Node]:
    """A gain of one after a node: as a convolution, it can give any scale."""
    node = next(node for node in nodes if node.name == name)
    gain = Conv(
        name=plain_name(f"{name}_rescale", {other.name for other in nodes}),
        inputs=(name,),
        channels=node.channels,
        rows=Axis(),
        columns=Axis(),
        weights=np.ones((1, 1, 1, node.channels)),
        bias=np.zeros(node.channels),
        groups=node.channels,
        useful=0,
    )
    return inserted(nodes, gain)
