"""Where in memory the memrefs of a kernel lie."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from ...dialects.layouts import layout_of
from ...dialects.sizes import element_bytes
from ...dialects.spaces import SHARED, WARP, space_of
from ...interfaces import (
    AllocationOpInterface,
    ByteShift,
    Geometry,
    GetGlobalOpInterface,
    Likeness,
    Permutation,
    Reinterpretation,
    Reshape,
    SelectLikeOpInterface,
    Subset,
    ViewLikeOpInterface,
    is_buffer,
)
from .integers import Integers
from .memories import Memories, Memory
from .terms import ALWAYS, NEVER, ZERO, Formula, Term, all_of, negated, number

_MAX_CASES = 8


@dataclass(frozen=True, eq=False)
class Base:
    """A memref that others are measured from. Two that share memory may lie anyhow."""

    memory: Memory
    is_uniform: bool = True
    """Whether equal positions in it, and only those, are the same bytes for all threads."""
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


class Places:
    """For one run of a function's body, beside its `Integers`."""

    def __init__(self, integers: Integers, memories: Memories, bases: dict[Hashable, Base]) -> None:
        self._integers, self._memories, self._bases = integers, memories, bases
        self.places: dict[SSAValue, Place] = {}
        self.arguments: dict[SSAValue, Memory] = {}
        """What the present call has passed."""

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

    def memory(self, value: SSAValue) -> Memory:
        return reduce(Memory.__or__, (window.base.memory for _, window in self.place(value)))

    def define(self, op: Operation) -> None:
        model, select = ViewLikeOpInterface.of(op), SelectLikeOpInterface.of(op)
        views = {view.result: view for view in model.views(op)} if model else {}
        for result in op.results:
            if not is_buffer(result.type):
                continue
            if select:
                condition, *arms = select.selection(op)
                self.set_choice(result, self._integers.formula(condition), arms)
            elif model and (view := views.get(result)) and is_buffer(view.source.type):
                is_same = view.likeness <= Likeness.CAST
                geometry = model.geometry(op) if view is next(iter(views.values())) else None
                self._set_view(result, self.place(view.source), is_same, geometry)
            elif GetGlobalOpInterface.of(op):
                self._set_base(result, tuple(self._memories.aliases.origins(result)), True, 0)
            elif AllocationOpInterface.of(op) and not op.operands:
                # Only in these spaces do the threads get one buffer between them.
                self._set_base(result, result, space_of(result.type) in (SHARED, WARP), 0)
            else:
                self.set_unknown(result)

    def _set_view(
        self, result: SSAValue, source: Place, is_same: bool, geometry: Geometry | None
    ) -> None:
        cases: list[tuple[Formula, Window]] = []
        for when, window in source:
            if not isa(result.type, MemRefType):
                found = window if is_same else None
            elif is_same:
                found = window if result.type.get_num_dims() == len(window.axes) else None
            else:
                found = self._viewed(window, geometry, result.type)
            if found is None:
                return self.set_unknown(result)
            cases.append((when, found))
        self.places[result] = tuple(cases)

    def _set_base(self, value: SSAValue, key: Hashable, is_uniform: bool, depth: int) -> None:
        type_, memory = value.type, self._memories.of(value, self.arguments)
        if not isa(type_, MemRefType):
            self.places[value] = ((ALWAYS, anywhere_in(memory)),)
            return
        offset, *strides = _layout(type_)
        unknown = [at for at, stride in enumerate(strides) if stride is None]
        # Only the default layout is sure to give each index an element of its own.
        is_injective = not unknown or type_.layout == NoneAttr()
        base = Base(memory, is_uniform and is_injective, depth)
        width = element_bytes(type_.element_type) or 1
        if key is not None:
            base = self._bases.setdefault(key, base)
        axes = tuple(
            (unknown.index(at), 1) if stride is None else (len(unknown), stride * width)
            for at, stride in enumerate(strides)
        )
        pointer = None if unknown or offset is None else number(-offset * width)
        window = Window(base, (ZERO,) * (len(unknown) + 1), axes, _sizes(type_), width, pointer)
        self.places[value] = ((ALWAYS, window),)

    def _viewed(
        self, source: Window, geometry: Geometry | None, type_: MemRefType[Attribute]
    ) -> Window | None:
        def terms(entries: Sequence[int | SSAValue]) -> list[Term]:
            return [number(n) if isinstance(n, int) else self._integers.term(n) for n in entries]

        def along(window: Window, order: Sequence[int]) -> Window:
            axes, sizes = ((window.axes[at] for at in order), (window.sizes[at] for at in order))
            return window._replace(axes=tuple(axes), sizes=tuple(sizes))

        width, strides = element_bytes(type_.element_type) or 1, _layout(type_)[1:]
        match geometry:
            case Permutation(order) if len(order) == len(source.axes):
                return along(source, order)
            case Subset(offsets, sizes, steps, kept) if len(offsets) == len(source.axes):
                if any(step.parts for step in terms(steps)):
                    return None
                pairs = zip(source.axes, terms(steps), strict=True)
                axes = tuple((axis, stride * step.constant) for (axis, stride), step in pairs)
                origin = source.at(terms(offsets))
                return along(
                    source._replace(origin=origin, axes=axes, sizes=tuple(terms(sizes))), kept
                )
            case Reinterpretation(offset, sizes, steps) if source.pointer is not None:
                if any(step.parts for step in terms(steps)):
                    return None
                axes = tuple((0, step.constant * width) for step in terms(steps))
                origin = (source.pointer.plus(terms([offset])[0], width),)
                return source._replace(origin=origin, axes=axes, sizes=tuple(terms(sizes)))
            case ByteShift() if element_bytes(type_.element_type) is None:
                return None
            case Reshape() | ByteShift() if len(source.origin) == 1 and None not in strides:
                axes = tuple((0, (stride or 0) * width) for stride in strides)
                window = source._replace(axes=axes, sizes=_sizes(type_), width=width)
                if isinstance(geometry, Reshape):
                    return window
                start = source.origin[0].plus(terms([geometry.bytes])[0])
                return window._replace(origin=(start,), pointer=start)
            case _:
                return None


def anywhere_in(memory: Memory) -> Window:
    return Window(Base(memory, False), (ZERO,), (), (), 1, None)


def _layout(type_: MemRefType[Attribute]) -> Sequence[int | None]:
    """The offset, and then the strides."""
    return layout_of(type_) or [None] * (1 + type_.get_num_dims())


def _sizes(type_: MemRefType[Attribute]) -> tuple[Term | None, ...]:
    return tuple(None if size == DYNAMIC_INDEX else number(size) for size in type_.get_shape())
