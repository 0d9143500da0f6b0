"""Build a FlareNet core: its Verilog, the board's scripts and constraints, and a report."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from boards.catalogue import find_board
from rtl.arguments import add_mode_arguments, mode_from_arguments
from rtl.project import DEFAULT_TOP, build
from rtl.report import summary
from weights.detection.arguments import add_detector_arguments, with_detector
from weights.errors import exit_on_user_error
from weights.load import add_model_arguments, network_from_arguments


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m rtl.build",
        description=__doc__,
        epilog="With neither --size nor --fps it builds the board's video mode. With --size alone "
        "it builds the fastest design within 70% of the device, or within the --max-* given.",
    )
    add_model_arguments(parser)
    add_detector_arguments(parser)
    add_mode_arguments(parser)
    output = parser.add_argument_group("output")
    output.add_argument(
        "--name", default=DEFAULT_TOP, metavar="TOP", help="the top module (default: %(default)s)"
    )
    output.add_argument(
        "--synth", action="store_true", help="also synthesise with Yosys, and report what it uses"
    )
    output.add_argument("--bitstream", action="store_true", help="also place and route a UART demo")
    output.add_argument("--out", type=Path, metavar="DIR", help="default: build/BOARD")
    args = parser.parse_args(argv)

    console = Console(highlight=False, markup=False)
    with exit_on_user_error(), Console(stderr=True).status("Loading the model") as status:
        board = find_board(args.board)
        folder = args.out or Path("build", Path(args.board).stem.lower())
        report = build(
            with_detector(network_from_arguments(args), args),
            board,
            mode_from_arguments(args),
            folder,
            top=args.name,
            synth=args.synth,
            bitstream=args.bitstream,
            announce=status.update,
        )
    console.print(summary(report))
    console.print(f"Wrote {folder / args.name}.v, with its scripts and report.json", soft_wrap=True)


if __name__ == "__main__":
    main()
