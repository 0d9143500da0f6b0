"""Between frames and the bytes of the beats that carry them, one row of bytes a beat."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtl.parts.beat import Beat
from rtl.video.framing import wire_order

Bytes = NDArray[np.uint8]
USER, LAST = 1, 2  # in the byte that follows a video beat's data


def pack(frames: NDArray[Any], beat: Beat) -> Bytes:
    """`[..., channel]` values as beats."""
    pixels = frames.reshape(-1, beat.channels)
    if filler := -beat.channels % beat.lanes:
        pixels = np.pad(pixels, [(0, 0), (0, filler)])
    values = pixels.reshape(-1, beat.values)
    if beat.value_bits == 8:
        return values.astype(np.uint8)
    bits = np.stack(
        [(values >> bit & 1).astype(np.uint8) for bit in range(beat.value_bits)], axis=-1
    )
    return np.packbits(bits.reshape(len(values), beat.bits), axis=1, bitorder="little")


def unpack(beats: Bytes, beat: Beat) -> NDArray[np.int32]:
    """The values in `beats`, one after another."""
    if beat.value_bits == 8:
        return beats.view(np.int8 if beat.low < 0 else np.uint8).astype(np.int32).ravel()
    bits = np.unpackbits(beats, axis=1, count=beat.bits, bitorder="little").reshape(
        -1, beat.value_bits
    )
    values = np.zeros(len(bits), np.int32)
    for bit in range(beat.value_bits):
        is_sign = beat.low < 0 and bit == beat.value_bits - 1
        values += bits[:, bit].astype(np.int32) * (-(1 << bit) if is_sign else 1 << bit)
    return values


def pack_video(frames: Sequence[NDArray[Any]], beat: Beat) -> Bytes:
    """RGB frames as AXI4-Stream video beats."""
    video = np.stack(frames)
    marks = np.zeros((*video.shape[:2], video.shape[2] // beat.pixels), np.uint8)
    marks[:, 0, 0] = USER
    marks[:, :, -1] |= LAST
    return np.hstack(
        [pack(video[..., wire_order(beat.channels, "rgb")], beat), marks.reshape(-1, 1)]
    )


def unpack_video(beats: Bytes, beat: Beat) -> NDArray[np.int32]:
    """`[pixel, channel]`, in RGB."""
    pixels = unpack(beats[:, :-1], beat).reshape(-1, beat.channels)
    return pixels[:, np.argsort(wire_order(beat.channels, "rgb"))]
