from itertools import product

import numpy as np
import pytest
from fixedpoint import FixedPoint

from weights import planes
from weights.errors import UserError
from weights.geometry import Axis, Size, tiling
from weights.model import run, trace
from weights.network import Add, Conv, Input, MaxPool, Metadata, Network, Table, Tensor

QUIET = dict.fromkeys(["overflow_alert", "mismatch_alert", "implicit_cast_alert"], "ignore")


def tensor(low, high, channels=1):
    return Tensor(low=low, high=high, scale=np.ones(channels))


def network(source, *nodes, **metadata):
    nodes = (Input(name="x", tensor=source), *nodes)
    result = Network(nodes=nodes, outputs=(nodes[-1].name,), metadata=Metadata(**metadata))
    result.validate()
    return result


def conv(weights, bias, shift, output, **more):
    weights = np.array(weights)
    return Conv(
        **{"name": "y", "inputs": ("x",), "rows": Axis(), "columns": Axis(), **more},
        tensor=output,
        weights=weights,
        bias=np.resize(bias, weights.shape[3]),
        shift=np.resize(shift, weights.shape[3]),
    )


def fixed(integer, whole_bits, fraction_bits):
    bits = hex(int(integer) & (1 << whole_bits + fraction_bits) - 1)
    return FixedPoint(bits, True, whole_bits, fraction_bits, **QUIET)


@pytest.mark.parametrize("shift", [0, 1, 2, 5])
@pytest.mark.parametrize("kind", ["conv", "add"])
def test_requantising_rounds_half_up_and_saturates_as_fixedpoint_does(kind, shift):
    values, output = np.arange(-700, 700), tensor(-16, 15)
    if kind == "conv":
        node = conv([[[[1]]]], 0, shift, output)
    else:
        node = Add(name="y", inputs=("x",), tensor=output, shift=np.array([shift]))
    got = trace(network(tensor(-700, 700), node), values.reshape(1, -1, 1))["y"]

    def wanted(value):
        number = fixed(value, 16, shift)
        if shift:
            number.round_nearest(0)
        number.clamp(5)
        return int(number)

    assert got.ravel().tolist() == [wanted(value) for value in values]


def test_thesis_products_are_floored_as_q8_10_numbers_are():
    random = np.random.default_rng(0)
    weights, frame = (
        random.integers(-3000, 3000, (1, 1, 4, 1)),
        random.integers(-3000, 3000, (1, 40, 4)),
    )
    q8_10 = -(2**17), 2**17 - 1
    node = conv(weights, -77, 0, tensor(*q8_10), product_shift=10)
    got = trace(network(tensor(*q8_10, 4), node), frame)["y"]
    for pixel, result in zip(frame[0], got.ravel(), strict=True):
        total = fixed(-77, 8, 10)
        for weight, value in zip(weights.ravel(), pixel, strict=True):
            term = fixed(weight, 8, 10) * fixed(value, 8, 10)
            term.round_down(10)
            total += term
        assert result == float(total) * 1024


def by_definition(node, frame):
    """`Axis`'s own formula, with the zeros inserted, in Python's integers."""

    def taps(axis, output, length):
        for element in range(axis.kernel):
            index, between = divmod(
                output * axis.stride + element * axis.dilation - axis.before, axis.upsample
            )
            if not between and (node.edge == "replicate" or 0 <= index < length):
                yield element, min(max(index, 0), length - 1)

    height, width, _ = frame.shape
    size = node.output_size(Size(width, height))
    totals = np.zeros((size.height, size.width, node.tensor.channels), object) + node.bias
    for row, column in np.ndindex(size.height, size.width):
        for (i, y), (j, x) in product(
            taps(node.rows, row, height), taps(node.columns, column, width)
        ):
            pixel, weights = frame[y, x].astype(object), node.weights[i, j].astype(object)
            totals[row, column] += pixel * weights[0] if node.depthwise else pixel @ weights
    return ((totals + (1 << node.shift >> 1)) >> node.shift).clip(node.tensor.low, node.tensor.high)


AXES = [
    Axis(kernel=3, before=1, after=1),
    Axis(kernel=2, stride=2),
    Axis(kernel=3, dilation=2, before=3, after=0),
    Axis(kernel=3, upsample=2, before=2),
    Axis(kernel=5, upsample=3, before=3, after=1),
    Axis(kernel=4, stride=3, before=1, after=2),
]


@pytest.mark.parametrize(("rows", "columns"), list(zip(AXES, AXES[1:] + AXES[:1], strict=True)))
@pytest.mark.parametrize(("depthwise", "edge"), [(False, "zero"), (True, "replicate")])
@pytest.mark.parametrize("bits", [8, 16])  # sums that fit float32, and sums that do not
def test_convolution_equals_its_definition(monkeypatch, rows, columns, depthwise, edge, bits):
    monkeypatch.setattr(planes, "STRIP_VALUES", 200)
    random, limit = np.random.default_rng(3), 2 ** (bits - 1)
    weights = random.integers(
        -limit, limit, (rows.kernel, columns.kernel, 1 if depthwise else 3, 3)
    )
    node = conv(
        *(weights, [5, -900, 0], [3, 4, 9], tensor(-(2**30), 2**30, 3)),
        rows=rows,
        columns=columns,
        groups=3 if depthwise else 1,
        edge=edge,
    )
    frame = random.integers(-limit, limit, (7, 6, 3))
    got = trace(network(tensor(-limit, limit, 3), node), frame)["y"]
    np.testing.assert_array_equal(got, by_definition(node, frame))


def test_a_table_holds_its_end_values_beyond_its_ends():
    table = Table(
        name="y", inputs=("x",), tensor=tensor(0, 9), first=-1, entries=np.array([4, 9, 2])
    )
    got = trace(network(tensor(-128, 127), table), np.array([-128, -1, 0, 1, 127]).reshape(1, 5, 1))
    assert got["y"].ravel().tolist() == [4, 4, 9, 2, 2]


def test_run_takes_frames_of_any_size_by_repeating_their_edges():
    pool = MaxPool(
        name="y", inputs=("x",), tensor=tensor(0, 255), rows=tiling(2), columns=tiling(2)
    )
    frames = [np.arange(9, 0, -1).reshape(3, 3, 1), np.full((1, 1, 1), 7)]
    results = run(network(tensor(0, 255), pool), frames)
    assert [result[..., 0].tolist() for result in results] == [[[9, 7], [3, 1]], [[7]]]


def test_a_bgr_network_takes_and_gives_rgb():
    pixels = tensor(0, 255, 3)
    only_first = network(pixels, conv([[np.diag([1, 0, 0])]], 0, 0, pixels), channel_order="bgr")
    frame = np.array([[[10, 20, 30]]], np.uint8)
    assert trace(only_first, frame)["x"].tolist() == [[[30, 20, 10]]]
    assert next(run(only_first, [frame])).tolist() == [[[0, 0, 30]]]


@pytest.mark.parametrize(
    "frame", [np.zeros((2, 2, 3)), np.full((2, 2, 3), 256), np.zeros((2, 2, 4), int)]
)
def test_a_frame_that_the_port_cannot_carry_is_refused(frame):
    with pytest.raises(UserError, match="the model takes frames of"):
        next(run(network(tensor(0, 255, 3)), [frame]))
