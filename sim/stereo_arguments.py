"""The options of `python -m sim` for stereo pairs, and the simulation that suits each model."""

import argparse
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from sim.detecting import Detecting
from sim.matching import Matching, paired
from sim.pictures import Simulation
from weights.detection.nodes import is_matcher, pyramid_of
from weights.detection.stereo import Rig
from weights.errors import UserError
from weights.load import load_network
from weights.wrapping import Wrapping

MATCHER = "zsad"
STEREO_OPTIONS = {"right", "focal_length", "baseline"}


def add_stereo_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "stereo", f"for disparities with --model {MATCHER}, or distances with a detector"
    )
    group.add_argument(
        "--right",
        nargs="+",
        type=Path,
        metavar="IMAGE",
        help="the right picture of each rectified pair, or a folder of them",
    )
    group.add_argument(
        "--focal-length", type=float, metavar="PIXELS", help="at the size that the core runs"
    )
    group.add_argument(
        "--baseline", type=float, metavar="N", help="between the cameras; distances have its unit"
    )


def simulation_for(args: argparse.Namespace, **fields: Any) -> Simulation:
    """`fields` are those of `Simulation`."""
    network, lengths = fields["network"], (args.focal_length, args.baseline)
    is_stereo = args.right or lengths != (None, None)
    if pyramid_of(network):
        return Detecting(stereo=_stereo(args, fields) if is_stereo else None, **fields)
    if lengths != (None, None):
        raise UserError("distances are those of detections; give --model hog or --detect hog")
    if is_matcher(network):
        if not args.right:
            raise UserError("a stereo matcher needs two pictures; name the other with --right")
        return Matching(rights=paired(args.images, args.right), **fields)
    if is_stereo:
        raise UserError(f"a filter takes no --right picture; give --model {MATCHER} or hog")
    return Simulation(**fields)


def _stereo(args: argparse.Namespace, fields: dict[str, Any]) -> tuple[Matching, Rig]:
    lengths = args.focal_length, args.baseline
    if not (args.right and all(lengths) and min(lengths) > 0 and 0 < lengths[0] * lengths[1] < inf):
        raise UserError("distances need --right, and a positive --focal-length and --baseline")
    own = {
        "network": load_network(MATCHER),
        "mode": replace(fields["mode"], wrapping=Wrapping()),
        "build": None,
        "vcd": None,
    }
    return Matching(rights=paired(args.images, args.right), **fields | own), Rig(*lengths)
