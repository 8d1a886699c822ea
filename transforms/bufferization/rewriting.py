"""Applying a plan: each op on tensors becomes its form on buffers, in the order of definitions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import (
    IntegerAttr,
    MemRefType,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.hints import isa

from ...analysis.speculation import is_pure
from ...dialects.builders import Ops, build
from ...dialects.copies import allocate_like, build_copy, heap_alloc
from ...dialects.spaces import space_of
from ...interfaces import AllocationOpInterface, OpError, RegionBranchOpInterface
from ...interfaces.bufferization import (
    BufferBuilder,
    BufferizableOpInterface,
    MemorySpace,
    is_tensor,
)
from ...interfaces.symbols import Symbols
from ..rewriting import after_definition, insert, replace
from .functions import Functions, is_plain_select
from .placement import Plan
from .places import Base, Window


class Globals:
    """The constants of a module, each stored once."""

    def __init__(self, alignment: int) -> None:
        self._alignment, self._symbols = alignment, Symbols()
        self._names: dict[tuple[Operation, Attribute, Attribute], str] = {}
        self._suffixes: dict[str, int] = {}

    def name(self, user: Operation, value: Attribute, type_: Attribute) -> str:
        table = self._symbols.table_of(user)
        assert table is not None and isa(type_, MemRefType)
        if (table, value, type_) not in self._names:
            element = "".join(filter(str.isalnum, str(type_.element_type)))
            stem = name = "__constant_" + "x".join([*map(str, type_.get_shape()), element])
            members = self._symbols.members(table)
            while name in members:
                self._suffixes[stem] = suffix = self._suffixes.get(stem, -1) + 1
                name = f"{stem}_{suffix}"
            settings = {"alignment": IntegerAttr(self._alignment, i64)} if self._alignment else {}
            members[name] = definition = build(
                "memref.global",
                sym_name=StringAttr(name),
                sym_visibility=StringAttr("private"),
                type=type_,
                initial_value=value,
                constant=UnitAttr(),
                **settings,
            )
            definition.location = user.location
            Rewriter.insert_op(definition, InsertPoint.at_start(table.regions[0].block))
            self._names[table, value, type_] = name
        return self._names[table, value, type_]


class _Builder(BufferBuilder):
    def __init__(self, pattern: "ApplyPlan", op: Operation) -> None:
        self._pattern, self._op, self.ops = pattern, op, Ops()

    def add(self, *ops: Operation) -> None:
        self.ops += ops

    def type_of(self, result: SSAValue) -> Attribute:
        return self._pattern.plan.places[result].type

    def allocate(self, type_: Attribute, sizes: Sequence[SSAValue] = ()) -> SSAValue:
        self.ops.append(allocation := self.allocation(type_, sizes))
        return allocation.results[0]

    def allocation(self, type_: Attribute, sizes: Sequence[SSAValue]) -> Operation:
        """Not yet added, unlike any ops that it needs before it."""
        space = MemorySpace.of(space_of(type_))
        own = space.build_alloc(type_, sizes) if space else None
        *before, allocation = own or [heap_alloc(type_, sizes)]
        if not own and (alignment := self._pattern.functions.options.alignment):
            allocation.properties["alignment"] = IntegerAttr(alignment, i64)
        self.ops += before
        self._pattern.allocations.add(allocation)
        return allocation

    def deallocate(self, buffer: SSAValue) -> None:
        # In any other block the free might run too often or not at all, so deallocation places it.
        window = self._pattern.windows.get(buffer)
        made = self._pattern.allocation_of.get(window.base) if window else None
        if self._op in self._pattern.plan.freed and made and made.parent is self._op.parent:
            self.ops += AllocationOpInterface.required(made).build_dealloc(made, made.results[0])

    def copy(self, source: SSAValue, target: SSAValue) -> None:
        windows = self._pattern.windows
        if source is target or (source in windows and windows[source] == windows.get(target)):
            return
        spaces = (MemorySpace.of(space_of(each.type)) for each in (target, source))
        self.ops += build_copy(source, target, spaces)

    def clone(self, source: SSAValue, type_: Attribute, keeps_contents: bool = True) -> SSAValue:
        if (target := allocate_like(self.ops, source, type_, self.allocation)) is None:
            raise OpError(
                self._op, f"this op needs a copy of type {type_}, which cannot be allocated"
            )
        if keeps_contents:
            self.copy(source, target)
        return self.ops.cast(target, type_)

    def constant(self, value: Attribute, type_: Attribute) -> SSAValue:
        name = SymbolRefAttr(self._pattern.constants.name(self._op, value, type_))
        return self.ops.value("memref.get_global", [], type_, name=name)


@dataclass
class ApplyPlan(RewritePattern):
    """For the ops of one function."""

    plan: Plan
    functions: Functions
    constants: Globals
    tensors: dict[Operation, Sequence[Attribute]]
    """The operand types that each op had."""
    windows: dict[SSAValue, Window] = field(default_factory=dict[SSAValue, Window])
    allocations: set[Operation] = field(default_factory=set[Operation])
    allocation_of: dict[Base, Operation] = field(default_factory=dict[Base, Operation])
    made: list[Operation] = field(default_factory=list[Operation])

    def erase_unused(self) -> None:
        """Such as the buffer of an empty tensor whose every user has got one of its own."""
        for op in reversed(self.made):
            is_unused = op.results and not any(result.first_use for result in op.results)
            if is_unused and (is_pure(op) or AllocationOpInterface.of(op)):
                Rewriter.erase_op(op)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        builder = _Builder(self, op)
        self._prepare_operands(op, builder)
        if not is_plain_select(op) and (model := BufferizableOpInterface.of(op)):
            self._replace(op, model, builder, rewriter)
        else:
            self._keep(op, builder, rewriter)

    def _replace(
        self,
        op: Operation,
        model: BufferizableOpInterface,
        builder: _Builder,
        rewriter: PatternRewriter,
    ) -> None:
        if op in self.plan.settled:
            results = [op.operands[at] for at in self.plan.settled[op]]
        else:
            results = model.bufferize(op, builder)
        pairs = zip(op.results, results, strict=True)
        results = [self._fitted(builder, old, new) for old, new in pairs]
        self.made += builder.ops
        replace(rewriter, op, builder.ops, results)

    def _keep(self, op: Operation, builder: _Builder, rewriter: PatternRewriter) -> None:
        """A branch, a select or a call takes buffers as it is. An unknown op stays on tensors."""
        plan, buffers = self.plan, list(op.operands)
        takes_buffers = (
            is_plain_select(op) or self.functions.called(op) or self.functions.returning(op)
        )
        for at, type_ in enumerate(self.tensors[op]):
            if (op, at) in plan.casts:
                op.operands[at] = builder.ops.cast(buffers[at], plan.casts[op, at])
            elif is_tensor(type_) and not takes_buffers:
                op.operands[at] = builder.ops.value("bufferization.to_tensor", [buffers[at]], type_)
        insert(rewriter, builder.ops, InsertPoint.before(op), op.location)
        if RegionBranchOpInterface.of(op):
            return
        for result in (each for each in op.results if each in plan.returned_as_given):
            # The call may yet be made to return a clone, which the plan knows nothing of.
            result.replace_all_uses_with(buffers[plan.returned_as_given[result]])
        if signature := self.functions.called(op):
            for result, type_ in zip(op.results, signature.outputs, strict=False):
                self.retype(result, type_)
        else:
            entries = filter(None, (region.first_block for region in op.regions))
            arguments = [argument for block in entries for argument in block.args]
            for value in (*op.results, *arguments):
                (self.retype if takes_buffers else self.wrap)(value)

    def retype(self, value: SSAValue, type_: Attribute | None = None) -> None:
        if place := self.plan.places.get(value):
            buffer = Rewriter.replace_value_with_new_type(value, type_ or place.type)
            self.windows[buffer] = place.window

    def wrap(self, value: SSAValue, is_written: bool = False) -> None:
        """A tensor that stays one gets a buffer for its users."""
        place = self.plan.places.get(value)
        if place is None or value.first_use is None:
            return
        flags = {} if is_written else {"read_only": UnitAttr()}
        buffer = build("bufferization.to_buffer", [value], [place.type], **flags)
        value.replace_uses_with_if(buffer.results[0], lambda use: use.operation is not buffer)
        Rewriter.insert_op(buffer, after_definition(value))

    def _prepare_operands(self, op: Operation, builder: _Builder) -> None:
        for at, buffer in enumerate(op.operands):
            if copy := self.plan.copies.get((op, at)):
                op.operands[at] = builder.clone(buffer, copy.type, copy.keeps_contents)

    def _fitted(self, builder: _Builder, old: SSAValue, new: SSAValue) -> SSAValue:
        if (place := self.plan.places.get(old)) is None:
            return new
        if isinstance(new.owner, Operation) and new.owner in self.allocations:
            self.allocation_of[place.window.base] = new.owner
        self.windows[new := builder.ops.cast(new, place.type)] = place.window
        return new
