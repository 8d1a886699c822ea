"""Where in memory the memrefs of a kernel lie."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects.common import integers, kept_dimensions
from ...dialects.copies import is_strided
from ...dialects.sizes import element_bytes
from ...dialects.spaces import PRIVATE, SHARED, WARP, space_of
from ...interfaces import CallOpInterface, Likeness, ViewLikeOpInterface, is_buffer
from ..aliasing import Aliasing
from ..control_flow import is_unit
from ..graphs import reachable
from ..kernels import Kernel
from ..roots import Choice, Foreign, Join, Parameter, Returned, Root, owner_op
from .integers import Integers
from .terms import ALWAYS, NEVER, ZERO, Formula, Term, all_of, negated, number

_MAX_CASES = 8
ANYWHERE = "anywhere"
"""The memory of a buffer whose origin is not known."""


@dataclass(frozen=True, eq=False)
class Base:
    """A memref that others are measured from. Two that share memory may lie anyhow."""

    memories: frozenset[Hashable]
    """Empty if no two threads have it in common."""
    space: str
    is_uniform: bool = True
    depth: int = 0


class Window(NamedTuple):
    """A position is some indices, along the dimensions whose strides are not known, and a byte."""

    base: Base
    origin: tuple[Term, ...]
    axes: tuple[tuple[int, int], ...]
    """For each dimension: the coordinate that it moves, and by how much."""
    sizes: tuple[Term | None, ...]
    width: int
    pointer: Term | None
    """The byte from which the memref's offset counts."""

    def at(self, indices: Iterable[Term]) -> tuple[Term, ...]:
        position = list(self.origin)
        for index, (coordinate, step) in zip(indices, self.axes, strict=True):
            position[coordinate] = position[coordinate].plus(index, step)
        return tuple(position)


Place = tuple[tuple[Formula, Window], ...]
"""The windows that a memref may be, each with when it is."""


class Memories:
    """Names for the memory behind a value, such that values with no name in common are apart."""

    def __init__(self, aliasing: Aliasing, kernel: Kernel) -> None:
        self._aliasing, self._kernel = aliasing, kernel
        self._inside = {kernel.op, *kernel.walk()}
        self._of_parameter: dict[Root, frozenset[Hashable]] = {}

    def of(self, value: SSAValue, bound: dict[SSAValue, Place]) -> frozenset[Hashable]:
        """`bound` has the arguments of the call that `value` is in."""
        names: set[Hashable] = set()
        for root in self._leaves(value):
            if root.value in bound and root.value is not value:
                assert root.value is not None
                names.update(name for _, each in bound[root.value] for name in each.base.memories)
            else:
                names |= self._names(root)
        return frozenset(names)

    def _leaves(self, value: SSAValue) -> list[Root]:
        unit: Operation | None = owner_op(value)
        while unit is not None and not (is_unit(unit) and unit in self._aliasing.units):
            unit = unit.parent_op()
        assert unit is not None
        reference = self._aliasing.units[unit].of(value)
        found = reachable(
            reference.roots, lambda r: [each.root for each in self._aliasing.links(r)]
        )
        # What a callee returns of its own parameters is a case of the call's result already.
        return [
            root
            for root in found
            if not isinstance(root, Join | Choice | Returned)
            and not (isinstance(root, Parameter) and root.point.node.graph.unit is not unit)
        ]

    def _names(self, root: Root) -> frozenset[Hashable]:
        value, kernel = root.value, self._kernel
        space = space_of(value.type) if value else ""
        if isinstance(value, BlockArgument) and value.block is kernel.body.first_block:
            if value.index >= kernel.first_private or space == PRIVATE:
                return frozenset()
            if value.index >= kernel.first_shared:
                return frozenset([root])
        if isinstance(root, Parameter):
            return self._passed(root)
        if not isinstance(root, Foreign):
            is_private = root.op in self._inside and space not in (SHARED, WARP)
            return frozenset(() if is_private else [root])
        if root.op.name == "ub.poison":
            return frozenset()
        if root.op.name == "memref.get_global":
            return frozenset([root.op.properties["name"]])
        return frozenset(
            [root.op.name if root.op.name == "gpu.dynamic_shared_memory" else ANYWHERE]
        )

    def _passed(self, parameter: Parameter) -> frozenset[Hashable]:
        """Two parameters share memory if one call gives them the same."""
        if parameter not in self._of_parameter:
            names: set[Hashable] = {parameter}
            self._of_parameter[parameter] = frozenset(names)
            unit = parameter.point.node.graph.unit
            for call in self._aliasing.calls.callers.get(unit, ()):
                model = CallOpInterface.required(call)
                for name in self.of(model.arguments(call)[parameter.index], {}):
                    is_local = isinstance(name, Root) and unit is self._kernel.op
                    names.add((call, name) if is_local else name)
            self._of_parameter[parameter] = frozenset(names)
        return self._of_parameter[parameter]


class Places:
    """For one run of a function's body, beside its `Integers`."""

    def __init__(self, integers: Integers, memories: Memories, bases: dict[Hashable, Base]) -> None:
        self._integers, self._memories, self._bases = integers, memories, bases
        self.places: dict[SSAValue, Place] = {}
        self.arguments: dict[SSAValue, Place] = {}

    def place(self, value: SSAValue) -> Place:
        if value not in self.places:
            self._set_base(value, None, True, 0)
        return self.places[value]

    def set_unknown(self, value: SSAValue) -> None:
        if is_buffer(value.type):
            is_uniform = self._integers.uniformity.is_uniform(value)
            self._set_base(value, None, is_uniform, self._integers.depth)

    def set_cases(self, result: SSAValue, cases: Iterable[tuple[Formula, Place]]) -> None:
        found = [(all_of(when, also), window) for when, place in cases for also, window in place]
        found = [case for case in found if case[0] != NEVER]
        if len({window for _, window in found}) == 1:
            self.places[result] = ((ALWAYS, found[0][1]),)
        elif 0 < len(found) <= _MAX_CASES:
            self.places[result] = tuple(found)
        else:
            self.set_unknown(result)

    def set_choice(self, result: SSAValue, condition: Formula, arms: Sequence[SSAValue]) -> None:
        if is_buffer(result.type):
            cases = zip((condition, negated(condition)), map(self.place, arms), strict=True)
            self.set_cases(result, cases)

    def define(self, op: Operation) -> None:
        model = ViewLikeOpInterface.of(op)
        views = {view.result: view for view in model.views(op)} if model else {}
        for result in op.results:
            if not is_buffer(result.type):
                continue
            if op.name == "arith.select":
                self.set_choice(result, self._integers.formula(op.operands[0]), op.operands[1:])
            elif result in views and is_buffer(views[result].source.type):
                self._set_view(op, result, self.place(views[result].source), views[result].likeness)
            elif op.name in ("memref.get_global", "gpu.dynamic_shared_memory"):
                self._set_base(result, (op.name, op.properties.get("name")), True, 0)
            elif op.name in ("memref.alloc", "memref.alloca"):
                self._set_base(result, result, True, 0)
            else:
                self.set_unknown(result)

    def _set_view(self, op: Operation, result: SSAValue, source: Place, likeness: Likeness) -> None:
        is_same = likeness <= Likeness.CAST or op.name == "memref.memory_space_cast"
        rank = result.type.get_num_dims() if isa(result.type, MemRefType) else None
        cases: list[tuple[Formula, Window]] = []
        for when, window in source:
            if is_same:
                found = window if rank in (None, len(window.axes)) else None
            else:
                found = self._viewed(op, window) if isa(result.type, MemRefType) else None
            if found is None:
                return self.set_unknown(result)
            cases.append((when, found))
        self.places[result] = tuple(cases)

    def _set_base(self, value: SSAValue, key: Hashable, is_uniform: bool, depth: int) -> None:
        type_ = value.type
        memories = self._memories.of(value, self.arguments) if space_of(type_) != PRIVATE else ()
        base = Base(frozenset(memories), space_of(type_), is_uniform, depth)
        if key is not None:
            base = self._bases.setdefault(key, base)
        if not isa(type_, MemRefType):
            self.places[value] = (
                (ALWAYS, Window(Base(base.memories, base.space, False), (ZERO,), (), (), 1, None)),
            )
            return
        width, strides = element_bytes(type_.element_type) or 1, _strides(type_)
        unknown = [at for at, stride in enumerate(strides) if stride is None]
        if unknown and type_.layout != NoneAttr():
            # Such strides may bring different indices to one element.
            base = replace(base, is_uniform=False)
        axes = tuple(
            (unknown.index(at), 1) if stride is None else (len(unknown), stride * width)
            for at, stride in enumerate(strides)
        )
        offset = None if unknown or not is_strided(type_) else type_.get_offset()
        pointer = None if offset is None else number(-offset * width)
        window = Window(base, (ZERO,) * (len(unknown) + 1), axes, _sizes(type_), width, pointer)
        self.places[value] = ((ALWAYS, window),)

    def _viewed(self, op: Operation, source: Window) -> Window | None:
        type_, term = op.results[0].type, self._integers.term
        assert isa(type_, MemRefType)
        width = element_bytes(type_.element_type) or 1
        if op.name in ("memref.subview", "memref.reinterpret_cast"):
            dynamic = map(term, op.operands[1:])
            offsets, sizes, steps = (
                [next(dynamic) if n == DYNAMIC_INDEX else number(n) for n in integers(op, name)]
                for name in ("static_offsets", "static_sizes", "static_strides")
            )
            if any(step.parts for step in steps):
                return None
            if op.name == "memref.reinterpret_cast":
                if source.pointer is None:
                    return None
                axes = tuple((0, step.constant * width) for step in steps)
                origin = (source.pointer.plus(offsets[0], width),)
                return source._replace(origin=origin, axes=axes, sizes=tuple(sizes))
            assert isa(op.operands[0].type, MemRefType)
            kept = kept_dimensions(integers(op, "static_sizes"), op.operands[0].type, type_)
            axes = tuple(
                (source.axes[at][0], source.axes[at][1] * steps[at].constant) for at in kept
            )
            return source._replace(
                origin=source.at(offsets), axes=axes, sizes=tuple(sizes[at] for at in kept)
            )
        strides = [stride for stride in _strides(type_) if stride is not None]
        if len(source.origin) > 1 or len(strides) < type_.get_num_dims():
            return None
        byte = next(iter(source.origin))
        window = source._replace(
            axes=tuple((0, s * width) for s in strides), sizes=_sizes(type_), width=width
        )
        if op.name == "memref.view":
            start = byte.plus(term(op.operands[1]))
            return window._replace(origin=(start,), pointer=start)
        is_in_place = op.name in (
            "memref.expand_shape",
            "memref.collapse_shape",
            "memref.transpose",
        )
        return window if is_in_place else None


def _strides(type_: MemRefType[Attribute]) -> Sequence[int | None]:
    return (is_strided(type_) and type_.get_strides()) or [None] * type_.get_num_dims()


def _sizes(type_: MemRefType[Attribute]) -> tuple[Term | None, ...]:
    return tuple(None if size == DYNAMIC_INDEX else number(size) for size in type_.get_shape())
