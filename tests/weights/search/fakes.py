"""A stand-in for training, whose candidates take no time and have a known best."""

import os
import signal
from concurrent.futures import Future
from contextlib import suppress

from rtl.mode import Mode
from tests.networks import ZCU
from weights.geometry import Size
from weights.search.evolution import evolve
from weights.search.genome import Kind
from weights.search.hardware import Cost, Hardware
from weights.search.lab import Lab
from weights.search.settings import Settings
from weights.search.trial import Outcome, Trial, quality

HARDWARE = Hardware(ZCU, Mode(size=Size(64, 64), fps=30))


def settings(**options):
    return Settings(**{"hardware": HARDWARE} | options)


def trial(name="a", quality=0.5, *, parameters=0, cycles=4096, share=0.5):
    cost = Cost(cycles=cycles, dsp=1, lut=1, memory_bits=1, board_share=share)
    return Trial(name=name, layers="", steps=1, parameters=parameters, quality=quality, cost=cost)


def screen(design, most_blocks=9):
    refusal = "too big" if len(design.blocks) > most_blocks else None
    return Trial(name=design.name, layers=design.describe(), refusal=refusal)


def train(design):
    """Quality is the number of separable blocks."""
    found = sum(block.kind == Kind.SEPARABLE for block in design.blocks)
    return Outcome(trial(design.name, found), {".flarenet": design.name.encode()})


def train_but_die_once(marker, design):
    """The first worker to get here is killed in the middle of its job."""
    with suppress(FileExistsError):
        marker.touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    return train(design)


class Killed(BaseException):
    pass


class Recorder:
    """Trains at once, notes what, and dies when it has trained `limit` candidates."""

    def __init__(self, limit=None):
        self.trained, self.limit = [], limit

    def __call__(self, design):
        if len(self.trained) == self.limit:
            raise Killed
        self.trained.append(design.name)
        future = Future()
        future.set_result(train(design))
        return future


def searched(ledger, submit, screen=screen, **options):
    return [found for _, found in evolve(settings(**options), Lab(ledger, screen, submit), quality)]
