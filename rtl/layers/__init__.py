"""One streaming layer for each kind of node. A new kind needs a module here and a line below."""

from typing import Any

from rtl.layers.add import AddStage
from rtl.layers.argmax import ArgMaxStage
from rtl.layers.base import Stage
from rtl.layers.blend import BlendStage
from rtl.layers.concat import ConcatStage
from rtl.layers.convolution.stage import ConvolutionStage
from rtl.layers.detection import VISION_STAGES
from rtl.layers.dpcm import DecodeStage, EncodeStage
from rtl.layers.frame import CropStage, PadStage
from rtl.layers.leak import LeakStage
from rtl.layers.max_pool import MaxPoolStage
from rtl.layers.multiply import MultiplyStage
from rtl.layers.previous import PreviousStage
from rtl.layers.recurrence import RecurrenceStage
from rtl.layers.table import TableStage
from weights import network

STAGES: dict[type[network.Node], type[Stage[Any]]] = {
    network.Add: AddStage,
    network.ArgMax: ArgMaxStage,
    network.Blend: BlendStage,
    network.Concat: ConcatStage,
    network.Conv: ConvolutionStage,
    network.Crop: CropStage,
    network.Decode: DecodeStage,
    network.Encode: EncodeStage,
    network.Leak: LeakStage,
    network.MaxPool: MaxPoolStage,
    network.Multiply: MultiplyStage,
    network.Pad: PadStage,
    network.Previous: PreviousStage,
    network.Recurrence: RecurrenceStage,
    network.Table: TableStage,
    **VISION_STAGES,
}
