"""Which roots may be one buffer while both are live.

A pair arises where a root flows into another and lives on, and is handed down from there. The cost
follows the number of pairs, so buffers that only swap places cost nothing.
"""

from collections.abc import Iterable

from xdsl.ir import Operation

from .aliasing import Aliasing
from .control_flow import Edge, Node
from .liveness import Liveness, LiveSet
from .roots import Choice, Returned, Root

_NONE = frozenset[Root]()


class Sharing:
    def __init__(self, aliasing: Aliasing, liveness: Iterable[Liveness]) -> None:
        self._aliasing = aliasing
        self._partners: dict[Root, set[Root]] = {}
        self._pairs = 0
        by_unit = {each.graph.unit: each for each in liveness}

        def pairs_among_results(unit: Operation) -> int:
            self._visit_unit(by_unit[unit])
            results = aliasing.units[unit].results.values()
            return sum(len(self.partners(root)) for each in results for root in each.roots)

        aliasing.calls.solve({}, pairs_among_results, max)

    def partners(self, root: Root) -> set[Root] | frozenset[Root]:
        return self._partners.get(root, _NONE)

    def _pair(self, root: Root, others: Iterable[Root]) -> None:
        for other in others:
            if other is not root and other not in self.partners(root):
                self._partners.setdefault(root, set()).add(other)
                self._partners.setdefault(other, set()).add(root)
                self._pairs += 1

    def _visit_unit(self, liveness: Liveness) -> None:
        graph = liveness.graph
        for stage, nodes in enumerate(graph.stages):
            before = -1
            while before != self._pairs:
                before = self._pairs
                for node in nodes:
                    self._visit(liveness, node)
                if not graph.is_loop(stage):
                    break

    def _visit(self, liveness: Liveness, node: Node) -> None:
        live, steps = liveness.sweep(node)
        for _, born, dying in steps:
            returned = {self._aliasing.at_exit(r): r for r in born if isinstance(r, Returned)}
            for inner, root in returned.items():
                partners = self.partners(inner) if inner else ()
                self._pair(root, [returned[other] for other in partners if other in returned])
            for root in born:
                for source, _ in root.links() if isinstance(root, Choice) else ():
                    if source.point.node.scope is node.scope and source in live:
                        self._pair(root, [source, *live.among(self.partners(source))])
                live.add(root)
            for root in dying:
                live.remove(root)
        for edge in node.outgoing:
            self._cross(liveness, edge, live)

    def _cross(self, liveness: Liveness, edge: Edge, live: LiveSet) -> None:
        passed, survivors = liveness.passed(edge), liveness.live_in[edge.target]
        for source, joins in passed.items():
            same = [source, *live.among(self.partners(source))]
            others = [root for root in same if root.number in survivors]
            others += [join for root in same for join in passed.get(root, ())]
            for join in joins:
                self._pair(join, others)
