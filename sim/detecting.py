"""Runs a detector on picture and video files: boxes on each, and the same boxes as JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sim.inputs import check_names, files_in
from sim.matching import Matching
from sim.pictures import Run, Simulation
from weights.detection.records import Box, Detections
from weights.detection.stereo import Rig
from weights.files import write_whole
from weights.geometry import Size
from weights.images import Frame

COLOUR = 0, 255, 0
DISPARITY_FOLDER = "disparity"

Entry = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Detecting(Simulation):
    """With `stereo`, the matcher runs first, and each box gets its `distance`."""

    stereo: tuple[Matching, Rig] | None = None
    _disparities: dict[Path, Frame] = field(default_factory=dict)
    _found: dict[Path, list[Detections]] = field(default_factory=dict)  # for each frame so far

    def filter(self, inputs: Sequence[Path], folder: Path) -> Iterator[Run]:
        if self.stereo:
            matching, lefts = self.stereo[0], files_in(inputs)
            check_names(lefts, folder, self.vcd, also_read=list(matching.rights.values()))
            matching = replace(matching, disparities=self._disparities)
            yield from matching.filter(lefts, folder / DISPARITY_FOLDER)
        yield from super().filter(inputs, folder)

    def _shown(self, path: Path, before: Frame, after: Frame) -> Frame:
        found = Detections.of(after)
        self._found.setdefault(path, []).append(found)
        return drawn(before, [self._entry(path, box) for box in found.boxes])

    def _entry(self, path: Path, box: Box) -> Entry:
        if not self.stereo:
            return box._asdict()
        return box._asdict() | {"distance": self.stereo[1].distance(self._disparities[path], box)}

    def _filter_pictures(self, paths: list[Path], size: Size, folder: Path) -> Run:
        run = super()._filter_pictures(paths, size, folder)
        return run._replace(notes=[self._list(path, folder, numbered=False) for path in paths])

    def _filter_video(self, path: Path, size: Size, folder: Path) -> Run:
        run = super()._filter_video(path, size, folder)
        return run._replace(notes=[self._list(path, folder, numbered=True)])

    def _list(self, path: Path, folder: Path, *, numbered: bool) -> str:
        """Write the file's JSON. Returns a line about it."""
        frames, result = self._found.pop(path), folder / f"{path.stem}.json"
        entries = [
            self._entry(path, box)
            | ({"frame": number} if numbered else {})
            | ({"left_over": found.left_over} if found.left_over else {})
            for number, found in enumerate(frames)
            for box in found.boxes
        ]
        write_whole(result, json.dumps(entries, indent=2).encode() + b"\n")
        note = f"Wrote {result}: {len(entries)} detection{'s' * (len(entries) != 1)}"
        if left_over := sum(found.left_over for found in frames):
            note += (
                f"\nOverflow: the core had no room for {left_over:,} more windows that reached the "
                "threshold; raise --threshold or --max-detections"
            )
        return note


def drawn(picture: Frame, entries: Sequence[Mapping[str, Any]]) -> Frame:
    """`picture` with each box, labelled with its distance if it has one, or else its score."""
    canvas = Image.fromarray(picture)
    pen = ImageDraw.Draw(canvas)
    for entry in entries:
        x, y, distance = entry["x"], entry["y"], entry.get("distance")
        pen.rectangle((x, y, x + entry["width"] - 1, y + entry["height"] - 1), None, COLOUR, 2)
        label = f"at {distance:.3g}" if distance else f"{entry['score']:.2f}"
        pen.text((x + 4, y + 2), label, COLOUR)
    return np.asarray(canvas)
