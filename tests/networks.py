"""Small integer networks with random weights, and the means to plan and run them."""

from dataclasses import replace
from functools import partial

import numpy as np

from boards.catalogue import find_board
from rtl.layers import STAGES
from rtl.link import Route
from rtl.planner.buffers import with_buffers
from rtl.planner.plan import OUTPUT, Plan
from rtl.planner.search import Planner
from rtl.report import report_of
from rtl.target import Prices, Target
from rtl.top import AxiFlareNet
from rtl.verilog import to_verilog
from sim.core import Core
from sim.pysim import AmaranthEngine, core_design
from sim.verilator import VerilatorEngine
from weights import dpcm, model
from weights.geometry import Axis, tiling
from weights.network import Add, Conv, Dpcm, Input, MaxPool, Network, Recurrence, Table, Tensor

ZCU = find_board("zcu")
TARGET = Target(family=ZCU.family, prices=Prices(dsp=133, lut=1, ff=0.1, bram18=100, uram=800))

POINT = Axis()
SAME = Axis(kernel=3, before=1, after=1)
HALVING = Axis(kernel=3, stride=2, after=1)
DOUBLING = Axis(kernel=3, upsample=2, before=2)
BILINEAR = Axis(kernel=4, upsample=2, before=2, after=1)


class Builder:
    """Each method adds a node after the last one, or after `source`, and returns its name."""

    def __init__(self, channels=3, *, seed=0, low=0, high=255):
        self.random = np.random.default_rng(seed)
        self.nodes = {
            "x": Input(name="x", tensor=Tensor(low=low, high=high, scale=np.ones(channels)))
        }

    @property
    def last(self):
        return next(reversed(self.nodes))

    def _add(self, kind, inputs, channels, low, high, **fields):
        name = f"{kind.__name__.lower()}{len(self.nodes)}"
        tensor = Tensor(low=low, high=high, scale=np.ones(channels))
        self.nodes[name] = kind(name=name, inputs=tuple(inputs), tensor=tensor, **fields)
        return name

    def conv(
        self,
        channels,
        rows=SAME,
        columns=None,
        *,
        source=None,
        low=0,
        high=255,
        weight_limit=127,
        groups=1,
        **fields,
    ):
        """No `channels` makes it depthwise. Shifts are chosen so that few outputs saturate."""
        source, columns = source or self.last, columns or rows
        fed = self.nodes[source].tensor
        groups = groups if channels else fed.channels
        shape = (rows.kernel, columns.kernel, fed.channels // groups, channels or fed.channels)
        weights = self.random.integers(-weight_limit, weight_limit + 1, shape)
        spread = (
            np.sqrt(np.prod(shape[:3]))
            * weight_limit
            * fed.high
            / 4
            / 2 ** fields.get("product_shift", 0)
        )
        shift = max(1, int(np.log2(2 * spread / high))) + self.random.integers(0, 2, shape[3])
        return self._add(
            Conv,
            [source],
            shape[3],
            low,
            high,
            rows=rows,
            columns=columns,
            weights=weights,
            shift=shift,
            bias=self.random.integers(0, int(spread) + 1, shape[3]),
            groups=groups,
            **fields,
        )

    def pool(self, width=2, height=2):
        fed = self.nodes[self.last].tensor
        return self._add(
            MaxPool,
            [self.last],
            fed.channels,
            fed.low,
            fed.high,
            rows=tiling(height),
            columns=tiling(width),
        )

    def add(self, *others, source=None, low=0, high=255):
        channels = self.nodes[source or self.last].tensor.channels
        shift = self.random.integers(0, 2, channels)
        return self._add(Add, [source or self.last, *others], channels, low, high, shift=shift)

    def recurrence(self, *, low=-128, high=127):
        channels = self.nodes[self.last].tensor.channels
        direct, gain = self.random.integers(-8191, 8192, (2, channels))
        rate, shift = self.random.integers([[1], [22]], [[8192], [24]], (2, channels))
        weights = {"rate": rate, "direct": direct, "gain": gain, "shift": shift}
        return self._add(Recurrence, [self.last], channels, low, high, **weights)

    def dpcm(self, bits):
        fed = self.nodes[self.last].tensor
        steps = dpcm.steps_for(bits, fed.high - fed.low)
        return self._add(Dpcm, [self.last], fed.channels, fed.low, fed.high, steps=steps)

    def sigmoid(self):
        entries = np.rint(255 / (1 + np.exp(-np.arange(-100, 101) / 16))).astype(np.int64)
        channels = self.nodes[self.last].tensor.channels
        return self._add(Table, [self.last], channels, 0, 255, first=-100, entries=entries)

    def network(self):
        return Network(nodes=tuple(self.nodes.values()), outputs=(self.last,))


def small_unet(seed=0):
    """FlareNet's shape, two levels deep and a few channels wide."""
    net = Builder(seed=seed)
    long_skip = net.conv(6)
    net.pool()
    net.conv(None, low=-128, high=127)
    short_skip = net.conv(4, POINT)
    net.pool()
    net.conv(4, DOUBLING)
    net.add(short_skip)
    net.conv(6, DOUBLING)
    net.add(long_skip)
    net.conv(3, POINT, low=-256, high=255)
    net.sigmoid()
    return net.network()


def random_frames(network, size, count, seed=0):
    tensor = network.nodes[0].tensor
    shape = (count, size.height, size.width, tensor.channels)
    frames = np.random.default_rng(seed).integers(tensor.low, tensor.high + 1, shape)
    return list(frames.astype(np.uint8 if (tensor.low, tensor.high) == (0, 255) else np.int64))


def traces_of(network, size, count=3):
    return [model.trace(network, frame) for frame in random_frames(network, size, count)]


def lone_stage(network, size, *, target=TARGET, **choices):
    """A plan for the network's last node alone, built with the `choices` given."""
    node = network.nodes[-1]
    sources = tuple(network.by_name[name].tensor for name in node.inputs)
    stage = STAGES[type(node)](node=node, sources=sources, size=size, target=target, **choices)
    routes = {
        node.name: tuple(Route(source=network.inputs[0], beats=(beat,)) for beat in stage.inputs),
        OUTPUT: (Route(source=node.name, beats=(stage.output,)),),
    }
    plan = Plan(
        network=network,
        size=size,
        target=target,
        port=stage.inputs[0],
        stages=(stage,),
        routes=routes,
    )
    return with_buffers(plan)


def planner_for(network, size, board=ZCU, **options):
    options.setdefault("budget", board.resources)
    return Planner(
        network=network, size=size, family=board.family, device=board.resources, **options
    )


def core_of(network, plan):
    return Core(network, report_of(plan, ZCU, top="flarenet", clock_mhz=300))


def in_amaranth(network, plan):
    return core_of(network, plan), AmaranthEngine(partial(core_design, plan), 300)


def in_verilator(network, plan):
    core = core_of(network, plan)
    return core, VerilatorEngine(core, to_verilog(AxiFlareNet(plan), core.top))


def with_stage(plan, name, **changes):
    stages = (replace(stage, **changes) if stage.name == name else stage for stage in plan.stages)
    return replace(plan, stages=tuple(stages))
