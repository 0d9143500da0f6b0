"""Keras models with recurrences, compressed skips and an argmax, from the file to the hardware."""

import keras
import numpy as np
import pytest
from keras import layers, ops

from sim.check import run_checked
from sim.recording import Traffic
from tests.networks import in_amaranth, planner_for
from weights import calibration, model, netfile
from weights.accuracy import agreement, float_picture, psnr
from weights.errors import UserError
from weights.framing import framed
from weights.geometry import Size
from weights.importers import import_model
from weights.network import Dpcm, Recurrence
from weights.quantiser import quantise
from weights.reference import Reference
from weights.training.layers import ColumnRecurrence
from weights.training.layers import Dpcm as DpcmLayer

SIZE = Size(8, 12)


def saved(folder, body, suffix=".keras"):
    keras.utils.set_random_seed(1)
    picture = keras.Input((None, None, 3))
    network = keras.Model(picture, body(picture))
    network.save(path := folder / f"model{suffix}")
    return network, path


def frames_for(graph):
    return [frame[:32, :32] for frame in calibration.pictures(graph)[:8]]


def small_magic(picture):
    x = layers.Conv2D(3, 1, activation="relu")(picture)
    skip = DpcmLayer(6, name="packed")(layers.Conv2D(2, 1)(x))
    x = ColumnRecurrence(name="columns")(layers.MaxPooling2D(4)(x))
    x = layers.UpSampling2D(4)(layers.Conv2D(2, 1)(x))
    return layers.Conv2D(3, 1, activation="sigmoid")(layers.Add()([x, skip]))


def classifier(picture):
    return ops.argmax(layers.Conv2D(5, 1)(picture - 0.4), axis=-1, keepdims=True)


def test_a_recurrence_is_the_papers_equation(tmp_path):
    network, path = saved(tmp_path, ColumnRecurrence())
    network.set_weights([np.array(each) for each in ([-3, 0, 9], [0.2, 1, -1], [0.8, -0.5, 2])])
    network.save(path)
    graph = import_model(path)
    x, node = np.random.default_rng(0).random((3, 9, 2)), graph.nodes[1]

    w1, w3 = 1 - node.rate[:, None], node.direct[:, None]
    w2 = (node.gain * node.rate)[:, None] - w1 * w3
    h = [w3 * x[:, 0]]
    for t in range(1, 9):
        h.append(h[-1] * w1 + x[:, t - 1] * w2 + x[:, t] * w3)
    np.testing.assert_allclose(node(x), np.stack(h, axis=1))
    np.testing.assert_allclose(
        network(x.transpose(1, 2, 0)[None])[0].numpy().T.swapaxes(1, 2), node(x), atol=1e-5
    )


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_the_integer_model_follows_keras_and_survives_a_file(tmp_path, suffix):
    _, path = saved(tmp_path, small_magic, suffix)
    graph = import_model(path)
    frames = frames_for(graph)
    netfile.save(quantise(graph, "w8a8", frames), tmp_path / "model.flarenet")
    network = netfile.load(tmp_path / "model.flarenet")
    assert {Recurrence, Dpcm} <= {type(node) for node in network.nodes}
    assert psnr(list(model.run(network, frames)), [float_picture(graph, x) for x in frames]) > 45

    reference, trace = (
        Reference(path, network),
        model.trace(framed(network, Size(32, 32)), frames[0]),
    )
    for name in "columns", "packed":
        assert reference.layer(name, trace).mismatch(trace[name]) is None
    assert reference.layer("columns", trace).mismatch(trace["columns"] + 2)
    for name, expected in reference.whole(frames[0]).items():
        assert expected.mismatch(trace[name]) is None


@pytest.mark.parametrize("body", [small_magic, classifier])
def test_the_hardware_is_bit_exact(tmp_path, body):
    graph = import_model(saved(tmp_path, body)[1])
    frames = frames_for(graph)
    network = quantise(graph, "w8a8", frames)
    core, engine = in_amaranth(network, planner_for(network, SIZE).smallest(4 * SIZE.pixels))
    cut = [frame[: SIZE.height, : SIZE.width] for frame in frames[:2]]
    run_checked(core, engine, cut, traffic=Traffic(input_stall=0.2, output_stall=0.3))


def test_a_segmentation_gives_keras_classes_as_pixels(tmp_path):
    original, path = saved(tmp_path, classifier)
    graph = import_model(path)
    frames = frames_for(graph)
    wanted = np.asarray(original(np.array(frames) / np.float32(255)))
    assert len(np.unique(wanted)) > 2
    assert agreement(list(model.run(quantise(graph, calibrate=frames), frames)), wanted) >= 0.99


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x: ops.argmax(x, axis=1, keepdims=True), "not the channels"),
        (lambda x: ops.argmax(x, axis=-1), "keepdims"),
        (lambda x: layers.MaxPooling2D()(classifier(x)), "last step"),
    ],
)
def test_any_other_argmax_is_refused(tmp_path, body, cause):
    with pytest.raises(UserError, match=cause):
        import_model(saved(tmp_path, body)[1])
