"""Filter pictures or video with the simulated core, or run one layer and save a waveform."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from boards.catalogue import find_board
from rtl.arguments import add_mode_arguments, mode_from_arguments
from rtl.reload import check_reloadable, network_for_core
from sim.check import HardwareError
from sim.core import Core
from sim.inputs import files_in
from sim.pictures import EngineName, Simulation
from sim.probe import probe_layer
from sim.progress import Progress
from sim.stereo_arguments import STEREO_OPTIONS, add_stereo_arguments, simulation_for
from sim.summary import layer_summary, run_summary
from weights.detection.arguments import add_detector_arguments, with_detector
from weights.errors import UserError, exit_on_user_error
from weights.load import SAMPLE, add_model_arguments, float_source, network_from_arguments

OWN_OPTIONS = {"images", "out", "engine", "build", "vcd", "reload", *STEREO_OPTIONS}
QUANTISING_OPTIONS = {"bgr", "precision", "calibrate", "input_range", "output_range"}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m sim", description=__doc__)
    parser.add_argument(
        "images",
        nargs="*",
        type=Path,
        default=[SAMPLE],
        metavar="IMAGE",
        help="pictures, videos, .npy arrays of bytes, or folders of them (default: a sample)",
    )
    parser.add_argument("--out", type=Path, default=Path("out"), metavar="DIR", help="default: out")
    parser.add_argument(
        "--engine",
        choices=get_args(EngineName),
        help="a simulator, which is checked against the integer model, or that model alone "
        "(default: verilator up to 1080p, model above)",
    )
    parser.add_argument(
        "--build",
        type=Path,
        metavar="DIR",
        help="run exactly the Verilog that rtl.build wrote there",
    )
    parser.add_argument(
        "--reload", metavar="NAME|FILE", help="first load this model into a reloadable --build"
    )
    parser.add_argument(
        "--layer", metavar="NAME", help="run only this layer, in Amaranth's simulator"
    )
    parser.add_argument(
        "--vcd", type=Path, metavar="FILE", help="save a waveform, and a .gtkw file beside it"
    )
    add_model_arguments(parser)
    add_detector_arguments(parser)
    add_stereo_arguments(parser)
    add_mode_arguments(parser)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = parser().parse_args(argv)
    try:
        with exit_on_user_error(), Progress() as progress:
            progress.announce("Loading the model")
            simulation = _simulation(args, progress)
            if args.layer:
                picture, source = (
                    simulation.first_frame(files_in(args.images)[0]),
                    float_source(args.model),
                )
                probed = probe_layer(simulation, args.layer, picture, source)
                progress.print_result(layer_summary(probed))
            else:
                for run in simulation.filter(args.images, args.out):
                    progress.print_result(run_summary(run))
    except HardwareError as error:
        sys.exit(str(error))
    if args.vcd:
        print(f"To see the waveform: gtkwave {args.vcd.with_suffix('.gtkw')}")


def _simulation(args: argparse.Namespace, progress: Progress) -> Simulation:
    if args.vcd and args.vcd.suffix != ".vcd":
        raise UserError(f"--vcd {args.vcd} must name a file that ends in .vcd")
    if args.layer and args.engine not in (None, "amaranth"):
        raise UserError("a single layer runs only in Amaranth's simulator; drop --engine")
    if args.reload and (args.layer or not args.build):
        raise UserError("--reload runs a whole core; give it with --build, and without --layer")
    reload = None
    board, mode = find_board(args.board), mode_from_arguments(args)
    if args.build:
        defaults = vars(parser().parse_args([]))
        free = OWN_OPTIONS | (QUANTISING_OPTIONS if args.reload else set())
        if any(value != defaults[name] for name, value in vars(args).items() if name not in free):
            raise UserError(
                "a build fixes its model, board and video mode; "
                "give --build only with --out, --engine, --reload and --vcd"
            )
        core = Core.from_build(args.build)
        network, mode = core.network, replace(mode, size=core.size, wrapping=core.wrapping)
        if args.reload:
            check_reloadable(core.report)
            reload = network_for_core(args.reload, args, network)
    else:
        network = with_detector(network_from_arguments(args), args)
    return simulation_for(
        args,
        network=network,
        board=board,
        mode=mode,
        build=args.build,
        reload=reload,
        engine=args.engine,
        vcd=args.vcd,
        progress=progress,
    )


if __name__ == "__main__":
    main()
