"""Measure the core and the commands, and rewrite the tables and the plot of the performance page.

All of it takes about two hours on one core. Results are saved as they come, and a build whose
Verilog has not changed is not measured again.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sim.benchmark.line_memory import RCC_MODEL, stored_skip, two_tasks
from sim.benchmark.motion import motion_figures
from sim.benchmark.page import write_page
from sim.benchmark.points import POINTS, measure
from sim.benchmark.software import command_costs, frame_rates
from sim.progress import Progress
from weights import netfile
from weights.errors import exit_on_user_error
from weights.files import write_whole
from weights.load import float_graph, load_network, shipped_models

PARTS = [*POINTS, "stored-skip", "two-tasks", "software", "motion", "commands"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sim.benchmark", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="*",
        choices=PARTS,
        default=PARTS,
        metavar="PART",
        help=f"of {', '.join(PARTS)}",
    )
    parser.add_argument(
        "--model",
        default="flarenet-simple",
        help="weights for the thesis's network (default: %(default)s)",
    )
    parser.add_argument("--bgr", action="store_true", help="the model was trained on BGR")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        help="holds the other models that are not shipped (default: the folder of --model)",
    )
    parser.add_argument("--no-synthesis", action="store_true", help="leave resources as planned")
    parser.add_argument("--no-simulation", action="store_true", help="leave cycles as planned")
    parser.add_argument(
        "--docs",
        type=Path,
        default=Path("docs"),
        metavar="DIR",
        help="holds performance.md (default: docs)",
    )
    args = parser.parse_args()
    saved = args.docs / "performance.json"

    def results() -> dict[str, Any]:
        return json.loads(saved.read_bytes()) if saved.exists() else {}

    with exit_on_user_error(), Progress() as progress, TemporaryDirectory() as work:
        write_page(results(), args.docs)  # a wrong folder is refused before any long work
        network, model = (
            load_network(args.model, bgr=args.bgr, precision="w8a8"),
            Path(work, "model.flarenet"),
        )
        netfile.save(network, model)
        for part in args.only:
            announce = partial(_announce, progress, part)
            result: dict[str, Any]
            name = RCC_MODEL if part == "two-tasks" else part in POINTS and POINTS[part].model
            file = (args.models or Path(args.model).parent) / (name or "")
            if name and name not in shipped_models() and not file.exists():
                progress.print_result(f"{part} is left out: there is no {file}")
                continue
            if part == "stored-skip":
                result = stored_skip(network)
            elif part == "two-tasks":
                result = two_tasks(file, Path(work, part))
            elif part == "software":
                result = frame_rates(float_graph(args.model, network), network)
            elif part == "motion":
                result = motion_figures()
            elif part == "commands":
                result = command_costs(Path(work), announce)
            else:
                point, known = POINTS[part], results().get(part, {})
                own = point.model if point.model in shipped_models() else file if name else model
                result = measure(
                    point,
                    own,
                    Path(work, part),
                    known,
                    simulation=not args.no_simulation,
                    synthesis=not args.no_synthesis,
                    announce=announce,
                )
                result["model"] = point.model or Path(args.model).name
            write_whole(saved, json.dumps(results() | {part: result}, indent=1).encode() + b"\n")
            write_page(results(), args.docs)


def _announce(progress: Progress, part: str, step: str) -> None:
    progress.announce(f"{part}: {step}")


if __name__ == "__main__":
    main()
