"""Chooses each node's stage, at given prices."""

from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from typing import Any

from rtl.layers import STAGES
from rtl.layers.base import Depths, Stage
from rtl.link import Route, hops
from rtl.parts.beat import Beat
from rtl.planner.later import late_nodes
from rtl.planner.pacing import Shell, hurried, time_shares
from rtl.planner.plan import OUTPUT, Plan
from rtl.target import Target
from weights.geometry import Size
from weights.names import CROP
from weights.network import Input, Network


def fold(
    network: Network,
    size: Size,
    *,
    target: Target,
    cycles: int,
    pixels_per_clock: int,
    recomputed: Mapping[str, str],
    shell: Shell,
    haste: float,
    like: Plan | None,
) -> Plan | None:
    """Give each node in turn the cheapest stage within `cycles`, counting the routes that feed it.

    Counted in pixels, buffers hardly depend on folding, so their depths are borrowed from `like`.
    """
    sizes, shares = network.sizes(size), time_shares(network, size, shell)
    on_time = {name: shares[name] for name in late_nodes(network, recomputed)}
    shares = hurried(network, shares, haste) | on_time | {OUTPUT: shares[network.outputs[0]]}
    allowed = {name: max(int(cycles * share + 1e-6), 1) for name, share in shares.items()}
    if sizes[network.outputs[0]].width % pixels_per_clock:
        return None

    def port(name: str) -> Beat:
        tensor = network.by_name[name].tensor
        return Beat.of(tensor, pixels_per_clock * tensor.channels)

    def routes_to(
        consumer: str, sources: tuple[str, ...], beats: tuple[Beat, ...], pace: float = 0
    ) -> tuple[Route, ...]:
        return tuple(
            Route(
                source=source,
                beats=hops(
                    offered[source],
                    beat,
                    pixels=sizes[source].pixels,
                    cycles=allowed[source],
                ),
                backlog=like.routes[consumer][index].backlog if like else 0,
                bursts=pace > beat.groups,
            )
            for index, (source, beat) in enumerate(zip(sources, beats, strict=True))
        )

    def price(stage: Stage[Any]) -> float:
        feeding = routes_to(stage.name, stage.node.inputs, stage.inputs, stage.pace)
        return target.price(sum((route.cost(target) for route in feeding), stage.cost))

    offered = {name: port(name) for name in network.inputs}
    stages, routes = [], {}
    for node in network.nodes:
        if isinstance(node, Input):
            continue
        options = STAGES[type(node)].options(
            allowed[node.inputs[0] if node.name == CROP else node.name],
            node=node,
            sources=tuple(network.by_name[name].tensor for name in node.inputs),
            size=sizes[node.inputs[0]],
            target=target,
            depths=replace(like.by_name[node.name].depths, exact=False) if like else Depths(),
        )
        if (stage := min(options, key=price, default=None)) is None:
            return None
        stages.append(stage)
        routes[node.name], offered[node.name] = (
            routes_to(node.name, node.inputs, stage.inputs, stage.pace),
            stage.output,
        )
    routes[OUTPUT] = routes_to(OUTPUT, network.outputs, (port(network.outputs[0]),))

    plan = Plan(
        network=network,
        size=size,
        target=target,
        port=port(network.inputs[0]),
        stages=tuple(stages),
        routes=routes,
        recomputed=recomputed,
        shell=shell,
        haste=haste,
    )
    return plan if plan.cycles <= cycles else None


def rationed(plan: Plan, dsps: int) -> Plan:
    """`plan` within `dsps`, if it can be, with the DSPs in the layers that gain most."""
    if plan.cost.dsp <= dsps:
        return plan
    # A knapsack: the cheapest choice of variants so far, for each number of DSPs that they use.
    cheapest: dict[int, tuple[float, tuple[Stage[Any], ...]]] = {0: (0, ())}
    for stage in plan.stages:
        so_far, cheapest = cheapest, {}
        for variant in stage.variants():
            own = plan.target.price(replace(variant.cost, dsp=0))
            for used, (price, stages) in so_far.items():
                used += variant.cost.dsp
                if used <= dsps and (used not in cheapest or price + own < cheapest[used][0]):
                    cheapest[used] = price + own, (*stages, variant)
    return replace(plan, stages=min(cheapest.values(), key=itemgetter(0))[1]) if cheapest else plan
