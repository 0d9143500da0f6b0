"""Flare-free scenes: views of photographs, procedural pictures, and night made from day."""

from collections.abc import Sequence
from math import ceil, pi

import cv2
import numpy as np
from numpy.random import Generator

from weights.images import Frame
from weights.training.fields import (
    Floats,
    axes,
    chance,
    falloff,
    log_uniform,
    planes,
    smooth_field,
    smoothstep,
    tint,
)
from weights.training.flare import Source, glare, shimmer


def random_views(rng: Generator, size: int, *pictures: Frame) -> list[Frame]:
    """The same square view of each picture: zoomed, moved, mirrored and sometimes turned."""
    height, width = pictures[0].shape[:2]
    side = min(height, width) * (
        log_uniform(rng, 0.12, 0.5) if chance(rng, 0.08) else rng.uniform(0.5, 1)
    )
    centre = rng.uniform(side / 2, (width - side / 2, height - side / 2)) - 0.5
    angle = rng.uniform(-pi, pi) if chance(rng, 0.4) else 0.0
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = side / size * turn * (-1 if chance(rng, 0.5) else 1, 1)
    matrix = np.column_stack([linear, centre - linear.sum(axis=1) * (size - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return [
        np.asarray(cv2.warpAffine(picture, matrix, (size, size), None, flags, cv2.BORDER_REFLECT))
        for picture in pictures
    ]


def dead_leaves(rng: Generator, size: int, palette: Frame) -> Frame:
    """Overlapping discs, slabs and bars, of all sizes and in the colours of `palette`."""
    canvas = np.empty((size, size, 3), np.uint8)
    colours = palette.reshape(-1, 3)
    canvas[:] = colours[rng.integers(len(colours))]
    count, grain = int(log_uniform(rng, 5, 400)), rng.uniform(0, 180)
    # With the largest first, the k-th leaf's size of 1/sqrt(k) gives each octave the same area.
    for leaf in range(count):
        extent = size * rng.uniform(0.4, 1.4) / (1 + leaf) ** 0.55
        x, y = rng.uniform(0, size, 2).tolist()
        colour = colours[rng.integers(len(colours))].tolist()
        if chance(rng, 0.25):
            cv2.circle(canvas, (int(x), int(y)), int(extent / 3), colour, -1, cv2.LINE_AA)
        else:
            aspect = log_uniform(rng, 1, 8)
            angle = grain + 90 * rng.integers(2) + rng.normal(0, 12)
            corners = cv2.boxPoints(((x, y), (extent * aspect / 2, extent / aspect), angle))
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour, cv2.LINE_AA)
    shading = np.exp(0.12 * smooth_field(rng, size, 4) + 0.02 * smooth_field(rng, size, size // 4))
    return np.clip(canvas * shading[..., None], 0, 255).astype(np.uint8)


def regraded(rng: Generator, view: Frame, gamma: float, mist_share: float) -> Floats:
    """`view` in linear light, with another exposure, contrast and white balance."""
    scene = planes(view)
    if chance(rng, 0.12):
        scene = scene[rng.permutation(3)]
    if chance(rng, 0.3):
        scene += rng.uniform(0.2, 0.9) * (scene.mean(axis=0) - scene)
    elif chance(rng, 0.2):
        scene = np.clip(scene - rng.uniform(0.1, 0.7) * (scene.mean(axis=0) - scene), 0, 1)
    if chance(rng, mist_share):
        # Mist and faded prints lift the blacks too, and are not flare.
        scene += rng.uniform(0.05, 0.4) * (1 - scene)
    scene = (scene + 1e-4) ** (gamma * log_uniform(rng, 0.8, 1.25))
    return scene * (log_uniform(rng, 0.7, 1.6) * tint(rng, 0.12))


def with_plain_region(rng: Generator, scene: Floats, colour: Floats) -> Floats:
    """`scene` behind a sky or a wall, whose edge is straight or follows the scene's detail."""
    size = scene.shape[-1]
    depth, _ = axes(size, 0.5, 0.5, rng.normal(-pi / 2, 1))
    if chance(rng, 0.6):
        detail = np.sqrt(scene[1])
        depth += 0.12 * smooth_field(rng, size, 6) + rng.uniform(0.2, 1) * (detail - detail.mean())
    edge = rng.uniform(-0.25, 0.3)
    inside = smoothstep(depth, edge, edge + 0.012)
    plain = colour * np.exp(rng.uniform(0, 0.35) * smooth_field(rng, size, int(rng.integers(2, 5))))
    return scene + inside * (plain - scene)


def by_day(rng: Generator, scene: Floats, sky_share: float) -> Floats:
    """`scene`, sometimes overexposed or under a sky that may burn out: bright, but not flared."""
    if chance(rng, 0.1):
        scene = np.tanh(scene * log_uniform(rng, 1.3, 4)) * 1.02
    if chance(rng, sky_share):
        scene = _under_open_sky(rng, scene)
    elif chance(rng, 0.1 + sky_share / 2):
        brightness = np.exp(rng.uniform(0, 0.7) * smooth_field(rng, scene.shape[-1], 3))
        sky = log_uniform(rng, 0.4, 2) * tint(rng, 0.25, -0.05) * brightness
        scene = with_plain_region(rng, scene, np.minimum(sky, 1.5))
    return scene


def _under_open_sky(rng: Generator, scene: Floats) -> Floats:
    """A sky pales towards its horizon, just as if a sun further down were veiling it."""
    size = scene.shape[-1]
    height, _ = axes(size, 0.5, rng.uniform(0.15, 0.75), rng.normal(-pi / 2, 0.15))
    zenith = log_uniform(rng, 0.08, 0.7) * tint(rng, 0.45, -0.45)
    horizon = min(float(zenith.max()) * log_uniform(rng, 1.2, 5), 1) * tint(rng, 0.35)
    sky = zenith + falloff(np.abs(height) * log_uniform(rng, 1.5, 8)) * (horizon - zenith)
    if chance(rng, 0.7):
        sky = with_wisps(rng, sky)
    if chance(rng, 0.6):
        octaves = [smooth_field(rng, size, n) * (4 / n) ** 0.8 for n in (4, 10, 28, 70)]
        billows = np.sum(octaves, axis=0)
        edge = rng.uniform(-1, 1)
        cover = smoothstep(billows, edge, edge + log_uniform(rng, 0.3, 4))
        cloud = rng.uniform(0.3, 1) * tint(rng, 0.3) * np.exp(rng.uniform(-0.3, 0.3) * billows)
        sky += rng.uniform(0.3, 1) * cover * (cloud - sky)
    # Without grain, a sky could be told from a veiled photograph by its smoothness alone.
    sky *= 1 + rng.uniform(0, 0.025) * smooth_field(rng, size, size // 2)
    skyline = height + rng.uniform(0, 0.5) * (np.sqrt(scene[1]) - 0.5)
    return scene + smoothstep(skyline, 0, 0.012) * (sky - scene)


def with_wisps(rng: Generator, scene: Floats) -> Floats:
    """Cirrus, contrails and ripples: pale lines that look like rays, but spread from no source."""
    size = scene.shape[-1]
    if chance(rng, 0.7):
        lines = _fibres(rng, size)
    else:
        lines = _strokes(rng, size, spread=log_uniform(rng, 0.05, 0.6), bend=0.06)
        lines = cv2.GaussianBlur(lines, (0, 0), size * log_uniform(rng, 0.002, 0.012))
    patchy = np.exp(rng.uniform(0, 0.7) * smooth_field(rng, size, 8))
    return scene + log_uniform(rng, 0.15, 1.2) * float(scene.mean()) * lines * patchy


def _fibres(rng: Generator, size: int) -> Floats:
    """Patches of short, wavering fibres, which perspective draws towards one point."""
    x, y = rng.uniform((-0.2, 0.2), (1.2, 0.8)).tolist()
    radius, angle = cv2.cartToPolar(*axes(size, x, y, pi / 2))
    angle = angle + rng.uniform(0, 0.05) * smooth_field(rng, size, 6)
    along, round_ = radius * log_uniform(rng, 6, 30), angle * log_uniform(rng, 6, 30)
    noise = rng.standard_normal((64, 64), np.float32)
    grain = cv2.remap(noise, along, round_, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)
    cover = smoothstep(smooth_field(rng, size, int(rng.integers(4, 12))), -0.7, 1.2)
    return cover * (0.5 + rng.uniform(0.1, 0.3) * np.clip(grain, -1.6, 3))


def with_twigs(rng: Generator, scene: Floats) -> Floats:
    """Branches and wires, which look pale against a burnt-out sky without any flare."""
    size = scene.shape[-1]
    lines = _strokes(rng, size, spread=log_uniform(rng, 0.1, 1.5), bend=0.3)
    return scene * (1 - rng.uniform(0.5, 1) * lines)


def with_border(rng: Generator, scene: Floats) -> Floats:
    """Scans and captured video often end in flat grey lines, which look like black under a veil."""
    size, scene = scene.shape[-1], scene.copy()
    level = log_uniform(rng, 0.01, 0.4) * tint(rng, 0.05)
    for turns in range(4):
        if chance(rng, 0.3 if turns else 0.8):
            np.rot90(scene, turns, (1, 2))[:, : ceil(size * log_uniform(rng, 0.001, 0.012))] = level
    return scene


def _strokes(rng: Generator, size: int, *, spread: float, bend: float) -> Floats:
    """A cluster of thin lines in 0..1, whose directions differ by about `spread` radians."""
    drawn, count = np.zeros((size, size), np.uint8), int(log_uniform(rng, 2, 80))
    turns = rng.normal(rng.uniform(0, pi), spread, (count, 1)) + rng.normal(0, bend, (count, 5))
    steps = np.stack([np.cos(turns), np.sin(turns)], axis=-1) * log_uniform(rng, 0.02, 0.12)
    starts = rng.normal(rng.uniform(0, (1, 0.6)), log_uniform(rng, 0.06, 0.35), (count, 1, 2))
    for path in starts + np.cumsum(steps, axis=1) - 3 * steps[:, :1]:
        points, shade = (path * size * 16).astype(np.int32), int(rng.integers(60, 256))
        cv2.polylines(drawn, [points], False, shade, 1, cv2.LINE_AA, 4)
    return drawn * np.float32(1 / 255)


def random_lamps(rng: Generator, count: int) -> list[Source]:
    colour = tint(rng, 0.5 if chance(rng, 0.85) else 1.3, -0.1)
    lamps = []
    for _ in range(count):
        margin = 0.06 if chance(rng, 0.12) else -0.04
        x, y = rng.uniform(-margin, 1 + margin, 2).tolist()
        own = colour if chance(rng, 0.6) else tint(rng, 0.7)
        lamps.append(Source(x, y, log_uniform(rng, 0.01, 0.05), own))
    return lamps


def by_night(rng: Generator, scene: Floats, lamps: Sequence[Source]) -> Floats:
    """`scene` lit unevenly by `lamps`, which show in it as they would through a clean lens."""
    size = scene.shape[-1]
    detail = np.sqrt(scene[1])
    detail -= detail.mean()
    # The pool of light on a bare ceiling is the thing most easily taken for glare.
    indoors = chance(rng, 0.3)
    if indoors:
        wall = rng.uniform(0.4, 0.8) * tint(rng, 0.1)
        if chance(rng, 0.3):
            scene = scene + rng.uniform(0.7, 1) * (wall - scene)
        for _ in range(2):
            scene = with_plain_region(rng, scene, wall * rng.uniform(0.6, 1.2))
    elif chance(rng, 0.4):
        scene = scene * np.exp(rng.uniform(1, 4) * detail)  # hard light, deep shadows
    unevenness = rng.uniform(0.05, 0.4 if indoors else 1.1)
    light = np.exp(unevenness * smooth_field(rng, size, int(rng.integers(3, 7))))
    light *= log_uniform(rng, 0.2 if indoors else 0.05, 1.0)
    for lamp in lamps[:2]:
        if chance(rng, 0.7):
            x, y = rng.normal((lamp.x, lamp.y), log_uniform(rng, 0.01, 0.1)).tolist()
            along, across = axes(size, x, y, 0)
            pool = 1 + (along * along + across * across) * log_uniform(rng, 0.06, 0.45) ** -2
            light += log_uniform(rng, 0.1, 1.2) * pool ** -rng.uniform(0.8, 1.5)
    scene = scene * light * (lamps[0].colour ** rng.uniform(0, 1) * tint(rng, 0.35, 0.15))
    if not indoors and chance(rng, 0.3):
        scene = with_plain_region(rng, scene, log_uniform(rng, 0.0003, 0.03) * tint(rng, 0.5))
    if chance(rng, 0.25):
        scene += log_uniform(rng, 0.0005, 0.008) * tint(rng, 0.4)  # night modes lift the shadows
    if chance(rng, 0.3 if indoors else 0.6):
        scene += _lit_windows(rng, size, detail)
    for lamp in lamps:
        scene += _lamp(rng, size, lamp, detail)
    # Cameras roll their highlights off, which gives a lamp its soft rim.
    return np.tanh(scene) * 1.02 if chance(rng, 0.7) else scene


def damp_air(rng: Generator, size: int, lamps: Sequence[Source]) -> Floats:
    """The round, even glow that mist gives lamps, however clean the lens."""
    level, power = log_uniform(rng, 0.15, 0.8), rng.uniform(1.9, 2.8)
    glows = [glare(rng, size, lamp, min(lamp.radius, 0.035), power) for lamp in lamps]
    return level * np.sum(glows, axis=0)


def _lamp(rng: Generator, size: int, lamp: Source, detail: Floats) -> Floats:
    """A clipped core, round, long or ragged, in the bloom that even a clean lens gives."""
    along, across = axes(size, lamp.x, lamp.y, rng.uniform(0, pi))
    aspect = log_uniform(rng, 1, 3) if chance(rng, 0.5) else 1.0
    squared = (along * along * (1 / aspect) + across * across * aspect) * lamp.radius**-2
    if chance(rng, 0.45):
        squared *= np.exp(-rng.uniform(2, 8) * detail * falloff(squared * 0.15))
    bloom = (0.8 * squared + 0.2) ** -log_uniform(rng, 0.9, 1.9)
    bloom *= falloff(squared * (lamp.radius / rng.uniform(0.08, 0.22)) ** 2, 0.7)
    if chance(rng, 0.6):
        bloom += rng.uniform(0.1, 0.7) * falloff(squared * rng.uniform(1, 2.4) ** -2, 0.5)
    light = lamp.colour * bloom + 3 * falloff(squared * 1.3, 2)
    if chance(rng, 0.35):
        light += rng.uniform(0.2, 0.8) * shimmer(
            rng, size, lamp, lamp.radius * rng.uniform(0.7, 1.4)
        )
    return light


def _lit_windows(rng: Generator, size: int, detail: Floats) -> Floats:
    """Windows, signs, tubes and far lamps: bright things that must not be taken for streaks."""
    drawn = np.zeros((size, size), np.uint8)
    for _ in range(int(log_uniform(rng, 1, 12))):
        extent, aspect = size * log_uniform(rng, 0.008, 0.1), log_uniform(rng, 1, 5)
        x, y = rng.uniform(0, size, 2).tolist()
        corners = cv2.boxPoints(((x, y), (extent * aspect, extent / aspect), rng.uniform(0, 180)))
        shade = int(rng.integers(30, 256))
        cv2.fillConvexPoly(drawn, (corners * 16).astype(np.int32), shade, cv2.LINE_AA, 4)
    lit = (drawn * np.float32(1 / 160)) ** 2 * np.exp(rng.uniform(0, 5) * detail)
    bloom = cv2.GaussianBlur(lit, (0, 0), size * rng.uniform(0.005, 0.015))
    return tint(rng, 0.6) * (lit + log_uniform(rng, 0.03, 0.3) * bloom)
