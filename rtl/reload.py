"""Make the file that loads another model's weights into a core built with --reloadable."""

import argparse
import zlib
from collections.abc import Sequence
from pathlib import Path

from boards.device import FAMILIES
from rtl.control.image import image_of
from rtl.layers import STAGES
from rtl.layers.convolution.schedule import Folding
from rtl.project import read_build
from rtl.report import Report, scale_line, wrapping_of
from rtl.target import Prices, Target
from weights.errors import UserError, exit_on_user_error
from weights.files import write_whole
from weights.geometry import Size
from weights.load import add_model_arguments, float_source, network_from_arguments
from weights.network import Network
from weights.precision import AUTO
from weights.reloadable import fitted, reloadable
from weights.wrapping import wrapped


def image_for(network: Network, built: Network, report: Report) -> bytes:
    """What loads `network` into the core that was built for `built`, as `report` describes it."""
    check_reloadable(report)
    core = reloadable(built)
    try:
        understood = zlib.crc32(_image(core, report)) == report["reloadable"]["image_crc"]
    except (ValueError, LookupError, TypeError):
        understood = False
    if not understood:
        raise UserError(
            "the build is damaged, or is another release's; use that release, or build it again"
        )
    return _image(fitted(network, core), report)


def check_reloadable(report: Report) -> None:
    if not report.get("reloadable"):
        raise UserError("this core's weights are fixed; build it with --reloadable")


def network_for_core(model: str, args: argparse.Namespace, built: Network) -> Network:
    """`model` with the options in `args`. A float one takes the core's precision by default."""
    options = vars(args) | {"model": model}
    if args.precision == AUTO and float_source(model):
        options["precision"] = built.metadata.precision
    network = network_from_arguments(argparse.Namespace(**options))
    fitted(network, reloadable(built))  # so that a misfit is refused before any long work
    return network


def _image(network: Network, report: Report) -> bytes:
    size, core = Size(report["width"], report["height"]), report["reloadable"]
    network = wrapped(network, wrapping_of(report), size)
    target = Target(family=FAMILIES[core["family"]], prices=Prices(1, 1, 1, 1, 1))
    sizes, stages = network.sizes(size), []
    for layer in report["layers"]:
        if choices := dict(layer.get("choices", {})):
            node = network.by_name[layer["computes"]]
            if "folding" in choices:
                choices["folding"] = Folding(*choices["folding"])
            sources = tuple(network.by_name[name].tensor for name in node.inputs)
            choices |= {"node": node, "sources": sources, "size": sizes[node.inputs[0]]}
            stages.append(STAGES[type(node)](target=target, **choices))
    return image_of(stages, core["key"])


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m rtl.reload", description=__doc__)
    add_model_arguments(parser, positional=True)
    parser.add_argument(
        "--build", type=Path, required=True, metavar="DIR", help="the folder that rtl.build wrote"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a .bin file")
    args = parser.parse_args(argv)
    with exit_on_user_error():
        if args.out.suffix != ".bin" or args.out.is_dir():
            raise UserError(f"cannot write {args.out}; name a file that ends in .bin")
        built, report = read_build(args.build)
        check_reloadable(report)
        image = image_for(network_for_core(args.model, args, built), built, report)
        write_whole(args.out, image)
    print(f"Wrote {args.out}: {len(image) // 4:,} words\n{scale_line(wrapping_of(report))}")


if __name__ == "__main__":
    main()
