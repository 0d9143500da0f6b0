"""Runs a model's operations on a `Builder`, and reports all that it cannot build at once."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from inspect import signature
from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from weights.errors import UserError
from weights.framing import period
from weights.geometry import Size
from weights.graph import Graph, Input, Node
from weights.importers.builder import (
    LAYOUTS,
    Builder,
    Picture,
    Streamed,
    UnsupportedError,
    require,
)
from weights.importers.lineage import Lineage
from weights.importers.moves import picture
from weights.importers.ports import connected
from weights.importers.program import Operation, Program
from weights.importers.simplify import fuse, leading_to
from weights.names import plain_name
from weights.network import Metadata
from weights.trees import Output, leaves, with_leaves

PORT_CHANNELS = range(1, 7)
MAX_WEIGHTS = 16_000_000  # four times what the largest device's memory holds
# The frame that a model with a free size is tried on. Strides up to 128, and 3, divide it.
TRIED_SIDE = 384
OTHER_SIDES = range(TRIED_SIDE, TRIED_SIDE + 8)  # for blocks that come after a crop or a padding

REASONS = {
    "Lambda": "it holds Python code, which is never run; use a built-in layer or operation",
    "Instance|GroupNorm|Global|Adaptive": "it needs the whole frame before it can give a pixel",
    "Quantize|QLinear|Integer": "it is quantised already; export the float model",
}
# What wrong settings or shapes raise in a lowering.
_DAMAGE = LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError


class Attempt(NamedTuple):
    nodes: list[Node]
    builder: Builder
    problems: list[str]
    is_misfit: bool  # nothing is unsupported, but some shapes do not fit


def lower(program: Program, metadata: Metadata) -> Graph:
    given = [program.constants, *(each.attributes for each in program.operations)]
    if sum(each.size for each in leaves(given) if isinstance(each, np.ndarray)) > MAX_WEIGHTS:
        raise UserError(
            f"{program.path} has more than {MAX_WEIGHTS:,} weights, which no FPGA's memory holds; "
            "use a smaller model"
        )
    shape, problems = program.shape, list[str]()
    for layout in program.layouts if len(shape) == 4 else ():
        stated = dict(zip(layout, shape, strict=True))
        if stated["c"] not in PORT_CHANNELS:
            continue
        declared = Size(stated["w"] or 0, stated["h"] or 0)
        for tried in starmap(Size, product(*([n] if n else OTHER_SIDES for n in declared))):
            if not (attempt := _attempt(program, layout, tried)).is_misfit:
                break
        if attempt.builder.reads_size and not all(declared) and not attempt.problems:
            strides = period(Graph(nodes=tuple(attempt.nodes), metadata=metadata))
            sides = zip(declared, tried, strides, strict=True)
            larger = Size(
                *(fixed or n + step * (TRIED_SIDE // step + 1) for fixed, n, step in sides)
            )
            attempt.problems.extend(_differences(attempt, _attempt(program, layout, larger)))
        if attempt.builder.needs_multiples:
            declared = tried
        if not attempt.problems:
            return connected(fuse(attempt.nodes), replace(metadata, declared_size=declared))
        problems = problems or attempt.problems
    if not problems:
        raise UserError(
            f"the input of {program.path} has the shape {list(shape)}; "
            "save a model that takes a batch of pictures with 1 to 6 channels"
        )
    heading = f"cannot build {program.path}; replace these layers (see docs/importing.md):"
    raise UserError("\n  ".join([heading, *problems]))


def _attempt(program: Program, layout: str, size: Size) -> Attempt:
    b, stated = Builder(), dict(zip(layout, program.shape, strict=True))
    source = Input(
        name=plain_name(program.input, ()), channels=stated["c"] or 0, layers=(program.input,)
    )
    b.nodes[source.name] = source
    first = Picture(node=source, unpadded=size, axes=layout, batch=stated["n"] or 1)
    values, lineage = {**program.constants, program.input: first}, Lineage(program.input)

    unsupported, damaged = list[str](), list[str]()
    labels: dict[str | None, str] = {each.name: each.label for each in program.operations}
    for operation in (*program.operations, port := _port(program)):
        if operation is port and unsupported:
            break
        label, b.layer = operation.label, operation.name
        read = [
            each.name
            for each in leaves([operation.arguments, operation.attributes])
            if isinstance(each, Output)
        ]
        known = len(b.nodes)
        try:
            result = _run(b, operation, values)
        except (UnsupportedError, MemoryError, *_DAMAGE) as error:
            if isinstance(error, UnsupportedError):
                unsupported.append(f"{labels.get(error.layer, label)}: {error}")
            else:
                damaged.append(f"{label}: its settings or weights are damaged or do not fit")
            # Its input stands in for its result, so that the layers after it are checked too.
            stand_in = next((values[n] for n in read if isinstance(values.get(n), Streamed)), first)
            values |= dict.fromkeys(operation.outputs, stand_in)
            continue
        results = result if isinstance(result, list) else [result]
        values |= zip(operation.outputs, results, strict=False)
        lineage.note(b, operation, read, values, is_new=len(b.nodes) > known)
    # After a stand-in, shapes are guesses, and a misfit says nothing.
    problems = list(dict.fromkeys(unsupported)) or damaged[:1]
    nodes = [] if problems else leading_to(list(b.nodes.values()), values[""].node.name)
    return Attempt(nodes, b, problems, is_misfit=bool(damaged) and not unsupported)


def _run(b: Builder, operation: Operation, values: Mapping[str, Any]) -> Any:
    if operation.lowering is None:
        reasons = (why for kinds, why in REASONS.items() if re.search(kinds, operation.kind))
        raise UnsupportedError(next(reasons, "this kind of layer is not supported"))
    arguments, attributes = with_leaves(
        [operation.arguments, operation.attributes],
        lambda each: values[each.name] if isinstance(each, Output) else each,
    )
    parameters = signature(operation.lowering).parameters.values()
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters)
    unknown = attributes.keys() - {each.name for each in parameters} if not takes_any else set()
    faults = [f"{name}={attributes[name]!r:.40} is not supported" for name in sorted(unknown)]
    arrays = [each for each in leaves([arguments, attributes]) if isinstance(each, np.ndarray)]
    # An infinite number is a fair limit for a clip, but never a fair weight.
    if any(
        np.isnan(a).any() or (a.size > 1 and np.isinf(a).any())
        for a in arrays
        if a.dtype.kind == "f"
    ):
        faults.append("its weights hold NaN or infinity")
    require(not faults, "; ".join(faults))
    with np.errstate(all="ignore"):
        return operation.lowering(b, *arguments, **attributes)


def _port(program: Program) -> Operation:
    def leave(b: Builder, x: Any) -> Picture:
        result = b.padded(picture(b, x))
        require(result.axes in LAYOUTS, "its axes are in neither NCHW nor NHWC order")
        require(result.channels in PORT_CHANNELS, f"it has {result.channels} channels, not 1 to 6")
        return result

    return Operation(
        name=program.output,
        kind="the output",
        lowering=leave,
        arguments=[Output(program.output)],
        attributes={},
        outputs=[""],
    )


def _differences(first: Attempt, second: Attempt) -> Iterator[str]:
    yield from second.problems
    geometry = [
        {node.name: (getattr(node, "rows", 0), getattr(node, "columns", 0)) for node in each.nodes}
        for each in (first, second)
    ]
    for name in dict.fromkeys([*geometry[0], *geometry[1]]) if not second.problems else ():
        if geometry[0].get(name) != geometry[1].get(name):
            yield f"{name!r}: its window depends on the frame's size; give the model a fixed one"
