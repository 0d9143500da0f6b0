"""Cartesian genetic programming (Loni et al. 2018), for networks that give a picture.

A genome is a grid of nodes. Each names a kind of block and two nodes in the columns before it.
Only the active nodes, those that the output depends on, become part of the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple, Self

from numpy.random import Generator

from weights.search.settings import COARSEST
from weights.training.fields import pick


class Kind(StrEnum):
    CONV_BLOCK = auto()
    RES_BLOCK = auto()
    STRIDED = auto()
    SEPARABLE = auto()
    TRANSPOSED = auto()
    MAX_POOL = auto()
    AVERAGE_POOL = auto()
    RELU = auto()
    SUM = auto()
    CONCAT = auto()


ROWS, COLUMNS, LEVELS_BACK = 2, 14, 3
WIDTHS, KERNELS = (4, 8, 12, 16), (1, 3, 5)
WIDENING = {1: 1, 2: 2, 4: 3, 8: 4, 16: 4}  # by scale, as in Listing 1: coarse layers are cheap
WIDEST = max(WIDTHS) * max(WIDENING.values())
# The largest network is a residual block in every column. Its second convolution is as large as
# its first, and the last factor covers biases, normalisation, projections and concatenations.
MAX_PARAMETERS = round(COLUMNS * 2 * (max(KERNELS) * WIDEST) ** 2 * 1.1)
PICTURE = 0  # the index of the input, among both nodes and blocks


class Node(NamedTuple):
    kind: Kind
    width: int
    kernel: int
    first: int
    second: int


@dataclass(frozen=True, kw_only=True)
class Block:
    """An active node, without the genes that make no difference to it."""

    kind: Kind | None = None  # the picture has none
    inputs: tuple[int, ...] = ()
    channels: int = 3
    kernel: int = 1
    scale: int = 1
    signed: bool = False


@dataclass(frozen=True)
class Blueprint:
    """The network that a genome stands for. Many genomes share one."""

    blocks: tuple[Block, ...] = (Block(),)

    @property
    def name(self) -> str:
        return "cgp-" + sha256(self.describe().encode()).hexdigest()[:10]

    def describe(self) -> str:
        steps = (
            f"{index}={block.kind}({','.join(map(str, block.inputs))}) "
            f"k{block.kernel} c{block.channels} /{block.scale}"
            for index, block in enumerate(self.blocks[1:], 1)
        )
        return "; ".join(steps) or "the head alone"


@dataclass(frozen=True)
class Genome:
    nodes: tuple[Node, ...]  # column by column; the first has the index 1
    output: int

    @classmethod
    def random(cls, rng: Generator, columns: int = COLUMNS) -> Self:
        """With its active nodes among the first `columns` columns."""
        nodes = (Node(*(pick(rng, each) for each in _alleles(i))) for i in range(ROWS * COLUMNS))
        return cls(tuple(nodes), pick(rng, _sources(columns)))

    def mutated(self, rng: Generator) -> Self:
        """Forced mutation: genes change, inactive ones among them, until the network does."""
        child, before = self, self.blueprint()
        while child.blueprint() == before:
            child = child._with_one_gene_changed(rng)
        return child

    def _with_one_gene_changed(self, rng: Generator) -> Self:
        genes = len(Node._fields)
        index, gene = divmod(int(rng.integers(len(self.nodes) * genes + 1)), genes)
        if index == len(self.nodes):
            return replace(self, output=int(rng.integers(len(self.nodes))) + 1)
        node = self.nodes[index]._replace(**{Node._fields[gene]: pick(rng, _alleles(index)[gene])})
        return replace(self, nodes=(*self.nodes[:index], node, *self.nodes[index + 1 :]))

    def blueprint(self) -> Blueprint:
        blocks = [Block()]

        @cache
        def visit(index: int) -> int:
            if index == PICTURE:
                return PICTURE
            node = self.nodes[index - 1]
            reads = (node.first, node.second)[: 2 if node.kind in (Kind.SUM, Kind.CONCAT) else 1]
            inputs = tuple(map(visit, reads))
            if (block := _block(node, inputs, [blocks[i] for i in inputs])) is None:
                return inputs[0]
            blocks.append(block)
            return len(blocks) - 1

        visit(self.output)
        return Blueprint(tuple(blocks))


def _block(node: Node, inputs: tuple[int, ...], sources: Sequence[Block]) -> Block | None:
    """None where the node would do nothing, and so passes its first input on."""
    first, last = sources[0], sources[-1]
    same = replace(first, kind=node.kind, inputs=inputs, kernel=1)
    coarser, finer = min(2 * first.scale, COARSEST), max(first.scale // 2, 1)

    def weighted(kernel: int, scale: int, signed: bool = False) -> Block:
        channels = node.width * WIDENING[scale]
        return replace(same, kernel=kernel, scale=scale, channels=channels, signed=signed)

    match node.kind:
        case Kind.CONV_BLOCK | Kind.RES_BLOCK:
            return weighted(node.kernel, first.scale)
        case Kind.SEPARABLE:
            return weighted(max(node.kernel, 3), first.scale)
        case Kind.STRIDED:
            return weighted(3, coarser, signed=True)
        case Kind.TRANSPOSED:
            return weighted(3, finer)
        case Kind.MAX_POOL | Kind.AVERAGE_POOL if coarser > first.scale:
            return replace(same, kernel=3 if node.kernel == 5 else 2, scale=coarser)
        case Kind.RELU if first.signed:
            return replace(same, signed=False)
        case Kind.SUM | Kind.CONCAT if inputs[0] != inputs[1]:
            joined = replace(same, scale=min(first.scale, last.scale))
            if node.kind == Kind.CONCAT and (both := first.channels + last.channels) <= 2 * WIDEST:
                return replace(joined, channels=both, signed=first.signed or last.signed)
            # The coarser input takes the finer one's channels, by a projection if they differ.
            channels = min(sources, key=lambda source: source.scale).channels
            signed = first.signed or last.signed or first.channels != last.channels
            return replace(joined, kind=Kind.SUM, channels=channels, signed=signed)
    return None


def _alleles(index: int) -> tuple[Sequence[Any], ...]:
    """The values that each gene of `nodes[index]` may take."""
    sources = _sources(index // ROWS)
    return tuple(Kind), WIDTHS, KERNELS, sources, sources


def _sources(column: int) -> list[int]:
    """What a node in `column` may read. The picture counts as the column before the first."""
    first = column - LEVELS_BACK
    return [*[PICTURE] * (first < 0), *range(1 + ROWS * max(first, 0), 1 + ROWS * column)]
