"""May these values be the same memory? The one alias analysis, for a whole module.

It is an inclusion-based points-to analysis, after Andersen, in two levels:

- The *underlying objects* of a value are what it may be a view of, in the terms of its own
  function: an allocation, a global, an argument, a buffer loaded from memory, or unknown memory.
- The *origins* of a value are the allocations, globals and outside arguments of the whole module
  that those objects may be, through callers, callees and stores.

    func.func private @f(%arg: memref<4xf32>, %table: memref<memref<4xf32>>, %c: i1) {
      %loaded = memref.load %table[]
      %v = arith.select %c, %arg, %loaded  // Objects: %arg and %loaded. Origins: what callers pass
                                           // as %arg, and what anyone stores in their tables.

Two things are taken on trust, as the function contract states them: the arguments that come from
outside the module are apart from each other and from the globals, and an external function's
memref results are new buffers.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import product
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from ..interfaces import (
    AllocationOpInterface,
    Effect,
    FunctionOpInterface,
    MemoryAccessOpInterface,
    TokenKind,
    ViewLikeOpInterface,
    is_buffer,
    is_tensor,
)
from ..interfaces.calls import arguments_of, signature_of
from ..interfaces.launch import is_inline_launch
from ..interfaces.views import GetGlobalOpInterface
from .bitset import EMPTY, BitSet, union
from .call_graph import CallGraph, CallTarget
from .control_flow import is_terminator
from .graphs import components, reachable
from .roots import owner_op
from .speculation import has_no_effect
from .stores import is_table, possible_stores
from .unknown_ops import has_unknown_effects
from .value_flow import Flow, Key, Kind, ValueFlow, is_integer, is_plain_data


class ObjectKind(Enum):
    ALLOCATION = auto()
    """Made during this run of the function: by an allocating op, a call, or a kernel's launch."""
    ARGUMENT = auto()
    GLOBAL = auto()
    LOADED = auto()
    UNKNOWN = auto()
    """Any memory that code out of sight can reach."""


@dataclass(frozen=True, eq=False, slots=True)
class MemoryObject:
    kind: ObjectKind
    number: int
    value: SSAValue | None
    """The value that first names it. None for unknown memory."""
    is_constant: bool = False
    """Whether it is a global that nothing may write."""


class ResultAliases(NamedTuple):
    """What a function's result may be, in terms that hold at each call."""

    arguments: frozenset[int] = frozenset()
    allocations: frozenset[int] = frozenset()
    """The results, this one among them, whose new buffer it may be."""
    others: BitSet = EMPTY


class _Slot(NamedTuple):
    """An argument or a result of a call target. All its calls meet here."""

    target: CallTarget
    is_result: bool
    position: int


_Node = MemoryObject | _Slot
_ArgumentPair = tuple[CallTarget, int, int]


class AliasAnalysis:
    """Sets of objects are `BitSet`s of their places in `objects`."""

    def __init__(self, calls: CallGraph) -> None:
        self.calls = calls
        self.objects: list[MemoryObject] = []
        self._named: dict[Hashable, BitSet] = {}
        self.unknown = self._object(None, ObjectKind.UNKNOWN, None)
        self.flows = {unit: ValueFlow(calls.graph(unit), lambda _: False) for unit in calls.units}
        keys = (key for flow in self.flows.values() for key in flow.flows)
        if any(not isinstance(key, int) and not is_buffer(key.type) for key in keys):
            # Addresses and tensors of buffers exist, so they may be passed, returned and loaded.
            self.flows = {unit: ValueFlow(calls.graph(unit), _may_refer) for unit in calls.units}
        self._underlying: dict[SSAValue, BitSet] = {}
        self._returned: dict[Operation, dict[int, BitSet]] = {}
        self._tables: dict[MemoryObject, Sequence[SSAValue | None]] = {}
        """For each loaded object, what it is read from."""
        self.results: dict[CallTarget, dict[int, ResultAliases]] = {}
        calls.solve(self.results, self._analyse, _join_results)
        self._of_kind = {
            kind: BitSet(each.number for each in self.objects if each.kind is kind)
            for kind in ObjectKind
        }
        self.stored: dict[MemoryObject, BitSet] = {}
        """The origins of what may be stored in each origin."""
        self.copied: dict[MemoryObject, BitSet] = {}
        """Those of them that may get there by a copy of a whole table."""
        self._origins: dict[_Node, BitSet] = {}
        self._resolved: dict[BitSet, BitSet] = {}
        self._aliasing_arguments: dict[_ArgumentPair, bool] = {}
        self._exposed = self._escaping = EMPTY
        """`_exposed` has the origins that unknown memory may be."""
        self.outside = EMPTY
        """The origins that callers of the module can reach after a call: globals, their arguments,
        their results, and what is stored in those.
        """
        self._solve_memory()

    def may_alias(self, left: SSAValue, right: SSAValue) -> bool:
        """Whether they may share a byte. Values in one function get the more precise answer."""
        one, other = self.object_set(left), self.object_set(right)
        if self.unit_of.get(left) is self.unit_of.get(right):
            return self.may_overlap(one, other)
        return self._origins_meet(one, other)

    def underlying_objects(self, value: SSAValue) -> list[MemoryObject]:
        return self.members(self.object_set(value))

    def origins(self, value: SSAValue) -> list[MemoryObject]:
        """No loaded buffers, and only those arguments that may come from outside the module."""
        return self.members(self.origin_set(value))

    def aliases(self, value: SSAValue) -> list[SSAValue]:
        """The values of any function that may refer to its memory, addresses included."""
        return self.values_with(self.origin_set(value))

    def escapes(self, value: SSAValue) -> bool:
        """Whether it may be reached by a way that its uses do not show: it is a global, was loaded,
        may be stored in memory, or is given to an op that is not understood.
        """
        return bool(self.origin_set(value) & self._escaping)

    def returned(self, function: Operation, position: int) -> BitSet:
        """The underlying objects of one of its results."""
        return self._returned[function].get(position, EMPTY)

    def is_new_result(self, function: Operation, position: int) -> bool:
        """Whether it is always allocated during the call, and has no other name afterwards."""
        returned = self._returned[function]
        objects = returned.get(position, EMPTY)
        others = union(each for at, each in returned.items() if at != position)
        is_allocated = self.of_kind(objects, ObjectKind.ALLOCATION) == objects
        return is_allocated and not (objects & others or self.resolve(objects) & self._escaping)

    def object_set(self, value: SSAValue) -> BitSet:
        """Its underlying objects. A pointer that was not made of a buffer may be anything."""
        found = self._underlying.get(value)
        if found is None:
            return self.unknown if _may_refer(value) and not is_integer(value.type) else EMPTY
        return found

    def origin_set(self, value: SSAValue) -> BitSet:
        return self.resolve(self.object_set(value))

    def crosses_boundary(self, function: Operation, origins: BitSet) -> bool:
        """Whether an argument or a result of the function may refer to any of some origins."""
        arguments = map(self.object_set, self.calls.graph(function).entry.values)
        objects = union([*arguments, *self._returned[function].values()])
        return bool(self.resolve(objects) & self.widened(origins))

    def members(self, objects: BitSet) -> list[MemoryObject]:
        return [self.objects[number] for number in objects]

    def of_kind(self, objects: BitSet, kind: ObjectKind) -> BitSet:
        return objects & self._of_kind[kind]

    @cached_property
    def mutable_globals(self) -> BitSet:
        found = self.members(self._of_kind[ObjectKind.GLOBAL])
        return BitSet(each.number for each in found if not each.is_constant)

    def resolve(self, objects: BitSet) -> BitSet:
        """The origins of some underlying objects."""
        if objects not in self._resolved:
            starts: list[_Node] = [o for o in self.members(objects) if o not in self._origins]
            for group in components(starts, self._unresolved_sources):
                found = [self._origins.get(n, EMPTY) for node in group for n in self._sources(node)]
                found.append(BitSet(n.number for n in group if self._is_origin(n)))  # pyright: ignore
                self._origins |= dict.fromkeys(group, union(found))
            self._resolved[objects] = union(self._origins[each] for each in self.members(objects))
        return self._resolved[objects]

    def contents(self, origins: BitSet) -> BitSet:
        """The origins of the buffers and addresses that may be stored in some origins."""
        found = union(self.stored.get(each, EMPTY) for each in self.members(origins))
        return found | self.unknown if origins & self._exposed else found

    @cached_property
    def unit_of(self) -> dict[Key, Operation]:
        """The function of each value that refers to memory and can be reached."""
        return {value: unit for unit, flow in self.flows.items() for value in flow.flows}

    def values_with(self, origins: BitSet) -> list[SSAValue]:
        """The values that may refer to any of some origins."""
        origins = self.widened(origins)
        found = (self._values_by_origin.get(each, ()) for each in self.members(origins))
        return list(dict.fromkeys(value for values in found for value in values))

    def may_overlap(self, one: BitSet, other: BitSet) -> bool:
        """Of two sets of underlying objects in one run of a function."""
        return self._overlap_here(one, other) or any(
            map(self._may_be_passed_together, self._argument_pairs(one, other))
        )

    # The first level: underlying objects.

    def _object(
        self, name: Hashable, kind: ObjectKind, value: SSAValue | None, is_constant: bool = False
    ) -> BitSet:
        if (name, kind) not in self._named:
            self._named[name, kind] = BitSet([len(self.objects)])
            self.objects.append(MemoryObject(kind, len(self.objects), value, is_constant))
        return self._named[name, kind]

    def _analyse(self, unit: Operation) -> dict[int, ResultAliases]:
        flows = self.flows[unit].flows
        returned = self._returned[unit] = {}

        def inputs(key: Key) -> list[Key]:
            return [each for each in flows[key].inputs if each is not None and each in flows]

        for group in components(flows, inputs):
            changed = True
            while changed:
                changed = False
                for key in group:
                    found = self._evaluate(unit, key, flows[key], flows)
                    if isinstance(key, int):
                        returned[key] = found
                    elif found != self._underlying.get(key):
                        self._underlying[key], changed = found, len(group) > 1
        return self._summarise(returned)

    def _evaluate(self, unit: Operation, key: Key, flow: Flow, flows: dict[Key, Flow]) -> BitSet:
        def objects(value: SSAValue | None) -> BitSet:
            if value is None:
                return self.unknown
            return self._underlying.get(value, EMPTY) if value in flows else self.object_set(value)

        if isinstance(key, int) or flow.kind in (Kind.VIEW, Kind.SELECT, Kind.JOIN):
            return union(map(objects, flow.inputs))
        if flow.kind is Kind.CALL:
            assert isinstance(key, OpResult)
            return self._call_result(key, list(map(objects, flow.inputs)))
        if flow.kind is Kind.LOAD:
            loaded = self._object(key, ObjectKind.LOADED, key)
            self._tables[self.members(loaded)[0]] = flow.inputs
            return loaded
        if flow.kind is Kind.GLOBAL:
            return self._global(key)
        if flow.kind is Kind.PARAMETER and not _is_attribution(unit, key):
            return self._object(key, ObjectKind.ARGUMENT, key)
        inputs = union(objects(value) for value in flow.inputs if value in flows)
        op = owner_op(key)
        if flow.kind is not Kind.UNKNOWN or is_inline_launch(op):
            viewed = inputs if flow.kind is Kind.ALLOCATION else EMPTY
            return viewed | self._object(key, ObjectKind.ALLOCATION, key)
        is_computed = is_tensor(key.type) or is_integer(key.type) or op.name == "ub.poison"
        return inputs if is_computed else inputs | self.unknown

    def _global(self, value: SSAValue) -> BitSet:
        op = owner_op(value)
        model = GetGlobalOpInterface.required(op)
        symbol = model.symbol(op)
        definition = None if symbol is None else self.calls.symbols.lookup(op, symbol)
        is_constant = definition is not None and model.is_constant(definition)
        return self._object(definition or symbol or op.name, ObjectKind.GLOBAL, value, is_constant)

    def _call_result(self, result: OpResult, arguments: Sequence[BitSet]) -> BitSet:
        target = self.calls.target[result.op]
        summary = self.results.get(target, {}).get(result.index, ResultAliases())
        found = [summary.others, *(arguments[index] for index in summary.arguments)]
        new = [result.op.results[index] for index in sorted(summary.allocations)]
        if target.may_be_external and is_buffer(result.type):
            new.append(result)
        elif target.may_be_external:
            found += [*arguments, EMPTY if is_integer(result.type) else self.unknown]
        return union([*found, *(self._object(each, ObjectKind.ALLOCATION, each) for each in new)])

    def _summarise(self, returned: dict[int, BitSet]) -> dict[int, ResultAliases]:
        summaries: dict[int, ResultAliases] = {}
        first_result: dict[MemoryObject, int] = {}
        for position in sorted(returned):
            arguments, allocations, others = set[int](), set[int](), list[int]()
            for each in self.members(returned[position]):
                if each.kind is ObjectKind.ALLOCATION:
                    allocations.add(first_result.setdefault(each, position))
                elif each.kind is ObjectKind.ARGUMENT:
                    arguments.add(argument_index(each))
                else:
                    others.append(each.number)
            found = frozenset(arguments), frozenset(allocations), BitSet(others)
            summaries[position] = ResultAliases(*found)
        return summaries

    # The second level: origins.

    def _sources(self, node: _Node) -> Iterable[_Node]:
        """What an object or a slot may stand for, one step away."""
        if isinstance(node, _Slot):
            target, is_result, index = node
            if not is_result:
                passed = (self.object_set(arguments_of(call)[index]) for call in target.calls)
                return self.members(union(passed))
            returned = union(self.returned(function, index) for function in target.functions)
            return self.members(self.of_kind(returned, ObjectKind.ALLOCATION))
        value = node.value
        if node.kind is ObjectKind.ARGUMENT and value is not None:
            targets = self.calls.targets_with[owner_op(value)]
            return [_Slot(target, False, argument_index(node)) for target in targets]
        if node.kind is ObjectKind.ALLOCATION and isinstance(value, OpResult):
            target = self.calls.target.get(value.op)
            return [_Slot(target, True, value.index)] if target else ()
        return ()

    def _unresolved_sources(self, node: _Node) -> list[_Node]:
        return [each for each in self._sources(node) if each not in self._origins]

    def _is_origin(self, node: _Node) -> bool:
        if isinstance(node, _Slot) or node.kind is ObjectKind.LOADED:
            return False
        if node.value is None:
            return True
        op = owner_op(node.value)
        if node.kind is ObjectKind.ARGUMENT:
            return not is_integer(node.value.type) and self.calls.may_be_called_from_outside(op)
        return op not in self.calls.target or self.calls.target[op].may_be_external

    def _solve_memory(self) -> None:
        """Stores and loads depend on each other, so they are evaluated until nothing grows."""
        traffic = _Traffic(self)
        arguments = self.members(self._of_kind[ObjectKind.ARGUMENT])
        from_outside = BitSet(each.number for each in arguments if self._is_origin(each))
        shared = self.unknown | self._of_kind[ObjectKind.GLOBAL]
        loaded = dict.fromkeys(self._tables, EMPTY)
        before = None
        while before != (state := (dict(loaded), dict(self.stored), self._exposed)):
            before = state
            self._origins, self._resolved = dict[_Node, BitSet](loaded.items()), {}
            for table, value in traffic.stores:
                self._store(self.stored, self.resolve(table), self.resolve(value))
            for target, source in traffic.copies if traffic.stores or loaded else ():
                for into in self.stored, self.copied:
                    self._store(into, self.resolve(target), self.contents(self.resolve(source)))
            self._escaping = self._with_contents(shared | self.resolve(traffic.given_away))
            self._exposed = self._with_contents(self._escaping | from_outside)
            loaded = {each: self.contents(self.resolve(t)) for each, t in self._table_objects()}
        self._escaping |= union(self.stored.values())
        entries = filter(self.calls.may_be_called_from_outside, self._returned)
        results = union(each for unit in entries for each in self._returned[unit].values())
        self.outside = self._with_contents(shared | from_outside | self.resolve(results))

    def _table_objects(self) -> Iterator[tuple[MemoryObject, BitSet]]:
        for each, tables in self._tables.items():
            yield each, union(self.object_set(table) for table in tables if table is not None)

    def _store(self, into: dict[MemoryObject, BitSet], tables: BitSet, stored: BitSet) -> None:
        for table in self.members(tables) if stored else ():
            into[table] = into.get(table, EMPTY) | stored

    def _with_contents(self, origins: BitSet) -> BitSet:
        def stored_in(each: MemoryObject) -> list[MemoryObject]:
            return self.members(self.stored.get(each, EMPTY))

        found = reachable(self.members(origins), stored_in)
        return BitSet(each.number for each in found)

    @cached_property
    def _values_by_origin(self) -> dict[MemoryObject, list[SSAValue]]:
        found: dict[MemoryObject, list[SSAValue]] = {}
        for value, objects in self._underlying.items():
            for origin in self.members(self.resolve(objects)):
                found.setdefault(origin, []).append(value)
        return found

    # Queries.

    def widened(self, origins: BitSet) -> BitSet:
        """With all other origins that may be the same memory."""
        if origins & self.unknown:
            return origins | self._exposed
        return origins | self.unknown if origins & self._exposed else origins

    def _origins_meet(self, one: BitSet, other: BitSet) -> bool:
        return bool(one and other and self.widened(self.resolve(one)) & self.resolve(other))

    def _overlap_here(self, one: BitSet, other: BitSet) -> bool:
        """Leaving out whether two different arguments overlap.

        A new allocation differs from every other, and from the arguments, even in a recursion.
        """
        local = self._of_kind[ObjectKind.ALLOCATION], self._of_kind[ObjectKind.ARGUMENT]
        return bool(one & other) or any(
            self._origins_meet(left - local[0] - local[1], right)
            for left, right in ((one, other), (other, one))
        )

    def _argument_pairs(self, one: BitSet, other: BitSet) -> Iterator[_ArgumentPair]:
        lefts, rights = (self.of_kind(each, ObjectKind.ARGUMENT) for each in (one, other))
        for left, right in product(self.members(lefts), self.members(rights)):
            if self._origins_meet(BitSet([left.number]), BitSet([right.number])):
                assert left.value is not None
                indices = argument_index(left), argument_index(right)
                targets = self.calls.targets_with[owner_op(left.value)]
                yield from ((target, *indices) for target in targets)

    def _may_be_passed_together(self, pair: _ArgumentPair) -> bool:
        """Whether one call may pass the same memory twice. Two calls that swap buffers do not."""
        work, seen = [pair], {pair}
        for target, left, right in work:
            if (known := self._aliasing_arguments.get((target, left, right))) is not None:
                if known:
                    break
                continue
            passed = [arguments_of(call) for call in target.calls]
            sets = [(self.object_set(each[left]), self.object_set(each[right])) for each in passed]
            if any(self._overlap_here(*each) for each in sets):
                break
            for outer in (outer for each in sets for outer in self._argument_pairs(*each)):
                if outer not in seen:
                    seen.add(outer)
                    work.append(outer)
        else:
            self._aliasing_arguments |= dict.fromkeys(work, False)
            return False
        self._aliasing_arguments[pair] = True
        return True


class _Traffic:
    """How references get into memory, and out of sight, as sets of underlying objects."""

    def __init__(self, aliases: AliasAnalysis) -> None:
        self._aliases = aliases
        self.stores: list[tuple[BitSet, BitSet]] = []
        """A table, and what may be stored in it."""
        self.copies: list[tuple[BitSet, BitSet]] = []
        """A table, and another whose contents it may get."""
        self.given_away = EMPTY
        for flow in aliases.flows.values():
            for op, values in flow.users.items():
                self._note(flow, op, values)
        external = (call for call, target in aliases.calls.target.items() if target.may_be_external)
        self.given_away |= self._objects(r for c in external for r in c.results if is_table(r))

    def _objects(self, values: Iterable[SSAValue]) -> BitSet:
        return union(map(self._aliases.object_set, values))

    def _note(self, flow: ValueFlow, op: Operation, values: Sequence[SSAValue]) -> None:
        calls = self._aliases.calls
        for table, value, _ in possible_stores(op, flow, calls):
            if stored := self._objects([value]):
                self.stores.append((self._objects([table]), stored))
        if model := MemoryAccessOpInterface.of(op):
            accesses = model.accesses(op)
            read = self._objects(each.buffer for each in accesses if each.effect is Effect.READ)
            written = [a.buffer for a in accesses if a.effect is Effect.WRITE and a.value is None]
            written += op.results if AllocationOpInterface.of(op) else ()
            self.copies += [(self._objects(written), read)] if written and read else []
        elif op in calls.target:
            # An external function only borrows, but it may move buffers between tables.
            if calls.target[op].may_be_external:
                self.given_away |= self._objects(filter(is_table, values))
        elif has_unknown_effects(op) or is_terminator(op) or op in flow.graph.after:
            self.given_away |= self._objects(values)
        elif not (ViewLikeOpInterface.of(op) or has_no_effect(op)):
            self.given_away |= self._objects(filter(is_table, values))


def argument_index(argument: MemoryObject) -> int:
    assert isinstance(argument.value, BlockArgument)
    return argument.value.index


def _may_refer(value: SSAValue) -> bool:
    return not is_plain_data(value.type) and TokenKind.of(value.type) is None


def _is_attribution(unit: Operation, parameter: SSAValue) -> bool:
    """A kernel's own buffers follow the arguments that its signature has."""
    assert isinstance(parameter, BlockArgument)
    is_function = FunctionOpInterface.of(unit) is not None
    return is_function and parameter.index >= len(signature_of(unit).inputs)


def _join_results(
    one: dict[int, ResultAliases], other: dict[int, ResultAliases]
) -> dict[int, ResultAliases]:
    joined = dict(one)
    for position, (arguments, allocations, others) in other.items():
        old = one.get(position, ResultAliases())
        joined[position] = ResultAliases(
            old.arguments | arguments, old.allocations | allocations, old.others | others
        )
    return joined
