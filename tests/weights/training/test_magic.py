import keras
import numpy as np
import pytest

from tests.weights.training.pictures import folder_of, photographs
from weights.training import rcc, trials
from weights.training.magic import magic, magic_separable
from weights.training.samples import GAMMA
from weights.training.twin import training_twin


def test_the_two_variants_differ_only_in_the_bottlenecks_spatial_filters():
    first, second = (
        {w.path: w.shape for w in build().weights} for build in (magic, magic_separable)
    )
    differing = {path.split("/")[0].split("_")[-1] for path, _ in first.items() ^ second.items()}
    assert differing == {"fir", "iir", "depthwise"}
    assert all(path.startswith("context") for path in first.keys() ^ second.keys())


def test_the_twins_dense_kernels_compute_what_six_channel_magic_does():
    keras.utils.set_random_seed(0)
    model, x = magic(6, 6), np.random.default_rng(0).random((1, 32, 32, 6), np.float32)
    assert np.allclose(training_twin(model, bfloat16=False)(x), model(x), atol=1e-4)


def test_the_sensor_keeps_red_and_gives_grey_for_green_and_blue():
    colour = np.full((64, 64, 3), (200, 100, 50), np.uint8)
    sensed = rcc.degraded(np.random.default_rng(0), colour)
    assert sensed.mean(axis=(0, 1)) == pytest.approx([200, 124.2, 124.2], abs=1)
    assert not np.array_equal(sensed[..., 1], sensed[..., 2])


def test_the_noises_variance_follows_the_light():
    def variance(level):
        sensed = rcc.degraded(np.random.default_rng(0), np.full((64, 64, 3), level, np.uint8))
        return np.var((sensed / 255) ** GAMMA)

    assert variance(200) / variance(100) == pytest.approx(2**GAMMA, rel=0.1)


def test_the_sensor_blurs_an_edge():
    edge = np.zeros((64, 64, 3), np.uint8)
    edge[:, 32:] = 200
    assert rcc.degraded(np.random.default_rng(0), edge)[:, 31].mean() > 50


@pytest.mark.parametrize("size", [32, 256])
def test_a_sample_has_its_size_even_from_a_smaller_photograph(size):
    sensed, target = rcc.rcc_pairs(photographs(1))(np.random.default_rng(0), size)
    assert sensed.shape == target.shape == (size, size, 3)


def test_the_trial_is_decided_by_its_seed(tmp_path):
    folder = folder_of(tmp_path, photographs(1))
    first, again, other = (trials.rcc(folder, 32, seed)["0.png"][0] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
