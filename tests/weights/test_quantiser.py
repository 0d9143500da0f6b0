from dataclasses import replace

import numpy as np
import pytest
from fixedpoint import FixedPoint

from weights import calibration, rounding
from weights.accuracy import float_picture, layer_errors, psnr, real
from weights.errors import UserError
from weights.geometry import Size
from weights.importers import import_model
from weights.model import evaluate, run
from weights.network import Conv, Metadata, Table
from weights.procedural import picture
from weights.quantiser import AUTO_PSNR, quantise

pytestmark = pytest.mark.usefixtures("brief_calibration")

FRAMES = [picture(np.random.default_rng(seed), Size(36, 36)) for seed in range(1, 7)]


def fidelity(graph, network, frames=FRAMES):
    frames = [frame[..., : graph.nodes[0].channels] for frame in frames]
    return psnr(list(run(network, frames)), [float_picture(graph, frame) for frame in frames])


def edited(graph, name, **changes):
    nodes = (replace(node, **changes) if node.name == name else node for node in graph.nodes)
    return replace(graph, nodes=tuple(nodes))


@pytest.fixture
def unet(keras_file):
    return import_model(keras_file("unet"))


@pytest.mark.parametrize("model", ["unet", "residual", "sequential"])
def test_more_bits_come_closer_to_the_float_model(keras_file, model):
    graph = import_model(keras_file(model))
    coarse, usual, fine = (fidelity(graph, quantise(graph, f"w{n}a{n}")) for n in (4, 8, 14))
    assert coarse + 6 < usual < fine
    assert usual > 42
    assert fine > 52


@pytest.mark.parametrize(("weight_bits", "bits"), [(2, 3), (8, 8), (5, 12), (16, 16)])
def test_weights_and_tensors_have_the_bits_asked_for(unet, weight_bits, bits):
    network = quantise(unet, f"w{weight_bits}a{bits}")
    ranges = {node.name: (node.tensor.low, node.tensor.high) for node in network.nodes}
    assert ranges["picture"] == ranges["last_sigmoid"] == (0, 255)
    assert ranges["first"] == ranges["up"] == ranges["add"] == (0, 2**bits - 1)
    assert ranges["separable_depthwise"] == (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for node in network.nodes:
        assert not isinstance(node, Conv) or np.abs(node.weights).max() < 2 ** (weight_bits - 1)


def test_a_zero_residual_returns_the_picture_exactly(keras_file):
    graph = import_model(keras_file("residual"))
    weights = graph.by_name["correction"].weights
    network = quantise(edited(graph, "correction", weights=weights * 0, bias=np.zeros(3)), "w8a8")
    frame = np.random.default_rng(0).integers(0, 256, (13, 18, 3), np.uint8)
    np.testing.assert_array_equal(next(run(network, [frame])), frame)


@pytest.mark.parametrize(
    ("model", "names"),
    [("residual", ["average", "nearest", "bilinear"]), ("sequential", ["thirds", "tent"])],
)
def test_resamplers_lose_only_their_last_rounding(keras_file, model, names):
    graph = import_model(keras_file(model))
    network = quantise(graph, "w8a8")
    got = dict(evaluate(network, FRAMES[0][..., : graph.nodes[0].channels]))
    for name in names:
        node, source = network.by_name[name], network.by_name[network.by_name[name].inputs[0]]
        steps = (
            graph.by_name[name](real(got[source.name], source.tensor))
            / node.tensor.scale[:, None, None]
        )
        assert np.abs(got[name] - steps.clip(node.tensor.low, node.tensor.high)).max() < 0.5001


def test_a_residual_model_may_give_another_range_than_it_takes(keras_file):
    graph = import_model(keras_file("residual"), Metadata(output_range=(0, 2)))
    assert fidelity(graph, quantise(graph, "w8a8")) > 42


def test_a_rectified_resampler_keeps_its_range_before_a_table(keras_file):
    def build(keras):
        layers = keras.layers
        front = keras.Input((None, None, 3)), layers.Conv2D(3, 3, padding="same")
        back = layers.UpSampling2D(), layers.ReLU(), layers.Activation("sigmoid")
        return keras.Sequential([*front, *back])

    graph = import_model(keras_file(build))
    assert fidelity(graph, quantise(graph, "w16a16")) > 52


def test_a_ceiling_is_met_exactly(keras_file):
    tensor = quantise(import_model(keras_file("residual")), "w8a8").by_name["strided"].tensor
    assert tensor.high * tensor.scale.max() == pytest.approx(0.5)


@pytest.mark.parametrize(("gain", "bias"), [(0, 0), (0, 0.3), (1e-12, -1), (1, -100)])
def test_a_dead_channel_costs_no_accuracy_and_no_accumulator_bits(unet, gain, bias):
    for name in "first", "separable":
        node = unet.by_name[name]
        dead = np.arange(node.channels) == 2
        weights = node.weights * np.where(dead, gain, 1)
        unet = edited(unet, name, weights=weights, bias=np.where(dead, bias, node.bias))
    network = quantise(unet, "w8a8")
    assert fidelity(unet, network) > 45
    for node in network.nodes:
        if isinstance(node, Conv):
            assert node.magnitude(network.by_name[node.inputs[0]].tensor) < 2**24


def test_a_skip_keeps_its_fine_scale_when_the_sum_is_much_larger(unet):
    loud = edited(unet, "up", weights=unet.by_name["up"].weights * 64)
    network = quantise(edited(loud, "last", weights=unet.by_name["last"].weights / 64), "w8a8")
    assert "add_skip" in network.by_name["add"].inputs
    assert network.by_name["add_skip"].shift.max() >= 4


def test_compensated_rounding_beats_rounding_to_nearest(unet, monkeypatch):
    compensated = fidelity(unet, quantise(unet, "w4a12"))
    monkeypatch.setattr(rounding, "MAX_DRIFT", 0.5)
    assert compensated > fidelity(unet, quantise(unet, "w4a12")) + 2


def test_auto_takes_the_narrowest_precision_that_is_close_enough(unet):
    assert quantise(unet).metadata.precision == "w8a8"
    last = unet.by_name["last"]
    mean = np.mean([dict(unet.evaluate(frame))["add"] for frame in FRAMES], axis=(0, 2, 3))
    touchy = edited(unet, "last", weights=last.weights * 32, bias=-mean @ last.weights[0, 0] * 32)
    network, frames = quantise(touchy), calibration.pictures(touchy)
    bits = int(network.metadata.precision.split("a")[1])
    narrower = quantise(touchy, f"w{bits - 1}a{bits - 1}")
    assert bits > 8
    assert fidelity(touchy, narrower, frames) < AUTO_PSNR <= fidelity(touchy, network, frames)


def test_the_error_table_points_at_the_layer_that_lacks_bits(unet):
    network = quantise(unet, "w12a12")
    spoilt = edited(network, "up", weights=network.by_name["up"].weights >> 9 << 9)
    assert min(layer_errors(unet, spoilt, FRAMES), key=lambda error: error.alone).name == "up"


def test_the_sigmoid_table_has_no_constant_ends(unet):
    entries = quantise(unet, "w8a8").by_name["last_sigmoid"].entries
    assert [*entries[:2], *entries[-2:]] == [0, 1, 254, 255]


def test_thesis_precision_floors_to_q8_10_as_fixedpoint_does(unet):
    def q8_10(value):
        number = FixedPoint(float(value), True, 8, 40)
        number.round_down(10)
        return float(number) * 1024

    network = quantise(unet, "thesis")
    table, first = network.nodes[1:3]
    assert isinstance(table, Table)
    assert table.entries.tolist() == [q8_10(pixel / 255) for pixel in range(256)]
    assert first.weights.ravel().tolist() == [q8_10(w) for w in unet.by_name["first"].weights.flat]


@pytest.mark.parametrize("precision", ["w8", "w1a8", "w8a17", "8"])
def test_an_unknown_precision_is_refused(unet, precision):
    with pytest.raises(UserError, match="such as w8a8"):
        quantise(unet, precision)
