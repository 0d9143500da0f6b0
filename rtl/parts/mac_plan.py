"""What a MAC array multiplies, how its weights are stored, and what it costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boards.device import Family, Resources
from rtl.parts.shift_add import digit_count
from weights.network import Integers

Multiplier = Literal["dsp", "lut"]


class Use(NamedTuple):
    """Which of the array's operands meet a matrix's rows, and which sums its columns feed."""

    operands: Sequence[int]
    sums: Sequence[int]


@dataclass(frozen=True, eq=False)
class Matrix:
    weights: Integers  # [step, operand, output]
    uses: tuple[Use, ...]  # neighbouring pixels share one copy of the weights


class Column(NamedTuple):
    """The multipliers of one output of a matrix, or of two that share their DSPs."""

    outputs: slice
    operands: NDArray[np.intp]  # those whose weights change; the others need no multiplier
    weights: Integers  # [step, operand, output], cut to these


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """The numbers that an array multiplies, and with what."""

    low: int  # the operands' range, zero included
    high: int
    largest_weight: int  # by magnitude
    multiplier: Multiplier
    family: Family
    product_shift: int = 0
    any_weights: bool = False  # they are loaded at run time, so nothing may rest on their values

    @property
    def weight_bits(self) -> int:
        return self.largest_weight.bit_length() + 1

    @property
    def lane_bits(self) -> int:
        """How far apart two weights sit in one DSP operand, or 0 if a product would not fit."""
        room = self.family.multiplier_bits[0] - self.weight_bits
        product_bits = (self.largest_weight * max(self.high, -self.low)).bit_length() + 1
        packs = self.multiplier == "dsp" and product_bits <= room and not self.product_shift
        return room * packs

    def worst(self, weights: Integers) -> Integers:
        """`[step, ...]` weights whose sums reach as far as any that may take their place."""
        if not self.any_weights:
            return weights
        return np.multiply.outer([self.largest_weight, -self.largest_weight], 1 + 0 * weights[0])

    def sum_range(self, weights: Integers) -> tuple[int, int]:
        """The least and greatest that `operands @ weights[step]` can be, on any step."""
        ends = weights * self.low >> self.product_shift, weights * self.high >> self.product_shift
        return int(np.minimum(*ends).sum(axis=-1).min()), int(np.maximum(*ends).sum(axis=-1).max())


class ArraySize(NamedTuple):
    sums: int
    outputs: int  # of one matrix
    stored: int  # weights that a step reads
    products: int  # a cycle, by multipliers
    multipliers: int
    digits: int  # of the constant weights

    def cost(self, arithmetic: Arithmetic) -> Resources:
        operand_bits = max(arithmetic.high, -arithmetic.low).bit_length()
        # The more outputs a matrix has, the more often a pair of digits recurs.
        wired = self.digits * (0.9 - 0.08 * log2(self.outputs)) * (operand_bits + 3)
        if arithmetic.multiplier == "dsp":
            product_bits = operand_bits + arithmetic.weight_bits - arithmetic.product_shift
            tree = max(0, self.products - self.sums) * (product_bits + 1.5)
            registers = tree + self.products * product_bits
            return Resources(
                dsp=self.multipliers, lut=int(wired + tree), ff=int(1.4 * wired + registers)
            )
        partials = self.products * -(-arithmetic.weight_bits // 2) * (operand_bits + 2)
        tree = partials * 1.05
        choosing = partials * (0.6 if arithmetic.family.lut_inputs == 6 else 2)
        return Resources(lut=int(wired + tree + choosing), ff=int(1.4 * wired + 1.42 * tree))


@dataclass(frozen=True, eq=False)
class MacPlan:
    """On each step, every use of every matrix computes `operands @ weights[step]`."""

    matrices: tuple[Matrix, ...]
    arithmetic: Arithmetic

    @property
    def operands(self) -> int:
        return 1 + max(max(use.operands) for matrix in self.matrices for use in matrix.uses)

    @cached_property
    def size(self) -> ArraySize:
        together = 2 if self.arithmetic.lane_bits else 1
        sums = stored = products = multipliers = digits = 0
        for matrix in self.matrices:
            changing, uses = self._changing(matrix), len(matrix.uses)
            sums += changing.shape[1] * uses
            stored += int(changing.sum())
            products += int(changing.sum()) * uses
            multipliers += int(changing[:, ::together].sum()) * uses
            digits += digit_count(self.constants(matrix)) * uses
        return ArraySize(sums, changing.shape[1], stored, products, multipliers, digits)

    @property
    def word_bits(self) -> int:
        return self.size.stored * self.arithmetic.weight_bits

    def packing_depth(self, column: Column) -> int:
        """How many packed products can be summed before the lower lane could reach the upper."""
        lower = self.arithmetic.worst(column.weights)[:, :, 0]
        limit = 1 << self.arithmetic.lane_bits - 1

        def collides(depth: int) -> bool:
            runs = (lower[:, start : start + depth] for start in range(0, lower.shape[1], depth))
            return any(
                low < -limit or high >= limit for low, high in map(self.arithmetic.sum_range, runs)
            )

        depth = 1 << (len(column.operands) - 1).bit_length()
        while collides(depth):
            depth //= 2
        return depth

    def _changing(self, matrix: Matrix) -> NDArray[np.bool_]:
        """`[operand, output]`: where a multiplier is needed."""
        changing = (matrix.weights != matrix.weights[0]).any(axis=0) | self.arithmetic.any_weights
        if self.arithmetic.product_shift:  # each product is rounded alone, so none can be shared
            changing |= matrix.weights[0] != 0
        if self.arithmetic.lane_bits:
            paired = changing.shape[1] // 2 * 2
            either = changing[:, 0:paired:2] | changing[:, 1:paired:2]
            changing[:, :paired] = either.repeat(2, axis=1)
        return changing

    def constants(self, matrix: Matrix) -> Integers:
        """`[operand, output]`: the weights that never change, which become shifts and additions."""
        return np.where(self._changing(matrix), 0, matrix.weights[0])

    def columns(self, matrix: Matrix) -> Iterator[Column]:
        changing, together = self._changing(matrix), 2 if self.arithmetic.lane_bits else 1
        for first in range(0, changing.shape[1], together):
            outputs, operands = slice(first, first + together), np.flatnonzero(changing[:, first])
            if len(operands):
                yield Column(outputs, operands, matrix.weights[:, operands, outputs])

    def words(self) -> list[int]:
        """Each step's weights, column by column, as the array expects them on its port."""
        steps = len(self.matrices[0].weights)
        fields = [np.zeros((steps, 0), np.int64)]
        for matrix in self.matrices:
            for column in self.columns(matrix):
                stored = column.weights.copy()
                # The lower weight's sign extension subtracts one from the upper, ahead of time.
                stored[:, :, 1:] -= stored[:, :, :1] < 0
                fields.append(stored.reshape(steps, -1))
        bits = np.hstack(fields)[:, :, None] >> np.arange(self.arithmetic.weight_bits) & 1
        packed = np.packbits(bits.reshape(steps, -1), axis=1, bitorder="little")
        return [int.from_bytes(word.tobytes(), "little") for word in packed]
