"""What each tensor needs on its own: its word length, and the finest scales that suit it."""

from math import ceil, inf, log2
from typing import NamedTuple

import numpy as np

from weights.calibration import Statistics
from weights.graph import WHITE, Floats, Function, Graph, Node, Sum
from weights.network import Tensor
from weights.precision import Precision
from weights.sensitivity import Sensitivity

LOGIT_BITS = 10  # into a table: a step moves the last sigmoid by about one pixel value at most
MAX_TABLE_BITS = 12
MAX_PINNED_BITS = 24
HEADROOM = 1.5  # of a table, over the greatest value that calibration saw


class Need(NamedTuple):
    tensor: Tensor
    centre: Floats  # of each channel's values; zero unless the node `is_inner`


def ceiling(node: Node) -> float:
    return node.ceiling if isinstance(node, Sum) else inf


def pinned_need(graph: Graph, seen: Statistics, node: Node, step: float) -> Need:
    """For a tensor that must share a port's scale: as many bits as its values take."""
    low, high = 0, WHITE
    if node not in (graph.nodes[0], graph.nodes[-1]):
        signed = graph.signed[node.name]
        reach = max(seen.greatest[node.name].max(), -seen.least[node.name].min() * signed) / step
        bits = ceil(log2(max(reach, WHITE) + 0.5)) + signed
        low, high = _limits(min(bits, MAX_PINNED_BITS), signed)
    scale = np.full(node.channels, step)
    return Need(Tensor(low=low, high=high, scale=scale), np.zeros(node.channels))


def free_need(graph: Graph, seen: Statistics, node: Node, precision: Precision) -> Need:
    bits = precision.activation_bits
    readers, signed = graph.readers[node.name], graph.signed[node.name]
    least, greatest = seen.least[node.name], seen.greatest[node.name]
    domains = [reader.domain for reader in readers if isinstance(reader, Function)]
    centre = np.zeros(node.channels)
    if isinstance(node, Function) and node.bound:  # a power of two, so that 1 is exact
        low, high = _limits(MAX_TABLE_BITS, signed=False)
        scale = np.full(node.channels, 2.0 ** ceil(log2(node.bound / high)))
        return Need(Tensor(low=low, high=high, scale=scale), centre)
    if len(domains) == len(readers):  # only tables read it
        low, high = _limits(min(max(bits, LOGIT_BITS), MAX_TABLE_BITS), signed)
        reach = min(max(domains), ceiling(node))
        if reach == inf or not (readers == [graph.nodes[-1]] or _has_bound(readers)):
            reach = min(reach, HEADROOM * max(greatest.max(), -least.min() * signed, 0) or 1.0)
        return Need(Tensor(low=low, high=high, scale=np.full(node.channels, reach / high)), centre)

    low, high = _limits(min(bits, MAX_TABLE_BITS) if domains else bits, signed)
    # A channel that calibration never woke may wake on other pictures.
    floor = np.maximum((greatest - least) / 32, (np.abs(greatest).max() or 1.0) * 2.0**-16)
    extremes = np.maximum(-least, 0) * (low < 0), np.clip(greatest, floor, ceiling(node))
    inner = graph.is_inner(node)
    scale, middle = _least_harm(
        seen.sensitivity[node.name], extremes, (-low, high), inner, precision.unseen
    )
    scale = np.clip(scale, floor / high, ceiling(node) / high)
    return Need(Tensor(low=low, high=high, scale=scale), middle if inner else centre)


def _least_harm(
    sensitivity: Sensitivity,
    extremes: tuple[Floats, Floats],
    levels: tuple[int, int],
    centred: bool,
    unseen: float,
) -> tuple[Floats, Floats]:
    """The scale and the middle of the range at which clipping and rounding cost least."""
    below, below_cost = sensitivity.clipping_costs(extremes[0], unseen, positive=False)
    above, above_cost = sensitivity.clipping_costs(extremes[1], unseen, positive=True)
    below, below_cost = below[:, None], below_cost[:, None]
    if centred:
        scale = (below + above) / sum(levels)
    else:
        scale = np.maximum(below / max(levels[0], 1), above / levels[1])
    cost = below_cost + above_cost + sensitivity.rounding_cost(scale)
    channels = np.arange(cost.shape[2])
    best = (*np.divmod(cost.reshape(-1, len(channels)).argmin(axis=0), len(above)), channels)
    return scale[best], (above - below)[best] / 2


def _limits(bits: int, signed: bool) -> tuple[int, int]:
    return (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)


def _has_bound(nodes: list[Node]) -> bool:
    return any(isinstance(node, Function) and node.bound for node in nodes)
