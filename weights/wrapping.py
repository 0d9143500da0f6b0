"""The nodes that turn a network into a video filter. With everything in use::

    frame ─┬─▶ shrink ─▶ encode ─┬─▶ network ─▶ decode ─▶ estimate ─▶ previous ─▶ enlarge ─▶ blend
           │                     └────────────▶ decode ─────▲                                 ▲
           └──────────────────────────────────────────────────────────────────────────────────┘

The estimate is what the network takes out of its picture. Taking that from the frame itself keeps
the detail and the low bits that the network never saw.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import gcd
from typing import Any, Self

import numpy as np

from weights.detection.nodes import gives_pictures, pyramid_of
from weights.detection.pyramid import parts_of, searching
from weights.errors import UserError
from weights.framing import framed, padded_size
from weights.geometry import Axis, Size, tiling
from weights.graph import WHITE
from weights.levels import from_model, to_model
from weights.names import plain_name
from weights.network import (
    Add,
    Blend,
    Conv,
    Crop,
    Input,
    Integers,
    Network,
    Node,
    Previous,
    Table,
    Tensor,
    rewired,
)
from weights.resampling import resampling

MAX_SCALE = 64
ENLARGING_BITS = 6  # of the bilinear weights


@dataclass(frozen=True, kw_only=True)
class Wrapping:
    scale: int | None = None  # None follows from the size that the model was trained at
    previous: bool = False  # correct each frame by the estimate from the one before
    bits: int = 8
    linear: bool = False
    blend: bool = True  # bypass and strength

    def settled(self, network: Network, size: Size) -> Self:
        """With its scale chosen, and no blend if the network's result is not like its input."""
        if not gives_pictures(network):
            return self._settled_without_pictures(network, size)
        scale, trained = self.scale, network.metadata.trained_size
        if scale is None:
            # Either side may stand for the field of view. The short one gives the least delay to
            # store, and the long one the smallest estimate.
            side = max(size) if self.previous else min(size)
            scale = min(max(round(side / trained), 1), MAX_SCALE) if trained else 1
        small = padded_size(network, _shrunk_size(size, scale))
        (source,), (result,) = network.inputs, network.outputs
        alike = network.sizes(small)[result] == small and (
            network.by_name[result].tensor.channels == network.by_name[source].tensor.channels
        )
        if (scale > 1 or self.previous) and not alike:
            raise UserError(
                "this model's result differs from its input in size or channels, so it cannot "
                "correct another frame; use --scale 1 and --estimate same"
            )
        if (scale > 1 or self.previous) and not self.blend:
            raise UserError("--no-blend needs --scale 1 and --estimate same")
        return replace(self, scale=scale, blend=self.blend and alike)

    def _settled_without_pictures(self, network: Network, size: Size) -> Self:
        """Only a filter that stands before a detector is wrapped."""
        if self.converts:
            raise UserError("detecting and matching take 8-bit sRGB; drop --bits and --linear")
        if pyramid_of(network) and len((front := parts_of(network).front).nodes) > 1:
            return self.settled(front, size)
        if self.scale not in (None, 1) or self.previous:
            raise UserError("--scale and --estimate belong to a flare filter; drop them")
        return replace(self, scale=1, blend=False)

    @property
    def white(self) -> int:
        return (1 << self.bits) - 1

    @property
    def converts(self) -> bool:
        return self.white != WHITE or self.linear

    @property
    def feeds_pixels(self) -> bool:
        """Whether the network reads the port's own pixels."""
        return self.scale == 1 and not self.converts


BARE = Wrapping(scale=1, blend=False)


def wrapped(network: Network, wrapping: Wrapping, size: Size) -> Network:
    """For frames of `size`, with `wrapping` `settled`. It runs and builds like any network."""
    assert wrapping.scale
    if pyramid_of(network):
        return searching(network, wrapped(parts_of(network).front, wrapping, size), size)
    chain, scale, source = _Chain(network), wrapping.scale, network.nodes[0]
    tensor = chain.tensor(0, wrapping.white) if wrapping.converts else source.tensor
    chain.nodes.append(frame := Input(name=source.name, tensor=tensor))
    last = _corrected(chain, network, wrapping)

    if scale > 1:
        # Only the small frame is padded, which may add many rows to it.
        _, *inside = framed(chain.network(), _shrunk_size(size, scale)).nodes
        chain.nodes = [frame]
        chain.graft(inside, source.name, _shrunk(chain, frame, scale, size))
        last = chain.nodes[-1]
    if wrapping.previous:
        last = chain.add(Previous, "previous", [last], last.tensor)
    if scale > 1:
        last = _enlarged(chain, last, scale, size)
    if wrapping.blend:
        is_coarse = scale > 1 or wrapping.previous
        chain.add(
            Blend,
            "blend",
            [frame, last],
            tensor,
            takes_estimate=is_coarse or wrapping.converts,
            keeps_lights=is_coarse,
        )
    whole = chain.network() if scale > 1 else framed(chain.network(), size)
    return replace(whole, metadata=replace(whole.metadata, declared_size=size))


def _corrected(chain: "_Chain", network: Network, wrapping: Wrapping) -> Node:
    """The network's result in the port's levels; or its estimate, where the blend needs that."""
    (source, *inside), white = network.nodes, wrapping.white
    picture, levels = chain.nodes[0], from_model(white, wrapping.linear)
    if wrapping.converts:
        picture = chain.table("encode", picture, to_model(white, wrapping.linear), WHITE)
    chain.graft(inside, source.name, picture)
    result = chain.nodes[-1]
    if wrapping.converts:
        result = chain.table("decode", result, levels, white)
    if not wrapping.blend or (wrapping.feeds_pixels and not wrapping.previous):
        return result
    if wrapping.converts:
        picture = chain.table("decode_input", picture, levels, white)
    signed, zeros = chain.tensor(-white, white), np.zeros(result.tensor.channels, np.int64)
    return chain.add(Add, "estimate", [picture, result], signed, shift=zeros, subtracts=True)


def _shrunk_size(size: Size, scale: int) -> Size:
    return Size(*(-(-length // scale) for length in size))


class _Chain:
    def __init__(self, network: Network) -> None:
        self.nodes: list[Node] = []
        self._metadata = network.metadata
        self._taken, self._channels = set(network.by_name), network.nodes[0].tensor.channels

    def network(self) -> Network:
        outputs = (self.nodes[-1].name,)
        return Network(nodes=tuple(self.nodes), outputs=outputs, metadata=self._metadata)

    def graft(self, nodes: list[Node], source: str, onto: Node) -> None:
        self._taken.update(node.name for node in nodes)
        self.nodes += (rewired(node, source, onto.name) for node in nodes)

    def tensor(self, low: int, high: int, channels: int | None = None) -> Tensor:
        return Tensor(low=low, high=high, scale=np.ones(channels or self._channels))

    def add(
        self, kind: type[Node], name: str, inputs: list[Node], tensor: Tensor, **fields: Any
    ) -> Node:
        name, sources = plain_name(name, self._taken), tuple(node.name for node in inputs)
        self.nodes.append(kind(name=name, inputs=sources, tensor=tensor, **fields))
        return self.nodes[-1]

    def table(self, name: str, source: Node, entries: Integers, high: int) -> Node:
        tensor = self.tensor(0, high, source.tensor.channels)
        return self.add(Table, name, [source], tensor, first=0, entries=entries)

    def along(
        self, name: str, source: Node, tensor: Tensor, kernel: Integers, shift: int, **axis: Axis
    ) -> Node:
        """The same kernel on every channel, along the `rows` or the `columns`."""
        common = gcd(1 << shift, *kernel.tolist())
        axes = {"rows": Axis(), "columns": Axis()} | axis
        shape = axes["rows"].kernel, axes["columns"].kernel, 1, 1
        zeros = np.zeros(self._channels, np.int64)
        return self.add(
            Conv,
            name,
            [source],
            tensor,
            **axes,
            weights=np.tile(kernel.reshape(shape) // common, self._channels),
            bias=zeros,
            shift=zeros + shift - (common.bit_length() - 1),
            groups=self._channels,
            edge="replicate",
            useful=0,
        )


def _shrunk(chain: _Chain, frame: Node, scale: int, size: Size) -> Node:
    """The mean of each square. Columns go first, so that only short rows are stored."""
    columns, rows = (replace(tiling(scale), after=-length % scale) for length in size)
    ones, sums = np.ones(scale, np.int64), chain.tensor(0, scale * frame.tensor.high)
    across = chain.along("shrink_columns", frame, sums, ones, 0, columns=columns)
    shift = (scale**2).bit_length() + 8
    shares = ones * round(2**shift / scale**2)
    return chain.along("shrink_rows", across, frame.tensor, shares, shift, rows=rows)


def _enlarged(chain: _Chain, small: Node, scale: int, size: Size) -> Node:
    axis, kernel, _ = resampling(Fraction(scale))
    weights = np.rint(kernel * 2**ENLARGING_BITS).astype(np.int64)
    tall = chain.along("enlarge_rows", small, small.tensor, weights, ENLARGING_BITS, rows=axis)
    large = chain.along(
        "enlarge_columns", tall, small.tensor, weights, ENLARGING_BITS, columns=axis
    )
    if any(length % scale for length in size):
        return chain.add(Crop, "enlarge_crop", [large], large.tensor, size=size)
    return large
