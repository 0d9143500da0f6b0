"""The hardware beside the original models, as Keras runs them, and beside the thesis's design."""

import numpy as np
import pytest

from sim.beats import unpack
from sim.check import HardwareError, run_checked
from sim.layer import run_layer
from sim.probe import against_keras
from sim.recording import Traffic
from tests.networks import in_amaranth, in_verilator, planner_for
from tests.thesis import MODEL, golden_logits, thesis_frame
from weights import model
from weights.geometry import Size
from weights.images import read_image, resize
from weights.load import SHIPPED, float_source, load_network
from weights.reference import Reference

STALLS = Traffic(input_stall=0.3, output_stall=0.3)
SIMPLE = load_network("flarenet-simple")
# Every layer of the Keras model, each with its activation.
LAYERS = [
    node.name
    for node in SIMPLE.nodes[1:]
    if not node.name.endswith(("_depthwise", "_skip"))
    and f"{node.name}_sigmoid" not in SIMPLE.by_name
]


def pictures(size):
    picture = resize(read_image(SHIPPED / "sample.png"), size)
    return [picture, picture[::-1, ::-1]]


@pytest.fixture(scope="module")
def reference():
    return Reference(float_source("flarenet-simple"), SIMPLE)


def test_no_layer_of_the_keras_model_is_left_out(reference):
    assert list(reference.names) == LAYERS
    assert len(LAYERS) == 15


@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_is_within_its_rounding_of_keras(reference, name):
    deep = SIMPLE.sizes(Size(16, 16))[name].width <= 2
    size = Size(32, 32) if deep else Size(16, 16)
    plan = planner_for(SIMPLE, size).smallest(3 * size.pixels)
    traces = [model.trace(SIMPLE, frame) for frame in pictures(size)]
    recording = run_layer(plan, name, traces, traffic=STALLS)
    against_keras(reference, plan, name, traces, recording)

    if name == "conv1":  # and the comparison can fail
        with pytest.raises(HardwareError, match="differs from Keras"):
            against_keras(reference, plan, name, traces[::-1], recording)


def expect_every_layer_to_match(reference, core, result, frames):
    for frame, output in zip(frames, result.frames, strict=True):
        assert reference.whole(frame)[core.framed.outputs[0]].mismatch(output.astype(int)) is None
    # The run ends with the last frame's padding still inside, so layers are read from the first.
    first = reference.whole(frames[0])
    for name in reference.names:
        values = unpack(result.recording.captured[name].beats, core.layers[name].output)
        shape = first[name].values.shape
        assert first[name].mismatch(values[: np.prod(shape)].reshape(shape)) is None, name


def test_the_whole_top_in_amaranth_is_within_its_rounding_of_keras(reference):
    size = Size(15, 14)
    core, engine = in_amaranth(SIMPLE, planner_for(SIMPLE, size).smallest(1200))
    result = run_checked(core, engine, pictures(size), traffic=STALLS)
    expect_every_layer_to_match(reference, core, result, pictures(size))


@pytest.mark.slow
def test_the_default_model_in_verilator_is_within_its_rounding_of_keras():
    network, size = load_network(), Size(90, 70)
    core, engine = in_verilator(network, planner_for(network, size).smallest(300_000))
    result = run_checked(core, engine, pictures(size), traffic=STALLS, capture=True)
    expect_every_layer_to_match(
        Reference(float_source("flarenet"), network), core, result, pictures(size)
    )


def test_the_verilog_at_thesis_precision_gives_every_golden_logit(outside_data):
    network = load_network(outside_data / MODEL, bgr=True, precision="thesis")
    core, engine = in_verilator(network, planner_for(network, Size(256, 256)).smallest(1_200_000))
    result = run_checked(
        core, engine, [thesis_frame(outside_data, n) for n in (1, 2)], capture=True
    )
    logits = unpack(result.recording.captured["conv2d_1"].beats, core.layers["conv2d_1"].output)
    np.testing.assert_array_equal(
        logits.reshape(2, 256, 256, 3), [golden_logits(outside_data, n) for n in (1, 2)]
    )
