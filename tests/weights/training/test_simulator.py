import numpy as np
import pytest

from tests.weights.training.pictures import photographs
from weights.training import flare, samples, scenes
from weights.training.batches import Miner, batch, batches, taught, widened
from weights.training.diffraction import GRID, diffraction_pattern, dirty_aperture
from weights.training.fields import axes

SIZE = 64
WHITE_LIGHT = np.ones((3, 1, 1), np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def simulator():
    return samples.Simulator(photographs(4), SIZE, seed=0)


def drawn_by(sampler, rng, count, size=SIZE):
    return batch([sampler(rng, size) for _ in range(count)])


def test_the_shares_decide_the_kind_of_sample(rng):
    def unchanged(*shares):
        simulator = samples.Simulator(photographs(1), 32, seed=0, shares=shares)
        return [np.array_equal(*simulator(rng, 32)) for _ in range(8)]

    assert all(unchanged(0, 0, 1))
    assert not any(unchanged(0, 1, 0))


def test_a_teacher_moves_flared_targets_and_leaves_clean_ones(rng):
    flared, target = (np.uint8(levels).reshape(2, 1, 1, 1) for levels in ([200, 50], [100, 50]))
    _, moved = taught(lambda _: (flared, target), lambda x: x - 50.0)(rng)
    assert moved.ravel().tolist() == [140, 50]


def test_a_grating_throws_red_further_than_blue():
    along, across = axes(GRID, 0.5, 0.5, 0)
    grating = (np.hypot(along, across) < 0.2) * (1 + np.cos(along * 2 * np.pi * 60))
    right_of_centre = diffraction_pattern(grating)[GRID // 2, GRID // 2 + 30 :]
    red, green, blue = np.arange(30, GRID // 2) @ right_of_centre / right_of_centre.sum(axis=0)
    assert red > green > blue
    assert red / blue == pytest.approx(610 / 460, rel=0.1)


def test_a_dirty_aperture_scatters_more_light_far_out_than_a_clean_one(rng):
    radius = np.hypot(*axes(GRID, 0.5, 0.5, 0))

    def scattered(aperture):
        pattern = diffraction_pattern(aperture).sum(axis=2)
        return pattern[radius > 0.05].sum() / pattern.sum()

    dirty = np.mean([scattered(dirty_aperture(rng)) for _ in range(4)])
    assert dirty > 1.3 * scattered(radius < 0.24)


def test_a_streak_runs_through_its_source_at_its_angle(rng):
    source = flare.Source(0.25, 0.5, 0.02, WHITE_LIGHT)
    streak = flare.streak(rng, SIZE, source, np.pi / 2, 0.4).sum(axis=0)
    assert abs(streak.sum(axis=0).argmax() - 0.25 * SIZE) <= 1
    assert streak[:, 14:18].sum() > 4 * streak[30:34].sum()


def test_a_source_outside_the_frame_still_veils_it(rng):
    glare = flare.glare(rng, SIZE, flare.Source(-0.1, 0.5, 0.05, WHITE_LIGHT), 0.05, 2)[1]
    assert 1 > glare[32, 0] > glare[32, -1] > 0


def test_flare_is_the_same_picture_at_any_size():
    lamps = [flare.Source(0.4, 0.6, 0.03, WHITE_LIGHT)]

    def drawn(size):
        return np.minimum(flare.wiped_flare(np.random.default_rng(1), size, lamps), 1)

    halved = drawn(256).reshape(3, 128, 2, 128, 2).mean(axis=(2, 4))
    assert np.abs(halved - drawn(128)).mean() < 0.05 * halved.mean()


def test_flare_adds_in_linear_light_so_it_lifts_shadows_most(rng):
    scene = np.tile(np.array([0.0, 0.5], np.float32), (3, 1, 1))
    flared, target = samples.compose(rng, scene, scene * 0 + 0.05, 2.2, keep_saturated=True)
    shadow, highlight = (flared.astype(int) - target)[0, :, 0]
    assert shadow == pytest.approx(255 * 0.05 ** (1 / 2.2), abs=1.5)
    assert 0 < highlight < shadow / 5


def test_the_target_keeps_a_saturated_source_and_loses_the_glare(rng):
    scene = np.full((3, 1, 2), 0.02, np.float32)
    added = np.tile(np.array([50, 0.2], np.float32), (3, 1, 1))
    _, target = samples.compose(rng, scene, added, 2.2, keep_saturated=True)
    assert target[0, :, 0].tolist() == [255, round(255 * 0.02 ** (1 / 2.2))]


def test_a_night_scene_shows_its_lamp(rng):
    lamp = flare.Source(0.25, 0.75, 0.04, WHITE_LIGHT)
    for _ in range(10):
        night = scenes.by_night(rng, np.full((3, SIZE, SIZE), 0.05, np.float32), [lamp])
        assert night[:, 48, 16].min() >= 1


@pytest.mark.parametrize("kind", ["day", "night"])
def test_flare_only_ever_adds_light(simulator, rng, kind):
    flared, target = drawn_by(getattr(simulator, kind), rng, 60)
    assert (flared >= target).all()
    assert (flared - target).mean() > 4


def test_the_mixture_holds_flare_free_dark_and_bright_pictures(simulator, rng):
    flared, target = drawn_by(simulator, rng, 200)
    brightness = flared[(flared == target).all(axis=(1, 2, 3))].mean(axis=(1, 2, 3))
    assert 20 < len(brightness) < 60
    assert brightness.min() < 50
    assert brightness.max() > 150


def test_the_seed_decides_the_samples(simulator):
    def drawn(seed):
        return drawn_by(simulator, np.random.default_rng(seed), 8)

    assert np.array_equal(drawn(1), drawn(1))
    assert not np.array_equal(drawn(1), drawn(2))


def test_a_users_flare_pictures_reach_the_samples(rng):
    green = np.full((32, 32, 3), (0, 150, 0), np.uint8)
    simulator = samples.Simulator(photographs(1), SIZE, 0, flares=[green])
    flared, target = drawn_by(simulator.day, rng, 20)
    added = (flared - target).mean(axis=(1, 2))
    assert 3 < ((added[:, 1] > 1) & (added[:, 0] == 0)).sum() < 17


def test_both_pictures_of_a_real_pair_get_the_same_view(rng):
    (picture,) = photographs(1)
    flared, target = drawn_by(samples.real_pairs([(picture, 255 - picture)], 32), rng, 10, 32)
    assert np.abs(flared.astype(int) + target - 255).max() <= 1
    assert not np.array_equal(flared[0], flared[1])


def test_a_share_of_batches_is_twice_as_wide_with_half_as_many_pairs(simulator, rng):
    draw = batches(simulator, 32, 4, wide_share=0.25)
    shapes = [draw(rng)[0].shape for _ in range(60)]
    assert set(shapes) == {(4, 32, 32, 3), (2, 32, 64, 3)}
    assert 7 < shapes.count((2, 32, 64, 3)) < 25


@pytest.mark.parametrize("row", [0, 30, 60])
def test_a_wide_pair_keeps_its_source_in_view_and_stays_aligned(rng, row):
    target = photographs(1)[0][:, :SIZE] // 2
    flared = target.copy()
    flared[row : row + 4] += 100
    for _ in range(20):
        added = np.subtract(*widened(rng, (flared, target)), dtype=int)
        assert added.max() > 20
        assert np.median(np.abs(added)) == 0


@pytest.mark.parametrize("wide_share", [0, 1])
def test_mining_swaps_only_clean_pairs_and_for_the_most_damaged_try(rng, wide_share):
    def plain(level, added=0):
        return lambda _, size: tuple(
            np.full((size, size, 3), each, np.uint8) for each in (level + added, level)
        )

    levels = iter([30, 90, 20] * 2)
    miner = Miner(lambda *arguments: plain(next(levels))(*arguments), lambda x: x[:, 0, 0, 0], 4)
    assert np.all(np.equal(batches(plain(50), 16, 2, wide_share, miner)(rng), 90))
    assert np.all(batches(plain(50, added=5), 16, 2, wide_share, miner)(rng)[0] == 55)
