"""What the layers that end in a requantiser have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from amaranth.hdl import Shape

from rtl.layers.base import Stage
from rtl.parts.loaded_requantiser import LoadedRequantiser, Settings
from rtl.parts.requantiser import Requantiser
from rtl.parts.store import Store, StoreShape
from weights.network import Conv, Integers, Requantised

AnyNode = TypeVar("AnyNode", bound=Requantised, covariant=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class RequantisingStage(Stage[AnyNode]):
    @property
    @abstractmethod
    def total(self) -> Shape: ...

    @abstractmethod
    def by_lane(self, by_channel: Integers) -> Integers:
        """`[group, lane]`"""

    @property
    def bias(self) -> Integers:
        node = self.node
        return self.by_lane(node.bias if isinstance(node, Conv) else np.zeros_like(node.shift))

    @cached_property
    def settings(self) -> Settings | None:
        if not (room := self.node.room):
            return None
        shift, tensor = self.by_lane(self.node.shift), self.node.tensor
        return Settings(bias=self.bias, shift=shift, total=self.total, tensor=tensor, room=room)

    @property
    def stores(self) -> dict[str, StoreShape]:
        return self.settings.stores if self.settings else {}

    def contents(self) -> dict[str, list[int]]:
        return self.settings.contents() if self.settings else {}

    def requantiser(self, stores: Mapping[str, Store]) -> Requantiser:
        if self.settings:
            scales, limits = stores["scales"], stores["limits"]
            return LoadedRequantiser(self.settings, scales=scales, limits=limits)
        shift = self.by_lane(self.node.shift)
        return Requantiser(bias=self.bias, shift=shift, total=self.total, tensor=self.node.tensor)
