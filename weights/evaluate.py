"""Scores the input, the float model and the integer model, and draws contact sheets."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import rich
from rich.table import Table

from weights.errors import UserError, exit_on_user_error
from weights.files import write_whole
from weights.images import write_image
from weights.load import add_model_arguments, float_graph, float_source, network_from_arguments
from weights.training.command import at_least, require

if TYPE_CHECKING:
    from weights.training.evaluation import Evaluation

SETS = {
    "pairs": "real pairs: DIR/input and DIR/target, with matching names",
    "clean": "photographs to compare with themselves: flare-free ones should not change",
    "synthetic": "flare-free photographs, to put daytime flare as strong as the thesis's on",
    "rcc": "photographs, to restore from a red-clear-clear sensor's blurred and noisy picture",
}
SCORES = "scores.json"
USUAL_SIZE = 256


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m weights.evaluate", description=__doc__)
    for name, meaning in SETS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=meaning)
    parser.add_argument(
        "--size",
        type=at_least(16),
        metavar="N",
        help="score each picture's central square at N×N "
        f"(default: the size that the model was trained at, else {USUAL_SIZE})",
    )
    parser.add_argument(
        "--seed", type=at_least(0), default=0, metavar="N", help="of the flare and noise"
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("out/evaluation"),
        metavar="DIR",
        help=f"for {SCORES} and the sheets (default: %(default)s)",
    )
    add_model_arguments(parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    args = parser().parse_args(arguments)
    with exit_on_user_error():
        folders = {name: folder for name in SETS if (folder := getattr(args, name))}
        if not folders:
            raise UserError(
                "no pictures to score on; give --pairs, --clean, --synthetic or --rcc DIR"
            )
        sheets = {name: args.out / f"{name}-sheet.png" for name in folders}
        _check_out(args.out, list(folders.values()))
        require("cv2")
        from weights.training import evaluation, trials

        network = network_from_arguments(args)
        graph = float_graph(args.model, network) if float_source(args.model) else None
        size = args.size or network.metadata.trained_size or USUAL_SIZE
        readers = {
            "pairs": lambda folder: trials.real(folder, size),
            "clean": lambda folder: trials.unchanged(folder, size),
            "synthetic": lambda folder: trials.synthetic(folder, size, args.seed),
            "rcc": lambda folder: trials.rcc(folder, size, args.seed),
        }
        sets = {name: readers[name](folder) for name, folder in folders.items()}
        filters = evaluation.filters(network, graph)
        results = {name: evaluation.evaluate(filters, pairs) for name, pairs in sets.items()}

        report = {name: result.report() for name, result in results.items()}
        write_whole(args.out / SCORES, json.dumps(report, indent=1).encode())
        for name, result in results.items():
            write_image(sheets[name], result.contact_sheet())
            rich.print(_table(f"{name}: {len(sets[name])} pictures at {size}×{size}", result))
        print(f"Wrote {SCORES} and contact sheets in {args.out}")


def _check_out(out: Path, folders: list[Path]) -> None:
    if any(out.resolve().is_relative_to(folder.resolve()) for folder in folders):
        raise UserError(f"{out} is among the pictures to score; give an --out elsewhere")
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; give --out a folder")


def _table(title: str, result: "Evaluation") -> Table:
    table = Table("", "PSNR", "SSIM", "MAE", "MSE", "worst PSNR", "lose over 1 dB", title=title)
    for name in result.scores:
        mean = result.mean(name)
        table.add_row(
            name,
            f"{mean.psnr:.2f}",
            f"{mean.ssim:.4f}",
            f"{mean.mae:.4f}",
            f"{mean.mse:.5f}",
            f"{result.worst_psnr(name):.2f}",
            str(result.harmed(name)),
        )
    return table


if __name__ == "__main__":
    main()
