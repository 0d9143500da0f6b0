"""The foldings of a convolution that are worth costing at a given rate."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from rtl.layers.convolution.schedule import Folding
from rtl.parts.beat import divisors
from weights.geometry import Size
from weights.network import Conv

MOST_COPIES = 12
SHORTLIST, LEANEST = 12, 4


@lru_cache(maxsize=4096)
def foldings(conv: Conv, size: Size, cycles: int, narrowest: int) -> list[Folding]:
    """Foldings that take at most `cycles` a frame and read at least `narrowest` channels a step:
    those that look smallest overall, and those with the fewest multipliers."""
    kernel_rows, kernel_columns, inputs, _ = conv.weights.shape

    def multipliers(folding: Folding) -> float:
        taps = kernel_rows**folding.all_rows * kernel_columns**folding.all_columns
        each = taps * folding.pe * min(folding.simd, inputs)
        wired = 0.2 * (1 if conv.useful else np.count_nonzero(conv.weights) / conv.weights.size)
        is_shift_add = each == conv.weights.size and not conv.room
        return folding.copies * each * (wired if is_shift_add else 1)

    def rough_size(folding: Folding) -> float:
        """In multipliers, with the requantisers and the line buffer's banks."""
        span = folding.copies + (kernel_columns - 1) * folding.all_columns
        banks = kernel_rows**folding.all_rows << (span - 1).bit_length()
        odd = 1 + (folding.pe % 2 and conv.groups < conv.tensor.channels) / folding.pe
        return (
            multipliers(folding) * odd
            + folding.copies * folding.pe
            + banks * (1 + folding.simd / 6)
        )

    found = sorted(set(_fast_enough(conv, size, cycles, narrowest)))
    return sorted(
        {*sorted(found, key=rough_size)[:SHORTLIST], *sorted(found, key=multipliers)[:LEANEST]}
    )


def _fast_enough(conv: Conv, size: Size, cycles: int, narrowest: int) -> Iterator[Folding]:
    kernel_rows, kernel_columns, inputs, outputs = conv.weights.shape
    columns, group = conv.columns.positions(size.width), outputs // conv.groups
    positions = conv.rows.positions(size.height) * columns
    taps_in_turn = {(False, False): kernel_rows * kernel_columns}
    if kernel_columns > 1:
        taps_in_turn[True, False] = kernel_rows
    if kernel_rows > 1 and conv.rows.upsample == 1:
        taps_in_turn[True, True] = 1

    all_copies = [n for n in range(1, MOST_COPIES + 1) if columns % n == 0]
    for (at_once, taps), copies, pe in product(taps_in_turn.items(), all_copies, divisors(outputs)):
        most_steps = cycles * copies // (positions * taps * (outputs // pe))
        # Mirrored columns lie within the kernel's width, but not within a part of it.
        if not most_steps or (conv.edge == "reflect" and copies > 1 and not at_once[0]):
            continue
        if pe > group:
            if pe % group == 0 and pe // group * inputs >= narrowest:
                yield Folding(pe // group * inputs, pe, copies, *at_once)
        elif group % pe == 0 and (least := max(narrowest, -(-inputs // most_steps))) <= inputs:
            if conv.groups == 1:
                yield Folding(least, pe, copies, *at_once)
            # A width that divides the channels is a little larger, but simpler to feed.
            yield Folding(min(n for n in divisors(inputs) if n >= least), pe, copies, *at_once)
