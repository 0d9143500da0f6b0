"""The whole core: as a component for an Amaranth design, and with the ports of its Verilog."""

from typing import Any

from amaranth.hdl import Cat, ClockDomain, Module, ResetInserter, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.control.image import key_of, piece_count
from rtl.control.loader import LOADING, Loader
from rtl.control.register_map import FAULTS
from rtl.control.registers import AXI_LITE, EVENT_FLAGS, Registers
from rtl.layers.base import Layer
from rtl.layers.blend import STRENGTH, Blend
from rtl.parts.fifo import transfer
from rtl.pipeline import Place, add_pipeline
from rtl.planner.plan import Plan
from rtl.video.crossing import Crossing
from rtl.video.framing import VideoIn, VideoOut, video_signature
from rtl.video.strengths import Strengths
from weights.names import VIDEO_IN, VIDEO_OUT
from weights.network import FULL_STRENGTH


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
    m: Module, plan: Plan, place: Place, *, strength: Value, events: Any, loading: Any
) -> tuple[stream.Interface, dict[str, Layer[Any]], stream.Interface]:
    """Returns the video input, the layers and the video output."""
    order, target = plan.network.metadata.channel_order, plan.target
    video_in = VideoIn(
        plan.port, plan.size, depth=plan.input_depth, channel_order=order, target=target
    )
    video_out = VideoOut(
        plan.output.beats[-1], plan.output_size, channel_order=order, target=target
    )
    place(VIDEO_IN, video_in)
    place(VIDEO_OUT, video_out)
    loader = None
    if plan.is_reloadable:
        loader = _add_loader(m, plan, place, video_in, video_out)
        wiring.connect(m, loading, loader.host)
        place = _flushed_by(loader.flush, m, place)
    sources = {plan.network.inputs[0]: video_in.o}
    layers = add_pipeline(m, plan.stages, plan.routes, place, sources=sources, sink=video_out.i)
    m.d.comb += [events[fault.name].eq(video_in.faults[fault.name]) for fault in FAULTS]
    m.d.comb += events.frame_done.eq(video_out.frame_done)

    if loader:
        pieces = loader.o
        for layer in (layer for layer in layers.values() if layer.stage.stores):
            wiring.connect(m, pieces, layer.load)
            pieces = layer.load_rest
        m.d.comb += video_in.may_start.eq(loader.may_start)

    for name, layer in layers.items():
        if isinstance(layer, Blend):
            is_previous = plan.shell.wrapping.previous
            strengths = Strengths(plan.target, frames=plan.frames_inside, previous=is_previous)
            place(f"{name}__strengths", strengths)
            m.d.comb += [
                strengths.wanted.eq(strength),
                strengths.fault.eq(video_in.faults.as_value().any()),
                strengths.started.eq(video_in.started),
                video_in.may_start.eq(
                    strengths.room & loader.may_start if loader else strengths.room
                ),
                # It is queued as the frame's first pixel enters, so it is there before any pixel.
                layer.strength.eq(strengths.o.payload),
                strengths.o.ready.eq(layer.frame_ends),
            ]
    return video_in.i, layers, video_out.o


def _add_loader(
    m: Module, plan: Plan, place: Place, video_in: VideoIn, video_out: VideoOut
) -> Loader:
    loader = Loader(
        key=key_of(plan),
        pieces=piece_count(plan.stages),
        layers=len(plan.stages),
        beats=plan.port.beats(plan.size.pixels),
    )
    place("core__loader", loader)
    m.d.comb += [
        loader.started.eq(video_in.started),
        loader.beat.eq(transfer(video_in.o)),
        loader.left.eq(video_out.frame_done),
    ]
    return loader


def _flushed_by(flush: Value, m: Module, place: Place) -> Place:
    def place_flushed(name: str, component: wiring.Component) -> None:
        own = Signal(name=probe_name(name, "flush"), attrs={"keep": "true"}, reset_less=True)
        m.d.sync += own.eq(flush & ~own)  # feeding back stops tools from merging the copies
        place(name, ResetInserter(own)(component))

    return place_flushed


class FlareNet(wiring.Component):
    """Filters the video on `i` into `o`, in the `sync` domain.

    `strength`, from 0 to 256, is read as each frame starts. Each bit of `events` is a pulse.
    A reloadable core also has `loading`, which works as the load registers do.
    """

    def __init__(self, plan: Plan):
        self._plan = plan
        ports = {
            "i": In(video_signature(plan.port)),
            "o": Out(video_signature(plan.output.beats[-1])),
            "strength": In(STRENGTH, init=FULL_STRENGTH),
            "events": Out(EVENT_FLAGS),
        }
        super().__init__(ports | ({"loading": In(LOADING)} if plan.is_reloadable else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        i, _, o = add_core(
            m,
            self._plan,
            m.submodules.__setitem__,
            strength=self.strength,
            events=self.events,
            loading=wiring.flipped(self.loading) if self._plan.is_reloadable else None,
        )
        wiring.connect(m, wiring.flipped(self.i), i)
        wiring.connect(m, o, wiring.flipped(self.o))
        return m


class AxiFlareNet(wiring.Component):
    """The core with AXI4-Stream video and AXI4-Lite ports, and a reset register for each layer.

    `probes` names each layer's streams and its `busy` and `stalled` flags at the top level,
    for simulators and logic analysers. Nothing reads them, so they cost nothing.
    """

    def __init__(self, plan: Plan):
        self._plan = plan
        ports = {"aclk": In(1), "aresetn": In(1)}
        if plan.shell.video_clock_mhz:
            ports["video_aclk"] = In(1)
        for prefix, flow, beat in (("s", In, plan.port), ("m", Out, plan.output.beats[-1])):
            fields = {
                name: field.width for name, field in video_signature(beat).members["payload"].shape
            }
            ports |= {
                f"{prefix}_axis_video_t{name}": flow(width)
                for name, width in (fields | {"valid": 1}).items()
            }
            ports[f"{prefix}_axis_video_tready"] = flow(1).flip()
        ports |= {f"s_axi_{name}": member.flip() for name, member in AXI_LITE.members.items()}
        super().__init__(ports | {"irq": Out(1)})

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

        registers = Registers(_constants(self._plan))
        place("core__registers", registers)
        self._connect_bus(m, registers, was_reset)
        i, layers, o = add_core(
            m,
            self._plan,
            place,
            strength=registers.strength,
            events=registers.events,
            loading=getattr(registers, "loading", None),
        )
        if self._plan.shell.video_clock_mhz:
            m.domains.video = video = ClockDomain(reset_less=True)
            video.clk = self.video_aclk
            crossing = Crossing(self._plan.target, i.payload.shape(), o.payload.shape())
            place("core__crossing", crossing)
            wiring.connect(m, crossing.to_core, i)
            wiring.connect(m, o, crossing.from_core)
            self._connect_video(m, crossing.i, crossing.o, running=1)
        else:
            self._connect_video(m, i, o, running=~was_reset)

        for name, layer in layers.items():
            m.d.comb += [
                self.probes[name][probe].eq(value) for probe, value in probes(layer).items()
            ]
        return m

    def _connect_bus(self, m: Module, registers: Registers, was_reset: Value) -> None:
        m.d.comb += self.irq.eq(registers.irq)
        for name, member in AXI_LITE.members.items():
            outer, inner = getattr(self, f"s_axi_{name}"), getattr(registers.bus, name)
            if member.flow == Out:
                m.d.comb += inner.eq(outer)
            else:
                m.d.comb += outer.eq(inner & ~was_reset if name.endswith("valid") else inner)

    def _connect_video(
        self, m: Module, i: stream.Interface, o: stream.Interface, *, running: Value | int
    ) -> None:
        m.d.comb += [
            i.p.data.eq(self.s_axis_video_tdata),
            i.p.user.eq(self.s_axis_video_tuser),
            i.p.last.eq(self.s_axis_video_tlast),
            i.valid.eq(self.s_axis_video_tvalid),
            self.s_axis_video_tready.eq(i.ready & running),
            self.m_axis_video_tdata.eq(o.p.data),
            self.m_axis_video_tuser.eq(o.p.user),
            self.m_axis_video_tlast.eq(o.p.last),
            self.m_axis_video_tvalid.eq(o.valid & running),
            o.ready.eq(self.m_axis_video_tready),
        ]


def _constants(plan: Plan) -> dict[str, int]:
    wrapping = plan.shell.wrapping
    constants = plan.size._asdict() | {
        "scale": wrapping.scale or 1,
        "bits": wrapping.bits,
        "pixels_per_clock": plan.port.pixels,
        "has_blend": wrapping.blend,
        "previous": wrapping.previous,
        "linear": wrapping.linear,
    }
    return constants | {"key": key_of(plan)} if plan.is_reloadable else constants
