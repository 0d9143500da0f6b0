"""Takes designs and gives trials, screening and training only those that the ledger lacks."""

import gc
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING

from weights.search.designs import Design
from weights.search.ledger import Ledger
from weights.search.settings import Settings
from weights.search.tasks import Task
from weights.search.trial import Outcome, Trial
from weights.search.workers import Submit

if TYPE_CHECKING:
    from weights.search.trainer import Trainer

# With one thread, sums keep their order, and so the results do not depend on the workers.
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "1",
}
_KERAS = Lock()  # it builds one model at a time, and a Dask worker may have several threads


def trainer(settings: Settings, task: Task) -> "Trainer":
    """TensorFlow takes seconds to load and reads its settings as it does, so it waits till now."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from weights.search.trainer import Trainer

    return Trainer(settings, task)


@dataclass(frozen=True)
class Proxy:
    """A worker's job."""

    settings: Settings
    task: Task

    def __call__(self, design: Design) -> Outcome:
        with _KERAS:
            gc.collect()  # the last candidate's graphs, which are full of cycles
            return trainer(self.settings, self.task).proxy(design)


class Lab:
    """A search that asks the same questions again gets the same answers, and so resumes."""

    def __init__(
        self,
        ledger: Ledger,
        screen: Callable[[Design], Trial],
        submit: Submit,
        announce: Callable[[Trial], None] = lambda trial: None,
    ) -> None:
        self._ledger, self._screen, self._submit, self._announce = ledger, screen, submit, announce
        self._running: set[Future[Outcome]] = set()

    def admit(self, design: Design) -> bool:
        """Starts on a design, unless it does not fit."""
        trial = self._ledger.find(design.name) or self._screen(design)
        if trial.refusal and not trial.steps:
            self._ledger.record(Outcome(trial))
            self._record_ended()
            return False
        self.start(design)
        return True

    def start(self, design: Design) -> None:
        if trial := self._ledger.find(design.name):
            self._announce(trial)
        else:
            self._running.add(self._submit(design))
        self._record_ended()

    def results(self, designs: Sequence[Design]) -> list[Trial]:
        """Waits for all that were started."""
        for future in as_completed(set(self._running)):
            self._record(future)
        return [trial for design in designs if (trial := self._ledger.find(design.name))]

    def _record_ended(self) -> None:
        for future in [each for each in self._running if each.done()]:
            self._record(future)

    def _record(self, future: Future[Outcome]) -> None:
        outcome = future.result()
        self._ledger.record(outcome)
        self._running.remove(future)
        self._announce(outcome.trial)
