"""The search for the smallest design at a rate, or the fastest within a budget."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf, sqrt

from boards.device import Family, Resources
from rtl.planner.buffers import with_buffers
from rtl.planner.fold import fold, rationed
from rtl.planner.later import recomputable, recomputed, with_shared_skips
from rtl.planner.pacing import Shell
from rtl.planner.plan import Plan
from rtl.target import LUTS_A_LUT6, Prices, Target
from weights.framing import framed, period
from weights.geometry import Size
from weights.network import Network

# What using up all of a resource is worth. LUTs come dearest, as they also cost routing and speed.
WORTH = {"lut": 2.0, "ff": 0.3, "bram18": 0.5, "uram": 0.6}
# A DSP is worth a little less than the multiplier in LUTs that it saves, on every device.
LUTS_A_DSP = 67
HAGGLING_ROUNDS = 8
# The LUT estimate is the least certain, and a limit must hold after synthesis. By LUT inputs.
LUT_MARGIN = {6: 1.1, 4: 1.25}
PRECISION = 1.02  # of the search for the fastest design


@dataclass(frozen=True, kw_only=True, eq=False)
class Planner:
    """The search runs on drafts, whose buffers are borrowed; only its result is timed afresh."""

    network: Network
    size: Size
    family: Family
    device: Resources
    budget: Resources
    pixels_per_clock: int = 1
    extra_registers: int = 0
    shell: Shell = field(default_factory=Shell)
    recomputes: bool = True  # a skip, where that is cheaper than to store it
    # The latest timed plan, for each set of recomputed skips and each haste.
    _timed: dict[tuple[frozenset[str], float], Plan] = field(default_factory=dict, init=False)

    def smallest(self, cycles: int) -> Plan | None:
        """The cheapest design that takes at most `cycles` a frame.

        If none keeps to the budget it is the one that comes nearest, and None if none is so fast.
        """
        plan = None
        for _ in range(3):
            if (draft := self._draft(cycles)) is None:
                break
            plan = self._time(draft, roughly=bool(self.shortfall(draft)))
            if self.shortfall(draft) or not self.shortfall(plan):
                break
        return plan

    def fastest(self) -> Plan | None:
        """The fastest design within the budget, or None if even the slowest is too big."""
        multipliers = 2 * self.budget.dsp + self.budget.lut // 100
        too_fast = (
            max(self.port_cycles, self._framed.macs(self.size) // max(1, 2 * multipliers)) - 1
        )
        cycles = too_fast + 1
        while not (best := self._if_fitting(self._draft(cycles))):
            if cycles > self.slowest_cycles:
                return None
            too_fast, cycles = cycles, 3 * cycles
        while best.cycles > PRECISION * too_fast + 2:
            cycles = int(sqrt(too_fast * best.cycles))
            if draft := self._if_fitting(self._draft(cycles)):
                best = draft
            else:
                too_fast = cycles

        plan, cycles, step = self._if_fitting(self._time(best)), best.cycles, PRECISION
        while plan is None and cycles < self.slowest_cycles:
            cycles, step = int(cycles * step) + 1, step**2
            plan = self._if_fitting(self.smallest(cycles))
        return plan

    @cached_property
    def port_cycles(self) -> int:
        """The fewest cycles a frame that the ports allow."""
        sizes, ports = self._framed.sizes(self.size), self._framed.inputs + self._framed.outputs
        return max(sizes[name].pixels for name in ports) // self.pixels_per_clock

    @cached_property
    def slowest_cycles(self) -> int:
        """A frame time that one multiplier a layer, and one value a beat, can meet."""
        sizes = self._framed.sizes(self.size)
        return max(
            max(
                sizes[node.name].pixels * node.tensor.channels,
                *(node.macs(sizes[n]) for n in node.inputs),
                0,
            )
            for node in self._framed.nodes
        )

    def shortfall(self, plan: Plan) -> dict[str, int]:
        """What `plan` needs of each resource that it needs too much of."""
        needed = replace(plan.cost, lut=int(plan.cost.lut * LUT_MARGIN[self.family.lut_inputs]))
        return {kind: n for kind, n in vars(needed).items() if n > getattr(self.budget, kind)}

    @cached_property
    def _framed(self) -> Network:
        return framed(self.network, self.size)

    @cached_property
    def _target(self) -> Target:
        prices = {kind: worth / max(getattr(self.device, kind), 1) for kind, worth in WORTH.items()}
        prices["dsp"] = prices["lut"] * LUTS_A_DSP * LUTS_A_LUT6[self.family.lut_inputs]
        prices |= {kind: inf for kind, allowed in vars(self.budget).items() if not allowed}
        return Target(
            family=self.family, prices=Prices(**prices), extra_registers=self.extra_registers
        )

    def _excess(self, plan: Plan) -> dict[str, float]:
        return {
            kind: n / max(getattr(self.budget, kind), 0.5)
            for kind, n in self.shortfall(plan).items()
        }

    def _demerit(self, plan: Plan) -> tuple[float, float]:
        return max(self._excess(plan).values(), default=0), self._target.price(plan.cost)

    def _if_fitting(self, plan: Plan | None) -> Plan | None:
        return plan if plan and not self.shortfall(plan) else None

    def _time(self, draft: Plan, *, roughly: bool = False) -> Plan:
        plan = with_buffers(draft, roughly=roughly)
        self._timed[frozenset(draft.recomputed), draft.haste] = plan
        return plan

    def _draft(self, cycles: int) -> Plan | None:
        """Store every skip. Then, where memory is short or dear, try recomputing each one,
        and then hurrying the coarse layers."""
        network, again, haste = self._framed, dict[str, str](), inf
        if (plan := self._haggle(network, again, cycles, haste)) is None:
            return None
        for skip, reader in recomputable(network) if self.recomputes else ():
            memory, logic = (
                self._target.price(plan.cost_of(plan.by_name[n])) for n in (reader, skip)
            )
            if memory > (0.5 if self._lacks_memory(plan) else 1.5) * logic:
                other, copy = recomputed(network, skip, reader)
                rival = self._haggle(other, again | {copy: skip}, cycles, haste)
                if rival and self._demerit(rival) < self._demerit(plan):
                    plan, network, again = rival, other, again | {copy: skip}

        haste = period(network).height / 4
        while (self._lacks_memory(plan) or self._is_mostly_memory(plan)) and haste >= 1:
            rival = self._haggle(network, again, cycles, haste)
            if not rival or self._demerit(rival) >= self._demerit(plan):
                break
            plan, haste = rival, haste / 2
        return plan

    def _lacks_memory(self, plan: Plan) -> bool:
        return bool(self.shortfall(plan).keys() & {"bram18", "uram"})

    def _is_mostly_memory(self, plan: Plan) -> bool:
        memory = Resources(bram18=plan.cost.bram18, uram=plan.cost.uram)
        return 2 * self._target.price(memory) > self._target.price(plan.cost)

    def _haggle(
        self, network: Network, again: Mapping[str, str], cycles: int, haste: float
    ) -> Plan | None:
        """Fold for the lowest price, raising the price of what runs out until the design fits."""
        network, again = with_shared_skips(network, again)
        folded = partial(
            fold,
            network,
            self.size,
            cycles=cycles,
            pixels_per_clock=self.pixels_per_clock,
            recomputed=again,
            shell=self.shell,
            haste=haste,
        )
        target = self._target
        if (like := self._timed.get((frozenset(again), haste))) is None:
            if (first := folded(target=target, like=None)) is None:
                return None
            like = self._time(first, roughly=True)

        tried: list[Plan] = []
        excess: dict[str, float] = {}
        rise = 2.0
        for _ in range(HAGGLING_ROUNDS):
            if (plan := folded(target=target, like=like)) is None:
                break
            tried.append(rationed(plan, self.budget.dsp))
            earlier, excess = excess, self._excess(tried[-1])
            if not excess or (excess.get("lut", 0) > 1.15 and plan.cost.dsp > self.budget.dsp):
                break  # it fits, or no DSPs are left to stand in for LUTs
            if earlier.keys() - excess.keys():  # overshot, so take smaller steps
                rise = sqrt(rise)
            raised = {kind: getattr(target.prices, kind) * rise for kind in excess}
            target = replace(target, prices=target.prices._replace(**raised))
        return min(tried, key=self._demerit, default=None)
