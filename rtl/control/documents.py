"""The register map as a C header and as a table. `python -m rtl.control.documents` prints that."""

from rtl.control.register_map import LOAD_REGISTERS, REGISTERS, Access


def c_header(top: str) -> str:
    """Every name starts with the core's, so that two cores' headers can be included together."""
    prefix = top.upper()
    lines = [f"/* The registers of {top}. Generated; do not edit. */"]
    lines += [f"#ifndef {prefix}_H", f"#define {prefix}_H"]
    for register in (*REGISTERS, *LOAD_REGISTERS):
        name = f"{prefix}_{register.name.upper()}"
        lines += [
            "",
            f"#define {name}_OFFSET 0x{register.offset:02X}u /* {register.access.value} */",
        ]
        for field, shift in zip(register.fields, register.shifts, strict=True):
            own = name if field.name == register.name else f"{name}_{field.name.upper()}"
            mask = (1 << field.bits) - 1 << shift
            lines.append(f"#define {own}_MASK 0x{mask:X}u /* {field.meaning.replace('`', '')} */")
            lines.append(f"#define {own}_SHIFT {shift}")
            if field.reset:
                lines.append(f"#define {own}_RESET 0x{field.reset:X}u")
    return "\n".join([*lines, "", "#endif", ""])


def markdown_table() -> str:
    lines = ["| offset | register | access | bits | field | reset | meaning |", "|---" * 7 + "|"]
    for register in (*REGISTERS, *LOAD_REGISTERS):
        head = [f"0x{register.offset:02X}", f"`{register.name.upper()}`", register.access.value]
        for field, shift in zip(register.fields, register.shifts, strict=True):
            bits = f"{shift + field.bits - 1}:{shift}" if field.bits > 1 else str(shift)
            name = "" if field.name == register.name else f"`{field.name.upper()}`"
            is_known = field.reset or register.access in (Access.WRITE, Access.STICKY)
            reset = f"0x{field.reset:X}" if is_known else ""
            lines.append(f"| {' | '.join([*head, bits, name, reset, field.meaning])} |")
            head = [""] * len(head)
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    print(markdown_table(), end="")
