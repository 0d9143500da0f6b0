"""The words that load a reloadable core: its key, each store's pieces in turn, and a checksum."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from rtl.layers.base import Stage
from rtl.planner.plan import Plan
from weights.reloadable import topology


def key_of(plan: Plan) -> int:
    """Cores with one key take the same images. It is never zero."""
    layout = [(stage.choices, stage.stores) for stage in plan.stages if stage.stores]
    return zlib.crc32(repr((topology(plan.network), layout)).encode()) | 1


def piece_count(stages: Iterable[Stage[Any]]) -> int:
    return sum(shape.depth * shape.pieces for stage in stages for shape in stage.stores.values())


def image_of(stages: Iterable[Stage[Any]], key: int) -> bytes:
    """As 32-bit words, the least significant byte first."""
    pieces = [key]
    for stage in stages:
        contents = stage.contents()
        for name, shape in stage.stores.items():
            pieces += shape.pieces_of(contents[name])
    image = np.array(pieces, "<u4").tobytes()
    return image + zlib.crc32(image[4:]).to_bytes(4, "little")
