"""The float graph: what an importer makes and the quantiser reads.

Its few kinds of node mirror those of `weights.network`; importers lower everything onto them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from weights.geometry import Axis, Edge
from weights.network import Metadata, flow, rewired
from weights.planes import convolve, max_pool, to_frame, to_planes

Floats = NDArray[np.float64]

WHITE = 255  # pixels at both ports are 0..WHITE
LEAST_RATE = 2.0**-8  # of a recurrence, which then remembers about 256 rows
HUGE = 1e9  # stands in for the infinity at a function's pole


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    """Keras's `layers`, applied in turn to the outputs of the layers `reads`, give its output.

    Both are empty where Keras has no such layers, as for the first part of one.
    """

    name: str
    inputs: tuple[str, ...]
    channels: int
    layers: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()

    def __call__(self, *planes: Floats) -> Floats:
        return planes[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Node):
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Sum(Node):
    """A node that ends in an optional ReLU, which may have a ceiling."""

    relu: bool = False
    ceiling: float = inf

    def total(self, *planes: Floats) -> Floats:
        raise NotImplementedError

    def activate(self, total: Floats) -> Floats:
        return total.clip(0, self.ceiling) if self.relu else total

    def __call__(self, *planes: Floats) -> Floats:
        return self.activate(self.total(*planes))


@dataclass(frozen=True, kw_only=True, eq=False)
class Conv(Sum):
    """See `weights.network.Conv`.

    With a `denominator` it only resamples: each output is a mean of pixels of its own channel,
    weighted by whole multiples of `1 / denominator`.
    """

    rows: Axis
    columns: Axis
    weights: Floats
    bias: Floats
    groups: int = 1
    edge: Edge = "zero"
    denominator: int | None = None
    useful: float = 1.0

    @property
    def is_pointwise(self) -> bool:
        return self.rows == self.columns == Axis()

    @property
    def is_gain(self) -> bool:
        """Whether it only scales and offsets each channel."""
        return self.is_pointwise and self.groups == self.weights.size and not self.denominator

    def total(self, *planes: Floats) -> Floats:
        return convolve(self, planes[0], self.weights, finish=lambda x: x + self.bias[:, None])


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Sum):
    subtracts: bool = False  # its last input

    def total(self, *planes: Floats) -> Floats:
        return sum(planes[:-1], -planes[-1] if self.subtracts else planes[-1])


@dataclass(frozen=True, kw_only=True, eq=False)
class Multiply(Node):
    def __call__(self, *planes: Floats) -> Floats:
        return planes[0] * planes[1]


@dataclass(frozen=True, kw_only=True, eq=False)
class Leak(Node):
    slopes: Floats

    def __call__(self, *planes: Floats) -> Floats:
        return np.where(planes[0] < 0, planes[0] * self.slopes[:, None, None], planes[0])


@dataclass(frozen=True, kw_only=True, eq=False)
class Recurrence(Node):
    """See `weights.network.Recurrence`."""

    rate: Floats
    direct: Floats
    gain: Floats

    def __call__(self, *planes: Floats) -> Floats:
        (x,) = planes
        mean = np.zeros(x.shape)
        for row in range(1, x.shape[1]):
            above = mean[:, row - 1]
            mean[:, row] = above + (x[:, row - 1] - above) * self.rate[:, None]
        return self.direct[:, None, None] * x + self.gain[:, None, None] * mean


@dataclass(frozen=True, kw_only=True, eq=False)
class Dpcm(Node):
    """Changes nothing, until it is quantised."""

    bits: int


@dataclass(frozen=True, kw_only=True, eq=False)
class ArgMax(Node):
    def __call__(self, *planes: Floats) -> Floats:
        return planes[0].argmax(axis=0, keepdims=True).astype(float)


@dataclass(frozen=True, kw_only=True, eq=False)
class Concat(Node):
    def __call__(self, *planes: Floats) -> Floats:
        return np.concatenate(planes)


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPool(Node):
    rows: Axis
    columns: Axis

    def __call__(self, *planes: Floats) -> Floats:
        return max_pool(planes[0], self.rows, self.columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class Function(Node):
    """An element-wise function, of which only the part within `±domain` matters.

    With a `bound`, its values lie in `0..bound` and calibration may not see them all.
    """

    function: Callable[[Floats], Floats]
    domain: float = inf
    bound: float | None = None

    def __call__(self, *planes: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.nan_to_num(self.function(planes[0]), posinf=HUGE, neginf=-HUGE)


@dataclass(frozen=True, kw_only=True, eq=False)
class Graph:
    """Nodes in an order where each follows its inputs, from one picture to one picture.

    The first node is the picture times `input_step`, and the last is the result times
    `output_step`: see `weights.importers.ports`.
    """

    nodes: tuple[Node, ...]
    metadata: Metadata

    @cached_property
    def by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def input_step(self) -> float:
        return float(np.ptp(self.metadata.input_range)) / WHITE

    @property
    def output_step(self) -> float:
        return float(np.ptp(self.metadata.output_range)) / WHITE

    @property
    def classifies(self) -> bool:
        """Whether each pixel of the result is the number of a class."""
        return isinstance(self.nodes[-1], ArgMax)

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        return readers_of(self.nodes)

    @cached_property
    def signed(self) -> dict[str, bool]:
        """By name, whether any picture at all could make a node's value negative."""
        return dict(flow(self.nodes, False, _signed))

    def is_inner(self, node: Node) -> bool:
        """Whether `node` is like the first half of a separable convolution.

        No one sees its values, and a constant taken from them can be put back by the second half.
        """
        match node, self.readers[node.name]:
            case Conv(layers=(), relu=False, denominator=None), [Conv(groups=1) as reader]:
                return reader.is_pointwise and not reader.denominator
        return False

    def input_planes(self, frame: NDArray[np.uint8]) -> Floats:
        return to_planes(frame, self.metadata.channel_order) * np.float64(self.input_step)

    def picture(self, result: Floats) -> Floats:
        """The last node's planes as an RGB frame of unrounded pixels."""
        return to_frame((result / self.output_step).clip(0, WHITE), self.metadata.channel_order)

    def evaluate(self, frame: NDArray[np.uint8]) -> Iterator[tuple[str, Floats]]:
        """Each node's name and planes for an RGB frame of a size that the strides divide."""
        return flow(self.nodes, self.input_planes(frame), lambda node, planes: node(*planes))


def _signed(node: Node, inputs: list[bool]) -> bool:
    match node:
        case Sum(relu=True) | ArgMax():
            return False
        case Conv(denominator=None) | Add(subtracts=True) | Recurrence():
            return True
        case Function():
            sizes = np.append(np.geomspace(1e-3, min(node.domain, HUGE), 1000), 0)
            return bool((node(np.append(sizes, -sizes * inputs[0])) < 0).any())
    return any(inputs)


def readers_of(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """By name, the nodes that read each node, once for each time that they do."""
    readers = defaultdict(list)
    for node in nodes:
        for name in node.inputs:
            readers[name].append(node)
    return readers


def inserted(nodes: Sequence[Node], new: Node) -> list[Node]:
    """`nodes` with `new` between its input and all that read it."""
    result: list[Node] = []
    (source,) = new.inputs
    for node in nodes:
        result += [node, new] if node.name == source else [rewired(node, source, new.name)]
    return result
