"""The whole core: as a component for an Amaranth design, and with the ports of its Verilog."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from rtl.layers.base import Layer
from rtl.pipeline import Place, add_pipeline
from rtl.planner.plan import OUTPUT, Plan
from rtl.video import VideoIn, VideoOut, video_signature
from weights.names import VIDEO_IN


def probe_widths(inputs: int, output_bits: int) -> dict[str, int]:
    """What can be watched of a layer. `i_valid` and `i_ready` have a bit for each input."""
    streams = {"i_valid": inputs, "i_ready": inputs, "o_valid": 1, "o_ready": 1}
    return streams | {"o_payload": output_bits, "busy": 1, "stalled": 1}


def probes(layer: Layer[Any]) -> dict[str, Value]:
    i_valid, i_ready = Cat(i.valid for i in layer.inputs), Cat(i.ready for i in layer.inputs)
    o, names = layer.o, probe_widths(len(layer.inputs), 0)
    values = i_valid, i_ready, o.valid, o.ready, Value.cast(o.payload), layer.busy, layer.stalled
    return dict(zip(names, values, strict=True))


def probe_name(layer: str, probe: str) -> str:
    return f"{layer}__{probe}"


def add_core(
    m: Module, plan: Plan, place: Place
) -> tuple[VideoIn, dict[str, Layer[Any]], VideoOut]:
    order = plan.network.metadata.channel_order
    video_in = VideoIn(plan.port, plan.size, channel_order=order)
    video_out = VideoOut(
        plan.output.beats[-1], plan.output_size, channel_order=order, target=plan.target
    )
    place(VIDEO_IN, video_in)
    place(OUTPUT, video_out)
    sources = {plan.network.inputs[0]: video_in.o}
    layers = add_pipeline(m, plan.stages, plan.routes, place, sources=sources, sink=video_out.i)
    return video_in, layers, video_out


class FlareNet(wiring.Component):
    """Filters the video on `i` into `o`, in the `sync` domain."""

    def __init__(self, plan: Plan):
        self._plan = plan
        ports = {
            "i": In(video_signature(plan.port)),
            "o": Out(video_signature(plan.output.beats[-1])),
        }
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        video_in, _, video_out = add_core(m, self._plan, m.submodules.__setitem__)
        wiring.connect(m, wiring.flipped(self.i), video_in.i)
        wiring.connect(m, video_out.o, wiring.flipped(self.o))
        return m


class AxiFlareNet(wiring.Component):
    """The core with AXI4-Stream video ports, its own clock, and a reset register for each layer.

    `probes` names each layer's streams and its `busy` and `stalled` flags at the top level,
    for simulators and logic analysers. Nothing reads them, so they cost nothing.
    """

    def __init__(self, plan: Plan):
        self._plan = plan
        ports = {"aclk": In(1), "aresetn": In(1)}
        for prefix, flow, beat in (("s", In, plan.port), ("m", Out, plan.output.beats[-1])):
            fields = {
                name: field.width for name, field in video_signature(beat).members["payload"].shape
            }
            ports |= {
                f"{prefix}_axis_video_t{name}": flow(width)
                for name, width in (fields | {"valid": 1}).items()
            }
            ports[f"{prefix}_axis_video_tready"] = flow(1).flip()
        super().__init__(ports)

        self.probes = {
            stage.name: {
                probe: Signal(width, name=probe_name(stage.name, probe))
                for probe, width in probe_widths(len(stage.inputs), stage.output.bits).items()
            }
            for stage in plan.stages
        }

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain(reset_less=True)
        domain.clk = self.aclk
        was_reset = Signal()
        m.d.sync += was_reset.eq(~self.aresetn)

        def place(name: str, component: wiring.Component) -> None:
            # Feeding back stretches it by a cycle, and stops tools from merging the copies.
            reset = Signal(name=probe_name(name, "reset"), attrs={"keep": "true"})
            m.d.sync += reset.eq(~self.aresetn | reset & was_reset)
            m.submodules[name] = ResetInserter(reset)(component)

        video_in, layers, video_out = add_core(m, self._plan, place)
        i, o = video_in.i, video_out.o
        m.d.comb += [
            i.p.data.eq(self.s_axis_video_tdata),
            i.p.user.eq(self.s_axis_video_tuser),
            i.p.last.eq(self.s_axis_video_tlast),
            i.valid.eq(self.s_axis_video_tvalid),
            self.s_axis_video_tready.eq(i.ready & ~was_reset),
            self.m_axis_video_tdata.eq(o.p.data),
            self.m_axis_video_tuser.eq(o.p.user),
            self.m_axis_video_tlast.eq(o.p.last),
            self.m_axis_video_tvalid.eq(o.valid & ~was_reset),
            o.ready.eq(self.m_axis_video_tready),
        ]
        for name, layer in layers.items():
            m.d.comb += [
                self.probes[name][probe].eq(value) for probe, value in probes(layer).items()
            ]
        return m
