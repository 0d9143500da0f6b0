"""Nodes that run as late as they can, so that what waits for them is stored where it is least."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from weights.names import plain_name
from weights.network import Add, Conv, Decode, Leak, Network, Node, Previous, Table, rewired


def recomputable(network: Network) -> list[tuple[str, str]]:
    """Each `(convolution, join)` linked by a skip wider than the convolution's input."""
    return [
        (skip.name, node.name)
        for node in network.nodes
        if len(node.inputs) > 1 or isinstance(node, Add)
        for skip in (network.by_name[name] for name in dict.fromkeys(node.inputs))
        if isinstance(skip, Conv)
        and skip.rows.upsample == skip.columns.upsample == 1
        and skip.tensor.channels > network.by_name[skip.inputs[0]].tensor.channels
        and any(skip.name in other.inputs for other in network.nodes[: network.nodes.index(node)])
    ]


def recomputed(network: Network, skip: str, join: str) -> tuple[Network, str]:
    """`network` with a copy of `skip` that feeds only `join`, and the copy's name."""
    copy = replace(network.by_name[skip], name=plain_name(f"{skip}_again", network.by_name))
    return _standing_in(network, copy, skip, [join]), copy.name


def with_shared_skips(
    network: Network, copies: Mapping[str, str]
) -> tuple[Network, dict[str, str]]:
    """Where one tensor is the skip of several nodes, they share a queue, into a copy of it.

    `copies` gives each copy's original, and is returned with the new ones.
    """
    copies = dict(copies)
    for source in network.nodes:
        waiting = _waiting_for_others(network, source.name, copies)
        if len(waiting) > 1:
            name = plain_name(f"{source.name}_later", network.by_name)
            shift = np.zeros(source.tensor.channels, np.int64)
            copy = Add(name=name, inputs=(source.name,), tensor=source.tensor, shift=shift)
            network = _standing_in(network, copy, source.name, waiting)
            copies[name] = copies.get(source.name, source.name)
    return network, copies


def late_nodes(network: Network, copies: Collection[str]) -> set[str]:
    """The copies, decoders and delays of a frame, and what lies between each and its join."""
    late, delayed, decoded = set(copies), set[str](), set[str]()
    for node in network.nodes:
        if isinstance(node, Previous) or (len(node.inputs) == 1 and node.inputs[0] in delayed):
            delayed.add(node.name)
        elif isinstance(node, Decode) or (
            isinstance(node, Conv | Add | Leak | Table) and decoded.issuperset(node.inputs)
        ):
            decoded.add(node.name)
        elif isinstance(node, Add) and len(node.inputs) == 1 and node.inputs[0] in late:
            late.add(node.name)
    return late | delayed | decoded


def _waiting_for_others(network: Network, source: str, copies: Collection[str]) -> list[str]:
    """The readers of `source` that are copies, or that join it to rows which it leads to."""
    behind: dict[str, bool] = {source: False}  # by whether a window of rows lies between
    waiting = []
    for node in network.nodes:
        if known := [behind[name] for name in node.inputs if name in behind]:
            if source in node.inputs and (any(known) or node.name in copies):
                waiting.append(node.name)
            is_tall = hasattr(node, "rows") and node.rows.kernel > 1
            behind[node.name] = any(known) or is_tall
    return waiting


def _standing_in(network: Network, copy: Node, original: str, readers: list[str]) -> Network:
    nodes: list[Node] = []
    for node in network.nodes:
        if node.name == readers[0]:
            nodes.append(copy)
        nodes.append(rewired(node, original, copy.name) if node.name in readers else node)
    return replace(network, nodes=tuple(nodes))
