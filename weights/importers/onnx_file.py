"""Reads the nodes of an `.onnx` file as plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper
from onnx.checker import ValidationError

from weights.errors import UserError
from weights.files import check_model_size

MAX_NODES = 10_000
OLDEST_OPSET = 7  # before it, operands did not broadcast as NumPy's do
STANDARD = "", "ai.onnx"


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    kind: str  # with its domain, if that is not the standard one
    inputs: list[str]  # empty for one that is left out
    outputs: list[str]
    attributes: dict[str, Any]
    run: Callable[..., list[Any]]  # on arrays, by ONNX's own definition of it in NumPy


@dataclass(frozen=True, kw_only=True)
class Model:
    producer: str
    opset: int
    input: str
    shape: list[int | None]
    nodes: list[Node]
    constants: dict[str, Any]
    output: str


def read(path: Path) -> Model:
    check_model_size(path, path.stat().st_size)
    try:
        return _model(path, onnx.load(path, format="protobuf", load_external_data=False))
    except UserError:
        raise
    except (DecodeError, ValidationError, RuntimeError, LookupError, ValueError, TypeError):
        raise UserError(f"{path} is damaged or is not an ONNX model; export it again") from None


def _model(path: Path, model: onnx.ModelProto) -> Model:
    opset = {each.domain in STANDARD: each.version for each in model.opset_import}[True]
    if opset < OLDEST_OPSET:
        raise UserError(f"{path} is of opset {opset}; export it with {OLDEST_OPSET} or later")
    _load_external_data(path, model)
    graph = (inliner.inline_local_functions(model) if model.functions else model).graph
    if len(graph.node) > MAX_NODES:
        raise UserError(f"{path} has {len(graph.node)} nodes; use a model of at most {MAX_NODES}")

    constants = {each.name: _widened(numpy_helper.to_array(each)) for each in graph.initializer}
    inputs = [each for each in graph.input if each.name not in constants]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise UserError(
            f"{path} has {len(inputs)} inputs and {len(graph.output)} outputs; "
            "export a model that takes one picture and gives one"
        )
    return Model(
        producer=model.producer_name,
        opset=opset,
        input=inputs[0].name,
        shape=[max(each.dim_value, 0) or None for each in inputs[0].type.tensor_type.shape.dim],
        nodes=[_node(node, opset) for node in graph.node],
        constants=constants,
        output=graph.output[0].name,
    )


def _load_external_data(path: Path, model: onnx.ModelProto) -> None:
    """ONNX refuses any location outside the model's own folder."""
    tensors = [
        *model.graph.initializer,
        *(attribute.t for node in model.graph.node for attribute in node.attribute),
    ]
    outside = list(filter(external_data_helper.uses_external_data, tensors))
    check_model_size(path, sum(4 * int(np.prod(tensor.dims, dtype=float)) for tensor in outside))
    for tensor in outside:
        location = next((each.value for each in tensor.external_data if each.key == "location"), "")
        try:
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            numpy_helper.to_array(tensor)
        except (ValidationError, OSError, ValueError):
            raise UserError(
                f"{path} keeps its weights in {location!r}, which is missing, cut short or not in "
                "the model's folder; put the whole file beside the model"
            ) from None


def _node(node: onnx.NodeProto, opset: int) -> Node:
    values = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    return Node(
        name=node.name or node.output[0],
        kind=node.op_type if node.domain in STANDARD else f"{node.domain}.{node.op_type}",
        inputs=list(node.input),
        outputs=list(node.output),
        attributes={
            k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in values.items()
        },
        run=partial(_run, node, opset),
    )


def _run(node: onnx.NodeProto, opset: int, *inputs: Any) -> list[Any]:
    from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

    node.domain = ""
    given = {name: value for name, value in zip(node.input, inputs, strict=True) if name}
    graph = helper.make_graph(
        [node],
        "node",
        [helper.make_empty_tensor_value_info(name) for name in given],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    return list(map(_widened, ReferenceEvaluator(graph, opsets={"": opset}).run(None, given)))


def _widened(array: Any) -> Any:
    """Half-precision constants would lose bits in the arithmetic that folds them."""
    array = np.asarray(array)
    return array.astype(np.float32) if array.dtype.name in ("float16", "bfloat16") else array
