"""Which of Keras's layers make each node, so that Keras can check it."""

from dataclasses import replace
from typing import Any

from weights.importers.builder import CHANNELS_LAST, Builder, Picture
from weights.importers.program import Operation


class Lineage:
    """Fills in the `layers` and `reads` of each `graph.Node` as it is made."""

    def __init__(self, source: str) -> None:
        # For each value: layers that have made no node yet, and the layers that those read.
        self._made: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {source: ((), (source,))}

    def note(
        self,
        b: Builder,
        operation: Operation,
        read: list[str],
        values: dict[str, Any],
        is_new: bool,
    ) -> None:
        name, made = operation.outputs[0], [self._made.get(each) for each in read]
        if not (operation.in_keras and isinstance(result := values[name], Picture)):
            return
        known = [each for each in made if each]
        if len(read) == 1 and result is values[read[0]]:  # it does nothing
            if known:
                self._made[name] = known[0]
            return
        layers = (*(layer for waiting, _ in known for layer in waiting), name)
        is_chain = len(known) == len(read) and (len(read) == 1 or len(layers) == 1)
        reads = tuple(source for _, sources in known for source in sources if is_chain)
        if not is_new and reads:
            self._made[name] = layers, reads
        elif is_new and not result.padding and result.axes == CHANNELS_LAST:
            b.nodes[result.node.name] = replace(result.node, layers=layers, reads=reads)
            self._made[name] = (), (name,)
