"""If one place runs, does a later one? This is control dependence, as LLVM's MustExecute uses it.

    ^home:
      scf.for %i = %c0 to %n step %c1 {
        scf.if %wanted { ^node }
      }

Here `node` runs after `home` exactly if `0 < %n` and `%wanted`.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import SSAValue

from ..interfaces import LoopLikeOpInterface
from ..syntax.dominance import DominatorTree
from .bounds import Bounds
from .control_flow import Edge, FlowGraph, Node
from .integer_expressions import Expression, loop_range
from .loops import LoopNest


class NonEmpty(NamedTuple):
    """A loop has an iteration."""

    lower: Expression
    upper: Expression


class Taken(NamedTuple):
    """A branch goes one way."""

    condition: SSAValue
    value: bool
    initial: Mapping[SSAValue, SSAValue]
    """If it is a loop's first test: what the values that the loop carries start as."""


Condition = NonEmpty | Taken


def dominators_of(node: Node) -> Iterator[Node]:
    """Itself first, as far as its scope."""
    current: Node | None = node
    while current is not None:
        yield current
        current = node.graph.dominators.immediate_dominator(current)


class Execution:
    def __init__(self, graph: FlowGraph, loops: LoopNest, bounds: Bounds) -> None:
        self._graph, self._loops, self._bounds = graph, loops, bounds
        self._controlling: dict[Node, tuple[Node, list[Condition] | None]] = {}

    def conditions(self, home: Node, node: Node) -> list[Condition] | None:
        """Outermost first. None if they cannot be stated. `home` dominates `node`.

        They are exact as far as their values are the same each time that `node` could run.
        """
        found: list[Condition] = []
        while True:
            first, step = self._control(node)
            if self._graph.dominators.dominates(first, home):
                return found
            above = self._graph.dominators.immediate_dominator(first)
            if step is None or above is None:
                return None
            found, node = [*step, *found], above

    def first_equivalent(self, node: Node) -> Node:
        """The earliest dominator after which `node` is sure to run."""
        return self._control(node)[0]

    def _control(self, node: Node) -> tuple[Node, list[Condition] | None]:
        """That dominator, and when it runs after the one above it."""
        path: list[Node] = []
        for current in dominators_of(node):
            if current in self._controlling:
                break
            path.append(current)
            if (step := self._step(current)) != []:
                self._controlling[current] = current, step
                break
        self._controlling |= dict.fromkeys(path, self._controlling[current])  # pyright: ignore
        return self._controlling[node]

    def _step(self, node: Node) -> list[Condition] | None:
        above, later = self._graph.dominators.immediate_dominator(node), self._post_dominators
        if above is None:
            return None
        if above in later and later.dominates(node, above):
            return []
        entries = self._entries(node)
        if len(entries) != 1 or (edge := entries[0]).source is not above or edge.op is None:
            return None
        if edge.guard is not None:
            return [Taken(*edge.guard, self._initial_values(edge))]
        loop = LoopLikeOpInterface.of(edge.op)
        if loop is None or loop.body(edge.op) is not node.block:
            return None
        ranges = (loop_range(each, self._bounds.is_natural) for each in loop.inductions(edge.op))
        return [
            NonEmpty(lower, upper)
            for lower, upper, _ in ranges
            if self._bounds.range(lower).high >= self._bounds.range(upper).low
        ]

    def _entries(self, node: Node) -> list[Edge]:
        """The incoming edges other than back edges."""
        dominates = self._graph.dominators.dominates
        return [edge for edge in node.live_incoming() if not dominates(node, edge.source)]

    def _initial_values(self, stay: Edge) -> dict[SSAValue, SSAValue]:
        """A loop whose first test fails is left, so that test alone decides if its body runs."""
        head, loop = stay.source, self._loops.headed_by(stay.source)
        others = (edge.target for edge in head.outgoing if edge is not stay)
        if loop is None or any(loop in self._loops.around(each) for each in others):
            return {}
        entries = self._entries(head)
        pairs = zip(head.values, entries[0].values, strict=True) if len(entries) == 1 else ()
        return {value: initial for value, initial in pairs if initial is not None}

    @cached_property
    def _post_dominators(self) -> DominatorTree[Node | None]:
        def predecessors(node: Node | None) -> list[Node | None]:
            if node is None:
                return [end for end in self._graph.nodes if not end.outgoing]
            return [edge.source for edge in node.live_incoming()]

        return DominatorTree[Node | None](None, predecessors)
