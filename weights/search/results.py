"""What a search hands over: `front.json` with its models, a table of trials, and plots."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rich.table import Table

from weights import netfile
from weights.files import write_whole
from weights.search.ledger import Ledger
from weights.search.plots import ablation_png, front_png
from weights.search.settings import PRUNE
from weights.search.tasks import Restoration, Segmentation, Task
from weights.search.trial import Ranking, Trial

FRONT = "front.json"
FULL = "-full"  # ends the name of a trial that was trained in full
NOTHING = "doing nothing"


@dataclass(frozen=True, kw_only=True)
class Results:
    ranking: Ranking
    task: Task
    trials: Sequence[Trial]  # the candidates, in the order that they were tried
    chosen: Sequence[str]
    full: Mapping[str, Trial]  # by the candidate's name; controls are here too
    test: Mapping[str, float]  # by the trial's name

    @property
    def pruning(self) -> bool:
        return self.ranking.settings.method == PRUNE

    @property
    def front(self) -> list[Trial]:
        return self.ranking.front(self.trials)

    @property
    def offered(self) -> dict[str, Trial]:
        """By candidate: the front and the chosen, each as trained in full if it was and fits."""
        wanted = {trial.name for trial in self.front} | {*self.chosen}
        offered = {}
        for brief in sorted((t for t in self.trials if t.usable), key=self.ranking.cost):
            if brief.name in wanted:
                full = self.full.get(brief.name)
                offered[brief.name] = full if full and full.usable else brief
        return offered

    def facts(self, trial: Trial) -> dict[str, Any]:
        facts = asdict(trial)
        return (facts.pop("cost") or {}) | facts | {"test_quality": self.test.get(trial.name)}


def publish(results: Results, ledger: Ledger) -> None:
    """`front.json` comes last, so that every model that it names is there."""
    out, task, entries = ledger.out, results.task, []
    common: dict[str, Any] = {"metric": task.metric}
    if isinstance(task, Segmentation):
        common["classes"] = task.classes
    for candidate, trial in results.offered.items():
        for suffix in netfile.SUFFIX, ".keras":
            write_whole(out / (trial.name + suffix), ledger.path(trial.name, suffix).read_bytes())
        entry = {"model": trial.name + netfile.SUFFIX, "chosen": candidate in results.chosen}
        entries.append(entry | results.facts(trial) | common)

    full = list(results.full.values())
    write_whole(out / "front.png", front_png(results.ranking, task, results.trials, full))
    if results.pruning:
        write_whole(out / "ablation.png", ablation_png(task, results.trials))
    everything = [results.facts(trial) for trial in (*results.trials, *full)]
    for name, content in ("trials.json", everything), (FRONT, entries):
        write_whole(out / name, json.dumps(content, indent=1).encode() + b"\n")


def table(results: Results) -> Table:
    """The whole ablation, or the front; then what was trained in full."""
    task, tested = results.task, bool(results.test)
    caption = f"Quality is the integer model's {task.metric}. Resources are planned. * is chosen."
    shown = Table(box=None, pad_edge=False, caption=caption, caption_justify="left")
    shown.add_column("network", overflow="fold")
    for heading in "valid.", *["test"] * tested, "MACs/px", "cycles", "DSP", "LUT", "Kb":
        shown.add_column(heading, justify="right", no_wrap=True)

    def add(name: str, quality: float | None, *rest: str, mark: str = "") -> None:
        found = (quality, results.test.get(name))[: 1 + tested]
        shown.add_row(name + mark, *("-" if q is None else f"{q:.3f}" for q in found), *rest)

    if isinstance(task, Restoration):
        add(NOTHING, task.untouched(task.validation))
    for trial in (*(results.trials if results.pruning else results.front), *results.full.values()):
        cells = ["refused"]
        if cost := trial.cost:
            cells = [f"{n:,}" for n in (cost.cycles, cost.dsp, cost.lut, cost.memory_bits >> 10)]
        mark = "*" * (trial.name.removesuffix(FULL) in results.chosen)
        add(trial.name, trial.quality, f"{trial.macs:,.0f}", *cells, mark=mark)
    return shown
