"""From the model options that every command shares to a quantised network."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from rich.console import Console

from weights import importers, netfile
from weights.errors import UserError
from weights.graph import Graph
from weights.importers import import_model
from weights.network import Metadata, Network
from weights.precision import AUTO
from weights.quantiser import quantise

SHIPPED = Path(__file__).parent / "shipped"
SAMPLE = SHIPPED / "sample.png"
DEFAULT_MODEL = "flarenet"
FILES = "a .flarenet, .keras, .h5 or .onnx file"

Range = tuple[float, float]


class KerasModel(Protocol):
    def save(self, filepath: str) -> None: ...


def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{netfile.SUFFIX}"))


def add_model_arguments(parser: argparse.ArgumentParser, *, positional: bool = False) -> None:
    group = parser.add_argument_group("model options")
    choices = f"a shipped model ({', '.join(shipped_models())}), or {FILES}"
    if positional:
        group.add_argument("model", metavar="MODEL", help=choices)
    else:
        group.add_argument(
            "--model",
            default=DEFAULT_MODEL,
            metavar="NAME|FILE",
            help=f"{choices} (default: %(default)s)",
        )
    group.add_argument("--bgr", action="store_true", help="the model was trained on BGR")
    group.add_argument(
        "--precision",
        default=AUTO,
        metavar="auto|wNaM|thesis",
        help="bits of weights and activations, such as w8a8 (default: a quantised file's own, "
        "else the narrowest within 42 dB of the float model)",
    )
    group.add_argument(
        "--calibrate", type=Path, metavar="DIR", help="pictures to quantise on (default: built in)"
    )
    for port, verb in ("input", "takes"), ("output", "gives"):
        group.add_argument(
            f"--{port}-range",
            type=_range,
            metavar="LO:HI",
            help=f"the values that a float model {verb} for black and white (default: 0:1); "
            f"write a negative one as --{port}-range=-1:1",
        )


def network_from_arguments(args: argparse.Namespace) -> Network:
    with Console(stderr=True).status("Loading and quantising the model"):
        return load_network(
            args.model,
            bgr=args.bgr,
            precision=args.precision,
            calibrate=args.calibrate,
            input_range=args.input_range,
            output_range=args.output_range,
        )


def load_network(
    model: str | Path | KerasModel = DEFAULT_MODEL,
    *,
    bgr: bool = False,
    precision: str = AUTO,
    calibrate: str | Path | None = None,
    input_range: Range | None = None,
    output_range: Range | None = None,
) -> Network:
    """A shipped model or a `.flarenet` file as it is, or a float model quantised.

    A shipped model is quantised again from its checkpoint for another precision or calibration.
    """
    if not isinstance(model, str | Path):
        with TemporaryDirectory() as folder:
            model.save(saved := str(Path(folder, "model.keras")))
            return load_network(
                saved,
                bgr=bgr,
                precision=precision,
                calibrate=calibrate,
                input_range=input_range,
                output_range=output_range,
            )

    path, source = _locate(model), float_source(model)
    if path == source:
        try:
            metadata = Metadata(
                channel_order="bgr" if bgr else "rgb",
                input_range=input_range or Metadata.input_range,
                output_range=output_range or Metadata.output_range,
            )
        except ValueError as error:
            raise UserError(f"{error}; give LO:HI with LO below HI") from None
        return quantise(import_model(path, metadata), precision, calibrate)

    network = netfile.load(path)
    recorded = network.metadata
    requantise = {
        "--precision": precision not in (AUTO, recorded.precision),
        "--calibrate": calibrate is not None,
    }
    conflicts = {
        "--bgr": bgr and recorded.channel_order != "bgr",
        "--input-range": input_range not in (None, recorded.input_range),
        "--output-range": output_range not in (None, recorded.output_range),
    } | ({} if source else requantise)
    if refused := ", ".join(option for option, given in conflicts.items() if given):
        raise UserError(
            f"{refused} cannot change {model}, which is already quantised "
            f"({recorded.precision}, {recorded.channel_order.upper()}); "
            "leave that out, or give the float model"
        )
    if source and any(requantise.values()):
        return quantise(import_model(source, recorded), precision, calibrate)
    return network


def float_source(model: str | Path) -> Path | None:
    """The float model behind `model`. Of `.flarenet` files, only shipped filters have one."""
    path = _locate(model)
    if model in shipped_models():
        return checkpoint if (checkpoint := path.with_suffix(".keras")).exists() else None
    return None if path.suffix.lower() == netfile.SUFFIX else path


def float_graph(model: str | Path, network: Network) -> Graph:
    """The float graph that `network` was quantised from."""
    source = float_source(model)
    if source is None:
        raise UserError(f"{model} is already quantised; give the float model")
    return import_model(source, network.metadata)


def _locate(model: str | Path) -> Path:
    if model in shipped_models():
        return SHIPPED / f"{model}{netfile.SUFFIX}"
    path = Path(model)
    known = path.suffix.lower() in (netfile.SUFFIX, *importers.SUFFIXES)
    if not (known and path.is_file()):
        cause = f"cannot read {model} as a model" if path.exists() else f"there is no model {model}"
        raise UserError(f"{cause}; give {FILES}, or a shipped model: {', '.join(shipped_models())}")
    return path


def _range(text: str) -> Range:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not LO:HI, such as 0:255") from None
    return low, high
