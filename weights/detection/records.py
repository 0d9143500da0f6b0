"""What a detector's output means."""

from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from weights.detection.nodes import SCORE_UNIT


class Box(NamedTuple):
    """A whole window, in the frame's pixels. The person fills about 3/4 of its height."""

    x: int
    y: int
    width: int
    height: int
    score: float


class Detections(NamedTuple):
    boxes: list[Box]  # the best first
    left_over: int  # windows that reached the threshold, and found no room

    @classmethod
    def of(cls, output: NDArray[Any]) -> Self:
        """From the frame that a detector gives."""
        *records, (winners, left_over, *_) = output[0].tolist()
        boxes = [Box(x, y, w, h, score * SCORE_UNIT) for x, y, w, h, score in records[:winners]]
        return cls(boxes, left_over)
