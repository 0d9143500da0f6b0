"""The integer model of the detector's and the matcher's nodes."""

from collections.abc import Sequence

import numpy as np

from weights.detection.nodes import (
    BINS,
    BLEND_BITS,
    CELL,
    HIGHEST,
    LOWEST,
    SHARE_BITS,
    STEP_BITS,
    Blocks,
    Candidates,
    Cells,
    Magnitude,
    Pyramid,
    Shrink,
    Suppress,
    VisionNode,
    WindowSum,
    Zsad,
)
from weights.planes import Planes

STRIP_ROWS = 16  # of windows, which then stay in the cache over all the disparities


def compute(node: VisionNode, planes: Sequence[Planes]) -> Planes:
    x = planes[0]
    match node:
        case Pyramid():
            return x
        case Shrink():
            return _sampled(node, _sampled(node, x, axis=2), axis=1)
        case Cells():
            return _cells(node, x[0].astype(np.int16))
        case Blocks():
            return _blocks(node, x.astype(np.int32))
        case WindowSum():
            rows, wide = x.shape[1] - node.reach, x.astype(np.int32)
            return np.sum([[wide[k, k * node.spacing :][:rows]] for k in range(node.terms)], 0)
        case Candidates():
            return _candidates(node, x[0])
        case Suppress():
            return _suppress(node, np.stack(planes, axis=-1)[:, 0].astype(np.int64))
        case Zsad():
            strips = np.array_split(x, -(-x.shape[1] // STRIP_ROWS), axis=1)
            return np.concatenate([_zsad(node, strip) for strip in strips])[None]
    raise TypeError(f"the integer model has no {type(node).__name__}")


def _sampled(node: Shrink, x: Planes, axis: int) -> Planes:
    places = node.places(x.shape[axis])
    near, far = (x.take((places >> STEP_BITS) + n, axis).astype(np.int16) for n in (0, 1))
    weights = (places >> STEP_BITS - BLEND_BITS) % (1 << BLEND_BITS)
    weights = weights.astype(np.int16).reshape(-1, *[1] * (2 - axis))
    return near + ((far - near) * weights + (1 << BLEND_BITS - 1) >> BLEND_BITS)


def _magnitudes(kind: Magnitude, gx: Planes, gy: Planes) -> Planes:
    if kind == "difference":
        return np.abs(gx - gy)
    across, down = np.abs(gx), np.abs(gy)
    if kind == "sum":
        return across + down
    long, short = np.maximum(across, down), np.minimum(across, down)
    return np.maximum(long, long - (long >> 3) + (short >> 1))  # within 3% of the root


def _cells(node: Cells, picture: Planes) -> Planes:
    rows, columns = (length // CELL for length in picture.shape)
    picture = picture[: rows * CELL, : columns * CELL]
    gx, gy = np.zeros((2, *picture.shape), np.int16)
    gx[2:, 2:] = picture[1:-1, 2:] - picture[1:-1, :-2]
    gy[2:, 2:] = picture[2:, 1:-1] - picture[:-2, 1:-1]
    votes = _magnitudes(node.magnitude, gx, gy)
    if node.skips_columns:
        votes[:, ::2] = 0

    across, down = np.abs(gx), np.abs(gy)
    sector = sum(down > limit.take(across) for limit in node.rises.T.astype(np.int16))
    halves = node.halves.reshape(-1, BINS)
    direction = sector + ((gx < 0) != (gy < 0)) * (len(halves) // 2)
    cell = (np.arange(rows * CELL) // CELL * columns)[:, None] + np.arange(columns * CELL) // CELL
    slots = (cell * len(halves) + direction).ravel()

    def by_direction(values: Planes) -> Planes:
        sums = np.bincount(slots, values.ravel(), minlength=rows * columns * len(halves))
        return sums.reshape(rows, columns, -1)

    whole = by_direction(votes)
    bins = whole @ (halves == 2) + by_direction(votes >> 1) @ (halves == 1)
    return np.moveaxis(np.dstack([whole.sum(-1), bins]), -1, 0).astype(np.int32)


def _blocks(node: Blocks, cells: Planes) -> Planes:
    sides = slice(-1), slice(1, None)
    corners = np.stack([cells[:, rows, columns] for rows in sides for columns in sides], axis=1)
    shares = (corners[1:] << SHARE_BITS) // (corners[0].sum(axis=0, dtype=np.int32) + node.floor)
    return shares.reshape(-1, *shares.shape[2:])


def _candidates(node: Candidates, scores: Planes) -> Planes:
    rows, columns = np.nonzero(scores >= node.threshold)
    found = np.stack([columns * node.step >> STEP_BITS, rows * node.step >> STEP_BITS])
    kept = np.vstack([found, scores[rows, columns]])[:, : node.capacity]
    records = np.repeat([[0], [0], [LOWEST]], node.capacity + 1, axis=1)
    records[:, : kept.shape[1]] = kept
    records[0, -1] = min(len(rows) - kept.shape[1], HIGHEST)
    return records[:, None]


def _suppress(node: Suppress, lists: Planes) -> Planes:
    """`lists` is `[field, place, list]`."""
    corners, scores = lists[:2].reshape(2, -1).T, lists[2].flatten()
    boxes = np.tile(node.boxes, (lists.shape[1], 1))
    areas, records, winners = boxes.prod(axis=1), np.zeros((node.capacity + 1, 5), np.int64), 0
    while winners < node.capacity and scores[best := scores.argmax()] > LOWEST:
        records[winners] = *corners[best], *boxes[best], scores[best]
        ends = np.minimum(corners + boxes, corners[best] + boxes[best])
        shared = (ends - np.maximum(corners, corners[best])).clip(0).prod(axis=1)
        scores[shared > np.minimum(areas, areas[best]) // 2] = LOWEST
        winners += 1
    left_over = min(int(lists[0, -1].sum() + (scores > LOWEST).sum()), HIGHEST)
    records[-1, :3] = winners, left_over, left_over > 0
    return records.T[:, None]


def _zsad(node: Zsad, windows: Planes) -> Planes:
    taps, rows, width = len(windows) // 2, *windows.shape[1:]
    pair = windows.reshape(2, taps, rows, width).astype(np.int16)
    scaled = pair.sum(axis=1, keepdims=True, dtype=np.int32) * node.reciprocal(taps)
    left, right = pair - (scaled + (1 << node.MEAN_BITS - 1) >> node.MEAN_BITS).astype(np.int16)
    costs = np.full((node.disparities, rows, width), np.iinfo(np.int32).max)
    for d in range(min(node.disparities, width)):
        costs[d, :, d:] = np.abs(left[..., d:] - right[..., : width - d]).sum(0, dtype=np.int32)
    return costs.argmin(axis=0)
