"""The layers of the pedestrian detector and of the stereo matcher."""

from typing import Any

from rtl.layers.base import Stage
from rtl.layers.detection.blocks import BlocksStage
from rtl.layers.detection.candidates import CandidatesStage
from rtl.layers.detection.cells import CellsStage
from rtl.layers.detection.shrink import ShrinkStage
from rtl.layers.detection.suppress import SuppressStage
from rtl.layers.detection.window_sum import WindowSumStage
from rtl.layers.detection.zsad import ZsadStage
from weights.detection import nodes
from weights.network import Node

VISION_STAGES: dict[type[Node], type[Stage[Any]]] = {
    nodes.Blocks: BlocksStage,
    nodes.Candidates: CandidatesStage,
    nodes.Cells: CellsStage,
    nodes.Shrink: ShrinkStage,
    nodes.Suppress: SuppressStage,
    nodes.WindowSum: WindowSumStage,
    nodes.Zsad: ZsadStage,
}
