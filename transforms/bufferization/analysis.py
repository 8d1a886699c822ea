"""The walk through a function that places its tensors, op by op. See `placement` for the idea."""

from collections.abc import Sequence
from functools import cached_property

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from ...analysis.bounds import Bounds
from ...analysis.control_flow import Point, Scope
from ...analysis.loops import Loop
from ...dialects.layouts import always_casts, any_layout_like, dense_like, memory_space
from ...dialects.spaces import space_of
from ...interfaces import MemorySpace, OpError, Slice, ViewLikeOpInterface
from ...interfaces.bufferization import (
    WRITABLE,
    BufferizableOpInterface,
    Contents,
    TensorUse,
    is_tensor,
)
from .conflicts import Conflict, Write
from .functions import Functions, is_plain_select
from .placement import Placement, Plan, joined_type, new_buffer_type
from .places import Place, Window, overlap
from .signatures import Result
from .to_tensor_conflicts import ToTensorConflicts
from .use_analysis import Operand, UseAnalysis


class Analysis(Placement):
    def __init__(
        self, usage: UseAnalysis, functions: Functions, assumed: dict[SSAValue, Attribute]
    ) -> None:
        super().__init__(usage, assumed, functions.options.copies_in(usage.graph.unit))
        self._functions, self._options = functions, functions.options
        self._signature = functions.signatures.get(self.graph.unit)
        self._inner: dict[Point, list[Scope]] = {}
        for scope in self.graph.scopes:
            if scope.owner is not None:
                self._inner.setdefault(scope.owner, []).append(scope)
        self._bounds = Bounds()
        self._parameters: dict[Window, int] = {}
        self._returned: list[list[Place | None]] = []

    def run(self) -> Plan:
        entry = Point(self.graph.entry, 0)
        for at, argument in enumerate(entry.node.values):
            if not is_tensor(argument.type):
                continue
            if self._signature is None:
                place = self._foreign(argument, entry)
            else:
                place = self.fresh(entry, self._signature.inputs[at])
            place.pool.protector = (
                None if self._functions.is_writable(self.graph.unit, at) else self.graph.unit
            )
            place.pool.parameters, self._parameters[place.window] = frozenset([at]), at
            self.define(argument, place)
        self._walk(self.graph.scopes[0])
        return self.plan

    def results(self) -> dict[int, tuple[Result, Attribute]]:
        """What the function's returns have in common, with a type that they all cast to."""
        found: dict[int, tuple[Result, Attribute]] = {}
        columns = [
            [place for row in self._returned if (place := row[at])]
            for at in range(len(self._returned[0]) if self._returned else 0)
        ]
        by_pool: dict[object, int] = {}
        for at, places in ((at, places) for at, places in enumerate(columns) if places):
            same = {self._parameters.get(place.window) for place in places}
            result = Result(
                same.pop() if len(same) == 1 else None,
                frozenset[int]().union(*(place.pool.parameters for place in places)),
                frozenset(by_pool.setdefault(place.pool, at) for place in places) - {at},
                any(place.pool.protector not in (None, self.graph.unit) for place in places),
            )
            found[at] = result, joined_type(self.graph.unit, [place.type for place in places])
        return found

    def _walk(self, scope: Scope) -> None:
        open_loops: list[Loop] = []
        for node in self.usage.loops.nodes(scope):
            while open_loops and self.usage.loops.position(Point(node, 0)) not in open_loops[-1]:
                self.leave(open_loops.pop())
            open_loops += filter(None, [self.usage.loops.headed_by(node)])
            if node is not scope.entry:
                self.enter(node)
            for offset, op in enumerate(node.ops):
                if op in self.usage.of_op or op.regions:
                    self._visit(op, Point(node, offset))
            self.branch(node)
        for loop in reversed(open_loops):
            self.leave(loop)

    def _visit(self, op: Operation, point: Point) -> None:
        uses = self.usage.of_op.get(op, [])
        self._place_operands(op, point, uses)
        self._walk_inner_scopes(op, point, uses)
        if op in self.graph.after:
            return
        freed = (self.place((op, use.operand)).pool for use in uses if use.frees)
        if any(self.is_given_up(pool, Point(point.node, point.offset + 1)) for pool in freed):
            self.plan.freed.add(op)
        is_return = any(edge.target is self.graph.exit for edge in point.node.outgoing)
        if is_return and op.next_op is None and self._signature is not None:
            operands = enumerate(op.operands)
            self._returned.append(
                [self.place((op, at)) if is_tensor(each.type) else None for at, each in operands]
            )
        if any(is_tensor(result.type) for result in op.results):
            self._define_results(op, point, uses)

    def _place_operands(self, op: Operation, point: Point, uses: Sequence[TensorUse]) -> None:
        model, wanted = BufferizableOpInterface.of(op), self._functions.operand_types(op)
        for use in uses:
            operand, type_ = (op, use.operand), self.place((op, use.operand)).type
            space = MemorySpace.of(space_of(type_))
            if (target := wanted.get(use.operand)) is not None:
                self._convert(operand, target)
            elif use.rearranges and space and not space.is_contiguous(type_, op):
                conflict = Conflict("this op needs contiguous elements", op)
                self.copy(operand, conflict, dense_like(type_))
            elif model and not model.accepts(op, use.operand, type_):
                self.copy(operand, Conflict("this op cannot work on the buffer's layout", op))
        rivals: list[Write] = []
        for use in (use for use in uses if use.writes):
            self._write(op, point, use, rivals)
        escaping = [self.place((op, use.operand)) for use in uses if use.escapes]
        escaping += (self.plan.places[each] for each in self.usage.read_later.get(op, ()))
        for pool in (place.pool for place in escaping):
            pool.protect(op)
            self.plan.escaped |= pool.parameters

    def _walk_inner_scopes(self, op: Operation, point: Point, uses: Sequence[TensorUse]) -> None:
        named: dict[SSAValue, Attribute] = {
            use.argument: self.place((op, use.operand)).type for use in uses if use.argument
        }
        for scope in self._inner.get(point, ()):
            start = Point(scope.entry, 0)
            for argument in (value for value in scope.entry.values if is_tensor(value.type)):
                self._functions.require_known(op, argument in named)
                type_ = named.get(argument)
                place = (
                    self._foreign(argument, start) if type_ is None else self.fresh(start, type_)
                )
                self.define(argument, place)
            self._walk(scope)

    def _convert(self, operand: Operand, target: Attribute) -> None:
        """For a function's boundary."""
        op = operand[0]
        self.plan.casts[operand] = target
        if always_casts(self.place(operand).type, target):
            return
        conflict = Conflict(f"this op needs a buffer of type {target}", op)
        dense = dense_like(target, memory_space(target))
        self.copy(operand, conflict, dense if always_casts(dense, target) else target)

    def _write(self, op: Operation, point: Point, use: TensorUse, rivals: list[Write]) -> None:
        operand = op, use.operand
        place, subset = self.place(operand), self.usage.subset(operand)
        window = place.window
        if subset is not None:
            window = window.sliced(
                subset, op.operands[use.operand if use.source is None else use.source].type
            )
        write = Write(operand, point, place.pool, window, use.alongside)
        source = None if use.source is None else self.place((op, use.source))
        if source and source.window == window:
            self.plan.settled[op] = [] if use.result is None else [use.operand]
            return
        if self.always_copies and not use.is_binding:
            self.copy(operand, Conflict("copy-before-write is set", op))
            return
        if source and source.pool is place.pool and overlap(source.window, window) is not False:
            assert use.source is not None
            # The source is the smaller of the two, so copy that if it is all that is in the way.
            rest = self.conflicts.find(write, rivals, spared=(op, use.source))
            if rest is None or use.is_binding:
                self.copy((op, use.source), Conflict("this op writes where it reads", op))
        if use.is_binding and (conflict := self.conflicts.find(write, rivals)):
            if conflict.reader not in (None, operand):
                self.plan.early_copies[conflict.reader] = conflict
            elif not self._isolate(op.operands[use.operand], point, conflict):
                is_argument = conflict.culprit is self.graph.unit
                raise OpError(
                    op,
                    "this op has to write its destination in place, but cannot",
                    (conflict.culprit, conflict.reason),
                    *([f"mark the argument {{{WRITABLE} = true}}"] if is_argument else []),
                )
            return
        self.claim(write, rivals)

    def _isolate(self, shared: SSAValue, point: Point, conflict: Conflict) -> bool:
        """Copy what is taken of a parallel loop's output, so that no join ties it to others."""
        if shared.owner is not point.node.scope.entry.block or point.node.scope.owner is None:
            return False

        def is_copy(op: Operation) -> bool:
            return op.name == "bufferization.alloc_tensor"

        found = False
        for op, at in ((each.operation, each.index) for each in shared.uses):
            use = next((each for each in self.usage.of_op.get(op, ()) if each.operand == at), None)
            if is_copy(op) or (use and use.is_binding):
                continue
            if use and use.part and not use.writes and use.result is not None:
                view = op.results[use.result]
                if not all(is_copy(each.operation) for each in view.uses):
                    self.plan.snapshots[view], found = conflict, True
            else:
                self.plan.early_copies[op, at], found = conflict, True
        return found

    def _define_results(self, op: Operation, point: Point, uses: Sequence[TensorUse]) -> None:
        after = Point(point.node, point.offset + 1)
        if is_plain_select(op):
            return self.join(op.results, [[(op, use.operand)] for use in uses], after)
        if self._functions.called(op):
            return self._define_call_results(op, point)
        model = BufferizableOpInterface.of(op)
        types = [
            self.place((op, at)).type if is_tensor(v.type) else v.type
            for at, v in enumerate(op.operands)
        ]
        in_operand = {use.result: use for use in uses}
        for result in (result for result in op.results if is_tensor(result.type)):
            use = in_operand.get(result.index)
            if model is None:
                place = self._foreign(result, point)
                for each in uses:
                    place.pool.merge(self.place((op, each.operand)).pool)
            elif use is not None and use.writes:
                place = self.place((op, use.operand))
            else:
                space = (
                    memory_space(types[uses[0].operand])
                    if uses
                    else self._options.space_of(result.type)
                )
                type_ = model.buffer_type(op, result, types) or new_buffer_type(result, space, op)
                place = self._view(op, use, result, type_) if use else self.fresh(point, type_)
                if use is None and model.contents(op, result) is Contents.READ_ONLY:
                    place.pool.protector = op
                if use is None and model.contents(op, result) is not Contents.UNDEFINED:
                    self._check_borrowed(op, result, place)
            self.define(result, place)

    def _view(self, op: Operation, use: TensorUse, result: SSAValue, type_: Attribute) -> Place:
        source, subset = self.place((op, use.operand)), self.usage.subset((op, use.operand))
        window = source.window if subset is None else source.window.sliced(subset, result.type)
        if use.part and self.usage.may_be_written(result) and self._may_repeat_elements(use.part):
            self.plan.snapshots[result] = Conflict("a stride of this slice may be 0", op)
        if use.rearranges:
            window = window.reshaped(op.operands[use.operand], result)
        return Place(source.pool, window, type_)

    def _may_repeat_elements(self, part: Slice) -> bool:
        """Then a write of one element of the view would change others."""
        steps = (step for step, size in zip(part.strides, part.sizes, strict=True) if size != 1)
        return any(each.low <= 0 <= each.high for each in map(self._bounds.range, steps))

    def _define_call_results(self, op: Operation, point: Point) -> None:
        signature, first = self._functions.called(op), self._functions.first_argument(op)
        assert signature is not None
        for result in (result for result in op.results if is_tensor(result.type)):
            known = signature.results.get(result.index, Result())
            type_ = signature.outputs[result.index]
            place = self.fresh(point, type_ or dense_like(result.type))
            if known.is_parameter is not None:
                place = self.place((op, first + known.is_parameter))
                self.plan.returned_as_given[result] = first + known.is_parameter
            for at in known.may_be_in:
                place.pool.merge(self.place((op, first + at)).pool)
            for at in known.shares_with:
                place.pool.merge(self.plan.places[op.results[at]].pool)
            if known.is_read_only:
                place.pool.protect(op)
            self.define(result, place)

    def _foreign(self, value: SSAValue, point: Point) -> Place:
        """Of a tensor that stays one."""
        space = self._options.space_of(value.type)
        conversion = self._options.unknown_conversion or self._options.conversion
        convert = dense_like if conversion == "identity-layout-map" else any_layout_like
        place = self.fresh(point, convert(value.type, space))
        owner = value.owner
        place.pool.protector = owner if isinstance(owner, Operation) else owner.parent_op()
        return place

    def _check_borrowed(self, op: Operation, result: OpResult, place: Place) -> None:
        viewing = ViewLikeOpInterface.of(op)
        sources = [v.source for v in viewing.views(op) if v.result is result] if viewing else []
        if not sources:
            return
        place.pool.born = min(place.pool.born, self.usage.defined_at(sources[0]))
        if conflict := self._to_tensor.find(result, sources[0], place.pool.protector is None):
            self.plan.snapshots[result] = conflict

    @cached_property
    def _to_tensor(self) -> ToTensorConflicts:
        return ToTensorConflicts(
            self.usage, self._functions.summaries, self._functions.initialization
        )
