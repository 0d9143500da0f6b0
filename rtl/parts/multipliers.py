"""The two kinds of multiplier that a MAC array can have.

`weights` takes a column's weights from the stored word, once for all the pixels that share them.
`products` gives, for each of the column's outputs, the terms that sum to it.
"""

from collections.abc import Iterator, Sequence

from amaranth.hdl import Cat, Mux, Value

from rtl.parts.adders import Adders, Term
from rtl.parts.logic import shape_of
from rtl.parts.mac_plan import Column, MacPlan
from weights.network import Integers


class DspMultipliers:
    """One DSP a product, or one for two products of an operand where both fit::

    x * (upper << lane_bits | lower)  =  (x * upper << lane_bits) + x * lower
    """

    def __init__(self, plan: MacPlan, adders: Adders, extra_registers: int):
        self._plan, self._adders, self._extra = plan, adders, extra_registers
        self._numbers = plan.arithmetic

    def weights(self, column: Column, stored: Iterator[Value]) -> list[Term]:
        """Each multiplier's wide operand."""
        wide = []
        for _ in column.operands:
            weight = next(stored)
            if column.weights.shape[2] == 2:
                extension = weight[-1].replicate(self._numbers.lane_bits - len(weight))
                weight = Cat(weight, extension, next(stored)).as_signed()
            wide.append(self._adders.aged(Term(weight, 0, 0), self._extra))
        return wide

    def products(
        self, column: Column, operands: Sequence[Term], weights: Sequence[Term]
    ) -> list[list[Term]]:
        numbers, adders = self._numbers, self._adders
        worst = numbers.worst(column.weights)
        packed, values = worst.shape[2] == 2, worst[:, :, 0]
        if packed:
            values = values + (worst[:, :, 1] << numbers.lane_bits)
        products = []
        for index, (x, weight) in enumerate(zip(operands, weights, strict=True)):
            exact = adders.aged(x, weight.age).value * weight.value
            low, high = numbers.sum_range(values[:, index : index + 1])
            if packed:  # keep the whole lower lane, even under an upper weight of zero
                low = min(low, -1 << numbers.lane_bits)
            floored = exact.shift_right(numbers.product_shift)
            product = adders.term(floored, low, high, after=weight.age, name="product")
            products.append(adders.aged(product, product.age + self._extra))
        if not packed:
            return [products]

        depth = self._plan.packing_depth(column)
        runs = [slice(start, start + depth) for start in range(0, len(products), depth)]
        lanes = [self._unpack(adders.sum(products[run]), worst[:, run]) for run in runs]
        return [list(lane) for lane in zip(*lanes, strict=True)]

    def _unpack(self, both: Term, weights: Integers) -> tuple[Term, Term]:
        numbers, lane_bits = self._numbers, self._numbers.lane_bits
        lower = both.value[:lane_bits].as_signed()
        # A negative lower lane has borrowed one from the upper.
        upper = both.value.shift_right(lane_bits) + lower[-1]
        lower_range, upper_range = (numbers.sum_range(weights[:, :, lane]) for lane in (0, 1))
        return (
            self._adders.term(lower, *lower_range, after=both.age, name="lower"),
            self._adders.term(upper, *upper_range, after=both.age, name="upper"),
        )


class LutMultipliers:
    """One partial product, of `0, x, 2x` or `3x`, for every two bits of the weight."""

    def __init__(self, adders: Adders, extra_registers: int):
        self._adders, self._extra = adders, extra_registers
        self._multiples: dict[Term, tuple[Value, Value, Value]] = {}

    def weights(self, column: Column, stored: Iterator[Value]) -> list[Term]:
        """Each multiplier's weight, held while the multiples of its operand are made."""
        return [self._adders.aged(Term(next(stored), 0, 0), 1) for _ in column.operands]

    def products(
        self, column: Column, operands: Sequence[Term], weights: Sequence[Term]
    ) -> list[list[Term]]:
        pairs = zip(operands, weights, strict=True)
        return [[partial for x, weight in pairs for partial in self.partials(x, weight)]]

    def partials(self, x: Term, weight: Term) -> Iterator[Term]:
        """The terms of one product. `weight` is signed, and a cycle older than `x`."""
        once, thrice, negated = self._multiples_of(x)
        bits = weight.value
        for shift in range(0, len(bits), 2):
            odd, upper = bits[shift], bits[min(shift + 1, len(bits) - 1)]
            if shift + 2 < len(bits):
                above, low, high = Mux(odd, thrice, once.shift_left(1)), 3 * x.low, 3 * x.high
            else:  # the sign bit counts negatively
                above = Mux(odd, negated, negated.shift_left(1))
                low, high = min(x.low, -2 * x.high), max(x.high, -2 * x.low)
            chosen = Mux(upper, above, Mux(odd, once, 0))[: shape_of(low, high).width]
            partial = Term(chosen.as_signed() if low < 0 else chosen, low, high, weight.age, shift)
            yield self._adders.aged(partial, weight.age + self._extra)

    def _multiples_of(self, x: Term) -> tuple[Value, Value, Value]:
        """`x`, `3x` and `-x`, made once for all the multipliers that use them."""
        if x not in self._multiples:
            adders = self._adders
            self._multiples[x] = (
                adders.aged(x, x.age + 1).value,
                adders.add(x, x.scaled(1)).value,
                adders.sum([x.scaled(0, -1)]).value,
            )
        return self._multiples[x]
