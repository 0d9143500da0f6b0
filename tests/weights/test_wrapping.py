"""What the scaled mode and the deeper ports compute, in the integer model."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.networks import POINT, Builder
from weights import model
from weights.accuracy import psnr
from weights.errors import UserError
from weights.geometry import Size
from weights.images import list_images, read_image, resize
from weights.levels import from_model
from weights.load import load_network
from weights.network import Metadata
from weights.wrapping import Wrapping, wrapped


def darkening(by, trained_size=None):
    """A network that takes `by` from every value."""
    net = Builder()
    net.conv(3, POINT)
    unit, zeros = np.eye(3, dtype=int)[None, None], np.zeros(3, int)
    net.nodes["conv1"] = replace(net.nodes["conv1"], weights=unit, bias=zeros - by, shift=zeros)
    return replace(net.network(), metadata=Metadata(trained_size=trained_size))


def filtered(network, frames, strengths=None, **how):
    size = Size(*frames[0].shape[1::-1])
    whole = wrapped(network, Wrapping(**how).settled(network, size), size)
    return np.array(list(model.run(whole, frames, strengths)), int)


DETAIL = np.random.default_rng(0).integers(60, 200, (13, 22, 3))


@pytest.mark.parametrize("scale", [1, 2, 3, 4, 7])
def test_detail_survives_and_the_flare_goes(scale):
    assert np.array_equal(filtered(darkening(40), [DETAIL], scale=scale)[0], DETAIL - 40)


def test_a_lamp_too_small_for_the_network_stays_white():
    frame = DETAIL.copy()
    frame[5, 5] = 255
    assert (filtered(darkening(40), [frame], scale=4)[0, 5, 5] == 255).all()


def test_the_estimate_is_enlarged_smoothly_and_in_place():
    ramp = np.broadcast_to(np.arange(32)[None, :, None] * 4, (8, 32, 3))
    (result,) = filtered(darkening(255), [ramp], scale=4)  # so the estimate is the picture itself
    assert result[:, 2:-2].max() == 0


@pytest.mark.parametrize("scale", [1, 2])
def test_strength_runs_from_the_input_to_the_full_result(scale):
    results = filtered(darkening(40), [DETAIL] * 3, [0, 64, 256], scale=scale)
    assert np.array_equal(results, [DETAIL, DETAIL - 10, DETAIL - 40])


def test_the_previous_estimate_leaves_the_first_frame_alone_and_lags_by_one():
    frames = [DETAIL, np.full_like(DETAIL, 25), DETAIL]
    results = filtered(darkening(40), frames, scale=2, previous=True)
    assert np.array_equal(results, [DETAIL, 0 * DETAIL, DETAIL - 25])


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("linear", [False, True])
def test_deep_pixels_keep_their_low_bits(bits, linear):
    frame = np.random.default_rng(0).integers(0, 2**bits, (4, 6, 3))
    assert np.array_equal(filtered(darkening(0), [frame], bits=bits, linear=linear)[0], frame)


def test_linear_light_reaches_the_network_as_srgb():
    levels = from_model(4095, linear=True)
    assert levels[188] / 4095 == pytest.approx(0.5, abs=0.005)
    (result,) = filtered(darkening(40), [levels[DETAIL]], bits=12, linear=True)
    assert np.array_equal(result, levels[DETAIL - 40])


@pytest.mark.parametrize(
    ("size", "same", "previous"),
    [((100, 100), 1, 1), ((512, 512), 2, 2), ((1920, 1080), 4, 8), ((3840, 2160), 8, 15)],
)
def test_the_default_scale_follows_the_trained_size(size, same, previous):
    def scale(trained, **how):
        return Wrapping(**how).settled(darkening(0, trained), Size(*size)).scale

    assert (scale(256), scale(256, previous=True)) == (same, previous)
    assert (scale(None), scale(256, scale=3)) == (1, 3)


def test_a_model_that_changes_the_size_cannot_be_scaled():
    net = Builder()
    net.pool()
    assert not Wrapping().settled(net.network(), Size(8, 8)).blend
    with pytest.raises(UserError, match="--scale 1"):
        Wrapping(scale=2).settled(net.network(), Size(8, 8))


@pytest.mark.slow
def test_the_default_gains_as_much_on_large_frames_as_on_small(outside_data):
    network, night = load_network(), outside_data / "flare/night"
    pairs = list(zip(*(list_images(night / part) for part in ("input", "target")), strict=True))

    def gain(size, previous=False):
        gains = []
        for pair in pairs:
            flared, target = (resize(read_image(path), size) for path in pair)
            result = filtered(network, [flared] * (1 + previous), previous=previous)[-1]
            gains.append(psnr(result, target) - psnr(flared, target))
        print(f"\n{size}, {previous=}: {np.mean(gains):.2f} dB")
        return np.mean(gains)

    small = gain(Size(256, 256))
    assert min(gain(Size(512, 512)), gain(Size(1920, 1080))) >= small - 0.5
    assert gain(Size(1920, 1080), previous=True) > 1


@cache
def clean_scores(folder):
    network, pictures = load_network(), map(read_image, list_images(folder))
    return sorted(min(psnr(filtered(network, [each])[0], each), 60) for each in pictures)


@pytest.mark.slow
def test_the_default_leaves_clean_2k_photographs_alone_on_average(outside_data):
    scores = clean_scores(outside_data / "scenes/clic")
    print(f"\n{len(scores)}: mean {np.mean(scores):.1f} dB, least {np.round(scores[:6], 1)}")
    assert np.mean(scores) >= 40


@pytest.mark.slow
@pytest.mark.xfail(strict=True, reason="it takes mist and radial patterns for flare: see its card")
def test_the_default_leaves_every_clean_2k_photograph_alone(outside_data):
    assert min(clean_scores(outside_data / "scenes/clic")) >= 40
