"""Statements with regions, which pass buffers in, around and out."""

from ..writing import Value, assigned, bindings, declared, names, typed, types
from .branches import write_graph
from .scope import Feature


def arm(scope, size, results, terminator="scf.yield"):
    inner = scope.nested()
    inner.emit(f"{terminator} {typed(inner.finish(size, [value.type for value in results]))}")


def two_arms(scope, size, header, terminator):
    results = scope.values(scope.some_types())
    arrow = f" -> ({types(results)})" if results else ""
    scope.emit(f"{assigned(results)}{header}{arrow} {{")
    first = scope.rng.randint(0, size)
    arm(scope, first, results, terminator)
    if results or scope.chance(0.5):
        scope.emit("} else {")
        arm(scope, size - first, results, terminator)
    scope.emit("}")
    scope.receive(results)


def scf_if(scope, size):
    two_arms(scope, size, f"scf.if {scope.condition()}", "scf.yield")


def affine_if(scope, size):
    condition = f"affine_set<()[s0] : (s0 - {scope.rng.randint(1, 3)} >= 0)>"
    two_arms(scope, size, f"affine.if {condition}()[%n]", "affine.yield")


def index_switch(scope, size):
    results = scope.values(scope.some_types())
    arrow = f" -> {types(results)}" if results else ""
    scope.emit(f"{assigned(results)}scf.index_switch {scope.index()}{arrow}")
    cases = [f"case {n}" for n in scope.rng.sample(range(4), scope.rng.randint(1, 3))]
    for label in [*cases, "default"]:
        scope.emit(f"{label} {{")
        arm(scope, size // (len(cases) + 1), results)
        scope.emit("}")
    scope.receive(results)


def execute_region(scope, size):
    kinds = scope.some_types()
    results = scope.values(kinds)
    arrow = f" -> ({types(results)})" if results else ""
    scope.emit(f"{assigned(results)}scf.execute_region{arrow} {{")
    if scope.has(Feature.BRANCHES) and scope.chance(0.6):
        write_graph(scope.nested(), size, kinds, lambda _, out: f"scf.yield {typed(out)}")
    else:
        arm(scope, size, results)
    scope.emit("}")
    scope.receive(results)


def next_carried(body, size, carried, kinds):
    """What an iteration passes on: often what it was given, in another order."""
    passed = body.finish(size, kinds)
    for place, kind in enumerate(kinds):
        same_type = [value for value in carried if value.type == kind]
        if same_type and body.chance(0.3):
            passed[place] = body.rng.choice(same_type)
    body.read_some(carried, 0.4)
    return passed


def counted_loop(scope, size, op, bounds, terminator):
    kinds = scope.some_types()
    first = [scope.buffer(kind) for kind in kinds]
    counter, carried, results = scope.name(), scope.values(kinds), scope.values(kinds)
    arguments = f" iter_args({bindings(carried, first)}) -> ({types(first)})" if kinds else ""
    scope.emit(f"{assigned(results)}{op} {counter} = {bounds}{arguments} {{")
    body = scope.nested(carried, [counter], in_loop=True)
    body.emit(f"{terminator} {typed(next_carried(body, size, carried, kinds))}")
    scope.emit("}")
    scope.receive(results)


def scf_for(scope, size):
    bounds = f"{scope.constant(0)} to {scope.index()} step {scope.constant(1)}"
    counted_loop(scope, size, "scf.for", bounds, "scf.yield")


def affine_for(scope, size):
    bounds = f"0 to {scope.rng.choice(['%n', '%n', 0, 1, 3])}"
    counted_loop(scope, size, "affine.for", bounds, "affine.yield")


def scf_while(scope, size):
    kinds = scope.some_types()
    result_kinds = kinds if scope.chance(0.5) else scope.some_types()
    first = [scope.buffer(kind) for kind in kinds]
    carried, forwarded, results = map(scope.values, (kinds, result_kinds, result_kinds))
    kind = f"({types(first)}) -> ({types(results)})"
    scope.emit(f"{assigned(results)}scf.while ({bindings(carried, first)}) : {kind} {{")
    share = scope.rng.randint(0, size)
    before = scope.nested(carried, in_loop=True)
    passed = next_carried(before, share, carried, result_kinds)
    before.emit(f"scf.condition({before.flip()}) {typed(passed)}")
    scope.emit("} do {")
    scope.emit(f"{scope.name('^bb')}({declared(forwarded)}):")
    after = scope.nested(forwarded, in_loop=True)
    after.emit(f"scf.yield {typed(next_carried(after, size - share, forwarded, kinds))}")
    scope.emit("}")
    scope.receive(results)


def parallel_body(scope, size, counter, **changes):
    body = scope.nested(indices=[counter], in_loop=True, parallel=True, **changes)
    body.finish(size + 1, [])
    return body


def scf_parallel(scope, size):
    counter, total = scope.name(), scope.name()
    bounds = f"({scope.constant(0)}) to ({scope.index()}) step ({scope.constant(1)})"
    scope.emit(f"{total} = scf.parallel ({counter}) = {bounds} init ({scope.number()}) -> i32 {{")
    body = parallel_body(scope, size, counter)
    term = Value(body.load(body.any_buffer()), "i32")
    operands = body.values(["i32", "i32"])
    body.emit(f"scf.reduce({typed([term])}) {{")
    body.emit(f"{body.name('^bb')}({declared(operands)}):")
    reduction = body.nested()
    result = reduction.define(f"arith.addi {names(operands)} : i32")
    reduction.emit(f"scf.reduce.return {result} : i32")
    body.emit("}")
    scope.emit("}")
    scope.observe(total)


def scf_forall(scope, size):
    counter = scope.name()
    scope.emit(f"scf.forall ({counter}) in ({scope.index()}) {{")
    parallel_body(scope, size, counter)
    scope.emit("}")


def launch(scope, size):
    one, counter = scope.constant(1), scope.name()

    def sizes(first, count):
        ids = ", ".join([first, scope.name(), scope.name()])
        return f"({ids}) in ({', '.join(f'{scope.name()} = {n}' for n in (count, one, one))})"

    blocks, threads = sizes(scope.name(), one), sizes(counter, scope.constant(2))
    scope.emit(f"gpu.launch blocks{blocks} threads{threads} {{")
    parallel_body(scope, size, counter, in_kernel=True).emit("gpu.terminator")
    scope.emit("}")


def alloca_scope(scope, size):
    results = scope.values(scope.some_types())
    arrow = f" -> ({types(results)})" if results else ""
    scope.emit(f"{assigned(results)}memref.alloca_scope{arrow} {{")
    inner = scope.nested(in_loop=True, own_tables=[])
    inner.emit(f"memref.alloca_scope.return {typed(inner.finish(size, [v.type for v in results]))}")
    scope.emit("}")
    scope.receive(results)


def affine_parallel(scope, size):
    counter = scope.name()
    scope.emit(f"affine.parallel ({counter}) = (0) to ({scope.rng.choice(['symbol(%n)', 2])}) {{")
    parallel_body(scope, size, counter)
    scope.emit("}")
