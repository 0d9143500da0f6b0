"""The quantised network: the one description that the integer model and the hardware both read.

Every node computes integers from integers. A node's name is also the name of its output.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import Field, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from weights.geometry import Axis, Edge, Size
from weights.names import NAME

Integers = NDArray[np.int64]

MAX_TENSOR_BITS = 31
MAX_TOTAL_BITS = 53  # the integer model sums exactly in float64
MAX_SHIFT = 40
MAX_INPUTS = 64

STRENGTH_BITS = 8
FULL_STRENGTH = 1 << STRENGTH_BITS
LIGHT_SHIFT = 2

RATE_BITS = 13
MEAN_FRACTION_BITS = 9  # with a 9-bit value, a running mean then fills a block RAM's 18
MAX_CODES = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class Tensor:
    """A node's output: integers in `low..high`, of which channel `c` stands for `n * scale[c]`."""

    low: int
    high: int
    scale: NDArray[np.float64]

    @property
    def channels(self) -> int:
        return len(self.scale)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def holds(self, low: int, high: int) -> bool:
        return self.low <= low and high <= self.high


@dataclass(frozen=True, kw_only=True)
class Room:
    """The greatest magnitudes that can be loaded into a node; see `weights.reloadable`."""

    weight: int
    bias: int
    shift: int
    limits: tuple[int, int]  # where it saturates now, within its tensor's range


@dataclass(frozen=True, kw_only=True, eq=False)
class Node:
    INPUTS: ClassVar = range(1, 2)  # how many it may have

    name: str
    inputs: tuple[str, ...]
    tensor: Tensor
    room: Room | None = field(default=None, metadata={"unsaved": True})

    @property
    def limits(self) -> tuple[int, int]:
        return self.room.limits if self.room else (self.tensor.low, self.tensor.high)

    def output_size(self, size: Size) -> Size:
        return size

    def macs(self, size: Size) -> int:
        """The multiply-accumulates that it does for one frame of this input size."""
        return 0

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        """What is inconsistent in this node, given its inputs' tensors. Only the first is sure."""
        low, high, scale = self.tensor.low, self.tensor.high, self.tensor.scale
        if scale.ndim != 1 or not scale.size or not (np.isfinite(scale) & (scale > 0)).all():
            yield "needs a positive scale for each channel"
        if low > high or self.tensor.magnitude >> MAX_TENSOR_BITS:
            yield f"has the range {low}..{high}"
        if len(sources) not in self.INPUTS:
            yield f"has {len(sources)} inputs"
        if not self.suits([source.channels for source in sources]):
            yield "does not suit the channels of its inputs"
        if isinstance(self, MaxPool | Pad | Crop | Concat | Dpcm) and not all(
            self.tensor.holds(source.low, source.high) for source in sources
        ):
            yield "has a narrower range than its input"
        if isinstance(self, Pad | Crop) and min(self.size) < 1:
            yield "has an empty size"

    def suits(self, channels: list[int]) -> bool:
        return set(channels) <= {self.tensor.channels}


@dataclass(frozen=True, kw_only=True, eq=False)
class Input(Node):
    INPUTS = range(1)

    inputs: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Windowed(Node):
    """A node whose every output pixel comes from a window of input pixels."""

    rows: Axis
    columns: Axis

    def positions(self, size: Size) -> Size:
        return Size(self.columns.positions(size.width), self.rows.positions(size.height))

    def output_size(self, size: Size) -> Size:
        return Size(self.columns.output_length(size.width), self.rows.output_length(size.height))


@dataclass(frozen=True, kw_only=True, eq=False)
class Requantised(Node):
    """A node that ends by scaling a sum into its tensor's range, which is also its ReLU::

    y = clip((total + (1 << shift >> 1)) >> shift, low, high)
    """

    shift: Integers  # one for each output channel, never negative

    @property
    def greatest_shift(self) -> int:
        return self.room.shift if self.room else int(self.shift.max())

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        shift = self.shift
        if shift.shape != (self.tensor.channels,) or shift.min() < 0 or shift.max() > MAX_SHIFT:
            yield f"needs a shift in 0..{MAX_SHIFT} for each channel"


@dataclass(frozen=True, kw_only=True, eq=False)
class Conv(Requantised, Windowed):
    """Any convolution, transposed ones too: `total = bias + sum(w * x >> product_shift)`.

    `weights` is `[row, column, input, output]`. Inputs and outputs are cut into `groups`, and
    `input` counts within the output's own group. A depthwise convolution has one for each channel.
    """

    weights: Integers
    bias: Integers
    groups: int = 1
    edge: Edge = "zero"
    product_shift: int = 0
    useful: float = 1.0  # the share of its products that the original model has too

    @property
    def depthwise(self) -> bool:
        return self.groups == self.tensor.channels and self.weights.shape[2] == 1

    def macs(self, size: Size) -> int:
        return self.positions(size).pixels * self.weights.size

    def suits(self, channels: list[int]) -> bool:
        return self.groups > 0 and not (
            channels[0] % self.groups or self.tensor.channels % self.groups
        )

    def magnitude(self, source: Tensor) -> float:
        """A bound on every partial sum, in whatever order the terms are added."""
        products = np.abs(self.weights.astype(float)).sum(axis=(0, 1, 2)) * source.magnitude
        return float((products + np.abs(self.bias.astype(float)) + 2.0**self.shift).max())

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        inputs = sources[0].channels // self.groups
        shape = (self.rows.kernel, self.columns.kernel, inputs, self.tensor.channels)
        if self.weights.shape != shape or self.bias.shape != shape[3:]:
            yield f"needs weights of shape {shape} and a bias for each channel"
        if self.edge == "reflect" and not (reflects(self.rows) and reflects(self.columns)):
            yield "reflects pixels from beyond its window"
        if not 0 <= self.product_shift <= MAX_SHIFT:
            yield f"has a product shift of {self.product_shift}"
        if self.magnitude(sources[0]) >= 2**MAX_TOTAL_BITS:
            yield f"has sums of more than {MAX_TOTAL_BITS} bits"

    def total_range(self, source: Tensor) -> tuple[Integers, Integers]:
        """Each channel's least and greatest `total`, over every possible input."""
        if self.room:
            bound = self.weights[..., 0].size * self.room.weight * source.magnitude + self.room.bias
            return np.full_like(self.bias, -bound), np.full_like(self.bias, bound)
        ends = np.stack([self.weights * min(source.low, 0), self.weights * max(source.high, 0)])
        ends >>= self.product_shift
        least, greatest = ends.min(axis=0), ends.max(axis=0)
        by_phase = [
            np.ix_([tap.element for tap in row], [tap.element for tap in column])
            for row in self.rows.phases
            for column in self.columns.phases
        ]
        return (
            self.bias + np.min([least[taps].sum(axis=(0, 1, 2)) for taps in by_phase], axis=0),
            self.bias + np.max([greatest[taps].sum(axis=(0, 1, 2)) for taps in by_phase], axis=0),
        )


def reflects(axis: Axis) -> bool:
    """Whether each window that crosses an edge also holds the pixels that are mirrored there."""
    plain = axis.upsample == 1 and axis.fit == "floor"
    return plain and 2 * max(axis.before, axis.after) < axis.span


@dataclass(frozen=True, kw_only=True, eq=False)
class Add(Requantised):
    """`total` is the sum of the inputs, which share their scales. With one input it is a ReLU."""

    INPUTS = range(1, MAX_INPUTS + 1)

    subtracts: bool = False  # its last input

    @property
    def signs(self) -> list[int]:
        return [1] * (len(self.inputs) - 1) + [-1 if self.subtracts else 1]

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if not all(np.allclose(source.scale / sources[0].scale, 1) for source in sources):
            yield "adds tensors of different scales"


@dataclass(frozen=True, kw_only=True, eq=False)
class Multiply(Requantised):
    """`total` is the product of two inputs. The second may have one channel, which serves all."""

    INPUTS = range(2, 3)

    def suits(self, channels: list[int]) -> bool:
        return channels[0] == self.tensor.channels and channels[1] in (1, channels[0])

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if sources[0].magnitude * sources[1].magnitude >> MAX_TOTAL_BITS:
            yield f"has products of more than {MAX_TOTAL_BITS} bits"


@dataclass(frozen=True, kw_only=True, eq=False)
class Leak(Requantised):
    """A leaky ReLU or PReLU: `total` is `x * slopes` where `x < 0`, and otherwise `x << shift`."""

    slopes: Integers  # one for each channel

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if self.slopes.shape != self.shift.shape:
            yield "needs a slope for each channel"
        steepest = max(np.abs(self.slopes.astype(float)).max(), 2.0 ** self.shift.max())
        if steepest * sources[0].magnitude >= 2**MAX_TOTAL_BITS:
            yield f"has products of more than {MAX_TOTAL_BITS} bits"


@dataclass(frozen=True, kw_only=True, eq=False)
class Recurrence(Requantised):
    """A first-order IIR filter down each column, with `x` scaled up by `MEAN_FRACTION_BITS`::

        total = direct * x + gain * mean
        mean of the next row = round(mean + (x - mean) * rate / 2**RATE_BITS)

    `mean` is zero on a frame's top row. It only ever moves towards `x`, so it cannot grow.
    """

    rate: Integers  # one of each for each channel
    direct: Integers
    gain: Integers

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if not self.rate.shape == self.direct.shape == self.gain.shape == self.shift.shape:
            yield "needs a rate and two weights for each channel"
        limit, weights = 1 << RATE_BITS, np.array([self.rate, self.direct, self.gain], float)
        if self.rate.min() < 1 or np.abs(weights).max() >= limit:
            yield f"needs positive rates, and weights, of less than {limit}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Coded(Node):
    """A node of `weights.dpcm`."""

    steps: Integers

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        steps = self.steps
        if steps.ndim != 1 or not 2 < len(steps) <= MAX_CODES or (steps[1:] <= steps[:-1]).any():
            yield f"needs 3 to {MAX_CODES} steps that rise"
        if 0 not in steps or max(self.tensor.magnitude, -steps[0], steps[-1]) >> 24:
            yield "needs a step of zero, and values of at most 24 bits"


class Dpcm(Coded):
    """Its input after coding and decoding. A framed network has `Encode` and `Decode` for it."""


class Encode(Coded):
    """The number of each value's step."""


class Decode(Coded):
    """The sum of a row's steps so far, clipped."""


class ArgMax(Node):
    """The number of each pixel's greatest channel, or of the first among equals."""

    def suits(self, channels: list[int]) -> bool:
        return self.tensor.channels == 1 and self.tensor.holds(0, channels[0] - 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Concat(Node):
    """The channels of each input in turn, which keep their own scales."""

    INPUTS = range(1, MAX_INPUTS + 1)

    def suits(self, channels: list[int]) -> bool:
        return sum(channels) == self.tensor.channels


@dataclass(frozen=True, kw_only=True, eq=False)
class MaxPool(Windowed):
    """The greatest value in each window. In a framed network the windows are whole tiles."""

    @property
    def tile(self) -> Size:
        return Size(self.columns.kernel, self.rows.kernel)

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if any(axis.upsample * axis.dilation > 1 for axis in (self.rows, self.columns)):
            yield "is dilated or upsampled"


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(Node):
    """Any element-wise function, such as the sigmoid: `entries[clip(x - first, 0, len - 1)]`."""

    first: int
    entries: Integers

    def faults(self, sources: Sequence[Tensor]) -> Iterator[str]:
        yield from super().faults(sources)
        if self.entries.ndim != 1 or not self.entries.size or abs(self.first) >> MAX_TENSOR_BITS:
            yield "needs a list of entries that starts at a possible input"
        if not self.tensor.holds(self.entries.min(), self.entries.max()):
            yield "has entries outside its range"


@dataclass(frozen=True, kw_only=True, eq=False)
class Pad(Node):
    """Grows the frame to `size` by repeating its right and bottom edges."""

    size: Size

    def output_size(self, size: Size) -> Size:
        return self.size


@dataclass(frozen=True, kw_only=True, eq=False)
class Crop(Node):
    """Keeps the top left `size` of the frame."""

    size: Size

    def output_size(self, size: Size) -> Size:
        return self.size


@dataclass(frozen=True, kw_only=True, eq=False)
class Previous(Node):
    """Its input on the frame before, and zero on the first."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Blend(Node):
    """`x - round(flare * strength / FULL_STRENGTH)`, clipped, with a strength for each frame.

    The second input is `x - flare`, or with `takes_estimate` the flare itself. `keeps_lights` caps
    the flare at `white - x << LIGHT_SHIFT`, so that a lamp too small for the estimate stays white.
    """

    INPUTS = range(2, 3)

    takes_estimate: bool = False
    keeps_lights: bool = False


# Those that a file may hold. The others come from `weights.framing` and `weights.wrapping`.
KINDS = {
    kind.__name__: kind
    for kind in (
        *(Input, Conv, Add, Multiply, Leak, Concat, MaxPool, Table, Pad, Crop),
        *(Recurrence, Dpcm, ArgMax),
    )
}


@dataclass(frozen=True, kw_only=True)
class Metadata:
    """What the pictures that a network takes and gives look like, and how it was quantised."""

    precision: str = "w8a8"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    input_range: tuple[float, float] = (0.0, 1.0)
    output_range: tuple[float, float] = (0.0, 1.0)
    transfer: str = "srgb"
    trained_size: int | None = None  # pixels across the field of view; None if scale is no matter
    # The frame that the original model takes, with 0 for a side that is free. With None, every
    # frame is padded to a multiple of the strides.
    declared_size: Size | None = None

    def __post_init__(self) -> None:
        for low, high in self.input_range, self.output_range:
            if not -np.inf < low < high < np.inf:
                raise ValueError(f"the range {low}:{high} does not rise")
        if not (NAME.fullmatch(self.precision) and NAME.fullmatch(self.transfer)):
            raise ValueError("the precision and the transfer curve must be plain identifiers")
        if self.trained_size is not None and self.trained_size < 1:
            raise ValueError(f"the trained size {self.trained_size} is not positive")
        if min(self.declared_size or [0]) < 0:
            raise ValueError(f"the declared size {self.declared_size} is negative")


@dataclass(frozen=True, kw_only=True, eq=False)
class Network:
    """Nodes in an order where each follows its inputs."""

    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        known: set[str] = set()
        for node in self.nodes:
            if not NAME.fullmatch(node.name) or node.name in known:
                raise ValueError(f"node name {node.name!r} is repeated or not a plain identifier")
            if not known.issuperset(node.inputs):
                raise ValueError(f"{node.name} reads {node.inputs}, which do not all precede it")
            known.add(node.name)
        if not known.issuperset(self.outputs):
            raise ValueError(f"outputs {self.outputs} are not all nodes")

    def validate(self) -> None:
        """Raise `ValueError` unless all shapes and ranges agree."""
        if not self.inputs or not self.outputs:
            raise ValueError("a network needs an input and an output")
        for node in self.nodes:
            for fault in node.faults([self.by_name[name].tensor for name in node.inputs]):
                raise ValueError(f"{node.name} {fault}")

    @cached_property
    def by_name(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(node.name for node in self.nodes if isinstance(node, Input))

    def sizes(self, size: Size) -> dict[str, Size]:
        """Every node's output size when the inputs are frames of `size`."""
        sizes: dict[str, Size] = {}
        for node in self.nodes:
            arriving = {sizes[name] for name in node.inputs} or {size}
            if len(arriving) > 1:
                raise ValueError(f"the inputs of {node.name} differ in size")
            sizes[node.name] = node.output_size(arriving.pop())
        return sizes

    def macs(self, size: Size) -> int:
        """The useful multiply-accumulates in one frame."""
        sizes = self.sizes(size)
        convs = (node for node in self.nodes if isinstance(node, Conv))
        return sum(round(node.useful * node.macs(sizes[node.inputs[0]])) for node in convs)


class Wired(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    @property
    def name(self) -> str: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...


N = TypeVar("N", bound=Wired)
V = TypeVar("V")


def rewired(node: N, old: str, new: str) -> N:
    """`node`, reading `new` wherever it read `old`."""
    return replace(node, inputs=tuple(new if name == old else name for name in node.inputs))


def flow(nodes: Sequence[N], source: V, step: Callable[[N, list[V]], V]) -> Iterator[tuple[str, V]]:
    """Each node's name and `step(node, its inputs' values)`, holding only what is yet to be read.

    A node without inputs is given `source`.
    """
    last_reader = {name: node for node in nodes for name in node.inputs}
    live: dict[str, V] = {}
    for node in nodes:
        live[node.name] = step(node, [live[name] for name in node.inputs] or [source])
        for name in set(node.inputs):
            if last_reader[name] is node:
                del live[name]
        yield node.name, live[node.name]
