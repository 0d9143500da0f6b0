"""Training pairs, composed on the fly: a flared picture and what it should become."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.random import Generator

from weights.images import Frame
from weights.training import flare, scenes
from weights.training.fields import Floats, chance, log_uniform, pick, smoothstep, tint, to_picture
from weights.training.folders import Pair, shrunk
from weights.training.settings import USUAL_SHARES, Shares

Sampler = Callable[[Generator, int], Pair]  # draws a square pair with that many pixels a side

GAMMA = 2.2
# The thesis keeps pixels above 0.97 in the target. A ramp through there leaves no hard rim.
SATURATION_RAMP = 0.82, 1.0
DIFFRACTION_PATTERNS = 32
KINDS = "night", "day", "clean"
CLEAN_NIGHT_SHARE = 0.2  # of clean pairs
DEAD_LEAVES_SHARE = 0.1
WIPED_SHARE = 0.45  # of night flare


class Simulator:
    """Makes pairs from flare-free photographs, which it keeps in enough detail for `size`.

    Each method in `KINDS` is a `Sampler` of one kind of pair. Where flare-only pictures are given,
    they stand in for half of the simulated flare.
    """

    def __init__(
        self,
        photographs: Sequence[Frame],
        size: int,
        seed: int,
        flares: Sequence[Frame] = (),
        shares: Shares = USUAL_SHARES,
    ) -> None:
        self.size, self.seed, self.shares = size, seed, shares
        # Views are sampled bilinearly, which aliases when it shrinks by more than two.
        self.photographs = [shrunk(picture, 2 * size) for picture in photographs]
        self.flares = [shrunk(picture, 2 * size) for picture in flares]

    @cached_property
    def _bank(self) -> list[Floats]:
        rng = np.random.default_rng(self.seed)
        return flare.diffraction_bank(rng, self.size, DIFFRACTION_PATTERNS)

    @cached_property
    def _leaves(self) -> list[Frame]:
        rng = np.random.default_rng(self.seed)
        return [scenes.dead_leaves(rng, 3 * self.size // 2, p) for p in self.photographs]

    def __call__(self, rng: Generator, size: int) -> Pair:
        return getattr(self, rng.choice(KINDS, p=self.shares))(rng, size)

    def day(self, rng: Generator, size: int) -> Pair:
        gamma = rng.uniform(1.7, 2.4)
        # The sun falls anywhere, and one below a horizon would teach that a sky alone means flare.
        scene = scenes.by_day(rng, self._scene(rng, size, gamma, mist_share=0.02), sky_share=0.05)
        if chance(rng, 0.7):
            scene = np.minimum(scene, 1) ** rng.uniform(1, 1.4) * rng.uniform(0.5, 1)  # backlit
        if chance(rng, 0.08):
            scene = scenes.with_border(rng, scene)
        return self.sunlit(rng, scene, gamma)

    def sunlit(self, rng: Generator, scene: Floats, gamma: float = GAMMA) -> Pair:
        """Daytime flare on `scene`, which is in linear light."""
        size, scene = scene.shape[-1], _underexposed(rng, scene)
        if self.flares and chance(rng, 0.5):
            return compose(rng, scene, self._photographed(rng, size), gamma, keep_saturated=True)
        sun = flare.random_sun(rng)
        scene = scene + _bloom(rng, size, sun)
        added = flare.sun_flare(rng, size, sun, self._bank)
        return compose(rng, scene, added, gamma, keep_saturated=True)

    def night(self, rng: Generator, size: int) -> Pair:
        gamma = rng.uniform(1.6, 2.3)
        flaring = int(rng.choice([1, 2, 3], p=[0.65, 0.25, 0.1]))
        lamps = scenes.random_lamps(rng, flaring + int(rng.integers(2)))
        scene = scenes.by_night(rng, self._scene(rng, size, gamma), lamps)
        if self.flares and chance(rng, 0.5):
            return compose(rng, scene, self._photographed(rng, size), gamma, keep_saturated=True)
        if chance(rng, WIPED_SHARE):
            added = flare.wiped_flare(rng, size, lamps[:flaring])
        else:
            added = flare.greasy_flare(rng, scene, lamps[:flaring], self._bank)
        return compose(rng, scene, added, gamma, keep_saturated=False)

    def clean(self, rng: Generator, size: int) -> Pair:
        draw = self._clean_night if chance(rng, CLEAN_NIGHT_SHARE) else self._clean_day
        picture = to_picture(_encoded(draw(rng, size), GAMMA))
        return picture, picture

    def _clean_day(self, rng: Generator, size: int) -> Floats:
        scene = scenes.by_day(rng, self._scene(rng, size, GAMMA), sky_share=0.4)
        if chance(rng, 0.15):
            scene = scenes.with_wisps(rng, scene)
        if chance(rng, 0.2):
            scene = scenes.with_twigs(rng, scene)
        scene = _underexposed(rng, scene)
        if chance(rng, 0.25):
            scene += log_uniform(rng, 0.003, 0.05) * tint(rng, 0.3)  # haze with no source
        if chance(rng, 0.03):
            scene += _bloom(rng, size, flare.random_sun(rng))
        return scenes.with_border(rng, scene) if chance(rng, 0.25) else scene

    def _clean_night(self, rng: Generator, size: int) -> Floats:
        lamps = scenes.random_lamps(rng, int(rng.integers(1, 4)))
        scene = scenes.by_night(rng, self._scene(rng, size, GAMMA), lamps)
        if chance(rng, 0.4):
            scene += scenes.damp_air(rng, size, lamps)
        return scene

    def _scene(self, rng: Generator, size: int, gamma: float, mist_share: float = 0.08) -> Floats:
        pictures = self._leaves if chance(rng, DEAD_LEAVES_SHARE) else self.photographs
        (view,) = scenes.random_views(rng, size, pick(rng, pictures))
        return scenes.regraded(rng, view, gamma, mist_share)

    def _photographed(self, rng: Generator, size: int) -> Floats:
        linear = (pick(rng, self.flares) / np.float32(255)) ** GAMMA
        return flare.photographed_flare(rng, size, linear)


def compose(
    rng: Generator, scene: Floats, added: Floats, gamma: float, *, keep_saturated: bool
) -> Pair:
    """Adds flare to a scene in linear light.

    The target keeps the light source: either `scene` already shows it, or with `keep_saturated`
    whatever is white in the flared picture stays white (thesis, section 3.3.2).
    """
    scene = np.minimum(scene, 1)
    # A camera's tone curve has a shoulder, so flare adds less where the picture is bright.
    shoulder = rng.uniform(0, 0.7) if chance(rng, 0.6) else 0.0
    added = added / (1 + shoulder * 0.6 * added) * (1 - shoulder * scene)
    flared, target = _encoded(scene + added, gamma), _encoded(scene, gamma)
    if keep_saturated:
        target += smoothstep(flared.min(axis=0), *SATURATION_RAMP) * (flared - target)
    return to_picture(flared), to_picture(target)


def _bloom(rng: Generator, size: int, sun: flare.Source) -> Floats:
    """The sun as a clean lens shows it."""
    return flare.glare(rng, size, sun, 0.01 + 0.55 * sun.radius, 4)


def _underexposed(rng: Generator, scene: Floats) -> Floats:
    """A camera facing the sun exposes less. Clean pictures do too, lest that alone signal flare."""
    return scene * log_uniform(rng, 0.2, 1) if chance(rng, 0.5) else scene


def _encoded(light: Floats, gamma: float) -> Floats:
    return np.clip(light, 1e-7, 1) ** (1 / gamma)


def real_pairs(pairs: Sequence[Pair], size: int) -> Sampler:
    small = [[shrunk(picture, 2 * size) for picture in pair] for pair in pairs]

    def sample(rng: Generator, side: int) -> Pair:
        flared, target = scenes.random_views(rng, side, *pick(rng, small))
        return flared, target

    return sample
