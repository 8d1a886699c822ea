"""Models that are one function of the op."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from ...interfaces import Access, Likeness, MemoryAccessOpInterface, View, ViewLikeOpInterface
from ...interfaces.views import Geometry

Accesses = Callable[[Operation], Sequence[Access]]


@dataclass(frozen=True)
class _AccessesBy(MemoryAccessOpInterface):
    function: Accesses

    def accesses(self, op: Operation) -> Sequence[Access]:
        return self.function(op)


def accesses_of(*names: str) -> Callable[[Accesses], Accesses]:
    """Make the decorated function the memory-access model of the named ops."""

    def attach(function: Accesses) -> Accesses:
        for name in names:
            MemoryAccessOpInterface.attach(name, _AccessesBy(function))
        return function

    return attach


def attach_no_accesses(*names: str) -> None:
    accesses_of(*names)(lambda op: ())


@dataclass(frozen=True)
class _ViewOfFirstOperand(ViewLikeOpInterface):
    likeness: Likeness
    geometry_of: Callable[[Operation], Geometry | None] | None

    def views(self, op: Operation) -> Sequence[View]:
        return [View(result, op.operands[0], self.likeness) for result in op.results[:1]]

    def geometry(self, op: Operation) -> Geometry | None:
        return self.geometry_of and self.geometry_of(op)


def attach_views(
    likeness: Likeness, *names: str, geometry: Callable[[Operation], Geometry | None] | None = None
) -> None:
    for name in names:
        ViewLikeOpInterface.attach(name, _ViewOfFirstOperand(likeness, geometry))
    attach_no_accesses(*names)
