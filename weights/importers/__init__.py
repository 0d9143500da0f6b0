"""From a user's model to the float graph.

`keras_program` and `onnx_nodes` turn a file into operations, and `lowering` runs them on a
`Builder`. What an operation becomes is written once, for both: in `windows`, `arithmetic` and
`moves`.
"""

from pathlib import Path

from weights import keras_file
from weights.graph import Graph
from weights.importers import keras_program, onnx_nodes
from weights.importers.lowering import lower
from weights.network import Metadata

ONNX = ".onnx"
SUFFIXES = (*keras_file.SUFFIXES, ONNX)


def import_model(path: Path, metadata: Metadata | None = None) -> Graph:
    """The float graph of a model file, or one `UserError` that lists all that is unsupported."""
    reader = onnx_nodes if path.suffix.lower() == ONNX else keras_program
    return lower(reader.program(path), metadata or Metadata())
