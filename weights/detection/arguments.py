"""The command-line options that set up a detector, or put one behind a filter."""

import argparse
from dataclasses import replace

from weights.detection.nodes import GREY, pyramid_of
from weights.detection.pyramid import chained
from weights.errors import UserError
from weights.load import load_network
from weights.network import Network

# By the fields of `Pyramid`.
_OPTIONS = {
    "threshold": ("--threshold", float, "the least score reported (default: by the frame's size)"),
    "scales": ("--scales", int, "the most sizes at which to search (default: 12)"),
    "ratio": ("--scale-ratio", float, "from each of those sizes to the next (default: 1.1)"),
    "capacity": ("--max-detections", int, "boxes a frame; more are counted (default: 64)"),
}


def add_detector_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("pedestrian detector", "for --model hog or --detect")
    group.add_argument(
        "--detect", metavar="NAME|FILE", help="put this detector, such as hog, behind the --model"
    )
    for field, (option, kind, meaning) in _OPTIONS.items():
        group.add_argument(option, dest=field, type=kind, metavar="N", help=meaning)


def with_detector(network: Network, args: argparse.Namespace) -> Network:
    if args.detect:
        network = chained(network, load_network(args.detect))
    given = {field: n for field in _OPTIONS if (n := getattr(args, field)) is not None}
    if not given:
        return network
    options = " and ".join(_OPTIONS[field][0] for field in given)
    if not (pyramid := pyramid_of(network)):
        raise UserError(f"only a detector takes {options}; give --model hog or --detect hog")
    changed = replace(pyramid, **given)
    for fault in changed.faults([GREY]):
        raise UserError(f"the detector {fault}; change {options}")
    return replace(network, nodes=tuple(changed if n is pyramid else n for n in network.nodes))
