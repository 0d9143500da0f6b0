"""Measure the detector, the stereo matcher, and what removing flare does for detection."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from weights.detection.crops import FOLDS, Crops
from weights.detection.hog import Recipe
from weights.detection.nodes import gives_pictures, is_matcher, pyramid_of
from weights.errors import UserError, exit_on_user_error
from weights.load import DEFAULT_MODEL, load_network
from weights.network import Network
from weights.training.command import require

# What each is, the model that it takes by default, and the test of whether another will do.
STUDIES = {
    "accuracy": ("a detector beside scikit-image's, on fold 0", "hog", pyramid_of),
    "approximations": ("what each of the thesis's approximations costs", None, None),
    "stereo": ("a matcher beside OpenCV's StereoBM", "zsad", is_matcher),
    "flare": ("miss rates on clean, flared and filtered pictures", DEFAULT_MODEL, gives_pictures),
}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m weights.detection.measure", description=__doc__)
    studies = parser.add_subparsers(dest="study", required=True)
    for name, (meaning, model, _) in STUDIES.items():
        add = studies.add_parser(name, help=meaning, description=meaning).add_argument
        holds = "im2.png, im6.png and disp2.png" if name == "stereo" else "positive/ and negative/"
        add("folder", type=Path, metavar="DIR", help=f"with {holds}")
        if model:
            add("--model", default=model, metavar="NAME|FILE", help="default: %(default)s")
        if name == "flare":
            add("--scenes", type=Path, required=True, metavar="DIR", help="flare-free photographs")
            add("--pairs", type=Path, required=True, metavar="DIR", help="with input/ and target/")
            add(
                "--detectors",
                nargs=FOLDS,
                metavar="FILE",
                help="trained with each --fold in turn (default: train them now)",
            )
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    args = parser().parse_args(arguments)
    with exit_on_user_error():
        require("cv2", "sklearn", "skimage")
        for number, (name, shares) in enumerate(_rows(args)):
            if not number:
                print("", *(field.replace("_", " ") for field in shares._fields), sep=" | ")
            print(name, *(f"{share:.2%}" for share in shares), sep=" | ", flush=True)


def _rows(args: argparse.Namespace) -> Iterator[tuple[str, Any]]:
    from weights.detection import accuracy, flare_study, svm
    from weights.training import trials

    if args.study == "approximations":
        return accuracy.approximations(Crops.read(args.folder))
    network = _model(args.model, args.study)
    if args.study == "stereo":
        return accuracy.against_stereo_bm(args.folder, network)
    crops = Crops.read(args.folder)
    if args.study == "accuracy":
        return accuracy.against_float(crops, network)
    return flare_study.Study(
        flare_filter=network,
        crops=crops,
        photographs=[each for each, _ in trials.unchanged(args.scenes, flare_study.SIDE).values()],
        night_pairs=list(trials.real(args.pairs, flare_study.SIDE).values()),
        detectors=[_model(name, "accuracy") for name in args.detectors or ()]
        or [svm.train(crops.split(fold)[0], Recipe()) for fold in range(FOLDS)],
    ).outcomes()


def _model(name: str, study: str) -> Network:
    network, (_, usual, suits) = load_network(name), STUDIES[study]
    if suits and not suits(network):
        raise UserError(f"{name} is the wrong kind of model here; give one like {usual}")
    return network


if __name__ == "__main__":
    main()
