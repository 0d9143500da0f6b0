"""Everything that decides which candidates a search tries, and how they turn out."""

from dataclasses import dataclass

from weights.search.hardware import Hardware

METHODS = EVOLVE, RANDOM, PRUNE = "evolve", "random", "prune"
COSTS = PLANNER, PARAMETERS = "planner", "parameters"
COARSEST = 16  # no feature map is more than this many times smaller than the picture
SAMPLE_SIZES = range(2 * COARSEST, 128 + 1, COARSEST)  # those that are chosen by default
PROXY_STEPS, DROP_PATH_STEPS = 300, 3000
FULL_TO_PROXY = 10  # the ratio of their steps, by default

Classes = tuple[tuple[str, tuple[int, ...]], ...]  # each one's name, and the labels that it merges


@dataclass(frozen=True, kw_only=True)
class Settings:
    hardware: Hardware
    method: str = EVOLVE
    candidates: int = 40
    offspring: int = 4
    cost: str = PLANNER
    cost_weight: float = 0.1  # in the score; quality has the rest
    max_macs: int | None = None  # a pixel
    width: int = 16  # of the U-Net
    classes: Classes = ()
    ignore: tuple[int, ...] = (255,)
    sample_size: int = SAMPLE_SIZES[-1]
    batch_size: int = 8
    learning_rate: float = 3e-3
    steps: int = PROXY_STEPS
    full_steps: int = FULL_TO_PROXY * PROXY_STEPS
    precision: str = "w8a8"
    seed: int = 0


def usual_sample_size(hardware: Hardware) -> int:
    """As near as is affordable to the side of the picture that the network will see."""
    return max((n for n in SAMPLE_SIZES if n <= hardware.short_side), default=SAMPLE_SIZES[0])
