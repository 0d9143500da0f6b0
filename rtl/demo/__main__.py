"""Send a photograph to a board that runs the UART demo, and save what comes back."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from rtl.demo.host import ATTEMPTS, SILENCE_S, filter_file
from weights.errors import exit_on_user_error


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m rtl.demo",
        description=__doc__,
        epilog="`python -m rtl.build --bitstream` builds the demo. The photograph is stretched to "
        "the frame size that it was built for, and the result has that size.",
    )
    parser.add_argument("image", type=Path, metavar="IMAGE", help="JPEG, PNG, TIFF, WebP or .npy")
    parser.add_argument("--port", required=True, help="the board's UART, such as /dev/ttyUSB0")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the result, such as result.png"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=SILENCE_S,
        metavar="SECONDS",
        help="the silence after which a transfer counts as broken (default: %(default)g)",
    )
    parser.add_argument(
        "--attempts",
        type=int,
        default=ATTEMPTS,
        metavar="N",
        help="how many transfers to start before giving up (default: %(default)s)",
    )
    args = parser.parse_args(argv)

    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    shown = Progress(console=console, transient=True, disable=not console.is_terminal)
    with exit_on_user_error(), shown:
        task = shown.add_task("Filtering", total=None)
        result = filter_file(
            args.image,
            args.out,
            args.port,
            timeout_s=args.timeout,
            attempts=args.attempts,
            progress=lambda done, total: shown.update(task, completed=done, total=total),
            warn=lambda message: shown.update(task, description=f"Filtering ({message})"),
        )
    print(f"Wrote {args.out}, {result.shape[1]}x{result.shape[0]}; both checksums match")


if __name__ == "__main__":
    main()
