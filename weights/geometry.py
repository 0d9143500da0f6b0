"""Frame sizes, and which input pixels a window reads."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import NDArray

MAX_REACH = 1024

Edge = Literal["zero", "replicate", "reflect"]  # what lies outside a frame


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Tap(NamedTuple):
    """Element `element` of the kernel meets the pixel `offset` away from the window's position."""

    offset: int
    element: int


@dataclass(frozen=True, kw_only=True)
class Axis:
    """A window's geometry along the rows or along the columns.

    With `z` the input spread `upsample` apart (`z[upsample * i] = x[i]`, zero between)::

        y[upsample * p + phase] = sum(
            w[k] * z[upsample * stride * p + phase + k * dilation - before] for k in range(kernel)
        )

    A transposed convolution is therefore `upsample > 1` with its kernel reversed. `phases` gives
    the same sum without the inserted zeros, and is what every engine evaluates. `after` only sets
    how many positions `p` there are. Negative padding crops.

    Any `fit` but "floor" makes the padding depend on the frame's size, and `settled` works it out:
    "same" and "same_lower" pad to `ceil(length / stride)` positions, with the odd pixel after or
    before, and "ceil" keeps a last window that is only partly filled.
    """

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    upsample: int = 1
    before: int = 0
    after: int = 0
    fit: Literal["floor", "same", "same_lower", "ceil"] = "floor"

    def __post_init__(self) -> None:
        if min(self.kernel, self.stride, self.dilation, self.upsample) < 1:
            raise ValueError(f"kernel, stride, dilation and upsample must be positive in {self}")
        if (
            max(self.span, self.stride, self.upsample, abs(self.before), abs(self.after))
            > MAX_REACH
        ):
            raise ValueError(f"{self} reaches further than {MAX_REACH} pixels")
        if self.upsample > 1 and self.fit != "floor":
            raise ValueError(f"an upsampling axis must state its padding, unlike {self}")
        if not all(self.phases):
            raise ValueError(f"some outputs of {self} meet no input")

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def phases(self) -> tuple[tuple[Tap, ...], ...]:
        """Output `upsample * p + phase` sums `w[tap.element] * x[stride * p + tap.offset]`."""
        return tuple(
            tuple(
                Tap(reach // self.upsample, element)
                for element in range(self.kernel)
                if (reach := phase + element * self.dilation - self.before) % self.upsample == 0
            )
            for phase in range(self.upsample)
        )

    @property
    def offsets(self) -> range:
        """From the first pixel that a position reads to the last."""
        offsets = [tap.offset for phase in self.phases for tap in phase]
        return range(min(offsets), max(offsets) + 1)

    @property
    def is_padded(self) -> bool:
        """Whether any window may reach outside the frame."""
        if self.upsample > 1:
            return any(self.margins(2 * MAX_REACH))
        return self.fit != "floor" or self.before > 0 or self.after > 0

    def settled(self, length: int) -> Self:
        """This axis with the padding that an input of `length` gets."""
        if self.fit == "floor":
            return self
        if self.fit == "ceil":
            # The last window must still start before the frame ends.
            last = -(-(length + self.before + self.after - self.span) // self.stride) * self.stride
            last -= self.stride * (last >= length + self.before)
            return replace(self, fit="floor", after=last + self.span - length - self.before)
        padding = max((length - 1) // self.stride * self.stride + self.span - length, 0)
        before = (padding + (self.fit == "same_lower")) // 2
        return replace(self, fit="floor", before=before, after=padding - before)

    def positions(self, length: int) -> int:
        """How many places the window takes along an input of this length."""
        axis = self.settled(length)
        return (length + axis.before + axis.after - self.span) // self.stride + 1

    def output_length(self, length: int) -> int:
        return self.positions(length) * self.upsample

    def margins(self, length: int) -> tuple[int, int]:
        """How many pixels the windows reach outside an input of this length, at each end."""
        offsets, last = self.settled(length).offsets, (self.positions(length) - 1) * self.stride
        return max(-offsets[0], 0), max(last + offsets[-1] - (length - 1), 0)

    def with_positions(self, extra: int) -> Self:
        """This axis with the `after` that gives a stride of one `length + extra` positions."""
        return replace(self, after=extra + self.span - 1 - self.before)


def meeting(
    offsets: NDArray[Any], phases: NDArray[Any], *, stride: int
) -> tuple[Axis, NDArray[Any]]:
    """The axis on which each of `phases` meets the pixel at `offsets`, and by which element."""
    upsample = int(phases.max()) + 1
    reach = upsample * offsets - phases
    first, last = int(reach.min()), int(reach.max())
    return Axis(
        kernel=last - first + 1, stride=stride, upsample=upsample, before=-first
    ), reach - first


def tiling(length: int) -> Axis:
    """Windows that meet without overlapping."""
    return Axis(kernel=length, stride=length)
