from dataclasses import replace

import numpy as np
import pytest

from weights.errors import UserError
from weights.framing import framed
from weights.geometry import Size
from weights.load import load_network
from weights.model import trace
from weights.names import CROP
from weights.reference import Reference

pytestmark = pytest.mark.usefixtures("brief_calibration")


def noise(network, height=24, width=24):
    channels = network.nodes[0].tensor.channels
    return np.random.default_rng(2).integers(0, 256, (height, width, channels), np.uint8)


def mismatches(reference, network, frame):
    got = trace(framed(network, Size(frame.shape[1], frame.shape[0])), frame)
    whole = {name: each.mismatch(got[name]) for name, each in reference.whole(frame).items()}
    alone = {name: reference.layer(name, got).mismatch(got[name]) for name in reference.names}
    return [{name: text for name, text in found.items() if text} for found in (whole, alone)]


@pytest.mark.parametrize("model", ["unet", "residual", "sequential"])
@pytest.mark.parametrize(
    "options",
    [
        {"precision": "w8a8"},
        {"precision": "w4a6", "bgr": True},
        {"precision": "w16a16", "input_range": (-1, 1), "output_range": (-0.5, 1)},
        {"precision": "thesis"},
    ],
    ids=lambda options: options["precision"],
)
def test_integer_model_is_within_tolerance_of_keras(keras_file, model, options):
    path = keras_file(model)
    network = load_network(path, **options)
    reference = Reference(path, network)
    for frame in noise(network, 19, 21), np.full_like(noise(network), 255):
        assert mismatches(reference, network, frame) == [{}, {}]


@pytest.mark.parametrize("model", ["unet", "sequential"])
def test_keras_2_files_have_a_reference_too(keras_file, model):
    path = keras_file(model, "tf_keras", ".h5")
    network = load_network(path, precision="w8a8")
    assert mismatches(Reference(path, network), network, noise(network)) == [{}, {}]


@pytest.fixture
def unet(keras_file, brief_calibration):
    network = load_network(keras_file("unet"), precision="w8a8")
    return network, Reference(keras_file("unet"), network)


def test_every_keras_layer_has_a_reference(unet):
    network, reference = unet
    assert reference.names == ("first", "pool", "separable", "up", "add", "last_sigmoid")
    assert reference.sources("separable") == ("pool",)
    assert reference.whole(noise(network, 5, 7))[CROP].values.shape == (5, 7, 3)
    with pytest.raises(UserError, match="choose from first, pool"):
        reference.layer("separable_depthwise", {})


@pytest.mark.parametrize("name", ["first", "separable_depthwise", "up"])
def test_a_wrong_tap_fails_both_forms(unet, name):
    network, reference = unet
    weights = network.by_name[name].weights.copy()
    weights[0, [0, 1]] = weights[0, [1, 0]]
    nodes = [
        replace(node, weights=weights) if node.name == name else node for node in network.nodes
    ]
    whole, alone = mismatches(reference, replace(network, nodes=tuple(nodes)), noise(network))
    assert list(whole)[:1] == list(alone) == [name.removesuffix("_depthwise")]
    assert "add" in whole


def test_a_shifted_frame_fails_at_every_layer(unet):
    network, reference = unet
    got = trace(network, noise(network))
    for name, expected in reference.whole(noise(network)).items():
        assert expected.mismatch(np.roll(got[name], 1, axis=1))


def test_one_value_two_steps_out_fails_its_layer_and_is_located(unet):
    network, reference = unet
    got = trace(network, noise(network))
    expected = reference.layer("add", got)
    got["add"][3, 4, 5] += 2
    assert expected.mismatch(got["add"]).startswith("row 3, column 4, channel 5 is")
