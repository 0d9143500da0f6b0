"""Makes the integer node for a float node, once its tensor and weights are chosen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from weights import dpcm
from weights import graph as floats
from weights.network import (
    MEAN_FRACTION_BITS,
    RATE_BITS,
    Add,
    ArgMax,
    Concat,
    Conv,
    Dpcm,
    Input,
    Integers,
    Leak,
    MaxPool,
    Multiply,
    Node,
    Recurrence,
    Table,
    Tensor,
)

RECURRENCE_SHIFTS = range(MEAN_FRACTION_BITS - 4, MEAN_FRACTION_BITS + RATE_BITS, 4)


def conv_node(
    node: floats.Conv,
    tensor: Tensor,
    weights: NDArray[Any],
    bias: NDArray[Any],
    shift: Integers,
    product_shift: int = 0,
) -> Conv:
    return Conv(
        name=node.name,
        inputs=node.inputs,
        tensor=tensor,
        shift=shift,
        rows=node.rows,
        columns=node.columns,
        weights=weights.astype(np.int64),
        bias=bias.astype(np.int64),
        groups=node.groups,
        edge=node.edge,
        product_shift=product_shift,
        useful=node.useful,
    )


def weightless_node(node: floats.Node, tensors: Mapping[str, Tensor]) -> Node:
    name, inputs, tensor = node.name, node.inputs, tensors[node.name]
    match node:
        case floats.Input():
            return Input(name=name, tensor=tensor)
        case floats.Add():
            shift = np.zeros(node.channels, np.int64)
            return Add(
                name=name, inputs=inputs, tensor=tensor, shift=shift, subtracts=node.subtracts
            )
        case floats.Multiply():
            a, b = (tensors[source].scale for source in inputs)
            shift = np.rint(np.log2(tensor.scale / (a * b))).astype(np.int64)
            return Multiply(name=name, inputs=inputs, tensor=tensor, shift=shift)
        case floats.Leak():
            # With as many bits as the values, a slope's rounding moves none by over half a step.
            shift = np.full(node.channels, tensors[inputs[0]].magnitude.bit_length())
            slopes = np.rint(node.slopes * 2.0**shift).astype(np.int64)
            return Leak(name=name, inputs=inputs, tensor=tensor, shift=shift, slopes=slopes)
        case floats.Recurrence():
            return _recurrence(node, tensors[inputs[0]], tensor)
        case floats.Dpcm():
            steps = dpcm.steps_for(node.bits, tensor.high - tensor.low)
            return Dpcm(name=name, inputs=inputs, tensor=tensor, steps=steps)
        case floats.ArgMax():
            return ArgMax(name=name, inputs=inputs, tensor=tensor)
        case floats.Concat():
            return Concat(name=name, inputs=inputs, tensor=tensor)
        case floats.MaxPool():
            return MaxPool(
                name=name, inputs=inputs, tensor=tensor, rows=node.rows, columns=node.columns
            )
        case floats.Function():
            return _table(node, tensors[inputs[0]], tensor)
    raise TypeError(f"the quantiser has no {type(node).__name__}")


def _recurrence(node: floats.Recurrence, source: Tensor, tensor: Tensor) -> Recurrence:
    limit, shifts = 2**RATE_BITS - 1, np.array(RECURRENCE_SHIFTS)
    weights = np.stack([node.direct, node.gain]) * source.scale / tensor.scale
    weights /= 2**MEAN_FRACTION_BITS
    fitting = (np.abs(weights).max(axis=0) * 2.0 ** shifts[1:, None] <= limit).sum(axis=0)
    direct, gain = np.rint(weights * 2.0 ** shifts[fitting]).clip(-limit, limit).astype(np.int64)
    return Recurrence(
        name=node.name,
        inputs=node.inputs,
        tensor=tensor,
        shift=shifts[fitting],
        rate=np.rint(node.rate * 2**RATE_BITS).clip(1, limit).astype(np.int64),
        direct=direct,
        gain=gain,
    )


def _table(node: floats.Function, source: Tensor, tensor: Tensor) -> Table:
    values = node(np.arange(source.low, source.high + 1) * source.scale[0])
    entries = np.floor(values / tensor.scale[0] + 0.5).clip(tensor.low, tensor.high)
    changes = np.flatnonzero(np.diff(entries))
    start, stop = (changes[0], changes[-1] + 2) if changes.size else (0, 1)
    return Table(
        name=node.name,
        inputs=node.inputs,
        tensor=tensor,
        first=source.low + int(start),
        entries=entries[start:stop].astype(np.int64),
    )
