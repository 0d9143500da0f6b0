"""Video on the wire, good and bad, and what a core should make of it. None of it uses `rtl`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FAULTS = ("short_line", "long_line", "early_start", "late_start")
GREEN_BLUE_RED = [1, 2, 0]


class Beat(NamedTuple):
    data: int
    user: bool
    last: bool


class Repaired(NamedTuple):
    start: int  # the index of its first beat in the stream
    words: list[int]
    faults: list[str]  # its own, and any between it and the next frame


def lines_of(beats):
    """Cut after each `tlast`."""
    ends = [n + 1 for n, beat in enumerate(beats[:-1]) if beat.last]
    return [beats[a:b] for a, b in zip([0, *ends], [*ends, len(beats)], strict=True)]


@dataclass(frozen=True)
class Format:
    width: int
    height: int
    bits: int
    pixels: int  # in a beat

    @property
    def columns(self):
        return self.width // self.pixels

    def words(self, frame):
        """UG934: green, blue and red from the low bits, the left pixel first, and no gaps."""
        fields = frame[..., GREEN_BLUE_RED].reshape(-1, 3 * self.pixels).tolist()
        return [sum(value << self.bits * n for n, value in enumerate(beat)) for beat in fields]

    def frame(self, words):
        shifts = range(0, 3 * self.pixels * self.bits, self.bits)
        fields = [(word >> shift) % 2**self.bits for word in words for shift in shifts]
        return np.reshape(fields, (self.height, self.width, 3))[..., np.argsort(GREEN_BLUE_RED)]

    def noise(self, random, lengths=None, *, starts=True, ends=True):
        """A frame whose lines have `lengths`; it may lack its `tuser` or its final `tlast`."""
        lengths = lengths or [self.columns] * self.height
        lasts = [n == length - 1 for length in lengths for n in range(length)]
        lasts[-1] = ends
        return [
            Beat(random.getrandbits(3 * self.pixels * self.bits), starts and n == 0, last)
            for n, last in enumerate(lasts)
        ]

    def damaged(self, random):
        """A frame with any number of faults."""
        rows = random.choice([self.height, random.randint(1, self.height + 2)])
        lengths = [
            random.randint(1, 2 * self.columns) if random.random() < 0.25 else self.columns
            for _ in range(rows)
        ]
        return self.noise(random, lengths, starts=random.random() < 0.9, ends=random.random() < 0.8)

    def repaired(self, beats):
        """The frames in a stream that begins after a reset."""
        starts = [n for n, beat in enumerate(beats) if beat.user]
        for start, end in zip(starts, [*starts[1:], len(beats)], strict=True):
            lines, words, faults = lines_of(beats[start:end]), [], []
            for line in lines[: self.height]:
                words += ([beat.data for beat in line] + [0] * self.columns)[: self.columns]
                if len(line) < self.columns:
                    faults += ["short_line"] * line[-1].last
                elif not line[self.columns - 1].last:
                    faults.append("long_line")
            if len(lines) > self.height:
                faults.append("late_start")
            elif len(lines) < self.height or not (line[-1].last or len(line) >= self.columns):
                faults.append("early_start")
            yield Repaired(start, words + [0] * (self.columns * self.height - len(words)), faults)
