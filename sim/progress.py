"""One line that shows what a long run is doing."""

from collections.abc import Callable

from rich import progress
from rich.console import Console, RenderableType
from rich.markup import escape


class Progress(progress.Progress):
    """Draws nothing until it is entered as a context."""

    def __init__(self) -> None:
        super().__init__(console=Console(stderr=True), transient=True)

    def print_result(self, *shown: RenderableType) -> None:
        """Print to standard output, without the progress line in the way."""
        self.stop()
        Console(highlight=False, markup=False, soft_wrap=True).print(*shown, sep="\n")
        self.start()

    def announce(self, step: str) -> None:
        self.counter(step, None)

    def counter(self, step: str, total: int | None) -> Callable[[int], None]:
        """Start a step. Returns the function that says how far it has come."""
        for task in self.task_ids:
            self.remove_task(task)
        task = self.add_task(escape(step), total=total)
        return lambda done: self.update(task, completed=done)
