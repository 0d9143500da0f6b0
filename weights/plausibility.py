"""Whether the ranges that a user gave suit what the model does on the calibration pictures."""

import numpy as np

from weights.calibration import Statistics
from weights.graph import WHITE, Graph

MOST_BEYOND = 0.1  # the share of values that may lie well outside the output range
LEAST_SPREAD = 0.02  # of the output range; the calibration pictures run from night to glare


def range_doubt(graph: Graph, seen: Statistics) -> str | None:
    """What looks wrong with the input or the output range, if anything does."""
    (black, white), last = graph.metadata.output_range, graph.nodes[-1].name
    beyond = float(np.mean(seen.beyond))
    spread = np.std(seen.results, axis=(0, 1, 2)).max() / WHITE
    if beyond > MOST_BEYOND:
        sign = f"{beyond:.0%} of its values are outside the output range"
    elif spread < LEAST_SPREAD and not graph.classifies:
        sign = "its result barely changes from picture to picture"
    else:
        return None
    least, greatest = seen.least[last].min() + black, seen.greatest[last].max() + black
    return (
        "the model's ranges look wrong: given {:g}:{:g}, ".format(*graph.metadata.input_range)
        + f"it gives {least:.3g} to {greatest:.3g} where {black:g}:{white:g} is expected, and "
        f"{sign}. Check --input-range and --output-range; the usual ones are 0:1, -1:1 and 0:255"
    )
