"""Walking a kernel, and the functions that it calls, into a tree of its accesses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, product
from math import inf

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, VectorType
from xdsl.ir import Block, Operation, OpResult, SSAValue

from ...dialects.common import element_type
from ...dialects.spaces import GLOBAL, SHARED, WARP, space_of
from ...interfaces import (
    Access,
    AllocationOpInterface,
    CallOpInterface,
    Effect,
    LoopLikeOpInterface,
    MemoryAccessOpInterface,
    OpError,
    RegionBranchOpInterface,
    TaggedTransferOpInterface,
    ViewLikeOpInterface,
    is_buffer,
)
from ...interfaces.loops import is_counted_loop
from ...interfaces.threads import (
    SYNCHRONISED_ATTRIBUTE,
    BarrierOpInterface,
    CollectiveOpInterface,
    QueuedOpInterface,
    ThreadScope,
)
from ..alias_analysis import AliasAnalysis, is_table
from ..control_flow import body_of
from ..integer_expressions import (
    Dimension,
    definition,
    integer_width,
    map_results,
)
from ..kernels import Kernel
from ..recurrences import as_while_loop
from ..speculation import has_no_effect, is_known_pure
from ..uniformity import Uniformity
from ..unknown_ops import has_unknown_effects
from ..value_flow import is_plain_data
from .branches import arms_of, branch
from .integers import Geometry, Integers
from .loops import counted_loop, parallel_bounds, while_loop
from .memories import ANYWHERE, Memories, unknown_memory
from .places import Base, Places, Window, anywhere_in
from .terms import ALWAYS, Algebra, Atom, Formula, Term, all_of, at_least, below
from .tree import Barrier, Domain, Footprint, Footprints, Group, Loop, Node, Touch, walk

MAX_EXPANDED_OPS = 500_000
_MAX_DETERMINANTS = 64
_WITHOUT_ACCESSES = (
    ViewLikeOpInterface,
    AllocationOpInterface,
    LoopLikeOpInterface,
    RegionBranchOpInterface,
)
"""An op with one of these touches memory only as far as it says so."""
_COMMUTING = {
    *("addi", "muli", "andi", "ori", "xori", "maxs", "maxu", "mins", "minu"),
    *("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"),
}
"""The combiners of atomics that leave the same value in memory in any order."""


class KernelAccesses:
    """`covers` picks the memory spaces that matter."""

    def __init__(
        self,
        kernel: Kernel,
        aliases: AliasAnalysis,
        scope: ThreadScope,
        warp_size: int,
        covers: Callable[[str], bool],
    ) -> None:
        self.calls, self.scope, self.covers = aliases.calls, scope, covers
        self.uniformity = Uniformity(kernel, aliases, scope)
        self.algebra = Algebra()
        self.geometry = Geometry(self.algebra, kernel, scope, warp_size)
        self.memories = Memories(aliases, kernel)
        self.bases: dict[Hashable, Base] = {}
        self.queued: dict[Hashable, Footprints] = {}
        self.computed: set[Hashable] = set()
        """Memories in which the kernel may have put one value in several places."""
        self.waits: list[tuple[Touch, Hashable]] = []
        self.callers: list[Operation] = []
        self.runs: dict[Operation, list[Integers]] = {}
        """For each loop, what is known of the integers in each run of its function."""
        self.has_hidden_effects = False
        """Whether an op may touch memory that none of its memrefs names, or prints."""
        self.expanded = 0
        frame = Frame(self, Domain())
        for argument in chain(*kernel.id_arguments.values()):
            frame.integers.define(argument)
        self.nodes = frame.block(kernel.body.block)
        for wait, queue in self.waits:
            wait.ends = self.queued.get(queue, {})

    def from_any_trip(self, footprint: Footprint) -> Footprint:
        """With nothing that ties it to the present trip of any loop."""
        base = footprint.base
        if base.depth:
            base = Base(base.memory, False)
        position = tuple(map(self.algebra.from_any_trip, footprint.position))
        domain = Domain()
        for formula in footprint.domain.formulas:
            domain = domain.given(self.algebra.formula_from_any_trip(formula))
        return footprint._replace(base=base, position=position, domain=domain)


class Frame:
    """One run of a function's body."""

    def __init__(self, kernel: KernelAccesses, domain: Domain) -> None:
        self._kernel, self.domain = kernel, domain
        self.integers = Integers(kernel.algebra, kernel.geometry, kernel.uniformity)
        self.places = Places(self.integers, kernel.memories, kernel.bases)
        self._lent: dict[Block | None, dict[SSAValue, None]] = {}
        """What the ops of each block that are not understood have been given so far."""
        self._loaded_from: dict[SSAValue, Sequence[Term]] = {}
        self._lanes: set[Atom] = set()
        """Each stands for any element of a vector along one dimension."""

    def block(self, block: Block, given: Formula | None = ALWAYS) -> list[Node]:
        outer, self.domain = self.domain, self.domain.given(given)
        nodes = [node for op in block.ops for node in self._op(op)]
        self.domain = outer
        return nodes

    def copy(self, target: SSAValue, source: SSAValue, origin: Frame | None = None) -> None:
        self.integers.copy(target, source, (origin or self).integers)
        if is_buffer(source.type):
            self.places.places[target] = (origin or self).places.place(source)

    def set_unknown(self, values: Sequence[SSAValue]) -> None:
        for value in values:
            self.integers.set_unknown(value)
            self.places.set_unknown(value)

    def _op(self, op: Operation) -> Iterator[Node]:
        kernel = self._kernel
        if barrier := BarrierOpInterface.of(op):
            if barrier.scope(op) >= kernel.scope:
                yield Barrier(op)
        elif CallOpInterface.of(op) and kernel.calls.targets(op):
            yield from self._call(op)
        elif CollectiveOpInterface.of(op):
            self.set_unknown(op.results)
            if any(is_buffer(operand.type) for operand in op.operands):
                yield from self._touch(op)
        elif op.regions:
            yield from self._with_regions(op)
        else:
            self._define(op)
            yield from self._touch(op)

    def _define(self, op: Operation) -> None:
        self.places.define(op)
        for result in op.results:
            if not integer_width(result.type):
                continue
            is_size = op.operands and is_buffer(op.operands[0].type)
            if is_size and (size := self._size(result)) is not None:
                self.integers.terms[result] = size
            else:
                self.integers.define(result)

    def _size(self, value: SSAValue) -> Term | None:
        if not isinstance(dimension := definition(value), Dimension):
            return None
        (_, window), *others = self.places.place(dimension.shaped)
        is_known = not others and dimension.position < len(window.sizes)
        return window.sizes[dimension.position] if is_known else None

    def _with_regions(self, op: Operation) -> Iterator[Node]:
        yield from self._touch(op)
        if is_counted_loop(op):
            self._kernel.runs.setdefault(op, []).append(self.integers)
            loop = counted_loop(self, op)
        elif parts := as_while_loop(op):
            loop = while_loop(self, parts)
        else:
            arms = arms_of(op)
            yield from self._rigid(op) if arms is None else branch(self, op, arms)
            return
        yield from [loop] if loop.body else []

    def _rigid(self, op: Operation) -> Iterator[Node]:
        """Regions that may run any number of times, in any order, and cannot hold a barrier."""
        self.integers.depth += 1
        nodes: list[Node] = []
        for block in (block for region in op.regions for block in region.blocks):
            self.set_unknown(block.args)
            nodes += self.block(block, parallel_bounds(self.integers, op))
        self.integers.depth -= 1
        self.set_unknown(op.results)
        if nodes:
            yield Loop(op, nodes, op, self.integers.depth + 1, [], [], is_rigid=True)

    def _call(self, op: Operation) -> Iterator[Node]:
        kernel, model = self._kernel, CallOpInterface.required(op)
        callee = kernel.calls.callee.get(op)
        if callee is None:
            raise OpError(op, "cannot tell which function this kernel calls", "call it directly")
        block = body_of(callee).block
        kernel.expanded += len(block.ops)
        if kernel.expanded > MAX_EXPANDED_OPS:
            message = f"with its calls expanded, this kernel has over {MAX_EXPANDED_OPS:,} ops"
            raise OpError(op, message)
        inner = Frame(kernel, self.domain)
        inner.integers.depth = self.integers.depth
        if callee in kernel.calls.recursive:
            yield from () if callee in kernel.callers else inner._recursion(op, callee)
            self.set_unknown(op.results)
            return
        for parameter, argument in zip(block.args, model.arguments(op), strict=False):
            inner.copy(parameter, argument, self)
        inner.places.arguments = {each: inner.places.memory(each) for each in inner.places.places}
        nodes = inner.block(block)
        assert block.last_op is not None
        for result, value in zip(op.results, block.last_op.operands, strict=False):
            self.copy(result, value, inner)
        yield from [Group(op, [nodes])] if nodes else []

    def _recursion(self, call: Operation, callee: Operation) -> Iterator[Node]:
        """Any number of runs of the body, on any arguments, with no barrier to rely on."""
        block = body_of(callee).block
        self.integers.depth += 1
        self.set_unknown(block.args)
        self._kernel.callers.append(callee)
        touches: list[Node] = [n for n in walk(self.block(block, None)) if isinstance(n, Touch)]
        self._kernel.callers.pop()
        for touch in touches:
            assert isinstance(touch, Touch)
            touch.starts = {self._kernel.from_any_trip(each): touch.op for each in touch.starts}
            touch.ends, touch.stored = touch.starts, None
        if touches:
            yield Loop(call, touches, call, self.integers.depth, [], [], is_rigid=True)

    def _touch(self, op: Operation) -> Iterator[Touch]:
        kernel, queued = self._kernel, QueuedOpInterface.of(op)
        if queued and queued.is_wait(op):
            kernel.waits.append((wait := Touch(op, {}, {}), queued.queue(op)))
            yield wait
            return
        accesses = list(() if SYNCHRONISED_ATTRIBUTE in op.attributes else self._accesses(op))
        kernel.has_hidden_effects |= _may_hide_effects(op, accesses)
        by_access = [(access, list(self._footprints(op, access))) for access in accesses]
        found = {each: op for _, footprints in by_access for each in footprints}
        if not found:
            return
        for each in found:
            if each.effect is not Effect.READ and not self._is_moved(accesses[0].value, each):
                kernel.computed |= each.base.memory.names
        if queued:
            in_flight = kernel.queued.setdefault(queued.queue(op), {})
            in_flight |= {kernel.from_any_trip(each): op for each in found}
        touch = Touch(op, found, {} if queued else found, overlaps=list(self._overlaps(by_access)))
        (first, *others), (access, *more) = found, accesses
        value = access.value
        if not (more or queued) and value is not None and access.indices is not None:
            # Any other operand may be a mask, which leaves elements out.
            is_whole = access.extent is None or {*op.operands} <= {
                access.buffer,
                value,
                *access.indices,
            }
            if first.effect is Effect.WRITE and is_whole:
                touch.stored = lambda: self._determinants(value, first)
            elif first.effect is Effect.READ and is_whole and not others and first.base.is_uniform:
                is_given = kernel.computed.isdisjoint(first.base.memory.names)
                self._loaded_from |= {value: first.position} if is_given else {}
        yield touch

    def _accesses(self, op: Operation) -> Sequence[Access]:
        """An op that does not list them may write all that it is given."""
        if model := MemoryAccessOpInterface.of(op):
            return model.accesses(op)
        if not _may_hide_effects(op, ()):
            return ()
        objects = self._kernel.memories.aliases.object_set
        given = dict.fromkeys(
            each
            for each in op.operands
            if is_buffer(each.type)
            or _is_pointer(each)
            or (integer_width(each.type) and objects(each))
        )
        if has_unknown_effects(op) or TaggedTransferOpInterface.of(op):
            # The work that one such op starts may go on until a later one.
            given = self._lent[op.parent] = self._lent.get(op.parent, {}) | given
        return [Access(each, Effect.WRITE) for each in given]

    def _overlaps(
        self, by_access: Sequence[tuple[Access, list[Footprint]]]
    ) -> Iterator[tuple[Footprint, Footprint]]:
        is_uniform = self.integers.uniformity.is_uniform
        for (read, reads), (write, writes) in product(by_access, repeat=2):
            if read.effect is not Effect.READ or write.effect is not Effect.WRITE:
                continue
            # If threads update parts that overlap, their writes race too, and the author is
            # trusted with that. Nor may operands that all threads share overlap, unless equal.
            is_common = is_uniform(read.buffer) and is_uniform(write.buffer)
            if (read.buffer is write.buffer) == is_common or read.indices or write.indices:
                pairs = product(reads, writes)
                yield from ((r, w) for r, w in pairs if r.base.memory.may_overlap(w.base.memory))

    def _is_moved(self, value: SSAValue | None, store: Footprint) -> bool:
        """Whether a store only moves the caller's data, each element to a place of its own."""
        if value is None or value not in self._loaded_from:
            return False
        return _atoms(store.position) <= _atoms(self._loaded_from[value])

    def _footprints(self, op: Operation, access: Access) -> Iterator[Footprint]:
        if access.effect is Effect.FREE and space_of(access.buffer.type) in (SHARED, WARP):
            return  # That memory is there until the block ends.
        commutes_with = _commutation_key(op, access)
        place = self.places.place(access.buffer)
        if is_table(access.buffer) and not MemoryAccessOpInterface.of(op):
            place += ((ALWAYS, anywhere_in(unknown_memory(GLOBAL))),)
        for when, window in place:
            base, covers = window.base, self._kernel.covers
            if ANYWHERE in base.memory.names or any(map(covers, base.memory.spaces)):
                indices, within = self._indices(access, window)
                domain = self.domain.given(when).given(within)
                position = window.at(indices)
                yield Footprint(base, access.effect, position, window.width, domain, commutes_with)

    def _indices(self, access: Access, window: Window) -> tuple[list[Term], Formula]:
        """With what follows from their being in bounds."""
        integers, algebra, rank = self.integers, self._kernel.algebra, len(window.axes)
        found: Sequence[Term | None] = [None] * rank
        if access.indices is not None and access.index_map is not None:
            found = list(map(integers.evaluate, map_results(access.index_map, access.indices)))
        elif access.indices is not None and len(access.indices) == rank:
            found = list(map(integers.term, access.indices))
        indices, formulas = list[Term](), list[Formula]()
        for at, (index, size) in enumerate(zip(found, window.sizes, strict=True)):
            most = inf if size is None else size.high - 1
            if index is None or (_is_arbitrary(index) and index.low <= 0 and index.high >= most):
                index = algebra.unknown(("any index", at, most), False, 0, 0, max(most, 0))
            elif access.extent and (reach := access.extent[at] - 1):
                lane = algebra.unknown(
                    ("lane", rank - at, reach), False, 0, 0, reach, is_known=True
                )
                self._lanes.add(lane.parts[0][0])
                index = index.plus(lane)
            formulas += [at_least(index, 0), ALWAYS if size is None else below(index, size)]
            indices.append(index)
        return indices, all_of(*formulas)

    def _determinants(self, stored: SSAValue, store: Footprint) -> list[Term] | None:
        integers = self.integers
        found: list[Term] = []
        work = [stored]
        for value in work:
            if integers.uniformity.is_uniform(value) and _is_splat(value):
                continue
            if integer_width(value.type) and (term := integers.term(value)).is_exact:
                found.append(term)
            elif value in self._loaded_from:
                found += self._loaded_from[value]
            elif (
                isinstance(value, OpResult)
                and is_known_pure(value.op)
                and _keeps_lanes(value.op)
                and len(work) < _MAX_DETERMINANTS
            ):
                work += [operand for operand in value.op.operands if operand not in work]
            else:
                return None
        has_same_lanes = _atoms(found) & self._lanes <= _atoms(store.position)
        return found if has_same_lanes and all(term.is_exact for term in found) else None


def _atoms(terms: Sequence[Term]) -> set[Atom]:
    return {atom for term in terms for atom, _ in term.parts}


def _is_arbitrary(index: Term) -> bool:
    """Whether no part of it is known to keep the threads apart."""
    return not index.is_exact and all(a.is_uniform or not a.is_exact for a, _ in index.parts)


def _is_splat(value: SSAValue) -> bool:
    """Whether it is a scalar, or a constant with one number in all lanes."""
    stated = value.op.properties.get("value") if isinstance(value, OpResult) else None
    return not isinstance(value.type, VectorType) or (
        isinstance(stated, DenseIntOrFPElementsAttr) and stated.is_splat()
    )


def _keeps_lanes(op: Operation) -> bool:
    """Whether each lane of its results follows in one way from that lane of its operands."""
    if not any(isinstance(each, VectorType) for each in (*op.operand_types, *op.result_types)):
        return True
    is_elementwise = op.name.startswith(("arith.", "math.")) and bool(op.operands)
    return is_elementwise or op.name == "vector.broadcast"


def _commutation_key(op: Operation, access: Access) -> Hashable:
    """Equal for atomics whose order cannot show. None for any other access."""
    if access.combiner not in _COMMUTING or any(result.first_use for result in op.results):
        return None
    return access.combiner, element_type(access.buffer.type)


def _is_pointer(value: SSAValue) -> bool:
    """Such as `!llvm.ptr`, which has no class here. Other opaque types are taken to be data."""
    return not is_plain_data(value.type) and ".ptr" in str(value.type)


def _may_hide_effects(op: Operation, accesses: Sequence[Access]) -> bool:
    if MemoryAccessOpInterface.of(op):
        return not all(is_buffer(access.buffer.type) for access in accesses)
    is_harmless = op.next_op is None or op.name == "cf.assert" or has_no_effect(op)
    return not (is_harmless or any(each.of(op) for each in _WITHOUT_ACCESSES))
