"""Runs a core, or some of its layers, in Amaranth's simulator."""

import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Cat, Elaboratable, Signal, Value
from amaranth.sim import Simulator, SimulatorContext

from rtl.planner.plan import Plan
from rtl.top import AxiFlareNet
from sim.recording import PATIENCE, Activity, Job, Probes, Recording, Transfers


class Port(NamedTuple):
    valid: Value
    ready: Value
    payload: Value


@dataclass(frozen=True, kw_only=True)
class Design:
    top: Elaboratable
    inputs: Sequence[Port]
    output: Port
    probes: Mapping[str, Mapping[str, Signal]]
    resetn: Signal | None = None
    has_video_clock: bool = False


def core_design(plan: Plan) -> Design:
    top = AxiFlareNet(plan)

    def port(prefix: str) -> Port:
        valid, ready, *payload = (
            getattr(top, f"{prefix}_axis_video_t{name}")
            for name in ("valid", "ready", "data", "user", "last")
        )
        return Port(valid, ready, Cat(payload))

    return Design(
        top=top,
        inputs=[port("s")],
        output=port("m"),
        probes=top.probes,
        resetn=top.aresetn,
        has_video_clock=bool(plan.shell.video_clock_mhz),
    )


@dataclass(frozen=True)
class AmaranthEngine:
    """With `vcd`, it also saves every signal there, and a GTKWave file that groups the probes."""

    design: Callable[[], Design]
    clock_mhz: float
    vcd: Path | None = None

    def __call__(self, job: Job) -> Recording:
        if job.host.steps:
            raise ValueError("only the Verilator engine drives the registers")
        design = self.design()
        bench = _Bench(design, job)
        simulator = Simulator(design.top)
        simulator.add_clock(1e-6 / self.clock_mhz)
        if design.has_video_clock:
            simulator.add_clock(1e-6 / self.clock_mhz, domain="video")
        simulator.add_testbench(bench.run)
        traces = {name: list(probes.values()) for name, probes in design.probes.items()}
        if self.vcd:
            self.vcd.parent.mkdir(parents=True, exist_ok=True)
        saving = self.vcd and simulator.write_vcd(
            str(self.vcd), str(self.vcd.with_suffix(".gtkw")), traces=traces
        )
        with saving or nullcontext():
            simulator.run()
        return bench.recording()


class _Bench:
    """The same bench as `harness.cpp`, for any number of inputs."""

    def __init__(self, design: Design, job: Job):
        self._design, self._job = design, job
        self._accepted: list[list[int]] = [[] for _ in design.inputs]
        self._received: list[tuple[int, int]] = []
        self._cycles: list[Mapping[str, Probes]] = []

    async def run(self, ctx: SimulatorContext) -> None:
        design, job, traffic = self._design, self._job, self._job.traffic
        chance = random.Random(traffic.seed).random
        probes = [signal for layer in design.probes.values() for signal in layer.values()]
        if design.resetn is not None:
            await ctx.tick().repeat(4)
            ctx.set(design.resetn, 1)

        due = [traffic.due(beats).tolist() for beats in job.inputs]
        offering, idle = [False] * len(design.inputs), 0
        while (
            len(self._received) < job.expected_beats
            and idle < PATIENCE
            and len(self._cycles) < job.stop
        ):
            cycle, willing = len(self._cycles), chance() >= traffic.output_stall
            changes: list[tuple[Value, int]] = [(design.output.ready, willing)]
            for index, (port, beats) in enumerate(zip(design.inputs, job.inputs, strict=True)):
                sent = len(self._accepted[index])
                if not offering[index] and sent < len(beats):
                    offering[index] = cycle >= due[index][sent] and chance() >= traffic.input_stall
                    willing &= offering[index]
                    changes.append((port.payload, int.from_bytes(beats[sent].tobytes(), "little")))
                changes.append((port.valid, offering[index]))
            _set_together(ctx, changes)

            sampled = iter(
                (
                    await ctx.tick().sample(
                        *design.output, *(i.ready for i in design.inputs), *probes
                    )
                )[2:]
            )
            valid, ready, payload = next(sampled), next(sampled), next(sampled)
            moved = valid
            if valid and ready:
                self._received.append((cycle, payload))
            for index in range(len(offering)):
                if next(sampled) and offering[index]:
                    self._accepted[index].append(cycle)
                    offering[index], moved = False, True
            now = {
                name: {probe: next(sampled) for probe in layer}
                for name, layer in design.probes.items()
            }
            self._cycles.append(now)
            moved |= any(
                layer["busy"] or (layer["o_valid"] and layer["o_ready"]) for layer in now.values()
            )
            idle = 0 if moved else idle + willing
            job.progress(cycle)

    def recording(self) -> Recording:
        activity, captured = {}, {}
        for name, signals in self._design.probes.items():
            history = [cycle[name] for cycle in self._cycles]
            beats = [
                (cycle, now["o_payload"])
                for cycle, now in enumerate(history)
                if now["o_valid"] and now["o_ready"]
            ]
            captured[name] = _transfers(beats, len(signals["o_payload"]))
            busy, stalled = (sum(now[probe] for now in history) for probe in ("busy", "stalled"))
            activity[name] = Activity(busy, stalled, len(beats), history[-1])
        return Recording(
            accepted=np.array(self._accepted[0], np.int64),
            output=_transfers(self._received, len(self._design.output.payload)),
            activity=activity,
            captured=captured,
            watched=self._cycles[self._job.watch.start : self._job.watch.stop],
        )


def _set_together(ctx: SimulatorContext, changes: Sequence[tuple[Value, int]]) -> None:
    """One assignment for all, since the design settles again after each."""
    bits = 0
    for signal, value in reversed(changes):
        bits = bits << len(signal) | value
    ctx.set(Cat(signal for signal, _ in changes), bits)


def _transfers(beats: Sequence[tuple[int, int]], bits: int) -> Transfers:
    size = -(-bits // 8)
    data = b"".join(payload.to_bytes(size, "little") for _, payload in beats)
    return Transfers(
        np.array([cycle for cycle, _ in beats], np.int64),
        np.frombuffer(data, np.uint8).reshape(-1, size),
    )
