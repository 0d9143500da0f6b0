"""The search's command-line options, and the settings that they make."""

import argparse
import re
from collections import Counter
from contextlib import suppress
from dataclasses import fields
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from weights.errors import UserError
from weights.precision import Precision
from weights.search.hardware import Hardware, add_mode_arguments
from weights.search.settings import (
    COARSEST,
    COSTS,
    DROP_PATH_STEPS,
    FULL_TO_PROXY,
    METHODS,
    PROXY_STEPS,
    PRUNE,
    Settings,
    usual_sample_size,
)
from weights.training.command import at_least

MAX_WIDTH, MAX_SAMPLE_SIZE, MAX_CLASSES, MAX_LABEL = 128, 1024, 255, 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def count(group: argparse._ArgumentGroup, name: str, meaning: str, least: int = 1) -> None:
        if "default" not in meaning:
            meaning += f" (default: {getattr(Settings, name.replace('-', '_'))})"
        group.add_argument(f"--{name}", type=at_least(least), metavar="N", help=meaning)

    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    group = parser.add_argument_group("pictures")
    add = partial(group.add_argument, type=Path, metavar="DIR")
    add("--scenes", nargs="+", action="extend", required=True, help="flare-free photographs")
    add("--labels", nargs="+", action="extend", help="segment them: each folder's labels, by name")
    add("--test", help="other photographs, on which results are reported but never chosen")
    add("--test-labels", help="their labels")
    group.add_argument(
        "--classes",
        type=_class,
        nargs="+",
        metavar="NAME=LABEL,...",
        help="the classes in order, with the labels that each merges (default: one a label)",
    )
    group.add_argument(
        "--ignore",
        type=_label,
        nargs="+",
        metavar="LABEL",
        help="labels that neither train nor count (default: 255)",
    )
    add_mode_arguments(parser)

    group = parser.add_argument_group("search")
    group.add_argument(
        "--method",
        choices=METHODS,
        help="evolve networks (the default), draw them at random, or prune a U-Net's scales",
    )
    count(group, "candidates", "networks to try, besides those that do not fit")
    count(group, "offspring", "children a generation")
    count(group, "width", "channels of the U-Net")
    count(group, "max-macs", "MACs a pixel that a network may have (default: no limit)")
    group.add_argument("--cost", choices=COSTS, help=f"what to save (default: {Settings.cost})")
    group.add_argument(
        "--cost-weight",
        type=_number,
        metavar="X",
        help=f"cost's share of the score, from 0 to 1 (default: {Settings.cost_weight})",
    )
    count(group, "seed", "decides every candidate, weight and sample", least=0)

    group = parser.add_argument_group("training")
    defaults = f"{PROXY_STEPS}, or {DROP_PATH_STEPS} for the U-Net"
    count(group, "steps", f"of each candidate (default: {defaults})")
    defaults = f"{FULL_TO_PROXY} times --steps, or half of them after pruning"
    count(group, "full-steps", f"of the chosen network (default: {defaults})", least=0)
    count(group, "sample-size", "side of a sample (default: the frame's, from 32 to 128)", least=32)
    count(group, "batch-size", "samples a step")
    group.add_argument(
        "--learning-rate", type=_number, metavar="X", help=f"(default: {Settings.learning_rate})"
    )
    group.add_argument("--precision", metavar="wNaM", help=f"(default: {Settings.precision})")

    group = parser.add_argument_group("these may change when a search resumes, as may --test")
    group.add_argument(
        "--tolerance",
        type=_number,
        metavar="X",
        help="quality that pruning may cost (default: 0.2 dB, or 0.02 of mean IoU)",
    )
    group.add_argument(
        "--choose", nargs="+", default=(), metavar="NAME", help="candidates to train in full"
    )
    group.add_argument(
        "--compare", action="store_true", help="also train the thesis's Listing 1 in full"
    )
    where = group.add_mutually_exclusive_group()
    count(where, "workers", "local processes (default: one a core, up to --offspring)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to train on")


def settings_from(args: argparse.Namespace) -> Settings:
    _check_pictures(args)
    hardware, pruning = Hardware.from_arguments(args), args.method == PRUNE
    steps = args.steps or (DROP_PATH_STEPS if pruning else PROXY_STEPS)
    options: dict[str, Any] = {
        "hardware": hardware,
        "steps": steps,
        "full_steps": steps // 2 if pruning else FULL_TO_PROXY * steps,
        "sample_size": usual_sample_size(hardware),
    }
    for name in (field.name for field in fields(Settings)):
        if (value := getattr(args, name, None)) is not None:
            options[name] = tuple(value) if isinstance(value, list) else value
    settings = Settings(**options)

    Precision.parse(settings.precision)
    labels = Counter(label for _, merged in settings.classes for label in merged)
    labels.update(args.ignore or ())
    for wrong, message in (
        (settings.cost_weight > 1, "--cost-weight is a share; give one from 0 to 1"),
        (not settings.learning_rate, "nothing would be learnt; give a --learning-rate above 0"),
        (settings.width > MAX_WIDTH, f"the U-Net is too wide; give a --width up to {MAX_WIDTH}"),
        (
            settings.sample_size % COARSEST or settings.sample_size > MAX_SAMPLE_SIZE,
            f"make --sample-size a multiple of {COARSEST}, up to {MAX_SAMPLE_SIZE}",
        ),
        (
            settings.classes and not 2 <= len(settings.classes) <= MAX_CLASSES,
            f"give from 2 to {MAX_CLASSES} --classes",
        ),
        (
            max(labels.values(), default=0) > 1,
            "a label is named twice among --classes and --ignore; give each one place",
        ),
        (
            not pruning and (args.width or args.tolerance is not None),
            f"--width and --tolerance are the U-Net's; add --method {PRUNE}",
        ),
        (
            args.compare and (args.labels or not settings.full_steps),
            "Listing 1 only removes flare, and trains for --full-steps; leave out --compare",
        ),
    ):
        if wrong:
            raise UserError(message)
    return settings


def _check_pictures(args: argparse.Namespace) -> None:
    if not args.labels:
        if args.classes or args.ignore or args.test_labels:
            raise UserError(
                "--classes, --ignore and --test-labels are for segmenting; add --labels"
            )
    elif len(args.labels) != len(args.scenes) or bool(args.test) != bool(args.test_labels):
        raise UserError(
            "some pictures have no labels; give a --labels folder for each of --scenes, "
            "and --test-labels with --test"
        )
    for folder in (*args.scenes, *(args.labels or ()), *filter(None, [args.test])):
        if args.out.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"the plots in {args.out} would join {folder}; give another --out")
    for folder in args.scenes if args.test else ():
        a, b = folder.resolve(), args.test.resolve()
        if a.is_relative_to(b) or b.is_relative_to(a):
            raise UserError(f"{args.test} shares pictures with {folder}; --test on others")


def _number(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number, zero or more")


def _label(text: str) -> int:
    if not text.isdecimal() or int(text) > MAX_LABEL:
        raise argparse.ArgumentTypeError(f"{text!r} is not a label from 0 to {MAX_LABEL}")
    return int(text)


def _class(text: str) -> tuple[str, tuple[int, ...]]:
    if not (match := re.fullmatch(r"([^=]+)=(.+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=LABEL,..., such as road=3,4")
    return match[1], tuple(map(_label, match[2].split(",")))
