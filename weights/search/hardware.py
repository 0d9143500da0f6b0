"""What a network costs on a board. This is the only module of `weights` that imports `rtl`."""

import argparse
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from boards.catalogue import find_board
from boards.device import Board, Resources
from rtl.arguments import add_mode_arguments, mode_from_arguments
from rtl.mode import Mode, plan_core
from rtl.report import memory_bits
from weights.errors import UserError
from weights.framing import period
from weights.geometry import Axis, Size
from weights.graph import WHITE
from weights.network import Conv, Input, Metadata, Network, Tensor

__all__ = ["Cost", "Hardware", "add_mode_arguments", "macs_a_pixel"]


@dataclass(frozen=True, kw_only=True)
class Cost:
    """The planner's figures for a whole core."""

    cycles: int  # a frame
    dsp: int
    lut: int
    memory_bits: int
    board_share: float  # the mean of its shares of the DSPs, the LUTs and the block memory


@dataclass(frozen=True)
class Hardware:
    board: Board
    mode: Mode

    def __post_init__(self) -> None:
        # The pins change no plan, and could be neither recorded nor sent to a worker.
        object.__setattr__(self, "board", replace(self.board, platform=None))

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> Self:
        return cls(find_board(args.board), mode_from_arguments(args))

    @property
    def size(self) -> Size:
        return self.mode.size_on(self.board)

    @property
    def has_rate(self) -> bool:
        """Whether the planner makes a design small for a rate, rather than fast for a budget."""
        return bool(self.mode.fps or not self.mode.size)

    @property
    def port_cycles(self) -> int:
        return self.size.pixels // self.mode.pixels_per_clock

    @property
    def short_side(self) -> int:
        """Of the picture that the network sees, at the scale that was asked for."""
        return min(self.size) // (self.mode.wrapping.scale or 1)

    def cost(self, network: Network) -> Cost:
        """As `rtl.build` would plan it. Raises `UserError` if it does not fit."""
        plan = plan_core(network, self.board, self.mode)
        used, available = _amounts(plan.cost), _amounts(self.board.resources)
        share = fmean(n / available[kind] for kind, n in used.items() if available[kind])
        return Cost(cycles=plan.cycles, board_share=round(share, 6), **used)

    def check_possible(self, *, outputs: int, trained_size: int | None) -> None:
        """Refuses a board and mode that not even one 1×1 convolution can meet."""
        picture, result = (Tensor(low=0, high=WHITE, scale=np.ones(n)) for n in (3, outputs))
        zeros = np.zeros(outputs, np.int64)
        mix = Conv(
            name="mix",
            inputs=("picture",),
            tensor=result,
            rows=Axis(),
            columns=Axis(),
            weights=np.ones((1, 1, 3, outputs), np.int64),
            bias=zeros,
            shift=zeros,
        )
        nodes = Input(name="picture", tensor=picture), mix
        metadata = Metadata(trained_size=trained_size)
        try:
            self.cost(Network(nodes=nodes, outputs=(mix.name,), metadata=metadata))
        except UserError as error:
            raise UserError(f"not even a single 1×1 convolution can be built: {error}") from None


def macs_a_pixel(network: Network) -> float:
    """Useful multiply-accumulates for each pixel of the network's own input."""
    step = period(network)
    size = Size(16 * step.width, 16 * step.height)
    return network.macs(size) / size.pixels


def _amounts(resources: Resources) -> dict[str, int]:
    memory = memory_bits(resources.bram18, resources.uram)
    return {"dsp": resources.dsp, "lut": resources.lut, "memory_bits": memory}
