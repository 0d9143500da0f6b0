"""The order in which a convolution does its work. It is a nest of loops, one step a cycle::

    for each row of positions, and each of its row phases:      a pass
      for each `copies` neighbouring positions along the row:   a position
        for each column phase:
          for each group of `pe` output channels:               a sum
            for each of the phases' taps:                       a visit
              for each group of `simd` input channels:          a step

The phases are those of a transposed convolution, which visit only the taps that meet a real
pixel; other convolutions have one. A kernel's columns, or all of it, may instead be read at once,
which takes those phases and taps out of the loops.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from rtl.parts.mac_plan import Matrix, Use
from weights.geometry import Axis, Size
from weights.network import Conv, Integers


class Folding(NamedTuple):
    """How much of a convolution one step does."""

    simd: int  # input channels: some of one of the convolution's groups, or all of several
    pe: int  # output channels, of the same groups
    copies: int = 1  # neighbouring positions, which share their weights
    all_columns: bool = False
    all_rows: bool = False


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """One axis of the schedule. A tap's offset is a `turn`, taken in time, plus a `wire`."""

    axis: Axis
    length: int
    at_once: bool
    copies: int = 1

    @cached_property
    def _offsets(self) -> list[list[int]]:
        return [[tap.offset for tap in phase] for phase in self.axis.phases]

    @cached_property
    def turns(self) -> list[list[int]]:
        """For each phase done in turn, its taps."""
        return [[0]] if self.at_once else self._offsets

    @cached_property
    def wires(self) -> list[list[int]]:
        """For each phase done at once, its taps."""
        return self._offsets if self.at_once else [[0]]

    @cached_property
    def block(self) -> list[int]:
        """The pixels that a step reads, relative to its turn."""
        starts = range(0, self.stride, self.axis.stride)
        return sorted({start + wire for start in starts for phase in self.wires for wire in phase})

    @property
    def stride(self) -> int:
        return self.axis.stride * self.copies

    @property
    def positions(self) -> int:
        return self.axis.positions(self.length) // self.copies

    @cached_property
    def extents(self) -> list[tuple[int, int]]:
        """For each phase done in turn, the first and last pixel that it needs, its own included."""
        return [
            (min(0, min(t) + self.block[0]), max(0, max(t) + self.block[-1])) for t in self.turns
        ]

    def element(self, phase: int, offset: int) -> int:
        return next(tap.element for tap in self.axis.phases[phase] if tap.offset == offset)


class Visit(NamedTuple):
    row_phase: int
    column_phase: int
    row_turn: int
    column_turn: int


class Pass(NamedTuple):
    """A row phase. Its rows count from the position's own."""

    newest_row: int  # the last that it reads
    oldest_row: int  # the first that it, or any later pass, reads
    frees_row: bool  # no later pass reads `oldest_row`, so it is given up column by column
    steps: int  # at each position


@dataclass(frozen=True, kw_only=True, eq=False)
class Schedule:
    """A position is known by its anchor: the newest pixel that it needs, were the frame endless."""

    conv: Conv
    size: Size
    folding: Folding

    @cached_property
    def rows(self) -> Sweep:
        return Sweep(axis=self.conv.rows, length=self.size.height, at_once=self.folding.all_rows)

    @cached_property
    def columns(self) -> Sweep:
        at_once, copies = self.folding.all_columns, self.folding.copies
        return Sweep(axis=self.conv.columns, length=self.size.width, at_once=at_once, copies=copies)

    @property
    def side_by_side(self) -> int:
        """How many of the convolution's groups a step works on."""
        return max(1, self.folding.simd // self.conv.weights.shape[2])

    @cached_property
    def input_groups(self) -> int:
        """The steps in a visit. A sum reads only its own group of the convolution's channels."""
        return -(-self.conv.weights.shape[2] // self.folding.simd)

    @property
    def output_groups(self) -> int:
        return self.conv.tensor.channels // self.folding.pe

    @cached_property
    def visits(self) -> list[Visit]:
        return [
            Visit(row_phase, column_phase, *turn)
            for row_phase, row_turns in enumerate(self.rows.turns)
            for column_phase, column_turns in enumerate(self.columns.turns)
            for turn in product(row_turns, column_turns)
        ]

    @cached_property
    def passes(self) -> list[Pass]:
        firsts = [first for first, _ in self.rows.extents]
        steps_a_visit = self.input_groups * self.output_groups
        passes = []
        for phase, (first, last) in enumerate(self.rows.extents):
            later = min([*firsts[phase + 1 :], min(firsts) + self.rows.stride])
            visits = sum(visit.row_phase == phase for visit in self.visits)
            passes.append(Pass(last, min(first, later), first < later, visits * steps_a_visit))
        return passes

    @property
    def descents(self) -> list[int]:
        """How many rows the anchor moves down after each pass."""
        rows = [each.newest_row for each in self.passes]
        return [after - before for before, after in pairwise([*rows, rows[0] + self.rows.stride])]

    @property
    def oldest_column(self) -> int:
        return min(first for first, _ in self.columns.extents)

    @property
    def newest_column(self) -> int:
        return max(last for _, last in self.columns.extents)

    @cached_property
    def steps(self) -> int:
        """Steps with different weights: those of one position in every pass."""
        return sum(each.steps for each in self.passes)

    @cached_property
    def cycles(self) -> int:
        return self.rows.positions * self.columns.positions * self.steps

    @cached_property
    def pixels_at_once(self) -> int:
        """How many output pixels a step works on."""
        return self.folding.copies * len(self.columns.wires)

    @cached_property
    def products(self) -> int:
        """How many products a step makes."""
        taps = len(self.rows.block) * sum(map(len, self.columns.wires))
        lanes = self.folding.pe * self.folding.simd // self.side_by_side
        return self.folding.copies * taps * lanes

    def matrices(self) -> tuple[Matrix, ...]:
        """The array's wiring and weights. Operands are `[row, column, lane]` of the block that a
        step reads, and sums are `[copy, column phase, lane]`."""
        simd, pe, copies = self.folding[:3]
        block = self.columns.block
        operands = np.arange(len(self.rows.block) * len(block) * simd).reshape(-1, len(block), simd)
        sums = np.arange(self.pixels_at_once * pe).reshape(copies, -1, pe)

        matrices = []
        for phase, wires in enumerate(self.columns.wires):
            weights = self._weights(phase)
            read = [
                operands[:, [block.index(copy * self.conv.columns.stride + wire) for wire in wires]]
                for copy in range(copies)
            ]
            reads, gives = simd // self.side_by_side, pe // self.side_by_side
            for n in range(self.side_by_side):
                inputs, lanes = slice(n * reads, (n + 1) * reads), slice(n * gives, (n + 1) * gives)
                uses = (
                    Use(read[c][..., inputs].ravel().tolist(), sums[c, phase, lanes].tolist())
                    for c in range(copies)
                )
                matrices.append(Matrix(weights[:, :, lanes], tuple(uses)))
        return tuple(matrices)

    def _weights(self, wired_phase: int) -> Integers:
        """`[step, operand, lane]` for one of the column phases that are done at once."""
        kernel = self.conv.weights
        simd = self.folding.simd // self.side_by_side
        padded = np.zeros((*kernel.shape[:2], self.input_groups * simd, kernel.shape[3]), np.int64)
        padded[:, :, : kernel.shape[2]] = kernel

        by_phase: dict[tuple[int, int], list[Integers]] = {}
        for visit in self.visits:
            rows = [
                self.rows.element(visit.row_phase, visit.row_turn + wire)
                for wire in self.rows.block
            ]
            columns = [
                self.columns.element(visit.column_phase + wired_phase, visit.column_turn + wire)
                for wire in self.columns.wires[wired_phase]
            ]
            by_phase.setdefault(visit[:2], []).append(padded[rows][:, columns])

        steps = []
        for visits in by_phase.values():
            split = np.reshape(
                visits,
                (len(visits), -1, self.input_groups, simd, self.output_groups, self.folding.pe),
            )
            # [visit, tap, input group, lane, output group, output lane] into the order of the loops
            steps.append(
                split.transpose(4, 0, 2, 1, 3, 5).reshape(
                    -1, split.shape[1] * simd, self.folding.pe
                )
            )
        return np.concatenate(steps)
