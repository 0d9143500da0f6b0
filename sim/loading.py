"""What a processor does to load a reloadable core with other weights."""

from typing import NamedTuple

import numpy as np

from rtl.control.register_map import LOAD_FLAGS, LOAD_REGISTERS
from rtl.reload import image_for
from sim.core import Core
from sim.recording import BusStep, Host
from weights.network import Network

OFFSET = {register.name: register.offset for register in LOAD_REGISTERS}
FLAG = {flag.name: 1 << bit for bit, flag in enumerate(LOAD_FLAGS)}


class Reload(NamedTuple):
    network: Network
    after: int = 0  # frames, the last of which is still leaving the core when the load begins

    def host(self, core: Core) -> Host:
        (port_in, port_out), (result,) = core.ports, core.framed.outputs
        frame_out = port_out.beats(core.sizes[result].pixels)
        return Host(
            load_steps(image_for(self.network, core.network, core.report)),
            after_input=self.after * port_in.beats(core.size.pixels),
            after_output=self.after and (self.after - 1) * frame_out + 1,
        )


def load_steps(image: bytes) -> list[BusStep]:
    key, *words = np.frombuffer(image, "<u4").tolist()
    return [
        BusStep(OFFSET["load_begin"], key),
        BusStep(OFFSET["load_state"], FLAG["ready"], mask=FLAG["ready"]),
        *(BusStep(OFFSET["load_data"], word) for word in words),
    ]
