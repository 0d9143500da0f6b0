"""A convolution's plan: the foldings that it can take, and each one's cost and timing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import ceil
from typing import Any, Self

import numpy as np
from amaranth.hdl import Shape

from boards.device import Resources
from rtl.layers.base import Timeline, in_dsps_and_luts
from rtl.layers.convolution.foldings import foldings
from rtl.layers.convolution.layer import Convolution
from rtl.layers.convolution.line_buffer import Ring
from rtl.layers.convolution.schedule import Folding, Schedule
from rtl.layers.convolution.window import REUSE_LATENCY, window_cost, window_latency
from rtl.layers.requantising import RequantisingStage
from rtl.layers.timeline import Times, latest_start, served
from rtl.parts.beat import Beat
from rtl.parts.mac_plan import Arithmetic, ArraySize, MacPlan, Multiplier
from rtl.parts.memory import Rom
from rtl.parts.requantiser import Requantiser, rounded_shape
from rtl.parts.shift_add import digit_count
from rtl.parts.store import StoreShape
from weights.geometry import Size
from weights.network import Conv, Integers, Tensor

WRITE_LATENCY = 1  # from accepting a pixel to the first step that may read it


@dataclass(frozen=True, kw_only=True, eq=False)
class ConvolutionStage(RequantisingStage[Conv]):
    folding: Folding
    multiplier: Multiplier
    input_pixels: int = 1

    @classmethod
    def options(cls, cycles: int, **given: Any) -> Iterator[Self]:
        conv, size, (source,) = given["node"], given["size"], given["sources"]
        # Several pixels a beat only when one is too slow, and then they come whole.
        pixels = next((n for n in (1, 2, 4, 8) if size.pixels <= n * cycles), None)
        if pixels is None or size.width % pixels:
            return
        narrowest = -(-source.channels // max(1, cycles // size.pixels))
        for folding in foldings(conv, size, cycles, narrowest):
            stage = cls(folding=folding, multiplier="dsp", input_pixels=pixels, **given)
            yield from stage.variants()

    def variants(self) -> list[Self]:
        if self.node.product_shift or self._is_unrolled or is_uniform(self.node):
            return [self]
        return in_dsps_and_luts(self)

    @property
    def _is_unrolled(self) -> bool:
        """Whether each multiplier would meet only one weight, ever."""
        return self.schedule.steps == 1 and not self.node.room

    @cached_property
    def schedule(self) -> Schedule:
        return schedule_of(self.node, self.size, self.folding)

    @cached_property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(
            low=min(self.sources[0].low, 0),
            high=max(self.sources[0].high, 0),
            largest_weight=weight_statistics(self.node)[0],
            multiplier=self.multiplier,
            family=self.target.family,
            product_shift=self.node.product_shift,
            any_weights=bool(self.node.room),
        )

    @cached_property
    def array(self) -> MacPlan:
        return MacPlan(self.schedule.matrices(), self.arithmetic)

    @cached_property
    def array_size(self) -> ArraySize:
        """Exact in a finished plan. An option is sized without laying out its weights."""
        if self.depths.exact:
            return self.array.size
        pe, copies = self.folding.pe, self.folding.copies
        sums, outputs = pe * self.schedule.pixels_at_once, pe // self.schedule.side_by_side
        if self._is_unrolled and not self.node.product_shift:
            return ArraySize(sums, outputs, 0, 0, 0, weight_statistics(self.node)[1] * copies)
        products = self.schedule.products
        if is_uniform(self.node):  # as in a pool, or nearest upsampling
            return ArraySize(
                sums,
                outputs,
                0,
                0,
                0,
                max(0, products * digit_count(self.node.weights.max()) - sums),
            )
        sharing = outputs / ceil(outputs / 2) if self.arithmetic.lane_bits else 1
        return ArraySize(sums, outputs, products // copies, products, round(products / sharing), 0)

    @cached_property
    def ring(self) -> Ring:
        rows, columns = self.schedule.rows, self.schedule.columns
        span = columns.block[-1] - columns.block[0] + 1
        # A slot is found by going back round the ring at most once, even from beyond the frame.
        trail = self.schedule.newest_column - self.schedule.oldest_column
        last = (columns.positions - 1) * columns.stride + self.schedule.newest_column
        return Ring(
            target=self.target,
            beat=self.inputs[0],
            capacity=max(self.depths.stored, trail, last - self.size.width + 1),
            rows=len(rows.block),
            span=span,
        )

    @property
    def total(self) -> Shape:
        return total_shape(self.node, self.sources[0])

    def by_lane(self, by_channel: Integers) -> Integers:
        """`[output group, lane]`, for all the pixels that a step works on."""
        return np.tile(by_channel.reshape(-1, self.folding.pe), self.schedule.pixels_at_once)

    @cached_property
    def inputs(self) -> tuple[Beat, ...]:
        return (Beat.of(self.sources[0], self.folding.simd * self.input_pixels),)

    @cached_property
    def output(self) -> Beat:
        tensor = self.node.tensor
        if self.schedule.pixels_at_once == 1:
            return Beat.of(tensor, self.folding.pe)
        return Beat.of(tensor, self._pixels_a_position * tensor.channels)

    @property
    def _pixels_a_position(self) -> int:
        return self.folding.copies * self.node.columns.upsample

    @property
    def cycles(self) -> int:
        return self.schedule.cycles

    @property
    def latency(self) -> int:
        """The most cycles from a step to its beat in the outlet."""
        terms = self.schedule.products // self.folding.pe * self.arithmetic.weight_bits
        array = 3 + terms.bit_length() + 2 * self.target.extra_registers
        return window_latency(self.ring) + array + Requantiser.LATENCY + 1

    @property
    def word_bits(self) -> int:
        return self.array_size.stored * self.arithmetic.weight_bits

    @property
    def stores(self) -> dict[str, StoreShape]:
        weights = StoreShape(self.word_bits, self.schedule.steps, Rom.latency(self.target))
        return super().stores | {"weights": weights} if self.node.room else {}

    def contents(self) -> dict[str, list[int]]:
        return super().contents() | {"weights": self.array.words()} if self.node.room else {}

    @property
    def inner_cost(self) -> Resources:
        if self.settings:
            requantiser, weights = self.settings.cost(self.target), Resources()
        else:
            requantiser = Requantiser.cost(
                self.target,
                shift=self.by_lane(self.node.shift),
                total_bits=self.total.width,
                value_bits=self.output.value_bits,
            )
            weights = Rom.cost(self.target, self.word_bits, self.schedule.steps)
        window, array = window_cost(self.schedule, self.ring), self.array_size.cost(self.arithmetic)
        gather = Resources(ff=self.output.bits * (self.schedule.pixels_at_once > 1))
        return window + weights + array + requantiser + gather

    def timeline(self, accepted: Times, interval: float) -> Timeline:
        newest, oldest, steps = self._positions(len(accepted) // self.size.pixels)
        # Spreading the work over the whole interval keeps bursts out of every buffer downstream.
        spread = interval / self.cycles if self.node.rows.kernel > 1 else 1
        duration = steps * max(1.0, spread)
        done = served(accepted[newest] + WRITE_LATENCY, duration)

        written = np.searchsorted(accepted, done + REUSE_LATENCY, side="right")
        capacity = int((written - oldest).max()) + 3 * self.input_pixels
        started, done = (np.repeat(t, self._pixels_a_position) for t in (done - duration, done))
        return Timeline(started, done + self.latency, capacity)

    def needed_by(self, due: Times) -> Times:
        frames = len(due) // self.output_size.pixels
        newest, _, steps = self._positions(frames)
        start = latest_start(due[:: self._pixels_a_position] - self.latency, steps)
        pixels = np.arange(frames * self.size.pixels)
        first_reader = np.searchsorted(np.maximum.accumulate(newest), pixels)
        return start[np.minimum(first_reader, len(start) - 1)] - WRITE_LATENCY

    def _positions(self, frames: int) -> tuple[Integers, Integers, Times]:
        """For each position in turn: the newest and oldest pixel that it holds, and its steps."""
        schedule, (width, height) = self.schedule, self.size
        newest_row, oldest_row, frees_row, steps = np.array(schedule.passes).T[..., None]
        row = (np.arange(schedule.rows.positions) * schedule.rows.stride)[:, None, None]
        column = np.arange(schedule.columns.positions) * schedule.columns.stride

        newest_column = np.minimum(column + schedule.newest_column, width - 1)
        oldest_column = np.clip(column + schedule.oldest_column, 0, width) * frees_row
        newest = (row + newest_row) * width + newest_column
        oldest = (row + oldest_row) * width + oldest_column
        starts = np.arange(frames)[:, None] * width * height
        return (
            np.ravel(starts + np.minimum(newest, width * height - 1).ravel()),
            np.ravel(starts + np.clip(oldest, 0, width * height).ravel()),
            np.broadcast_to(steps, (frames, *newest.shape)).ravel().astype(np.float64),
        )

    def layer(self) -> Convolution:
        return Convolution(self)


# The planner tries the same foldings at many rates and prices.
@lru_cache(maxsize=16384)
def schedule_of(conv: Conv, size: Size, folding: Folding) -> Schedule:
    return Schedule(conv=conv, size=size, folding=folding)


@lru_cache(maxsize=1024)
def weight_statistics(conv: Conv) -> tuple[int, int]:
    """The largest magnitude, and the number of signed digits."""
    largest = conv.room.weight if conv.room else int(np.abs(conv.weights).max())
    return largest, digit_count(conv.weights)


@lru_cache(maxsize=1024)
def is_uniform(conv: Conv) -> bool:
    """Whether every step has the same weights, which then need no multipliers."""
    return conv.depthwise and not (np.ptp(conv.weights) or conv.product_shift or conv.room)


@lru_cache(maxsize=1024)
def total_shape(conv: Conv, source: Tensor) -> Shape:
    least, greatest = conv.total_range(source)
    return rounded_shape(int(least.min()), int(greatest.max()), conv.greatest_shift)
