"""Skips that are computed again from their narrower input, rather than stored."""

from dataclasses import replace

from weights.network import Add, Conv, Network, Node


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
    again = f"{skip}_again"
    while again in network.by_name:
        again += "_again"
    nodes: list[Node] = []
    for node in network.nodes:
        if node.name == join:
            nodes.append(replace(network.by_name[skip], name=again))
            node = replace(
                node, inputs=tuple(again if name == skip else name for name in node.inputs)
            )
        nodes.append(node)
    return replace(network, nodes=tuple(nodes)), again
