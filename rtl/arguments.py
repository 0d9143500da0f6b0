"""The command-line options that choose a board and a video mode."""

import argparse
import re

from rtl.mode import RESOURCE_NAMES, Mode
from weights.geometry import Size
from weights.wrapping import MAX_SCALE, Wrapping

PIXEL_CLOCK_MHZ = 148.5  # of 1080p60
_LIMIT_OPTIONS = {
    "--max-dsp": "dsp",
    "--max-lut": "lut",
    "--max-bram": "bram18",
    "--max-uram": "uram",
}


def add_mode_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("video mode")
    group.add_argument("--size", type=_size, metavar="WxH", help="frame size, such as 1920x1080")
    group.add_argument(
        "--fps", type=_positive, metavar="N", help="build the smallest design that holds this rate"
    )
    group.add_argument(
        "--scale",
        type=_scale,
        metavar="N",
        help="run the network on the frame shrunk N times; 1 is native "
        "(default: from the size that the model was trained at, or else 1)",
    )
    group.add_argument(
        "--estimate",
        choices=["same", "previous"],
        default="same",
        help="the frame whose flare is taken from each: previous stores far less, "
        "and lags a frame (default: same)",
    )
    group.add_argument(
        "--pixels-per-clock",
        type=int,
        choices=[1, 2, 4],
        default=1,
        help="of both ports (default: 1)",
    )
    group.add_argument(
        "--bits", type=int, choices=[8, 10, 12], default=8, help="of each colour at the ports"
    )
    group.add_argument(
        "--linear", action="store_true", help="the ports carry linear light, as from a demosaic"
    )
    group.add_argument(
        "--no-blend", action="store_true", help="leave out bypass and strength, and what they store"
    )

    group = parser.add_argument_group("device")
    group.add_argument(
        "--board",
        default="zcu",
        metavar="NAME|FILE",
        help="a board's name or .toml file (default: zcu)",
    )
    group.add_argument(
        "--clock", type=_positive, metavar="MHZ", help="the core's clock (default: the board's)"
    )
    group.add_argument(
        "--video-clock",
        type=_positive,
        nargs="?",
        const=PIXEL_CLOCK_MHZ,
        metavar="MHZ",
        help="give the video ports a clock of their own (default rate: %(const)s)",
    )
    for option, kind in _LIMIT_OPTIONS.items():
        group.add_argument(
            option,
            dest=kind,
            type=_count,
            metavar="N",
            help=f"use at most N {RESOURCE_NAMES[kind]}",
        )
    group.add_argument(
        "--shift-sum",
        dest="dsp",
        action="store_const",
        const=0,
        help="make every multiplier from shifts and sums in LUTs, and use no DSP",
    )
    group.add_argument(
        "--reloadable",
        action="store_true",
        help="let weights for the same topology be loaded over AXI4-Lite; see rtl.reload",
    )
    group.add_argument(
        "--extra-registers",
        type=int,
        choices=range(3),
        default=0,
        help="more pipeline registers at every multiplier and RAM, if timing fails (default: 0)",
    )


def mode_from_arguments(args: argparse.Namespace) -> Mode:
    return Mode(
        size=args.size,
        fps=args.fps,
        pixels_per_clock=args.pixels_per_clock,
        clock_mhz=args.clock,
        limits={
            kind: n for kind in _LIMIT_OPTIONS.values() if (n := getattr(args, kind)) is not None
        },
        extra_registers=args.extra_registers,
        wrapping=Wrapping(
            scale=args.scale,
            previous=args.estimate == "previous",
            bits=args.bits,
            linear=args.linear,
            blend=not args.no_blend,
        ),
        video_clock_mhz=args.video_clock,
        reloadable=args.reloadable,
    )


def _size(text: str) -> Size:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not WIDTHxHEIGHT, such as 1920x1080")
    return Size(int(match[1]), int(match[2]))


def _positive(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or not 0 < float(text) < 1e9:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return float(text)


def _scale(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= MAX_SCALE:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MAX_SCALE}")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, zero or more")
    return int(text)
