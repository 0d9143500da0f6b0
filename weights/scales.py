"""Settles every tensor's scales, from what each needs and how they are joined.

Tensors that an add, a pool or a resampler joins form a family, whose scales differ at most by
powers of two. A requantiser only shifts, so a channel's scale also fixes its weights' step, up to
a power of two. Each channel of a family therefore takes the scale, within an octave of the finest
that it may have, at which rounding its values and rounding its weights harm the picture least.

A concatenation and a product have no such choice: their scales follow from their inputs'.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from weights import rounding
from weights.calibration import Statistics
from weights.graph import (
    Add,
    ArgMax,
    Concat,
    Conv,
    Dpcm,
    Floats,
    Function,
    Graph,
    Leak,
    MaxPool,
    Multiply,
    Node,
    Sum,
)
from weights.network import Integers, Tensor
from weights.planes import by_weight
from weights.precision import Precision
from weights.ranges import ceiling, free_need, pinned_need

OCTAVE = 2 ** (np.arange(16) / 16)
MAX_SHIFT = 24

Tensors = dict[str, Tensor]


def choose_tensors(
    graph: Graph, seen: Statistics, precision: Precision
) -> tuple[Tensors, dict[str, Integers]]:
    """Each node's tensor, and the whole number of steps to take from it to centre its range."""
    tensors: Tensors = {}
    centres: dict[str, Floats] = {}
    adjustable = []
    for family in _families(graph, precision):
        step = _port_step(graph, family)
        for node in family:
            tensors[node.name], centres[node.name] = (
                pinned_need(graph, seen, node, step)
                if step
                else free_need(graph, seen, node, precision)
            )
        if isinstance(family[0], Concat | Multiply):
            continue
        if step or any(ceiling(node) < inf for node in family):
            tensors |= _capped(graph, family, tensors, precision)
        else:
            tensors |= _finest(graph, family, tensors, precision)
            adjustable.append(family)
    needs = dict(tensors)
    for family in adjustable:
        tensors |= _followers(graph, tensors, needs, precision)
        tensors |= _quietest(graph, seen, family, tensors, precision)
    tensors |= _followers(graph, tensors, needs, precision)
    offsets = {name: np.rint(centres[name] / tensors[name].scale) for name in tensors}
    return tensors, {name: offset.astype(np.int64) for name, offset in offsets.items()}


def _followers(graph: Graph, tensors: Tensors, needs: Tensors, precision: Precision) -> Tensors:
    """`tensors`, with those that follow from their inputs' brought up to date."""
    tensors = dict(tensors)
    for node in graph.nodes[:-1]:
        sources = [tensors[name] for name in node.inputs]
        if _keeps_range(node, precision):
            tensors[node.name] = sources[0]
        elif isinstance(node, Concat):
            tensors[node.name] = Tensor(
                low=min(source.low for source in sources),
                high=max(source.high for source in sources),
                scale=np.concatenate([source.scale for source in sources]),
            )
        elif isinstance(node, Multiply):
            need, exact = needs[node.name], sources[0].scale * sources[1].scale
            shift = np.ceil(np.log2(need.scale / exact)).clip(0, MAX_SHIFT)
            tensors[node.name] = replace(need, scale=exact * 2**shift)
    return tensors


def folded_weights(node: Conv, source_scale: Floats) -> Floats:
    """The weights that take the input's integers to the output's real values."""
    return node.weights * by_weight(node, source_scale)


def finest_shift(weights: Floats, scale: Floats, precision: Precision) -> Integers:
    """The greatest shift at which each channel's folded weights still fit."""
    peak = np.abs(weights).max(axis=(0, 1, 2))
    room = scale * (precision.weight_limit + 0.5) / np.maximum(peak, scale * 2.0**-MAX_SHIFT)
    return np.floor(np.log2(room)).astype(np.int64).clip(max=MAX_SHIFT)


def exact_shift(node: Node, precision: Precision) -> int | None:
    """The shift with which a resampler keeps its input's scale and has whole weights, if any."""
    if not isinstance(node, Conv) or not node.denominator or node.denominator.bit_count() > 1:
        return None
    fits = node.weights.max() * node.denominator <= precision.weight_limit
    return node.denominator.bit_length() - 1 if fits else None


def _passes_through(node: Node, precision: Precision) -> bool:
    return isinstance(node, MaxPool | Dpcm) or exact_shift(node, precision) is not None


def _keeps_range(node: Node, precision: Precision) -> bool:
    return _passes_through(node, precision) and not (isinstance(node, Sum) and node.relu)


def _tied_inputs(node: Node, precision: Precision) -> tuple[str, ...]:
    return node.inputs if isinstance(node, Add | Leak) or _passes_through(node, precision) else ()


def _families(graph: Graph, precision: Precision) -> Iterator[list[Node]]:
    head: dict[str, str] = {}
    for node in graph.nodes:
        joined = {head[name] for name in _tied_inputs(node, precision)}
        head = {name: node.name if old in joined else old for name, old in head.items()}
        head[node.name] = node.name
    for family in dict.fromkeys(head.values()):
        yield [node for node in graph.nodes if head[node.name] == family]


def _port_step(graph: Graph, family: list[Node]) -> float | None:
    if graph.nodes[-1] in family:
        return graph.output_step
    return graph.input_step if graph.nodes[0] in family else None


def _has_one_scale(graph: Graph, family: list[Node]) -> bool:
    """A table serves all channels and an argmax compares them, so both need them at one scale."""
    near = [other for node in family for other in (node, *graph.readers[node.name])]
    return any(isinstance(node, Function | ArgMax) for node in near)


def _common_scale(
    graph: Graph, family: list[Node], tensors: Tensors, precision: Precision
) -> Floats:
    sources = [node for node in family if not _keeps_range(node, precision)]
    scale: Floats = np.max([tensors[node.name].scale for node in sources], axis=0)
    return np.full_like(scale, scale.max()) if _has_one_scale(graph, family) else scale


def _capped(graph: Graph, family: list[Node], tensors: Tensors, precision: Precision) -> Tensors:
    """Scales for the whole family. A ceiling is one `high`, which the coarsest channel meets."""
    scale = _common_scale(graph, family, tensors, precision)
    highs = {}
    for node in family:
        need = tensors[node.name]
        highs[node.name] = max(round(min(need.high, ceiling(node) / scale.max())), 1)
        if highs[node.name] < need.high:
            scale = np.clip(need.scale * need.high / highs[node.name], scale, scale.max())
    return {name: replace(tensors[name], high=high, scale=scale) for name, high in highs.items()}


def _finest(graph: Graph, family: list[Node], tensors: Tensors, precision: Precision) -> Tensors:
    """The finest scales that a family allows, if a skip keeps its own as far as its add.

    A sum's range can be many times its skip's, and the skip's other readers need those bits.
    """
    if _has_one_scale(graph, family):
        scale = _common_scale(graph, family, tensors, precision)
        return {node.name: replace(tensors[node.name], scale=scale) for node in family}
    scales = {n.name: tensors[n.name].scale * (not _keeps_range(n, precision)) for n in family}
    links = [(name, node) for node in family for name in _tied_inputs(node, precision)]
    for _ in family:
        for name, node in links:
            scales[node.name] = np.maximum(scales[node.name], scales[name])
            if len(node.inputs) == 1 or len(graph.readers[name]) == 1:
                scales[name] = scales[node.name]
    return {name: replace(tensors[name], scale=scale) for name, scale in scales.items()}


def _quietest(
    graph: Graph, seen: Statistics, family: list[Node], tensors: Tensors, precision: Precision
) -> Tensors:
    mantissas = OCTAVE[:, None] * tensors[family[0].name].scale
    for node in family:
        if isinstance(node, Conv) and node.denominator and not _passes_through(node, precision):
            # Dividing by 9, say, is exact at these scales, with weights that are whole multiples.
            multiples = np.arange(1, precision.weight_limit / node.weights.max() / node.denominator)
            if multiples.size and not _has_one_scale(graph, family):
                source = tensors[node.inputs[0]].scale
                mantissas = source / (multiples[:64, None] * node.denominator)
    cost = np.zeros_like(mantissas)
    candidates = {}
    for node in family:
        octaves = np.ceil(np.log2(tensors[node.name].scale / mantissas) - 1e-9)
        scale = candidates[node.name] = mantissas * 2**octaves
        if not isinstance(node, Conv) or _passes_through(node, precision):
            continue
        excess: Floats | float = 0.0
        if not node.denominator:
            source = tensors[node.inputs[0]].scale
            phases = rounding.phases(node, seen.moments[node.name], source)
            gain = rounding.noise_gain(node, phases)
            shift = finest_shift(folded_weights(node, source), scale, precision)
            # A shift cannot be negative, so weights that want one would be clipped.
            excess = np.where(shift < 0, 4.0**-shift * 1e6, gain * 0.25**shift)
        cost += seen.sensitivity[node.name].rounding_cost(scale) * (1 + excess)
    if _has_one_scale(graph, family):
        cost[:] = cost.sum(axis=1, keepdims=True)
    best = cost.argmin(axis=0), np.arange(cost.shape[1])
    return {name: replace(tensors[name], scale=scale[best]) for name, scale in candidates.items()}
