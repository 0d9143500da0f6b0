"""A core's FuseSoC core file."""

import json
from collections.abc import Collection

from boards.flow import crossing_files
from boards.templating import template


def core_file(top: str, *, files: Collection[str], description: str) -> str:
    """`files` names what the build has written."""
    constraints, script = crossing_files(top)
    crossing = {constraints: "user", script: "tclSource"} if constraints in files else {}
    # FuseSoC would read an XDC file unscoped, so it copies that one and sources the script.
    for_vivado = [{name: {"file_type": kind}} for name, kind in crossing.items()]
    return template(
        "fusesoc.core",
        top=top,
        description=json.dumps(description),
        crossing=f"  crossing:\n    files: {json.dumps(for_vivado)}\n" if crossing else "",
        filesets=json.dumps(["rtl", *["tool_vivado ? (crossing)"] * bool(crossing)]),
    )
