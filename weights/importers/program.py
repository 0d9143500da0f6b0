"""A model as a list of operations, whichever kind of file it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Operation:
    """`lowering(builder, *arguments, **attributes)`, where an `Output` stands for its value."""

    name: str
    kind: str
    lowering: Callable[..., Any] | None
    arguments: Sequence[Any]
    attributes: Mapping[str, Any]
    outputs: Sequence[str]
    in_keras: bool = False  # Keras can run it alone, by its name

    @property
    def label(self) -> str:
        return f"{self.name!r} ({repr(self.kind)[1:-1]})"


@dataclass(frozen=True, kw_only=True)
class Program:
    path: Path
    input: str
    shape: Sequence[int | None]
    layouts: Sequence[str]  # that the input may have, the likeliest first
    operations: Sequence[Operation]
    output: str
    constants: Mapping[str, Any] = field(default_factory=dict)
