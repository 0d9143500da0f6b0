"""A whole search: candidates, their Pareto front, and the chosen one trained in full."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dask.system import CPU_COUNT
from rich.progress import MofNCompleteColumn, Progress, track

from weights import netfile
from weights.errors import UserError
from weights.search.data import Data
from weights.search.designs import Design, Listing1, Pruned, ablations
from weights.search.evolution import evolve
from weights.search.genome import Blueprint
from weights.search.lab import Lab, Proxy, trainer
from weights.search.ledger import Ledger, opened
from weights.search.results import FULL, NOTHING, Results, publish
from weights.search.settings import PRUNE, Settings
from weights.search.tasks import Restoration
from weights.search.trial import Ranking, Trial, cheapest_near, quality
from weights.search.workers import Submit, dask_workers, local_workers
from weights.training.console import CONSOLE

STEPS_A_WORKER = 500  # fewer would take less time than it does to load TensorFlow


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """What to train in full. These change no trial, so they may differ when a search resumes."""

    tolerance: float | None = None  # of pruning; None is the task's own
    choose: Sequence[str] = ()  # candidates' names, in place of the search's own choice
    compare: bool = False  # also Listing 1


def search(
    settings: Settings,
    data: Data,
    out: Path,
    wishes: Wishes | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    """Searches, or resumes the search in `out`."""
    job, count = Proxy(settings, data.task), workers or _usual_workers(settings)
    pool = dask_workers(job, scheduler) if scheduler else local_workers(job, count)
    with ExitStack() as stack:
        with pool as submit:
            run = _Search(settings, data, wishes or Wishes())
            run.check_the_choices(Ledger(out))
            run.check_the_smallest_fits()
            ledger = stack.enter_context(opened(out, settings, data.digest))
            tried = run.candidates(ledger, submit)
        results = run.finish(ledger, tried)
        publish(results, ledger)
    return results


def _usual_workers(settings: Settings) -> int:
    worthwhile = settings.candidates * settings.steps // STEPS_A_WORKER
    return max(1, min(CPU_COUNT, settings.offspring, worthwhile))


class _Search:
    def __init__(self, settings: Settings, data: Data, wishes: Wishes) -> None:
        self.settings, self.data, self.wishes = settings, data, wishes
        self.ranking, self.pruning = Ranking(settings), settings.method == PRUNE
        with CONSOLE.status("Loading TensorFlow"):
            self.trainer = trainer(settings, data.task)

    def check_the_choices(self, ledger: Ledger) -> None:
        """Evolved candidates get their names only as they are tried."""
        for name in self.wishes.choose:
            if self.pruning:
                names = [design.name for design in self._ablations()]
                if name not in names:
                    raise UserError(f"there is no {name}; --choose from {', '.join(names)}")
            elif name.endswith(FULL) or not ((trial := ledger.find(name)) and trial.steps):
                raise UserError(
                    f"no candidate named {name} has been tried in {ledger.out}; "
                    "search first, then repeat the command with --choose"
                )

    def check_the_smallest_fits(self) -> None:
        fewest_scales = min(self._ablations(), key=lambda design: len(design.scales))
        with CONSOLE.status("Planning the smallest candidate"):
            smallest = self.trainer.screen(fewest_scales if self.pruning else Blueprint())
        if smallest.refusal:
            remedy = "; or try a smaller --width" * self.pruning
            raise UserError(f"not even {smallest.layers} fits: {smallest.refusal}{remedy}")

    def candidates(self, ledger: Ledger, submit: Submit) -> dict[Design, Trial]:
        if not self.pruning:
            with self._lab(ledger, submit, self.settings.candidates) as lab:
                return dict(evolve(self.settings, lab, self._score))
        weights = self.trainer.drop_path(self.data.batches, ledger.path("drop-path", ".npz"))
        designs = [replace(design, weights=weights) for design in self._ablations()]
        with self._lab(ledger, submit, len(designs)) as lab:
            for design in designs:  # one that does not fit still shows what its scales are worth
                lab.start(design)
            return dict(zip(designs, lab.results(designs), strict=True))

    def finish(self, ledger: Ledger, tried: dict[Design, Trial]) -> Results:
        trials = list(tried.values())
        if not (front := self.ranking.front(trials)):
            raise UserError(f"no candidate was usable once trained; the last: {trials[-1].refusal}")
        designs = {design.name: design for design in tried}
        full: dict[str, Trial] = {}

        def trained(design: Design) -> Trial:
            if not self.settings.full_steps:
                return tried[design]
            return full.setdefault(design.name, self._in_full(ledger, design))

        if self.wishes.choose:
            chosen = list(self.wishes.choose)
        elif self.pruning:
            if (tolerance := self.wishes.tolerance) is None:
                tolerance = self.data.task.tolerance
            best = cheapest_near(trials[0], front, lambda x: trained(designs[x.name]), tolerance)
            chosen = [best.name]
        else:
            chosen = [max(front, key=self._score).name]
        controls = [Listing1(residual=False), Listing1(residual=True)] * self.wishes.compare
        for design in (*(designs[name] for name in chosen), *controls):
            trained(design)
        shown = [*(trials if self.pruning else front), *full.values()]
        return Results(
            ranking=self.ranking,
            task=self.data.task,
            trials=trials,
            chosen=chosen,
            full=full,
            test=self._tested(ledger, shown),
        )

    def _ablations(self) -> list[Pruned]:
        return ablations()[: self.settings.candidates]

    def _score(self, trial: Trial) -> float:
        return self.ranking.score(trial, self.data.task.accuracy(quality(trial)))

    def _in_full(self, ledger: Ledger, design: Design) -> Trial:
        name = design.name + FULL
        if trial := ledger.find(name):
            return trial
        outcome = self.trainer.in_full(design, self.data.batches, ledger.path(name, ".npz"))
        trial = replace(outcome.trial, name=name)
        ledger.record(replace(outcome, trial=trial))
        ledger.path(name, ".npz").unlink()
        return trial

    def _tested(self, ledger: Ledger, trials: Sequence[Trial]) -> dict[str, float]:
        task, pairs = self.data.task, self.data.test
        if not pairs:
            return {}
        found = {NOTHING: task.untouched(pairs)} if isinstance(task, Restoration) else {}
        for trial in track(trials, "Testing", console=CONSOLE, transient=True):
            if trial.quality is not None:
                network = netfile.load(ledger.path(trial.name, netfile.SUFFIX))
                found[trial.name] = task.quality(network, pairs)
        return found

    @contextmanager
    def _lab(self, ledger: Ledger, submit: Submit, count: int) -> Iterator[Lab]:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=CONSOLE) as progress:
            bar = progress.add_task("Candidates", total=count)

            def announce(trial: Trial) -> None:
                progress.advance(bar)
                found = trial.refusal or f"{self.data.task.metric} {trial.quality:.3f}"
                line = f"{trial.name}: {trial.macs:,.0f} MACs a pixel; {found}"
                CONSOLE.print(line, markup=False, highlight=False)

            yield Lab(ledger, self.trainer.screen, submit, announce)
