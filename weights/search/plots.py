"""Draws quality against cost."""

from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from weights.search.tasks import Restoration, Task
from weights.search.trial import Ranking, Trial, quality


def front_png(
    ranking: Ranking, task: Task, trials: Sequence[Trial], full: Sequence[Trial]
) -> bytes:
    """The Pareto front among the candidates, and their quality in the order tried."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    usable = [trial for trial in trials if trial.usable]
    _plot(left, usable, ranking.cost, ".", color="grey", label="candidates")
    front = ranking.front(trials)
    _plot(left, front, ranking.cost, "o-", drawstyle="steps-post", label="Pareto front")
    for trial in full:
        if trial.usable:
            _plot(left, [trial], ranking.cost, "*", markersize=12, label=trial.name)
    left.set(xlabel=ranking.unit, ylabel=f"{task.metric}, on validation")

    _plot(right, usable, lambda trial: trials.index(trial) + 1, ".", color="grey")
    right.set(xlabel="candidate, in the order tried")
    if isinstance(task, Restoration):
        for panel in left, right:
            nothing = task.untouched(task.validation)
            panel.axhline(nothing, color="black", linestyle=":", label="doing nothing")
    left.legend(fontsize="small")
    return _png(figure)


def ablation_png(task: Task, trials: Sequence[Trial]) -> bytes:
    """Each pruned U-Net that fits."""
    costs: dict[str, Callable[[Trial], float]] = {
        "MACs a pixel": lambda trial: trial.macs,
        "cycles a frame": lambda trial: trial.cost.cycles if trial.cost else 0,
        "DSPs": lambda trial: trial.cost.dsp if trial.cost else 0,
        "block memory, Kb": lambda trial: trial.cost.memory_bits / 1024 if trial.cost else 0,
    }
    figure = Figure(figsize=(10, 7), layout="constrained")
    usable = [trial for trial in trials if trial.usable]
    panels = figure.subplots(2, 2, sharey=True).flat
    for panel, (unit, cost) in zip(panels, costs.items(), strict=True):
        for trial, marker in zip(usable, cycle("osD^")):
            _plot(panel, [trial], cost, marker, label=trial.name)
        panel.set(xlabel=unit)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right upper")
    figure.supylabel(f"{task.metric}, on validation")
    return _png(figure)


def _plot(
    panel: Axes, trials: Sequence[Trial], x: Callable[[Trial], float], style: str, **options: Any
) -> None:
    panel.plot(
        [x(trial) for trial in trials], [quality(trial) for trial in trials], style, **options
    )


def _png(figure: Figure) -> bytes:
    encoded = BytesIO()
    figure.savefig(encoded, format="png")
    return encoded.getvalue()
