"""Quantise a Keras or ONNX model into a .flarenet file, and show where its error comes from."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Table

from weights import calibration, netfile
from weights.accuracy import LayerError, agreement, float_picture, layer_errors, psnr
from weights.errors import UserError, exit_on_user_error
from weights.load import add_model_arguments, float_graph, network_from_arguments
from weights.model import run
from weights.network import Network, Requantised

TABLE_PICTURES = 8


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m weights.quantize", description=__doc__)
    add_model_arguments(parser, positional=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .flarenet file")
    args = parser.parse_args(argv)
    console, progress = Console(markup=False, highlight=False), Console(stderr=True)
    with exit_on_user_error():
        if args.out.suffix != netfile.SUFFIX or args.out.is_dir():
            raise UserError(f"cannot write {args.out}; name a file that ends in {netfile.SUFFIX}")
        network = network_from_arguments(args)
        graph = float_graph(args.model, network)
        frames = calibration.pictures(graph, args.calibrate)
        sample = frames[:: len(frames) // TABLE_PICTURES]
        errors = layer_errors(
            graph, network, track(sample, "Measuring", console=progress, transient=True)
        )
        both = list(run(network, frames)), [float_picture(graph, each) for each in frames]
        netfile.save(network, args.out)
    reached = f"{psnr(*both):.1f} dB PSNR against"
    if graph.classifies:
        reached = f"{agreement(*both):.1%} of the classes of"
    console.print(error_table(network, errors))
    console.print(
        f"{args.out}: {network.metadata.precision}, {reached} the float model "
        f"on {len(frames)} calibration pictures",
        soft_wrap=True,
    )


def error_table(network: Network, errors: list[LayerError]) -> Table:
    table = Table(
        box=None,
        caption="SNR: of the layer's output, with all earlier errors. Alone: PSNR of the picture "
        "with only this layer's error; the lowest is where bits are needed.",
        caption_justify="left",
    )
    table.add_column("layer", overflow="fold")
    for heading in "bits", "shifts", "SNR dB", "alone dB", "clipped":
        table.add_column(heading, justify="right")
    for error in errors:
        node = network.by_name[error.name]
        low, high = node.tensor.low, node.tensor.high
        shifts = (
            sorted({node.shift.min(), node.shift.max()}) if isinstance(node, Requantised) else []
        )
        table.add_row(
            error.name,
            f"{'s' if low < 0 else 'u'}{(high - low).bit_length()}",
            "-".join(map(str, shifts)),
            *(
                "exact" if decibels > 200 else f"{decibels:.1f}"
                for decibels in (error.snr, error.alone)
            ),
            f"{error.saturated:.2%}",
        )
    return table


if __name__ == "__main__":
    main()
