"""The (1 + λ) strategy of Loni et al., and random search to compare it with."""

from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from math import inf

import numpy as np

from weights.search.genome import COLUMNS, Blueprint, Genome
from weights.search.lab import Lab
from weights.search.settings import RANDOM, Settings
from weights.search.trial import Trial

FOUNDERS = 4  # one candidate in this many is random, and the best of those is the first parent
MUTANTS_TRIED = 12  # for one child, before a random genome takes its place
DRAWS_A_DEPTH = 2  # that do not fit, before random genomes get a column shallower


def evolve(
    settings: Settings, lab: Lab, score: Callable[[Trial], float]
) -> list[tuple[Blueprint, Trial]]:
    """Every candidate, in the order of birth. There are fewer if no new one can be made to fit."""
    history: list[tuple[Blueprint, Trial]] = []
    seen: set[Blueprint] = set()

    def first_to_fit(genomes: Iterable[Genome]) -> Genome | None:
        for genome in genomes:
            if (blueprint := genome.blueprint()) not in seen:
                seen.add(blueprint)
                if lab.admit(blueprint):
                    return genome
        return None

    parent, best = None, -inf
    size = settings.candidates if settings.method == RANDOM else -(-settings.candidates // FOUNDERS)
    while numbers := range(len(history), min(len(history) + size, settings.candidates)):
        born = (first_to_fit(_proposals(parent, settings.seed, number)) for number in numbers)
        if not (children := [child for child in takewhile(bool, born) if child]):
            break
        blueprints = [child.blueprint() for child in children]
        trials = lab.results(blueprints)
        history += zip(blueprints, trials, strict=True)
        for child, trial in zip(children, trials, strict=True):
            # A tie goes to the child, so that the search can drift across a plateau.
            if trial.usable and score(trial) >= best:
                parent, best = child, score(trial)
        size = settings.offspring
    return history


def _proposals(parent: Genome | None, seed: int, number: int) -> Iterator[Genome]:
    """For one candidate, from the most wanted down to the head alone."""
    rng = np.random.default_rng([seed, number])
    if parent:
        for _ in range(MUTANTS_TRIED):
            yield parent.mutated(rng)
    for columns in range(COLUMNS, -1, -1):
        for _ in range(DRAWS_A_DEPTH):
            yield Genome.random(rng, columns)
