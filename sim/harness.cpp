// Plays beats into a Verilated core and records what comes out. sim/verilator.py is its only caller
// and describes the files, which lie in the working directory.

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "Vcore.h"
#include "verilated.h"
#include "verilated_syms.h"

struct Probe {
    const uint8_t* data;
    size_t bytes;
};

struct Layer {
    std::vector<Probe> probes;  // in the order of rtl.top.probe_widths
    uint64_t busy = 0, stalled = 0, beats = 0;
    std::ofstream captured;
};
enum { O_VALID = 2, O_READY, O_PAYLOAD, BUSY, STALLED, PROBES };

static void put(std::ostream& file, const void* data, size_t bytes) {
    file.write(static_cast<const char*>(data), bytes);
}

static void put_probes(std::ostream& file, const Layer& layer) {
    for (const Probe& probe : layer.probes) put(file, probe.data, probe.bytes);
}

// Runs sim.recording.BusStep in turn. It looks at the bus before a clock edge, and drives it after.
struct Host {
    std::ifstream file{"bus", std::ios::binary};
    struct { uint32_t address, value, mask; } step;
    bool working = false, asked = false, answered = false, repeats = false;
    uint64_t done = 0;

    bool pending() { return working || file.peek() != EOF; }
#ifdef REGISTERS
    bool look(const Vcore& core) {
        asked = core.s_axi_awready || core.s_axi_arready;
        answered = working && (core.s_axi_bvalid || core.s_axi_rvalid);
        repeats = answered && (core.s_axi_rdata & step.mask) != (step.mask ? step.value : 0);
        return answered && !repeats;
    }
    void drive(Vcore& core, bool may_start) {
        if (asked) core.s_axi_awvalid = core.s_axi_wvalid = core.s_axi_arvalid = 0;
        if (answered && !repeats) working = false, ++done;
        if (!repeats && (working || !may_start || !pending())) return;
        if (!repeats) file.read(reinterpret_cast<char*>(&step), sizeof step);
        core.s_axi_awaddr = core.s_axi_araddr = step.address, core.s_axi_wdata = step.value;
        core.s_axi_awvalid = core.s_axi_wvalid = !step.mask, core.s_axi_arvalid = !!step.mask;
        core.s_axi_wstrb = 15, core.s_axi_bready = core.s_axi_rready = working = true;
    }
#else
    bool look(const Vcore&) { return false; }
    void drive(Vcore&, bool) {}
#endif
};

int main() {
    std::ifstream settings("settings");
    std::string top;
    uint64_t in_bytes, out_bytes, expected, seed, patience, capture, watch_from, watch_to, stop, count;
    uint64_t host_after_input, host_after_output;
    double input_stall, output_stall;
    settings >> top >> in_bytes >> out_bytes >> expected >> seed >> input_stall >> output_stall
        >> patience >> host_after_input >> host_after_output
        >> capture >> watch_from >> watch_to >> stop >> count;

    VerilatedContext context;
    context.randReset(2);  // so that reading a RAM before writing it shows
    context.randSeed(1);
    Vcore core(&context);

    const VerilatedScope* scope = context.scopeFind(("TOP." + top).c_str());
    std::vector<Layer> layers(count);
    for (size_t index = 0; index < count; ++index) {
        for (int probe = 0; probe < PROBES; ++probe) {
            std::string name;
            size_t bytes;
            settings >> name >> bytes;
            const VerilatedVar* signal = scope ? scope->varFind(name.c_str()) : nullptr;
            if (!signal) return printf("the Verilog has no signal %s\n", name.c_str()), 1;
            layers[index].probes.push_back({static_cast<const uint8_t*>(signal->datap()), bytes});
        }
        if (capture) layers[index].captured.open("layer" + std::to_string(index), std::ios::binary);
    }

    std::ifstream input("input", std::ios::binary), schedule("due", std::ios::binary);
    std::ofstream accepted("accepted", std::ios::binary), output("output", std::ios::binary);
    std::ofstream watched("watched", std::ios::binary), totals("totals", std::ios::binary);
    std::mt19937_64 random(seed);
    std::bernoulli_distribution input_stalls(input_stall), output_stalls(output_stall);
    auto clock = [&](bool level) {
#ifdef VIDEO_CLOCK
        core.video_aclk = level;
#endif
        core.aclk = level, core.eval();
    };

    std::memset(&core.s_axis_video_tdata, 0, sizeof core.s_axis_video_tdata);
    core.s_axis_video_tuser = core.s_axis_video_tlast = 0;
    core.aresetn = core.s_axis_video_tvalid = core.m_axis_video_tready = 0;
#ifdef REGISTERS
    core.s_axi_awvalid = core.s_axi_wvalid = core.s_axi_arvalid = 0;
#endif
    for (int cycle = 0; cycle < 4; ++cycle) clock(0), clock(1);
    core.aresetn = 1;

    Host host;
    uint64_t cycle = 0, due = 0, sent = 0, received = 0, idle = 0;
    schedule.read(reinterpret_cast<char*>(&due), 8);
    for (; received < expected && idle < patience && cycle < stop; ++cycle) {
        const bool more = input.peek() != EOF;
        const bool may_send = more && (sent < host_after_input || host.done || !host.pending());
        if (!core.s_axis_video_tvalid && may_send && cycle >= due && !input_stalls(random)) {
            schedule.read(reinterpret_cast<char*>(&due), 8);
            input.read(reinterpret_cast<char*>(&core.s_axis_video_tdata), in_bytes);
            const int marks = input.get();
            core.s_axis_video_tuser = marks & 1, core.s_axis_video_tlast = marks >> 1;
            core.s_axis_video_tvalid = 1;
        }
        core.m_axis_video_tready = !output_stalls(random);
        clock(0);

        const bool taken = core.s_axis_video_tvalid && core.s_axis_video_tready;
        if (taken) ++sent, put(accepted, &cycle, 8);
        if (core.m_axis_video_tvalid && core.m_axis_video_tready) {
            const uint8_t marks = core.m_axis_video_tuser | core.m_axis_video_tlast << 1;
            ++received, put(output, &cycle, 8);
            put(output, &core.m_axis_video_tdata, out_bytes), put(output, &marks, 1);
        }

        // Only cycles on which the bench holds nothing back count towards a hang.
        idle += core.m_axis_video_tready && (core.s_axis_video_tvalid || !may_send);
        if (host.look(core) || taken || core.m_axis_video_tvalid) idle = 0;
        for (Layer& layer : layers) {
            const Probe* probe = layer.probes.data();
            layer.stalled += *probe[STALLED].data;
            if (*probe[BUSY].data) ++layer.busy, idle = 0;
            if (*probe[O_VALID].data && *probe[O_READY].data) {
                ++layer.beats, idle = 0;
                if (capture) {
                    put(layer.captured, &cycle, 8);
                    put(layer.captured, probe[O_PAYLOAD].data, probe[O_PAYLOAD].bytes);
                }
            }
            if (cycle >= watch_from && cycle < watch_to) put_probes(watched, layer);
        }

        clock(1);
        if (taken) core.s_axis_video_tvalid = 0;
        host.drive(core, received >= host_after_output);
        if (cycle % 16384 == 0) printf("%llu\n", (unsigned long long)cycle), fflush(stdout);
    }

    for (const Layer& layer : layers) {
        put(totals, &layer.busy, 8), put(totals, &layer.stalled, 8), put(totals, &layer.beats, 8);
        put_probes(totals, layer);
    }
    core.final();
}
