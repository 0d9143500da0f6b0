import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.originals import original
from weights import keras_file as keras_files
from weights.errors import UserError
from weights.importers import import_model
from weights.load import load_network
from weights.model import run
from weights.names import NAME, plain_name
from weights.planes import to_frame


def assert_equals_keras(path, shape):
    frame = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    graph = import_model(path)
    *_, (_, result) = graph.evaluate(frame)
    expected = original(path)(frame / 255)
    assert to_frame(result).shape == expected.shape
    np.testing.assert_allclose(to_frame(result), expected, atol=2e-5)
    return graph


def nested(keras):
    """Models within models, frozen layers among them, and a layer and a model used twice."""
    layers = keras.layers
    inner = keras.Sequential(
        [keras.Input((None, None, 4)), layers.BatchNormalization(), layers.Conv2D(4, 1, name="c")]
    )
    x = keras.Input((None, None, 3))
    early = layers.Conv2D(4, 3, padding="same", trainable=False, name="frozen")(x)
    late = layers.Conv2D(4, 3, padding="same")(inner(layers.BatchNormalization()(early)))
    encoder = keras.Model(x, [early, late], name="encoder")

    picture, shared = keras.Input((None, None, 3)), layers.Conv2D(3, 1, name="c")
    a, b = encoder(picture)
    c, _ = encoder(shared(a))
    return keras.Model(picture, shared(layers.Add()([b, layers.LeakyReLU(0.1)(c)])))


def operations(keras):
    """Arithmetic written on tensors, which each Keras records in its own way."""
    if keras.__name__ == "keras":
        ops = keras.ops
        clip, concat, shuffle, tanh = ops.clip, ops.concatenate, ops.depth_to_space, ops.tanh
        pad = ops.pad
    else:
        tf = import_module("tensorflow")
        clip, concat, shuffle, tanh = tf.clip_by_value, tf.concat, tf.nn.depth_to_space, tf.tanh
        pad = tf.pad
    picture = keras.Input((None, None, 3))
    x = pad(picture[:, :, :, ::-1] * 2 - 1, [[0, 0], [1, 1], [1, 1], [0, 0]], "reflect")
    x = keras.layers.Conv2D(12, 3, activation="hard_sigmoid")(x)
    x = shuffle(tanh(0.5 - x) * x + concat([picture] * 4, axis=-1) / 4, 2)
    return keras.Model(picture, clip(x[:, 1:-2], 0.0, 1.0))


def uncommon(keras):
    layers = keras.layers
    picture = keras.Input((6, 8, 3))
    x = layers.Normalization(mean=[0.4, 0.5, 0.6], variance=[0.1, 0.2, 0.3])(picture)
    x = layers.Dense(8, activation="swish")(layers.GaussianNoise(1)(x))
    x = layers.Permute((1, 3, 2, 4, 5))(layers.Reshape((6, 8, 2, 2, 2))(x))
    x = layers.Resizing(18, 8)(layers.Reshape((12, 16, 2))(x))
    y = layers.Conv2D(2, 1, activation=layers.LeakyReLU(0.3))(layers.ELU(0.5)(x))
    x = layers.Average()([x, y, layers.Minimum()([x, y])])
    return keras.Model(picture, layers.ReLU(0.8, negative_slope=0.2, threshold=0.1)(x))


SHAPES = {
    "unet": (32, 32, 3),
    "residual": (32, 32, 3),
    "sequential": (12, 10, 1),
    nested: (5, 7, 3),
    operations: (5, 7, 3),
    uncommon: (6, 8, 3),
}


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_float_graph_equals_keras(keras_file, model, package, suffix):
    path = keras_file(model, package, suffix)
    frame = np.random.default_rng(0).integers(0, 256, SHAPES[model], np.uint8)
    *_, (_, result) = import_model(path).evaluate(frame)
    expected = keras_file.models[path](frame[None] / np.float32(255))[0]
    np.testing.assert_allclose(to_frame(result), expected, atol=2e-5)


def test_blocks_may_follow_a_crop_in_a_model_of_free_size(keras_file):
    def build(keras):
        picture = keras.Input((None, None, 1))
        cropped = keras.layers.Cropping2D([(1, 0), (0, 0)])(picture)
        return keras.Model(picture, keras.ops.space_to_depth(cropped, 2))

    assert_equals_keras(keras_file(build), (7, 4, 1))


def test_the_input_may_state_batch_shape_or_batch_input_shape(keras_file):
    spellings = set()
    for package in "keras", "tf_keras":
        path = keras_file("unet", package, ".h5")
        spellings |= {key for key in keras_files.read(path).layers[0].config if "shape" in key}
        assert assert_equals_keras(path, (32, 32, 3)).metadata.declared_size == (32, 32)
    assert spellings == {"batch_shape", "batch_input_shape"}


def test_a_live_model_gives_what_its_file_gives(keras_file, brief_calibration):
    for package in "keras", "tf_keras":
        path, frame = keras_file("unet", package), np.full((32, 32, 3), 90, np.uint8)
        live, saved = (
            load_network(each, precision="w8a8") for each in (keras_file.models[path], path)
        )
        np.testing.assert_array_equal(*(next(run(each, [frame])) for each in (live, saved)))


def test_a_layer_that_keras_has_quantised_is_refused(tmp_path):
    keras = import_module("keras")
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Dense(3, name="small")])
    model.quantize("int8")
    model.save(tmp_path / "model.keras")
    with pytest.raises(UserError, match=r"'small'.*(dtype|quantization_config)="):
        import_model(tmp_path / "model.keras")


def test_a_lambda_is_refused_and_never_run(keras_file, tmp_path):
    marker = str(tmp_path / "ran")

    def build(keras):
        def touch(x):
            open(marker, "w").close()  # noqa: PTH123
            return x

        return keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Lambda(touch)])

    path = keras_file(build, "tf_keras", ".h5")
    Path(marker).unlink()
    with pytest.raises(UserError, match="Python code, which is never run"):
        import_model(path)
    assert not Path(marker).exists()


def test_relu_and_batch_normalisation_fuse_unless_another_layer_reads_their_input(keras_file):
    graph = import_model(keras_file("residual"))
    assert list(graph.by_name) == [
        *("picture", "average", "strided", "dilated", "apart", "inner"),
        *("nearest", "correction", "bilinear", "sum"),
    ]
    assert (graph.by_name["strided"].relu, graph.by_name["strided"].ceiling) == (True, 0.5)
    assert not graph.by_name["dilated"].relu


@pytest.mark.parametrize(
    "wanted", ["Conv 1", "a__b", "3x3", "", "名前", "$(rm x);[y]", "frame_pad", "x"]
)
def test_any_layer_name_becomes_a_new_plain_name(wanted):
    name = plain_name(wanted, {"x", "x_2"})
    assert NAME.fullmatch(name)
    assert name not in ("x", "x_2", "frame_pad")


def test_one_message_lists_everything_unsupported(keras_file):
    def build(keras):
        layers = keras.layers
        x = picture = keras.Input((8, 8, 3))
        for layer in (
            layers.Conv2D(4, 1, activation="softmax", name="soft"),
            layers.LayerNormalization(name="normal"),
            layers.Conv2D(4, 1, name="fine"),
            layers.Lambda(lambda x: x, name="code"),
            layers.UpSampling2D(interpolation="bicubic", name="cubic"),
            layers.BatchNormalization(axis=1, name="across"),
            layers.Resizing(4, 4, crop_to_aspect_ratio=True, name="cut"),
            layers.GlobalAveragePooling2D(keepdims=True, name="whole"),
        ):
            x = layer(x)
        return keras.Model(picture, layers.Dropout(0.5, name="noisy")(x, training=True))

    with pytest.raises(UserError) as refusal:
        import_model(keras_file(build))
    named = [line.split("'")[1] for line in str(refusal.value).splitlines()[1:]]
    assert named == "soft normal code cubic across cut whole noisy".split()  # noqa: SIM905
    for reason in "activation='softmax'", "'bicubic'", "crop_to_aspect_ratio=True", "training=True":
        assert reason in str(refusal.value)


@pytest.mark.parametrize(
    ("channels", "filters", "message"),
    [(7, 3, "1 to 6 channels"), (3, 7, "7 channels, not 1 to 6"), (3, 5000, "more than 4096")],
)
def test_too_many_channels_are_refused(keras_file, channels, filters, message):
    def build(keras):
        return keras.Sequential([keras.Input((8, 8, channels)), keras.layers.Conv2D(filters, 1)])

    with pytest.raises(UserError, match=message):
        import_model(keras_file(build))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("weights.keras_file.MAX_LAYERS", "more than 5 layers"),
        ("weights.files.MAX_MODEL_BYTES", "GiB"),
        ("weights.importers.lowering.MAX_WEIGHTS", "more than 5 weights"),
    ],
)
def test_a_model_past_a_limit_is_refused(keras_file, monkeypatch, limit, message):
    path = keras_file("unet")
    monkeypatch.setattr(limit, 5)
    with pytest.raises(UserError, match=message):
        import_model(path)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.98])
def test_a_truncated_file_is_refused(keras_file, tmp_path, suffix, kept):
    data = keras_file("unet", suffix=suffix).read_bytes()
    (path := tmp_path / f"cut{suffix}").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(UserError, match="damaged"):
        import_model(path)


def _drop_architecture(file):
    del file.attrs["model_config"]


def _poison_weights(file):
    group = file["model_weights/up"]
    group[group.attrs["weight_names"][0]][0] = np.nan


def _misstate_kernel(file):
    description = json.loads(file.attrs["model_config"])
    description["config"]["layers"][1]["config"]["kernel_size"] = [5, 5]
    file.attrs["model_config"] = json.dumps(description)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (_drop_architecture, "no architecture"),
        (_poison_weights, "'up'.*NaN"),
        (_misstate_kernel, "'first'.*damaged"),
    ],
)
def test_a_spoilt_file_is_refused_with_its_cause(keras_file, tmp_path, spoil, message):
    path = Path(shutil.copy(keras_file("unet", suffix=".h5"), tmp_path))
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(UserError, match=message):
        import_model(path)


def test_loading_a_model_needs_neither_tensorflow_nor_amaranth(keras_file):
    script = (
        "import sys; sys.modules.update(tensorflow=None, keras=None, amaranth=None);"
        "from weights.load import load_network; load_network(sys.argv[1], precision='thesis')"
    )
    command = [sys.executable, "-c", script, keras_file("unet")]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
