"""Train a pedestrian detector's SVM, and score it on the photographs that it did not see."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from weights import netfile
from weights.detection.crops import FOLDS, Crops
from weights.detection.hog import Descriptor, Normalisation, Recipe
from weights.detection.nodes import Magnitude
from weights.errors import UserError, exit_on_user_error
from weights.training.command import at_least, require
from weights.training.console import CONSOLE


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m weights.detection.train",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("crops", type=Path, metavar="DIR", help="64x128 pictures, in DIR/positive and DIR/negative")
    add("--out", type=Path, default=Path("out/hog.flarenet"), metavar="FILE", help="the detector")
    add("--fold", type=int, choices=range(FOLDS), default=0, help="the photographs to hold out")
    add("--rounds", type=at_least(0), default=Recipe.rounds, help="of mining hard negatives")
    add("--jitters", type=at_least(0), default=Recipe.jitters, help="moved copies of a positive")
    add("--cost", type=float, default=Recipe.cost, help="the SVM's C")
    add("--seed", type=at_least(0), default=Recipe.seed, help="of the mining and the solver")

    add = parser.add_argument_group("approximations").add_argument
    add("--cost-ratio", type=float, default=Recipe.cost_ratio, help="of a miss to a false alarm")
    add("--magnitude", choices=get_args(Magnitude), default="euclidean", help="of a gradient")
    add("--normalisation", choices=get_args(Normalisation), default="l1-sqrt", help="of a block")
    add("--no-interpolation", action="store_true", help="each gradient votes for one bin")
    add("--no-overlap", action="store_true", help="a window's blocks share no cells")
    add("--skip-columns", action="store_true", help="only every second column votes")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    args = parser().parse_args(arguments)
    with exit_on_user_error(), CONSOLE.status("Reading the crops") as status:
        if args.out.suffix != netfile.SUFFIX or args.out.is_dir():
            raise UserError(f"--out {args.out} must name a file that ends in {netfile.SUFFIX}")
        if not all(0 < cost <= 1000 for cost in (args.cost, args.cost_ratio)):
            raise UserError("--cost and --cost-ratio must be above 0 and at most 1000")
        require("sklearn")
        from weights.detection import svm

        descriptor = Descriptor(
            magnitude=args.magnitude,
            interpolates=not args.no_interpolation,
            overlaps=not args.no_overlap,
            skips_columns=args.skip_columns,
            normalisation=args.normalisation,
        )
        recipe = Recipe(
            descriptor=descriptor,
            cost=args.cost,
            cost_ratio=args.cost_ratio,
            jitters=args.jitters,
            rounds=args.rounds,
            seed=args.seed,
        )
        seen, unseen = Crops.read(args.crops).split(args.fold)
        network = svm.train(seen, recipe, status.update)
        netfile.save(network, args.out)
        right = (svm.scores(network, unseen.pixels) >= 0) == unseen.is_person
    print(f"{right.mean():.1%} of {len(right):,} crops from unseen photographs are judged rightly")
    print(f"Wrote {args.out}, which sim and rtl.build take as --model")


if __name__ == "__main__":
    main()
