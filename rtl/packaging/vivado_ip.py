"""The script that packages a core as Vivado IP."""

from collections.abc import Collection, Iterator

from boards.flow import VIDEO_CLOCK, crossing_files
from boards.templating import tcl_word, tcl_words, template
from rtl.control.register_map import ADDRESS_BITS, LOAD_REGISTERS, REGISTERS, Access

_CONTROL, _VIDEO_IN, _VIDEO_OUT = "s_axi", "s_axis_video", "m_axis_video"
_ACCESS = {
    Access.READ: "read-only",
    Access.WRITE: "read-write",
    Access.COMMAND: "write-only",
    Access.STICKY: "read-write",
}


def ip_script(top: str, *, part: str, ports: Collection[str], description: str) -> str:
    """`ports` names all the ports of the module `top`."""
    constraints, _ = crossing_files(top)
    return template(
        "package_ip.tcl",
        top=top,
        part=tcl_word(part),
        description=tcl_word(description),
        crossing=constraints if VIDEO_CLOCK in ports else "",
        interfaces="\n\n".join(_interfaces(ports)),
        control=_CONTROL,
        range=str(1 << ADDRESS_BITS),
        registers="\n".join(_registers()),
    )


def _interfaces(ports: Collection[str]) -> Iterator[str]:
    def bus(name: str, kind: str, mode: str, **parameters: str) -> str:
        prefix = f"{name}_"
        own = {port.removeprefix(prefix).upper(): port for port in ports if port.startswith(prefix)}
        return _interface(name, f"interface:{kind}", mode, own, parameters)

    def signal(port: str, kind: str, logical: str, mode: str, **parameters: str) -> str:
        return _interface(port, f"signal:{kind}", mode, {logical: port}, parameters)

    yield bus(_VIDEO_IN, "axis", "slave")
    yield bus(_VIDEO_OUT, "axis", "master")
    yield bus(_CONTROL, "aximm", "slave", PROTOCOL="AXI4LITE")
    yield signal("aresetn", "reset", "RST", "slave", POLARITY="ACTIVE_LOW")
    yield signal("irq", "interrupt", "INTERRUPT", "master", SENSITIVITY="LEVEL_HIGH")

    # With no FREQ_HZ, a clock takes the frequency of whatever drives it in the block design.
    video = f"{_VIDEO_IN}:{_VIDEO_OUT}"
    buses = _CONTROL if VIDEO_CLOCK in ports else f"{_CONTROL}:{video}"
    yield signal(
        "aclk", "clock", "CLK", "slave", ASSOCIATED_BUSIF=buses, ASSOCIATED_RESET="aresetn"
    )
    if VIDEO_CLOCK in ports:
        yield signal(VIDEO_CLOCK, "clock", "CLK", "slave", ASSOCIATED_BUSIF=video)


def _interface(
    name: str, kind: str, mode: str, ports: dict[str, str], parameters: dict[str, str]
) -> str:
    lines = [f"set bus [declare_interface {name} {kind} {mode}]"]
    lines += (f"declare_port $bus {tcl_words(pair)}" for pair in ports.items())
    lines += (f"declare_parameter $bus {tcl_words(pair)}" for pair in parameters.items())
    return "\n".join(lines)


def _registers() -> Iterator[str]:
    for register in (*REGISTERS, *LOAD_REGISTERS):
        name, access = register.name.upper(), _ACCESS[register.access]
        yield f"set register [declare_register $block {name} 0x{register.offset:02X} {access}]"
        properties = ["access", access]
        if register.access == Access.STICKY:
            properties += ["modified_write_value", "oneToClear"]
        for field, shift in zip(register.fields, register.shifts, strict=True):
            words = field.name.upper(), shift, field.bits, field.meaning.replace("`", "")
            yield f"declare_field $register {tcl_words([*words, *properties])}"
