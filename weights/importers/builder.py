"""The float graph as it grows, and the values that a model's operations pass to each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from weights.geometry import Axis, Edge, Size
from weights.graph import Conv, Floats, Node
from weights.names import plain_name

MAX_CHANNELS = 4096
MAX_TERMS = 10_000  # in one sum of a convolution

CHANNELS_FIRST, CHANNELS_LAST = LAYOUTS = ("nchw", "nhwc")

Curve = Callable[[Floats], Floats]


class UnsupportedError(Exception):
    """Why an operation cannot be built. `layer` is an earlier one, if that is to blame."""

    def __init__(self, reason: str, layer: str | None = None):
        super().__init__(reason)
        self.layer = layer


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def one_of(attribute: str, value: object, *supported: object) -> None:
    require(value in supported, f"{attribute}={value!r} is not supported")


class Padding(NamedTuple):
    """Pixels to add before and after the frame; negative ones are cropped."""

    rows: tuple[int, int]
    columns: tuple[int, int]
    edge: Edge
    layer: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """A node's output as the model sees it. Its `padding` waits for a convolution to absorb it."""

    node: Node
    unpadded: Size  # for the frame that the model is being tried on
    axes: str  # an order of "nchw"
    batch: int = 1
    padding: Padding | None = None

    @property
    def channels(self) -> int:
        return self.node.channels

    @property
    def size(self) -> Size:
        rows, columns = self.padding[:2] if self.padding else ((), ())
        return Size(self.unpadded.width + sum(columns), self.unpadded.height + sum(rows))

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = dict(zip("ncwh", (self.batch, self.channels, *self.size), strict=True))
        return tuple(lengths[axis] for axis in self.axes)


@dataclass(frozen=True, kw_only=True, eq=False)
class Moved:
    """A picture's values in another order: each is `source`'s at the NCHW position in `index`."""

    source: Picture
    index: NDArray[np.int32]
    layer: str
    lowered: dict[str, Picture] = field(default_factory=dict)  # by layout

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape


Streamed = Picture | Moved  # any other value is a constant


class Builder:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.layer = ""  # the one being lowered, which names its nodes
        self.curves: dict[str, Curve] = {}  # of nodes that treat all their input's values alike
        self.reads_size = False  # the graph may be right only for the frame that is being tried
        self.needs_multiples = False  # it is right only for frames that the strides divide

    def add(
        self, kind: type[Node], inputs: Sequence[Picture], part: str = "", **fields: Any
    ) -> Picture:
        """A new node, laid out as its first input is. `part` is a suffix for the layer's name."""
        inputs = [self.padded(x) for x in inputs]
        fields.setdefault("name", plain_name(f"{self.layer}_{part}", self.nodes))
        fields.setdefault("channels", inputs[0].channels)
        node = kind(inputs=tuple(x.node.name for x in inputs), **fields)
        require(node.channels <= MAX_CHANNELS, f"it has more than {MAX_CHANNELS} channels")
        self.nodes[node.name] = node
        width, height = inputs[0].size
        if "rows" in fields:
            width, height = (
                fields["columns"].output_length(width),
                fields["rows"].output_length(height),
            )
        return replace(inputs[0], node=node, unpadded=Size(width, height))

    def conv(
        self,
        x: Picture,
        weights: Floats,
        bias: Floats | float = 0,
        rows: Axis | None = None,
        columns: Axis | None = None,
        **fields: Any,
    ) -> Picture:
        rows, columns = rows or Axis(), columns or Axis()
        inputs, groups = weights.shape[2], fields.get("groups", 1)
        fits = weights.shape[:2] == (rows.kernel, columns.kernel) and inputs * groups == x.channels
        if not (fits and weights.size) or weights.shape[3] % groups:
            raise ValueError("the kernel does not fit")
        require(weights[..., 0].size <= MAX_TERMS, f"its sums have more than {MAX_TERMS} terms")
        channels = weights.shape[3]
        fields |= {"weights": weights.astype(float), "bias": np.broadcast_to(bias, channels) * 1.0}
        return self.add(Conv, [x], channels=channels, rows=rows, columns=columns, **fields)

    def padded(self, x: Picture) -> Picture:
        """`x` with its padding done by a node of its own."""
        if not x.padding:
            return x
        if x.padding.edge == "reflect":
            reason = "a reflection must lead straight into a convolution more than twice as wide"
            raise UnsupportedError(reason, x.padding.layer)
        rows, columns = (Axis(before=before, after=after) for before, after in x.padding[:2])
        return self.conv(
            replace(x, padding=None),
            np.ones((1, 1, 1, x.channels)),
            rows=rows,
            columns=columns,
            name=plain_name(x.padding.layer, self.nodes),
            groups=x.channels,
            edge=x.padding.edge,
            denominator=1,
            useful=0,
        )
