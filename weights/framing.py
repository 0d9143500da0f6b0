"""Makes a network take any frame size, the same way for every engine.

A frame that the original model takes is treated exactly as that model treats it. Any other is
padded to the nearest size that works, and the result is cropped.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from math import ceil, lcm

import numpy as np

from weights.errors import UserError
from weights.geometry import Axis, Size, tiling
from weights.graph import Graph
from weights.names import CROP, PAD, plain_name
from weights.network import (
    Conv,
    Crop,
    Decode,
    Dpcm,
    Encode,
    MaxPool,
    Network,
    Node,
    Pad,
    Tensor,
    Windowed,
    Wired,
    flow,
    rewired,
)

AXES = ("columns", "rows")  # in the order of `Size`


def steps(network: Network | Graph, along: str) -> dict[str, Fraction]:
    """How many pixels of the frame lie between two of each node's, along one of `AXES`."""

    def step(node: Wired, inputs: list[Fraction]) -> Fraction:
        axis = getattr(node, along, Axis())
        return inputs[0] * Fraction(axis.stride, axis.upsample)

    nodes: Sequence[Wired] = network.nodes
    return dict(flow(nodes, Fraction(1), step))


def period(network: Network | Graph) -> Size:
    """The smallest frame that every stride in the network divides."""
    return Size(*(lcm(*(n.numerator for n in steps(network, along).values())) for along in AXES))


def losses(network: Network | Graph) -> Size:
    """The most pixels of a frame that unpadded windows and crops cost any node."""

    def loss(along: str, length: int) -> int:
        lengths = _lengths(network, along, length, check=False)
        return ceil(max(length - lengths[name] * n for name, n in steps(network, along).items()))

    return Size(*map(loss, AXES, period(network)))


def padded_size(network: Network | Graph, size: Size) -> Size:
    """The size at which the network runs a frame of `size`."""

    def padded(along: str, length: int, step: int, declared: int) -> int:
        aligned = length + (declared - length) % step
        candidates = [aligned if declared else length, aligned, *range(length, length + step)]
        for candidate in candidates:
            try:
                _lengths(network, along, candidate)
                return candidate
            except ValueError as error:
                cause = error
        raise UserError(f"the model cannot take {size} frames: {cause}; use another --size")

    strides = period(network)
    return Size(*map(padded, AXES, size, strides, network.metadata.declared_size or strides))


def _lengths(
    network: Network | Graph, along: str, length: int, *, check: bool = True
) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for node in network.nodes:
        arriving = [lengths[name] for name in node.inputs] or [length]
        axis = getattr(node, along, Axis())
        lengths[node.name] = axis.output_length(arriving[0])
        if isinstance(node, Pad | Crop):
            lengths[node.name] = node.size[AXES.index(along)]
        if check and len(set(arriving)) > 1:
            raise ValueError(f"the inputs of {node.name} differ in size")
        mirrored = max(axis.before, axis.after) if getattr(node, "edge", "") == "reflect" else 0
        if check and (lengths[node.name] < 1 or arriving[0] <= mirrored):
            raise ValueError(f"too few {along} reach {node.name}")
    return lengths


def framed(network: Network, size: Size) -> Network:
    """`network` for frames of `size`: every padding is stated, every pool is of whole tiles, and
    DPCM's two ends are apart."""
    padded = padded_size(network, size)
    sizes = network.sizes(padded)
    nodes: list[Node] = []
    for node in network.nodes:
        taken = {*sizes, *(n.name for n in nodes)}
        if isinstance(node, Windowed):
            nodes += _settled(node, sizes[node.inputs[0]], taken)
        elif isinstance(node, Dpcm):
            nodes += _coder_and_decoder(node, taken)
        else:
            nodes.append(node)
    if padded == size:
        return replace(network, nodes=tuple(nodes))

    source, *rest = nodes
    (result,) = network.outputs
    kept = Size(
        *(-(-out * own // full) for out, own, full in zip(sizes[result], size, padded, strict=True))
    )
    nodes = [
        source,
        Pad(name=PAD, inputs=(source.name,), tensor=source.tensor, size=padded),
        *(rewired(node, source.name, PAD) for node in rest),
        Crop(name=CROP, inputs=(result,), tensor=network.by_name[result].tensor, size=kept),
    ]
    return replace(network, nodes=tuple(nodes), outputs=(CROP,))


def _coder_and_decoder(node: Dpcm, taken: set[str]) -> Iterator[Node]:
    name = plain_name(f"{node.name}_codes", taken)
    codes = Tensor(low=0, high=len(node.steps) - 1, scale=np.ones(node.tensor.channels))
    yield Encode(name=name, inputs=node.inputs, tensor=codes, steps=node.steps)
    yield Decode(name=node.name, inputs=(name,), tensor=node.tensor, steps=node.steps)


def _settled(node: Windowed, size: Size, taken: set[str]) -> Iterator[Node]:
    rows, columns = node.rows.settled(size.height), node.columns.settled(size.width)
    node = replace(node, rows=rows, columns=columns)
    if not isinstance(node, MaxPool):
        yield node
        return
    # Windows that overlap, or cross an edge, are laid side by side first, an axis at a time.
    tiles = tiling(node.rows.kernel), tiling(node.columns.kernel)
    if node.columns != tiles[1] or size.width % node.columns.kernel:
        yield (spread := _spread(node, "columns", taken))
        node = replace(node, inputs=(spread.name,))
    if node.rows != tiles[0] or size.height % node.rows.kernel:
        name = plain_name(f"{node.name}_across", taken)
        yield replace(node, name=name, rows=Axis(), columns=tiles[1])
        yield (spread := _spread(replace(node, inputs=(name,)), "rows", taken))
        node, tiles = replace(node, inputs=(spread.name,)), (tiles[0], Axis())
    yield replace(node, rows=tiles[0], columns=tiles[1])


def _spread(pool: MaxPool, along: str, taken: set[str]) -> Conv:
    """A convolution that copies out the pixels of each of a pool's windows along one axis."""
    axis: Axis = getattr(pool, along)
    kernel, channels = axis.kernel, pool.tensor.channels
    # With this dilation, each phase meets just one tap: the pixel of its own number.
    copies = replace(
        axis, dilation=max(kernel - 1, 1), upsample=kernel, before=kernel * axis.before
    )
    copies = copies.with_positions(axis.before + axis.after - kernel + 1)
    rows, columns = (copies, Axis()) if along == "rows" else (Axis(), copies)
    zeros = np.zeros(channels, np.int64)
    return Conv(
        name=plain_name(f"{pool.name}_{along}", taken),
        inputs=pool.inputs,
        tensor=pool.tensor,
        rows=rows,
        columns=columns,
        weights=np.ones((rows.kernel, columns.kernel, 1, channels), np.int64),
        bias=zeros,
        shift=zeros,
        groups=channels,
        edge="replicate",
        useful=0,
    )
