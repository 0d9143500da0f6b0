"""Learning rates. They hold no state, so a resumed run follows the same course."""

from collections.abc import Callable, Sequence

# From the step, the stage's length and each epoch's validation loss: the share of the peak rate
# to use, or None to stop.
Schedule = Callable[[int, int, Sequence[float]], float | None]

WARM_UP_STEPS = 100
COOLING_SHARE = 0.7
PLATEAU_FACTOR, PATIENCE_EPOCHS = 0.1, 15


def anneal(step: int, steps: int, validation: Sequence[float]) -> float:
    """Warms up, holds, then falls in a straight line to zero."""
    warm_up = min(WARM_UP_STEPS, steps / 10)
    return min((step + 1) / warm_up, 1, (steps - step) / (COOLING_SHARE * steps))


def plateau(step: int, steps: int, validation: Sequence[float], *, wait: int) -> float | None:
    """The thesis's (section 4.1): slower after `wait` epochs with no new best, and a stop at 15."""
    share, best, stale = 1.0, float("inf"), 0
    for loss in validation:
        best, stale = (loss, 0) if loss < best else (best, stale + 1)
        if stale == wait:
            share *= PLATEAU_FACTOR
    return None if stale >= PATIENCE_EPOCHS else share
