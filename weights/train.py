"""Trains a filter, or fine-tunes one, and writes it as a float and a quantised model."""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf, isfinite
from pathlib import Path
from typing import Any

from weights.errors import UserError, exit_on_user_error
from weights.precision import Precision
from weights.training.command import at_least, require
from weights.training.settings import (
    FINE_TUNING_RATE,
    RCC,
    SCHEDULES,
    TASKS,
    TRANSFER,
    Settings,
    defaults,
    for_task,
)

ARCHITECTURES = "flarenet", "flarenet-lite", "flarenet-simple", TRANSFER, "magic", "magic-separable"
LOSSES = "ssim", "sparse_ssim", "mae", "mse", "rmse", "dark", "edges", "harm"


def parser() -> argparse.ArgumentParser:
    usual = Settings()
    usual_loss = ",".join(f"{name}:{weight:g}" for name, weight in usual.loss)
    parser = argparse.ArgumentParser(
        prog="python -m weights.train",
        description=__doc__,
        epilog="Repeat a command to resume its run from the last epoch.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/flarenet"),
        metavar="DIR",
        help="(default: %(default)s)",
    )
    data = parser.add_argument_group("pictures")
    data.add_argument(
        "--task",
        choices=TASKS,
        help="flare (the default): remove it. rcc: restore RGB from a red-clear-clear sensor's "
        "blurred and noisy picture",
    )
    for option, meaning in (
        ("--scenes", "flare-free photographs, to put simulated flare on, or to degrade for rcc"),
        ("--flares", "flare alone on black, to put on the scenes as well"),
        ("--pairs", "real pairs: DIR/input and DIR/target, with matching names"),
    ):
        data.add_argument(
            option, type=Path, nargs="+", action="extend", metavar="DIR", help=meaning
        )
    data.add_argument(
        "--size", type=at_least(32), metavar="N", help=f"side of a sample (default: {usual.size})"
    )
    data.add_argument(
        "--shares",
        type=_shares,
        metavar="NIGHT:DAY:CLEAN",
        help="proportions of simulated samples with night flare, day flare and none "
        f"(default: {':'.join(map(str, usual.shares))})",
    )
    data.add_argument(
        "--wide-share",
        type=_share,
        metavar="X",
        help=f"of batches that are twice as wide, like video (default: {usual.wide_share})",
    )

    model = parser.add_argument_group("model")
    origin = model.add_mutually_exclusive_group()
    origin.add_argument(
        "--architecture",
        choices=ARCHITECTURES,
        help=f"to train anew (default: {usual.architecture}, or magic for rcc)",
    )
    origin.add_argument(
        "--from",
        dest="start",
        metavar="NAME|FILE",
        help="a shipped, .keras or .h5 model to fine-tune",
    )
    model.add_argument(
        "--teacher",
        metavar="NAME|FILE",
        help="a larger RGB model, whose results mostly replace the targets after the draft",
    )
    model.add_argument(
        "--encoder", metavar="FILE", help=f"a MobileNetV2 saved as .keras or .h5, for {TRANSFER}"
    )
    model.add_argument(
        "--freeze-encoder", action="store_true", help="train only the decoder that follows it"
    )
    model.add_argument("--bgr", action="store_true", help="the model takes and gives BGR")
    model.add_argument("--precision", metavar="wNaM", help=f"(default: {usual.precision})")

    course = parser.add_argument_group("course")
    course.add_argument(
        "--schedule",
        choices=SCHEDULES,
        help="anneal (the default): SOAP, with a rate that falls to zero. thesis: Nadam at 0.001, "
        "SSIM loss, batches of 12, and up to 200 epochs of 23,644 samples, with early stopping "
        f"({TRANSFER}: 0.0001, 8 and 100)",
    )
    course.add_argument(
        "--loss",
        type=_loss,
        metavar="NAME[:WEIGHT],...",
        help=f"a sum of {', '.join(LOSSES)} (default: {usual_loss}, or rmse for rcc)",
    )
    course.add_argument(
        "--learning-rate",
        type=_positive,
        metavar="X",
        help=f"(default: {usual.learning_rate}, or {FINE_TUNING_RATE} with --from)",
    )
    for name, least, meaning in (
        (
            "draft_steps",
            0,
            "faster steps on smaller samples first; flarenet and flarenet-lite only",
        ),
        ("steps", 0, "steps at full size"),
        ("qat_steps", 0, "steps of quantisation-aware training"),
        ("epoch_steps", 1, "steps between validations and checkpoints"),
        ("batch_size", 1, "samples a step"),
        ("clean_tries", 1, "flare-free samples to try, of which the most damaged one trains"),
        ("seed", 0, "decides the first weights and every sample"),
    ):
        course.add_argument(
            f"--{name.replace('_', '-')}",
            type=at_least(least),
            metavar="N",
            help=f"{meaning} (default: {getattr(usual, name)})",
        )
    course.add_argument(
        "--bfloat16", action="store_true", help="faster on processors that multiply bfloat16"
    )
    return parser


def settings_from(options: dict[str, object]) -> Settings:
    """The schedule's defaults, under the options that were given."""
    architecture = str(options.get("architecture", Settings.architecture))
    if architecture == TRANSFER and "encoder" not in options:
        raise UserError(f"{TRANSFER} needs an encoder; give --encoder FILE, a saved MobileNetV2")
    if architecture != TRANSFER and options.keys() & {"encoder", "freeze_encoder"}:
        raise UserError(f"only {TRANSFER} has an encoder; give --architecture {TRANSFER}")
    settings = defaults(str(options.get("schedule", Settings.schedule)), architecture)
    settings = for_task(settings, str(options.get("task", Settings.task)))
    if settings.task == RCC and options.keys() & {"flares", "shares"}:
        raise UserError(f"--task {RCC} adds no flare; drop --flares and --shares")
    if settings.task == RCC and options.get("draft_steps"):
        raise UserError(f"--task {RCC} needs every pixel, so it cannot draft; drop --draft-steps")
    if "start" in options:
        settings = replace(settings, learning_rate=FINE_TUNING_RATE)
    given: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
    return replace(settings, **given)


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(parser().parse_args(arguments))
    out = options.pop("out")
    with exit_on_user_error():
        settings = settings_from(options)
        Precision.parse(settings.precision)
        require("cv2", "matplotlib", "tensorflow")
        from weights.training.dataset import Dataset

        data = Dataset.read(settings)
        # TensorFlow takes seconds to load, so it waits until the pictures have passed.
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        from weights.training.run import FLOAT_MODEL, QUANTISED_MODEL, train

        try:
            train(settings, data, out)
        except KeyboardInterrupt:
            parser().exit(130, "Stopped. Repeat the command to resume from the last epoch.\n")
    print(f"Wrote {out / FLOAT_MODEL} and {out / QUANTISED_MODEL}")


def _number(text: str, allowed: Callable[[float], bool], meaning: str) -> float:
    try:
        if isfinite(value := float(text)) and allowed(value):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number {meaning}")


def _positive(text: str) -> float:
    return _number(text, lambda value: value > 0, "above zero")


def _share(text: str) -> float:
    return _number(text, lambda value: 0 <= value <= 1, "from 0 to 1")


def _shares(text: str) -> tuple[float, ...]:
    parts = [_number(part, lambda value: value >= 0, "from zero up") for part in text.split(":")]
    if len(parts) != 3 or not 0 < sum(parts) < inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not three proportions, such as 9:3:4")
    return tuple(part / sum(parts) for part in parts)


def _loss(text: str) -> tuple[tuple[str, float], ...]:
    terms = [term.partition(":") for term in text.split(",")]
    for name, _, _ in terms:
        if name not in LOSSES:
            raise argparse.ArgumentTypeError(f"no loss is named {name!r}; use {', '.join(LOSSES)}")
    return tuple((name, _positive(weight or "1")) for name, _, weight in terms)


if __name__ == "__main__":
    main()
