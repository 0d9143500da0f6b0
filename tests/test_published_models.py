"""Models that other people published, from their files to the Verilog. `-s` shows the figures."""

from functools import cache

import numpy as np
import pytest

from sim.check import run_checked
from tests.networks import in_verilator, planner_for
from tests.originals import original
from weights import model
from weights.accuracy import psnr
from weights.errors import UserError
from weights.geometry import Size
from weights.images import list_images, read_frame, resize
from weights.importers import import_model
from weights.load import load_network
from weights.planes import to_frame

MODELS = {
    "thesis/FlareNet_simple_v2.h5": 256,
    "thesis/FlareNet_simple_v1.h5": 256,
    "thesis/FlareNet_simple.onnx": 256,
    "thesis/FlareNet_TL.h5": 256,
    "models/espcn_x3.onnx": 224,
    "models/espcn_x2_fp16.onnx": 256,
}
FOLDERS = "flare/day", "flare/night/input", "scenes/kodak"


@cache
def quantised(path):
    return load_network(path, bgr=path.parent.name == "thesis")


def photographs(folder, network, size):
    channels = network.nodes[0].tensor.channels
    return [resize(read_frame(path, channels), size) for path in list_images(folder)[::3]]


@pytest.mark.parametrize("name", list(MODELS)[2:])
def test_the_float_graph_equals_the_original(outside_data, name):
    graph, side = import_model(outside_data / name), MODELS[name]
    frame = resize(
        read_frame(list_images(outside_data / FOLDERS[0])[0], graph.nodes[0].channels),
        Size(side, side),
    )
    *_, (_, result) = graph.evaluate(frame)
    expected = original(outside_data / name)(frame / 255)
    np.testing.assert_allclose(to_frame(result), expected, atol=3e-3 if "fp16" in name else 1e-4)


def test_a_model_that_normalises_whole_frames_is_refused_layer_by_layer(outside_data):
    with pytest.raises(UserError) as refusal:
        import_model(outside_data / "models/unet_instance_norm.onnx")
    _, *lines = str(refusal.value).splitlines()
    assert len(lines) == 18
    assert all("(InstanceNormalization): it needs the whole frame" in line for line in lines)


def test_a_file_of_weights_alone_is_refused(outside_data):
    with pytest.raises(UserError, match="weights and no architecture"):
        import_model(outside_data / "models/weights_only.h5")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_default_precision_is_within_40_db_of_the_original(outside_data, name):
    network, run = quantised(outside_data / name), original(outside_data / name)
    order = -1 if network.metadata.channel_order == "bgr" else 1
    for folder in FOLDERS:
        frames = photographs(outside_data / folder, network, Size(MODELS[name], MODELS[name]))
        scores = [
            psnr(result, 255 * run(frame[..., ::order] / 255)[..., ::order].clip(0, 1))
            for frame, result in zip(frames, model.run(network, frames), strict=True)
        ]
        label = f"{name} at {network.metadata.precision} on {len(frames)} of {folder}"
        print(f"\n{label}: mean {np.mean(scores):.1f} dB, least {min(scores):.1f}")
        assert np.mean(scores) >= 40


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_verilog_is_bit_exact(outside_data, name):
    network, size = quantised(outside_data / name), Size(64, 48)
    plan = planner_for(network, size).smallest(network.macs(size) // 200)
    frames = photographs(outside_data / FOLDERS[0], network, size)[:3]
    result = run_checked(*in_verilator(network, plan), frames)
    assert result.cycles_per_frame == pytest.approx(plan.cycles, rel=0.02)
