"""Find small trained networks that build for a board, a frame size and a rate."""

import argparse
from collections.abc import Sequence

from rich.console import Console

from weights.errors import exit_on_user_error
from weights.search.arguments import add_arguments, settings_from
from weights.search.settings import PRUNE
from weights.training.command import require


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m weights.search",
        description=__doc__,
        epilog="Repeat a command to resume its search.",
    )
    add_arguments(parser)
    args = parser.parse_args(argv)
    with exit_on_user_error():
        settings = settings_from(args)
        require("cv2", "dask", "distributed", "matplotlib", "tensorflow")
        from weights.search.data import flare_data, labelled_data
        from weights.search.results import FRONT, table
        from weights.search.run import Wishes, search

        try:
            if args.labels:
                folders = list(zip(args.scenes, args.labels, strict=True))
                data = labelled_data(settings, folders, args.test and (args.test, args.test_labels))
            else:
                data = flare_data(settings, args.scenes, args.test)
            results = search(
                settings,
                data,
                args.out,
                Wishes(tolerance=args.tolerance, choose=args.choose, compare=args.compare),
                workers=args.workers,
                scheduler=args.scheduler,
            )
        except KeyboardInterrupt:
            parser.exit(130, "Stopped. Repeat the command to resume.\n")
    console = Console(highlight=False, markup=False)
    console.print(table(results))
    if settings.method != PRUNE and len(results.trials) < settings.candidates:
        console.print(f"Only {len(results.trials)} candidates could be made to fit.")
    console.print(f"Wrote {args.out / FRONT} and its models", soft_wrap=True)


if __name__ == "__main__":
    main()
