"""A network with room in it for any other weights of the same topology.

Two trainings of one architecture quantise to slightly different networks: their ranges differ, and
a skip may or may not need a shift before its add. A reloadable network has every such shift, and
ranges that fill their bits.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from weights.errors import UserError
from weights.geometry import Axis
from weights.names import plain_name
from weights.network import (
    RATE_BITS,
    Add,
    Concat,
    Conv,
    Crop,
    Leak,
    MaxPool,
    Multiply,
    Network,
    Node,
    Pad,
    Recurrence,
    Requantised,
    Room,
    Table,
    Tensor,
)
from weights.nodes import RECURRENCE_SHIFTS
from weights.precision import THESIS, Precision

# A tensor in the ports' units has only the bits that calibration asked for. Four times white fits.
PIXEL_SIZE_BITS = 10
MAX_TABLE_ENTRIES = 1 << 13
STEEPEST_LEAK = 4

_WEIGHTS = "weights", "slopes", "rate", "direct", "gain"
_LOADED = (*_WEIGHTS, "bias", "shift")


def reloadable(network: Network) -> Network:
    """It computes exactly what `network` does."""
    if network.metadata.precision == THESIS:
        raise UserError(f"--precision {THESIS} cannot be --reloadable; use auto or wNaM")
    network, weight = _aligned(network), Precision.parse(network.metadata.precision).weight_limit
    slots: dict[str, Node] = {}
    for node in network.nodes:
        sources = [slots[name].tensor for name in node.inputs]
        if _is_loaded(node, network):
            widened = _is_in_pixels(node, network) and node.name not in network.outputs
            node = replace(node, tensor=_filled(node.tensor, PIXEL_SIZE_BITS * widened))
            node = replace(node, room=_room(node, sources, weight))
        elif isinstance(node, Conv | MaxPool | Concat | Pad | Crop):
            low, high = min(each.low for each in sources), max(each.high for each in sources)
            node = replace(node, tensor=replace(node.tensor, low=low, high=high))
        slots[node.name] = node
    return fitted(network, replace(network, nodes=tuple(slots.values())))


def fitted(network: Network, core: Network) -> Network:
    """The reloadable `core` with the weights of `network`, or a `UserError` if they do not fit."""
    network = _aligned(network)
    if network.metadata.channel_order != core.metadata.channel_order:
        raise _misfit("it takes its colours in another order")
    for node, slot, own, wanted in zip(
        network.nodes, core.nodes, _outlines(network), _outlines(core), strict=False
    ):
        if own != wanted:
            raise _misfit(f"its layer {node.name} is not like the core's {slot.name}")
    if len(network.nodes) != len(core.nodes):
        raise _misfit("it has another number of layers")
    pairs = zip(network.nodes, core.nodes, strict=True)
    return replace(core, nodes=tuple(_in_slot(node, slot, core) for node, slot in pairs))


def topology(network: Network) -> str:
    """All that loading leaves as it is, in a reloadable network."""
    rooms = [node.room and replace(node.room, limits=(0, 0)) for node in network.nodes]
    ranges = [(node.tensor.low, node.tensor.high) for node in network.nodes]
    return repr((network.metadata.channel_order, list(_outlines(network)), rooms, ranges))


def _outlines(network: Network) -> Iterator[dict[str, Any]]:
    """What must be alike in each node of two networks of one topology. Names need not be."""
    place = {node.name: index for index, node in enumerate(network.nodes)}
    for node in network.nodes:
        is_loaded = bool(node.room) or _is_loaded(node, network)
        outline = {
            "kind": type(node).__name__,
            "inputs": [place[name] for name in node.inputs],
            "channels": node.tensor.channels,
        }
        free = {"name", "tensor", "room", "useful", "first", "entries", *outline}
        for name in sorted({field.name for field in fields(node)} - free):
            value = getattr(node, name)
            if isinstance(value, np.ndarray):
                value = value.shape if is_loaded and name in _LOADED else value.tolist()
            outline[name] = value
        yield outline


def _in_slot(node: Node, slot: Node, core: Network) -> Node:
    low, high = node.tensor.low, node.tensor.high
    if not slot.tensor.holds(low, high):
        raise _misfit(
            f"{node.name} has values in {low}..{high}, and the core holds "
            f"{slot.tensor.low}..{slot.tensor.high}"
        )
    tensor = replace(slot.tensor, scale=node.tensor.scale)
    if not (room := slot.room):
        return replace(slot, tensor=tensor)

    sources = [core.by_name[name].tensor for name in slot.inputs]
    if isinstance(node, Table):
        values = np.arange(sources[0].low, sources[0].high + 1)
        entries = node.entries.take(values - node.first, mode="clip")
        node = replace(node, first=sources[0].low, entries=entries)
    elif isinstance(node, Add | Multiply):
        node = replace(node, shift=node.shift.clip(max=_shift_to_nothing(node, sources)))
    for kind, needed in _needs(node).items():
        if needed > getattr(room, kind):
            raise _misfit(
                f"{node.name} has a {kind} of {needed}, and the core holds {getattr(room, kind)}"
            )
    room = replace(room, limits=(low, high))
    return replace(node, name=slot.name, inputs=slot.inputs, tensor=tensor, room=room)


def _misfit(cause: str) -> UserError:
    return UserError(
        f"the model does not fit this core: {cause}. Give one of the core's own architecture and "
        "precision, or build a core for it"
    )


def _needs(node: Node) -> dict[str, int]:
    def greatest(*names: str) -> int:
        return max(int(np.abs(getattr(node, name, 0)).max()) for name in names)

    one = 1 << greatest("shift") if isinstance(node, Leak) else 0
    weight = max(greatest(*_WEIGHTS), one)
    return {"weight": weight, "bias": greatest("bias"), "shift": greatest("shift")}


def _room(node: Node, sources: list[Tensor], weight: int) -> Room:
    """Enough for whatever the quantiser can make of this node, and for what it has now."""
    magnitude, shift, bias = sources[0].magnitude, 0, 0
    match node:
        case Conv():
            terms = node.weights[..., 0].size
            # The quantiser stops where the weights' rounding is lost in that of the result.
            shift = magnitude.bit_length() + terms.bit_length() // 2 + 5
            bias = (node.tensor.magnitude << shift) + terms * weight * magnitude
        case Leak():
            shift = magnitude.bit_length()
            weight = (STEEPEST_LEAK << shift) - 1
        case Recurrence():
            shift, weight = RECURRENCE_SHIFTS[-1], (1 << RATE_BITS) - 1
        case Add(inputs=[_]) | Multiply():
            shift = _shift_to_nothing(node, sources)
        case Table() if sources[0].high - sources[0].low >= MAX_TABLE_ENTRIES:
            raise UserError(
                f"the table {node.name} would be too long to be --reloadable; lower --precision"
            )
    least = {"weight": weight, "bias": bias, "shift": shift}
    return Room(limits=(0, 0), **{kind: max(n, least[kind]) for kind, n in _needs(node).items()})


def _shift_to_nothing(node: Node, sources: list[Tensor]) -> int:
    """Every total rounds to zero at this shift, as at any greater one."""
    sizes = [source.magnitude for source in sources]
    return (sizes[0] * sizes[1] if isinstance(node, Multiply) else sum(sizes)).bit_length() + 1


def _filled(tensor: Tensor, least_bits: int) -> Tensor:
    signed = tensor.low < 0
    size = 1 << max(max(tensor.high, ~tensor.low).bit_length(), least_bits)
    return replace(tensor, low=-size * signed, high=size - 1)


def _is_loaded(node: Node, network: Network) -> bool:
    """Resampling is the same for every model, and so stays in the logic."""
    if isinstance(node, Conv):
        source, own = network.by_name[node.inputs[0]].tensor, node.tensor
        kept = own.holds(source.low, source.high) and np.array_equal(own.scale, source.scale)
        kept &= node.name not in network.outputs  # which some trainings overshoot
        return not (kept and node.depthwise and not node.bias.any() and _is_a_mean(node))
    return isinstance(node, Requantised | Table)


def _is_a_mean(conv: Conv) -> bool:
    """Whether it moves pixels, all channels alike, and no result can pass the greatest input."""
    unit = Tensor(low=0, high=1, scale=conv.tensor.scale)
    least, greatest = conv.total_range(unit)
    is_alike = not np.ptp(conv.weights, axis=3).any()
    moves = (conv.rows, conv.columns) != (Axis(), Axis())
    return moves and is_alike and not least.any() and bool((greatest <= 1 << conv.shift).all())


def _is_in_pixels(node: Node, network: Network) -> bool:
    ports = (network.by_name[name].tensor for name in (*network.inputs, *network.outputs))
    return any((node.tensor.scale == port.scale[0]).all() for port in ports)


def _aligned(network: Network) -> Network:
    """With a shift, if only of zero, wherever the quantiser might put one before an add."""
    readers: Mapping[str, int] = Counter(name for node in network.nodes for name in node.inputs)
    nodes: dict[str, Node] = {}
    for node in network.nodes:
        if isinstance(node, Add) and len(node.inputs) > 1 and not _is_in_pixels(node, network):
            inputs = list(node.inputs)
            for index, source in enumerate(network.by_name[name] for name in node.inputs):
                if readers[source.name] > 1:
                    inputs[index] = name = plain_name(
                        f"{node.name}_skip", {*network.by_name, *nodes}
                    )
                    shift = np.zeros(source.tensor.channels, np.int64)
                    nodes[name] = Add(
                        name=name, inputs=(source.name,), tensor=source.tensor, shift=shift
                    )
                elif isinstance(source, Add) and len(source.inputs) == 1:
                    nodes[source.name] = nodes.pop(source.name)  # so that the order is the same too
            node = replace(node, inputs=tuple(inputs))
        nodes[node.name] = node
    return replace(network, nodes=tuple(nodes.values()))
