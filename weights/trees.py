"""Arguments as model files give them: lists and dictionaries, nested to any depth."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Output(NamedTuple):
    """Stands for what another operation gives."""

    name: str


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | dict):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def with_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: with_leaves(branch, change) for key, branch in tree.items()}
    return [with_leaves(each, change) for each in tree] if isinstance(tree, list) else change(tree)
