"""Turns the float graph into the integer network."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from weights import calibration, rounding
from weights import graph as floats
from weights.accuracy import agreement, psnr
from weights.calibration import Statistics
from weights.errors import UserError
from weights.graph import Graph
from weights.images import Frame
from weights.model import run
from weights.names import plain_name
from weights.network import Add, Conv, Integers, Network, Node, Tensor
from weights.nodes import conv_node, weightless_node
from weights.plausibility import range_doubt
from weights.precision import AUTO, THESIS, Precision
from weights.scales import choose_tensors, exact_shift, finest_shift, folded_weights
from weights.thesis import thesis_network

AUTO_PSNR, ROOMY_PSNR = 42.0, 45.0
AUTO_AGREEMENT = 0.99  # of a segmentation's classes
ROOMY = 1e-4, 1e-6  # see `Precision.unseen`
AUTO_BITS = range(8, 17)  # fewer than 8 saves no DSP
NEGLIGIBLE = 1 / 16  # of the noise that rounding a channel's output makes anyway


def quantise(
    graph: Graph,
    precision: str = AUTO,
    calibrate: str | Path | list[Frame] | None = None,
    *,
    warns: bool = True,
) -> Network:
    """`graph` at `precision`, calibrated on frames, a folder's pictures, or procedural ones."""
    if precision == THESIS:
        if calibrate is not None:
            raise UserError(f"--precision {THESIS} has fixed scales; leave --calibrate out")
        return thesis_network(graph)
    chosen = None if precision == AUTO else Precision.parse(precision)
    frames = calibrate if isinstance(calibrate, list) else calibration.pictures(graph, calibrate)
    seen = calibration.observe(graph, frames)
    if warns and (doubt := range_doubt(graph, seen)):
        logging.getLogger(__name__).warning("warning: %s", doubt)
    if chosen:
        return _network(graph, seen, chosen)

    if graph.classifies:
        for bits in AUTO_BITS:
            network = _network(graph, seen, Precision(bits, bits))
            if agreement(list(run(network, frames)), seen.results) >= AUTO_AGREEMENT:
                break
        return network

    def tried(precision: Precision) -> tuple[Network, float]:
        network = _network(graph, seen, precision)
        return network, psnr(list(run(network, frames)), seen.results)

    for bits in AUTO_BITS:
        network, reached = tried(Precision(bits, bits))
        if reached >= AUTO_PSNR:
            # Accuracy to spare is better spent on room for pictures unlike the calibration's.
            for unseen in ROOMY if reached > ROOMY_PSNR else ():
                roomy, kept = tried(Precision(bits, bits, unseen))
                if kept >= ROOMY_PSNR:
                    return roomy
            return network
    raise UserError(
        f"even {network.metadata.precision} is only {reached:.1f} dB from the float model; check "
        "--input-range and --output-range, or accept that by naming a --precision"
    )


def _network(graph: Graph, seen: Statistics, precision: Precision) -> Network:
    tensors, offsets = choose_tensors(graph, seen, precision)
    nodes: list[Node] = []
    for node in graph.nodes:
        if isinstance(node, floats.Conv):
            conv = _conv(node, seen, tensors[node.inputs[0]], tensors[node.name], precision)
            nodes.append(_rebiased(conv, tensors[node.inputs[0]], offsets))
        elif isinstance(node, floats.Add):
            nodes += _aligned_add(node, tensors)
        else:
            nodes.append(weightless_node(node, tensors))
    metadata = replace(graph.metadata, precision=str(precision))
    network = Network(nodes=tuple(nodes), outputs=(nodes[-1].name,), metadata=metadata)
    try:
        network.validate()
    except ValueError as error:
        raise UserError(
            f"the model's values are too extreme to quantise: {error}; "
            "check its weights, --input-range and --output-range"
        ) from None
    return network


def _conv(
    node: floats.Conv, seen: Statistics, source: Tensor, tensor: Tensor, precision: Precision
) -> Conv:
    weights, limit = folded_weights(node, source.scale), precision.weight_limit
    finest = finest_shift(weights, tensor.scale, precision).clip(min=0)
    if node.denominator:
        exact = exact_shift(node, precision)
        shift = finest if exact is None else np.full(node.channels, exact)
        whole = np.rint(weights / tensor.scale * 2.0**shift).clip(-limit, limit)
        return conv_node(node, tensor, whole, node.bias, shift)

    phases = rounding.phases(node, seen.moments[node.name], source.scale)
    enough = np.ceil(np.log2(rounding.noise_gain(node, phases) / NEGLIGIBLE) / 2).astype(np.int64)
    finest = finest.clip(max=max(enough.max(), 0) + 1)  # more would only widen the accumulator
    shift = _fewest_shifts(np.minimum(enough.clip(min=0), finest), finest)
    step = tensor.scale * 0.5**shift
    rounded, mean_error = rounding.round_weights(weights / step, phases, node.groups, limit)
    bias = np.rint(node.bias / step - mean_error).clip(-(2.0**60), 2.0**60)
    return conv_node(node, tensor, rounded, bias, shift)


def _aligned_add(node: floats.Add, tensors: dict[str, Tensor]) -> Iterator[Node]:
    """The add, after a shift for each input whose scale is finer than the sum's."""
    scale, inputs = tensors[node.name].scale, []
    for name in node.inputs:
        shift = np.rint(np.log2(scale / tensors[name].scale)).astype(np.int64)
        if shift.any():
            source, tensor = name, replace(tensors[name], scale=scale)
            name = plain_name(f"{node.name}_skip", tensors)
            tensors[name] = tensor
            yield Add(name=name, inputs=(source,), tensor=tensor, shift=shift)
        inputs.append(name)
    yield weightless_node(replace(node, inputs=tuple(inputs)), tensors)


def _fewest_shifts(least: Integers, greatest: Integers) -> Integers:
    """A shift in `least..greatest` for each channel, with as few distinct values as can be."""
    shifts: list[int] = []
    for channel in np.argsort(greatest):
        if not shifts or shifts[-1] < least[channel]:
            shifts.append(greatest[channel])
    return np.array(shifts)[np.searchsorted(shifts, greatest, side="right") - 1]


def _rebiased(conv: Conv, source: Tensor, offsets: dict[str, Integers]) -> Conv:
    """Take the output's offset from the bias, and put back the input's."""
    bias = conv.bias - (offsets[conv.name] << conv.shift)
    if offsets[conv.inputs[0]].any():
        bias += offsets[conv.inputs[0]] @ conv.weights[0, 0]
    # A bias that saturates its channel whatever the input need not widen the accumulator.
    swing = np.abs(conv.weights).sum(axis=(0, 1, 2)) * source.magnitude
    ends = (conv.tensor.low << conv.shift) - swing, (conv.tensor.high << conv.shift) + swing
    return replace(conv, bias=bias.clip(*ends))
