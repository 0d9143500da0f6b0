"""Networks that trip other dataflow tools, each from Keras to the hardware."""

import logging
import re

import keras
import numpy as np
import pytest
from keras import layers

from rtl.build import main as build
from sim.__main__ import main as simulate
from sim.check import run_checked
from sim.recording import Traffic
from tests.networks import in_amaranth, in_verilator, planner_for
from weights import model
from weights.accuracy import psnr
from weights.geometry import Size
from weights.images import read_frame, resize, write_image
from weights.load import SAMPLE, load_network
from weights.network import Conv
from weights.procedural import picture

pytestmark = pytest.mark.usefixtures("brief_calibration")

STALLS = Traffic(input_stall=0.5, output_stall=0.5)


def built(wire, channels=3):
    keras.utils.set_random_seed(1)
    source = keras.Input((None, None, channels))
    return keras.Model(source, wire(source))


def conv(filters=3, kernel=3, **options):
    bias = keras.initializers.RandomUniform(0.2, 0.4)
    return layers.Conv2D(filters, kernel, **{"padding": "same", "bias_initializer": bias} | options)


def normalised(x, gamma=(0.5, 1.5, 0.8)):
    layer = layers.BatchNormalization()
    y = layer(x)
    layer.set_weights([np.array(each) for each in (gamma, [0.5] * 3, [0.1, 0.3, 0.2], [1, 2, 0.5])])
    return y


def three_consumers(x):
    x = conv(activation="relu")(x)
    return layers.Average()([conv(kernel=1)(x), conv()(x), conv(kernel=(5, 1))(x)])


def dead_channels(x):
    """One with no weights, and one that never fires."""
    first = conv(4, activation="relu")
    y = first(x)
    kernel, bias = first.get_weights()
    first.set_weights([kernel * [1, 0, 1, 1], bias * [1, 0, -100, 1]])
    return conv()(y)


CASES = {
    "three consumers": three_consumers,
    "kernel 3, stride 2": lambda x: layers.Conv2DTranspose(3, 3, 2, "same")(conv(strides=2)(x)),
    "kernel 5, stride 3": lambda x: layers.Conv2DTranspose(3, 5, 3)(conv(kernel=5, strides=3)(x)),
    "kernel 2, stride 3": lambda x: layers.Conv2DTranspose(3, 2, 3)(conv(kernel=2, strides=3)(x)),
    "same max pool": lambda x: conv()(layers.MaxPooling2D(2, padding="same")(conv()(x))),
    "same average pool": lambda x: conv()(layers.AveragePooling2D(3, 2, "same")(conv()(x))),
    "pads 0,0,1,1": lambda x: conv(strides=2, padding="valid")(
        layers.ZeroPadding2D([(0, 1)] * 2)(x)
    ),
    "normalised pointwise": lambda x: normalised(conv(kernel=1)(x)),
    "normalised activation": lambda x: conv()(normalised(conv(activation="relu")(x))),
    "negative gamma": lambda x: layers.MaxPooling2D()(normalised(conv()(x), (-1, 0.5, -0.3))),
    "negative gamma after a pool": lambda x: normalised(layers.MaxPooling2D()(x), (-1, 0.5, -0.3)),
    "no bias": lambda x: conv(use_bias=False, activation="sigmoid")(x),
    "dead channels": dead_channels,
}


def checked(keras_model, size, cycles, engine=in_amaranth):
    """The model at its default precision, once the hardware has been compared with Keras."""
    network = load_network(keras_model)
    whole = resize(read_frame(SAMPLE, 3), Size(*(max(n, 64) for n in size)))
    frames = [each[: size.height, : size.width] for each in (whole, whole[::-1, ::-1])]
    core, engine = engine(network, planner_for(network, size).smallest(cycles))
    results = run_checked(core, engine, frames, traffic=STALLS).frames
    expected = 255 * np.clip(keras_model(np.divide(frames, 255)), 0, 1)
    assert np.shape(results) == expected.shape
    assert psnr(results, expected) >= 40
    return core, engine, frames


@pytest.mark.parametrize("case", CASES)
def test_the_hardware_follows_keras_on_an_odd_frame(case):
    checked(built(CASES[case]), Size(7, 5), 250)


def test_very_slow_input_at_the_end_of_a_frame_passes_a_depthwise_window():
    depthwise = built(lambda x: layers.DepthwiseConv2D(3, padding="same", activation="sigmoid")(x))
    core, engine, frames = checked(depthwise, Size(4, 3), 12)
    result = run_checked(core, engine, frames, traffic=Traffic(pace=150))
    # Nothing follows the last pixel, and still the frame's last row comes out at once.
    assert result.recording.output.cycles[-1] - result.recording.accepted[-1] < 100


def test_nested_long_skips_hold_their_rate_at_512x512():
    def level(x, depth):
        skip = conv(2, activation="relu")(x)
        if not depth:
            return skip
        inner = layers.UpSampling2D()(level(layers.MaxPooling2D()(skip), depth - 1))
        return (
            layers.Add()([skip, inner])
            if depth % 2
            else conv(2, 1)(layers.Concatenate()([inner, skip]))
        )

    unet, size = built(lambda x: conv(kernel=1, activation="sigmoid")(level(x, 3))), Size(512, 512)
    core, engine, frames = checked(unet, size, size.pixels, in_verilator)
    measured = run_checked(core, engine, frames).cycles_per_frame
    assert measured == pytest.approx(core.report["cycles_per_frame"], rel=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_worst_frames_saturate_and_never_wrap(sign, tmp_path):
    """Calibrated on a dim picture, and then given the frames that make each sum its greatest."""
    board = np.indices((6, 6)).sum(axis=0) % 2
    kernel = np.stack([np.ones((3, 3)), 1 - 2 * board[:3, :3]], axis=-1)[:, :, None].repeat(3, 2)
    first = conv(2, kernel_initializer=keras.initializers.Constant(sign * kernel))
    last = conv(1, 1, kernel_initializer=keras.initializers.Constant(0.3))
    keras_model = built(lambda x: last(layers.LeakyReLU(0.9)(first(x))))
    write_image(tmp_path / "dim.png", np.random.default_rng(0).integers(0, 40, (32, 32, 3)))
    network = load_network(keras_model, precision="w8a8", calibrate=tmp_path)

    planes = 0 * board, 0 * board + 1, board, 1 - board
    frames = [np.dstack([255 * plane] * 3).astype(np.uint8) for plane in planes]
    run_checked(*in_amaranth(network, planner_for(network, Size(6, 6)).smallest(150)), frames)
    node = next(node for node in network.nodes if isinstance(node, Conv))
    limit = node.tensor.high if sign > 0 else node.tensor.low
    assert (model.trace(network, frames[1])[node.name][..., 0] == limit).all()


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 2), (2, 4), (4, 6), (6, 1)])
def test_any_number_of_channels_goes_from_file_to_file(tmp_path, inputs, outputs):
    keras_model = built(lambda x: conv(outputs, activation="sigmoid")(x), inputs)
    keras_model.save(tmp_path / "model.keras")
    frame = np.random.default_rng(0).integers(90, 160, (4, 5, inputs), np.uint8)
    write_image(source := tmp_path / f"in.{'png' if inputs <= 4 else 'npy'}", frame)
    options = ["--model", tmp_path / "model.keras", "--out", tmp_path / "out", "--fps", "1000000"]
    simulate([*map(str, [source, *options]), "--engine", "amaranth"])
    result = read_frame(tmp_path / f"out/in.{'png' if outputs <= 4 else 'npy'}", outputs)
    assert psnr(result, 255 * keras_model(frame[None] / 255)[0]) >= 40


@pytest.mark.parametrize(
    ("wire", "right", "sign"),
    [
        (lambda x: x * 255, {"output_range": (0, 255)}, "outside the output range"),
        (lambda x: x * 2 - 1, {"output_range": (-1, 1)}, "outside the output range"),
        (lambda x: x / 255, {"input_range": (0, 255)}, "barely changes"),
    ],
)
def test_a_range_that_looks_wrong_is_reported(caplog, wire, right, sign):
    keras_model, frame = built(wire), picture(np.random.default_rng(100), Size(8, 8))
    with caplog.at_level(logging.WARNING):
        network = load_network(keras_model, **right)
        assert not caplog.messages
        load_network(keras_model, precision="w8a8")
    assert sign in caplog.text
    assert psnr(next(model.run(network, [frame])), frame) >= 42


def test_no_name_of_a_layer_or_a_file_reaches_a_script(tmp_path):
    names = ["$(EVIL);[EVIL] `EVIL`", '"\nEVIL {', "*\\EVIL", "video_out", "module", "aclk", "名前"]
    keras_model = keras.Sequential(
        [keras.Input((4, 4, 3)), *(conv(kernel=1, name=n) for n in names)]
    )
    keras_model.save(path := tmp_path / "$(EVIL) [EVIL]'.keras")
    out = tmp_path / "build"
    build(["--model", str(path), "--size", "4x4", "--fps", "100000", "--out", str(out)])
    for file in out.iterdir():
        assert not re.search("EVIL|名前", file.read_text("utf-8")), file
    simulate(["--build", str(out), "--out", str(tmp_path / "result")])
