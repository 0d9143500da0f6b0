"""ONNX graphs as each exporter spells them, against ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from tests.originals import original
from tests.random_models import random_model
from weights import model
from weights.accuracy import psnr
from weights.errors import UserError
from weights.framing import padded_size
from weights.importers import import_model
from weights.planes import to_frame
from weights.quantiser import quantise

WEIGHTS = {
    "w3": (4, 3, 3, 3),
    "w5": (2, 3, 5, 2),
    "w12": (12, 3, 1, 1),
    "grouped": (6, 1, 3, 3),
    "back": (3, 2, 3, 3),
    "back4": (3, 2, 4, 4),
    "back1": (3, 2, 1, 2),
    "down": (3, 12, 1, 1),
    "b4": (4,),
    "b6": (6,),
    "c3": (3,),
    "slopes": (3, 1, 1),
}


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{', '.join(map(str, values))}}}>()"


def number(name, value):
    return f"{name} = Constant<value = float {{{value}}}>()"


def scales(*values):
    return f"s = Constant<value = float[4] {{1, 1, {values[0]}, {values[1]}}}>()"


def resize(how, *by):
    return f'{scales(*by)} y = Resize<{how}>(x, "", s)'


SIGNED = f"{number('h', 0.5)} {number('k', 6)} d = Sub(x, h) v = Mul(d, k)"
MARGIN = ints("p", 0, 0, 1, 1, 0, 0, 1, 1)
WINDOW = "kernel_shape = [3, 3], strides = [2, 2]"
CASES = {
    "pads 0,0,1,1": "y = Conv<strides = [2, 2], pads = [0, 0, 1, 1]>(x, w3, b4)",
    "uneven pads": "y = Conv<pads = [3, 0, 1, 2], dilations = [1, 2]>(x, w5)",
    "same upper": 'y = Conv<strides = [2, 3], auto_pad = "SAME_UPPER">(x, w5)',
    "same lower": 'y = Conv<strides = [2, 3], auto_pad = "SAME_LOWER">(x, w5)',
    "groups": "y = Conv<group = 3, pads = [1, 1, 1, 1]>(x, grouped, b6)",
    "torch transposed": (
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>(x, back)"
    ),
    "transposed 4": "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 1, 2]>(x, back4)",
    "short transposed": "y = ConvTranspose<strides = [4, 3]>(x, back1)",
    "dilated transposed": "y = ConvTranspose<strides = [2, 3], dilations = [2, 2]>(x, back)",
    "grouped transposed": "y = ConvTranspose<strides = [2, 2], group = 3>(x, back, b6)",
    "same transposed": 'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_UPPER">(x, back)',
    "lower transposed": 'y = ConvTranspose<strides = [2, 2], auto_pad = "SAME_LOWER">(x, back)',
    "padded max": f"{SIGNED} y = MaxPool<{WINDOW}, pads = [1, 1, 1, 1]>(v)",
    "ceil max": f"y = MaxPool<{WINDOW}, ceil_mode = 1>(x)",
    "average": f"y = AveragePool<{WINDOW}, pads = [1, 1, 1, 1]>(x)",
    "mean of padding": f"y = AveragePool<{WINDOW}, pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
    "ceil average": (
        f"y = AveragePool<{WINDOW}, pads = [1, 1, 1, 1], count_include_pad = 1, ceil_mode = 1>(x)"
    ),
    "torch nearest": resize(
        'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"', 2, 3
    ),
    "nearest": resize('mode = "nearest"', 3, 4),
    "bilinear": resize('mode = "linear"', 2, 3),
    "old bilinear": resize('mode = "linear", coordinate_transformation_mode = "asymmetric"', 2, 4),
    "smaller": resize('mode = "linear"', 0.5, 0.25),
    "resize to a skip": (
        "p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) s = Shape(x) "
        'r = Resize<mode = "linear">(p, "", "", s) y = Concat<axis = 1>(x, r)'
    ),
    "mirror": f'{MARGIN} q = Pad<mode = "reflect">(x, p) y = Conv(q, w3)',
    "edge": f'{ints("p", 0, 0, 2, 0, 0, 0, -1, 3)} y = Pad<mode = "edge">(x, p)',
    "crd": 'c = Conv(x, w12) y = DepthToSpace<blocksize = 2, mode = "CRD">(c)',
    "dcr": "c = Conv(x, w12) r = Relu(c) y = DepthToSpace<blocksize = 2>(r)",
    "space to depth": "s = SpaceToDepth<blocksize = 2>(x) y = Conv(s, down)",
    "pixel unshuffle": (
        f"{ints('a', 1, 3, 6, 2, 4, 2)} {ints('b', 1, 12, 6, 4)} r = Reshape(x, a) "
        "t = Transpose<perm = [0, 1, 3, 5, 2, 4]>(r) s = Reshape(t, b) y = Conv(s, down)"
    ),
    "mask": f"{ints('n', 1, 2)} a, b = Split<axis = 1>(x, n) m = Mul(a, b) y = Sub(m, a)",
    "crop": f"{ints('a', 1, 2)} {ints('b', -2, 99999)} {ints('n', 2, 3)} y = Slice(x, a, b, n)",
    "normalisation": "p = Abs(c3) y = BatchNormalization<epsilon = 0.5>(x, c3, c3, c3, p)",
    "prelu": f"{SIGNED} y = PRelu(v, slopes)",
    "leaky": f"{SIGNED} y = LeakyRelu<alpha = 0.2>(v)",
    "clip": f'{SIGNED} c = Clip(v, "", h) y = Max(c, d)',
    "silu": f"{SIGNED} s = Sigmoid(v) y = Mul(v, s)",
    "gelu": f"{SIGNED} a = Div(v, k) e = Erf(a) o = Add(e, h) m = Mul(v, o) y = Mul(m, h)",
    "where": f"{SIGNED} g = Greater(v, h) e = Elu(d) y = Where(g, d, e)",
    "hard": f"{SIGNED} a = HardSigmoid(v) b = HardSwish(v) y = Mean(a, b, x)",
    "power": f"{number('h', 0.45)} y = Pow(x, h)",
}
NEED_EVEN_SIZES = {"resize to a skip", "space to depth", "pixel unshuffle"}


def saved(folder, body, dims="N, 3, H, W", opset=17, **options):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "other" : 1]>'
    described = onnx.parser.parse_model(
        f"{header} g (float[{dims}] x) => (float[A,B,C,D] y) {{{body}}}"
    )
    used, random = (
        {name for node in described.graph.node for name in node.input},
        np.random.default_rng(0),
    )
    for name, shape in WEIGHTS.items():
        values = random.normal(0.05, 0.5 / np.sqrt(np.prod(shape[1:])), shape).astype(np.float32)
        if name in used:
            described.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(described, folder / "model.onnx", **options)
    return folder / "model.onnx"


def assert_equals_the_original(path, shape):
    graph = import_model(path)
    frames = list(np.random.default_rng(0).integers(0, 256, (12, *shape), np.uint8))
    expected = list(map(original(path), np.divide(frames, 255)))
    *_, (_, result) = graph.evaluate(frames[0])
    assert to_frame(result).shape == expected[0].shape
    np.testing.assert_allclose(to_frame(result), expected[0], atol=2e-5)
    results = list(model.run(quantise(graph, "w12a12", frames), frames))
    assert psnr(results, 255 * np.clip(expected, 0, 1)) > 45
    return graph


@pytest.mark.parametrize("case", CASES)
def test_each_node_equals_onnx_runtime(tmp_path, case):
    assert_equals_the_original(saved(tmp_path, CASES[case], "1, 3, 12, 8"), (12, 8, 3))
    if case not in NEED_EVEN_SIZES:
        assert_equals_the_original(saved(tmp_path, CASES[case]), (11, 9, 3))


@pytest.mark.parametrize("case", ["silu", "gelu", "where"])
def test_an_activation_that_is_spelt_out_becomes_one_table(tmp_path, case):
    kinds = [type(node).__name__ for node in import_model(saved(tmp_path, CASES[case])).nodes]
    assert kinds == ["Input", "Conv", "Function"]


def test_channels_last_is_told_from_the_input(tmp_path):
    body = (
        "t = Transpose<perm = [0, 3, 1, 2]>(x) c = Conv<group = 3>(t, grouped) "
        "u = Transpose<perm = [0, 2, 3, 1]>(c) y = Add(u, b6)"
    )
    assert_equals_the_original(saved(tmp_path, body, "N, H, W, 3"), (7, 9, 3))


@pytest.mark.parametrize(
    "seed", [0, 2, 5, 8, *(pytest.param(n, marks=pytest.mark.slow) for n in range(10, 70))]
)
def test_what_keras_exports_equals_onnx_runtime(tmp_path, seed):
    keras_model, size = random_model(seed)
    frame = np.random.default_rng(0).integers(
        0, 256, (*size[::-1], keras_model.input_shape[3]), np.uint8
    )
    keras_model(frame[None] / np.float32(255))
    keras_model.export(path := tmp_path / "model.onnx", format="onnx", verbose=False)
    try:
        expected = original(path, channels_last=True)(frame / 255)
    except Exception:
        pytest.skip("Keras exported a model that ONNX Runtime cannot run")
    graph = import_model(path)
    if padded_size(graph, size) == size:
        *_, (_, result) = graph.evaluate(frame)
        np.testing.assert_allclose(to_frame(result), expected, atol=2e-5, rtol=1e-4)
    else:  # it computes with its frame's size, and is followed only where the strides divide that
        assert keras_model.input_shape[1] is None


def test_external_weights_are_read_from_beside_the_model(tmp_path):
    outside = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    path = saved(tmp_path, CASES["groups"], **outside)
    assert_equals_the_original(path, (5, 7, 3))
    data = tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:-8])
    with pytest.raises(UserError, match=r"'weights.bin', which is missing, cut short"):
        import_model(path)


def test_external_weights_outside_the_folder_are_refused(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path = saved(
        folder, CASES["groups"], save_as_external_data=True, location="w", size_threshold=0
    )
    (folder / "w").rename(tmp_path / "w")
    described = onnx.load(path, load_external_data=False)
    for tensor in described.graph.initializer:
        tensor.external_data[0].value = "../w"
    path.write_bytes(described.SerializeToString())
    with pytest.raises(UserError, match="not in the model's folder"):
        import_model(path)


def test_one_message_lists_everything_unsupported(tmp_path):
    body = f"""
        {scales(2, 2)} {MARGIN} {number("one", 1)}
        corners = Resize<coordinate_transformation_mode = "align_corners">(x, "", s)
        cubic = Resize<mode = "cubic">(corners, "", s)
        fine = Relu(cubic)
        ones = Pad(fine, p, one)
        novel = Conv<unheard_of = 1>(ones, w3)
        custom = other.Relu(novel)
        dilated = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(custom)
        y = Softmax(dilated)"""
    with pytest.raises(UserError) as refusal:
        import_model(saved(tmp_path, body))
    named = [line.split("'")[1] for line in str(refusal.value).splitlines()[1:]]
    assert named == ["corners", "cubic", "ones", "novel", "custom", "dilated", "y"]
    assert "unheard_of=1" in str(refusal.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{ints('a', 0)} {ints('b', 9)} {ints('n', 2)} y = Slice(x, a, b, n)", "frame's size"),
        ("y = Transpose<perm = [0, 1, 3, 2]>(x)", "neither NCHW nor NHWC"),
        (f"{ints('a', -1)} {ints('b', -99999)} {ints('n', 2)} y = Slice(x, a, b, n, a)", "repeat"),
        (f'{MARGIN} y = Pad<mode = "reflect">(x, p)', "reflection"),
        (f"{number('z', 0)} n = Div(z, z) y = Mul(x, n)", "NaN"),
    ],
)
def test_what_cannot_stream_is_refused_with_the_reason(tmp_path, body, message):
    with pytest.raises(UserError, match=message):
        import_model(saved(tmp_path, body))


@pytest.mark.parametrize("kept", [0, 0.3, 0.9, 0.999])
def test_a_truncated_file_is_refused(tmp_path, kept):
    path = saved(tmp_path, CASES["groups"])
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match="damaged"):
        import_model(path)
