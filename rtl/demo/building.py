"""Which cores the demo can hold, and its way to a bitstream."""

from pathlib import Path

from amaranth import ClockSignal, Instance, ResetSignal
from amaranth.build import Platform
from amaranth.lib import wiring

from boards.bitstream import Routed, build_bitstream
from boards.device import ECP5, Board
from boards.on_board import open_platform
from boards.tools import has_vivado
from boards.vivado import write_sources
from rtl.demo.top import Demo, cycles_a_bit
from rtl.mode import Mode
from rtl.verilog import to_verilog
from weights.errors import UserError
from weights.network import Network
from weights.wrapping import wrapped


def check_demo(network: Network, board: Board, mode: Mode, clock_mhz: float) -> None:
    """Refuse, without planning anything, a build that the demo could not run."""
    open_platform(board, clock_mhz)
    if board.family != ECP5 and not has_vivado():
        raise UserError(
            f"a bitstream for {board.name} needs Vivado; put it on PATH, "
            "or choose a board with an open toolchain, such as ecpix5"
        )
    cycles_a_bit(clock_mhz * 1e6)
    for is_given, option, reason in (
        (mode.video_clock_mhz, "--video-clock", "has one clock"),
        (mode.pixels_per_clock != 1, "--pixels-per-clock", "sends one pixel a clock"),
        (mode.wrapping.bits != 8, "--bits", "sends 8 bits a colour"),
        (
            mode.wrapping.previous,
            "--estimate previous",
            "resets the core for each picture, so none has a previous frame to correct it",
        ),
    ):
        if is_given:
            raise UserError(f"the demo {reason}; drop {option} or --bitstream")

    size = mode.size_on(board)
    whole = wrapped(network, mode.wrapping.settled(network, size), size)
    ends = whole.inputs + whole.outputs
    channels, sizes = [whole.by_name[end].tensor.channels for end in ends], whole.sizes(size)
    if channels != [3, 3] or sizes[ends[1]] != size:
        raise UserError(
            "the demo needs a model that turns an RGB picture into another of the same size, and "
            f"this one turns {size}x{channels[0]} into {sizes[ends[1]]}x{channels[1]}; "
            "drop --bitstream"
        )


def build_demo(
    core: wiring.Component,
    size: tuple[int, int],
    *,
    board: Board,
    clock_mhz: float,
    folder: Path,
    name: str = "flarenet_demo",
    seed: int = 1,
) -> Routed:
    """Place and route `core` inside the demo, and write `folder/<name>.bit` if it meets timing."""
    demo = Demo(core, size, clock_mhz * 1e6)
    return build_bitstream(
        demo, board=board, clock_mhz=clock_mhz, folder=folder, name=name, seed=seed
    )


def write_demo(
    core: wiring.Component,
    size: tuple[int, int],
    *,
    board: Board,
    clock_mhz: float,
    folder: Path,
    name: str = "flarenet_demo",
) -> list[str]:
    """Write what Vivado needs to make `folder/<name>.bit`, and return the files' names."""
    demo = _AsVerilog(Demo(core, size, clock_mhz * 1e6), f"{name}_design")
    return write_sources(demo, board=board, clock_mhz=clock_mhz, folder=folder, name=name)


class _AsVerilog(wiring.Component):
    """The demo through `to_verilog`. A platform would give every RAM initial contents, which
    UltraRAM cannot take."""

    def __init__(self, demo: Demo, name: str) -> None:
        self._demo, self._name = demo, name
        super().__init__(demo.signature)

    def elaborate(self, platform: Platform) -> Instance:
        platform.add_file(f"{self._name}.v", to_verilog(self._demo, self._name))
        return Instance(
            self._name, i_clk=ClockSignal(), i_rst=ResetSignal(), i_rx=self.rx, o_tx=self.tx
        )
