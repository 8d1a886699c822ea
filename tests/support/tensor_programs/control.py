"""Statements with regions, blocks or callees."""

from ..writing import bindings, declared, names, typed, types
from . import memory, operations


def _some(scope):
    first = scope.pick()
    others = (scope.rng.choice([first.shape, None]) for _ in range(scope.rng.randrange(3)))
    return [first, *map(scope.pick, others)]


def _body(scope, carried, like):
    """Gives tensors like `like`: mostly the carried ones, updated, and at times swapped."""
    rng, following = scope.rng, list(carried)
    scope.write(rng.randrange(3))
    for at, tensor in enumerate(carried):
        if scope.chance(0.6):
            following[at] = operations.update(scope, tensor)
    scope.write(rng.randrange(2))
    if scope.chance(0.3):
        rng.shuffle(following)
    return [
        each
        if each and each.shape == wanted.shape and scope.chance(0.85)
        else scope.pick(wanted.shape)
        for each, wanted in zip(following, like, strict=True)
    ]


def _counted(scope, counter):
    scope.indices.append(scope.define(f"arith.remui {counter}, %c2 : index"))
    scope.conditions.append(scope.define(f"arith.cmpi eq, {scope.indices[-1]}, %c1 : index"))


def scf_if(scope):
    given = _some(scope)
    results = scope.fresh(each.shape for each in given)
    scope.emit(f"{names(results)} = scf.if {scope.condition()} -> ({types(results)}) {{")
    for end in "} else {", "}":
        scope.emit(f"scf.yield {typed(_body(scope.nested(), given, given))}\n{end}")
    scope.tensors += results


def _counted_loop(scope, dialect, bounds, ends):
    """`bounds` has a place for the upper one, which is chosen among `ends`."""
    initial, counter = _some(scope), scope.name()
    carried, results = (scope.fresh(each.shape for each in initial) for _ in range(2))
    scope.emit(
        f"{names(results)} = {dialect}.for {counter} = {bounds.format(scope.rng.choice(ends))} "
        f"iter_args({bindings(carried, initial)}) -> ({types(carried)}) {{"
    )
    _counted(body := scope.nested(*carried), counter)
    scope.emit(f"{dialect}.yield {typed(_body(body, carried, carried))}\n}}")
    scope.tensors += results


def scf_for(scope):
    _counted_loop(scope, "scf", "%c0 to {} step %c1", ["%n", "%c3"])


def tiled(scope):
    """Each trip or thread has a row, which it reads from the carried tensor or from the initial."""
    initial, counter, rng = scope.pick((4, 4)), scope.name(), scope.rng
    carried, result = scope.fresh([(4, 4)] * 2)
    is_parallel = scope.chance(0.5)
    binding = f"({carried.name} = {initial.name}) -> ({result.type})"
    loop = f"scf.for {counter} = %c0 to %c3 step %c1 iter_args"
    if is_parallel:
        loop = f"scf.forall ({counter}) in (4) shared_outs"
    scope.emit(f"{result.name} = {loop}{binding} {{")
    body, where = scope.nested(carried), ((4,), f"[{counter}, 0] [1, 4] [1, 1]")
    if is_parallel:
        body = body.without_memory()
    row = operations.update(
        body, operations.extract_slice(body, rng.choice([initial, carried]), where)
    )
    body.write(rng.randrange(2))
    if is_parallel:
        insert = f"tensor.parallel_insert_slice {row.name} into {carried.name}{where[1]}"
        scope.emit(f"scf.forall.in_parallel {{\n{insert} : {row.type} into {carried.type}\n}}\n}}")
    else:
        scope.emit(f"scf.yield {typed([operations.insert_slice(body, carried, where, row)])}\n}}")
    scope.tensors.append(result)


def scf_while(scope):
    initial = _some(scope)
    before, after, results = (scope.fresh(each.shape for each in initial) for _ in range(3))
    count, again, last = (scope.name() for _ in range(3))
    signature = f"(index, {types(initial)})"
    scope.emit(
        f"{last}, {names(results)} = scf.while ({count} = %c0, {bindings(before, initial)}) "
        f": {signature} -> {signature} {{"
    )
    test = scope.nested(*before)
    passed = _body(test, before, before) if scope.chance(0.5) else before
    more = test.define(f"arith.cmpi ult, {count}, %n : index")
    scope.emit(f"scf.condition({more}) {count}, {names(passed)} : index, {types(passed)}\n}} do {{")
    scope.emit(f"^bb0({again}: index, {declared(after)}):")
    _counted(body := scope.nested(*after), again)
    yielded, following = _body(body, after, after), body.define(f"arith.addi {again}, %c1 : index")
    scope.emit(f"scf.yield {following}, {names(yielded)} : index, {types(yielded)}\n}}")
    scope.tensors += results


def branches(scope):
    """A loop of two blocks, which may be entered at either and left from either."""
    given = _some(scope)
    results, last = (scope.fresh(each.shape for each in given) for _ in range(2))
    labels = [scope.name("^b") for _ in range(3)]

    def jump(label, count, values):
        return f"{label}({count}, {names(values)} : index, {types(values)})"

    scope.emit(f"{names(results)} = scf.execute_region -> ({types(results)}) {{")
    is_irreducible = scope.chance(0.4)
    targets = [jump(label, "%c0", given) for label in (labels[0], labels[is_irreducible])]
    scope.emit(f"cf.cond_br {scope.condition()}, {targets[0]}, {targets[1]}")
    inner = scope
    for at, label in enumerate(labels[:2]):
        count, arguments = scope.name(), scope.fresh(each.shape for each in given)
        scope.emit(f"{label}({count}: index, {declared(arguments)}):")
        _counted(inner := (scope if is_irreducible else inner).nested(*arguments), count)
        onward = _body(inner, arguments, given)
        leaving = onward if scope.chance(0.7) else [inner.pick(each.shape) for each in given]
        following = inner.define(f"arith.addi {count}, %c1 : index")
        more = inner.define(f"arith.cmpi ule, {count}, %n : index")
        ways = jump(labels[1 - at], following, onward), jump(labels[2], count, leaving)
        scope.emit(f"cf.cond_br {more}, {ways[0]}, {ways[1]}")
    scope.emit(
        f"{labels[2]}({scope.name()}: index, {declared(last)}):\nscf.yield {typed(last)}\n}}"
    )
    scope.tensors += results


def shared_outputs(scope):
    """Each thread has a row of two outputs, and may swap them or choose between them."""
    initial, counter = [scope.pick((4, 4)) for _ in range(2)], scope.name()
    shared, results = (scope.fresh([(4, 4)] * 2) for _ in range(2))
    loop = f"scf.forall ({counter}) in (4) shared_outs({bindings(shared, initial)})"
    scope.emit(f"{names(results)} = {loop} -> ({types(results)}) {{")
    body, where = scope.nested(*shared).without_memory(), ((4,), f"[{counter}, 0] [1, 4] [1, 1]")
    rows = [operations.extract_slice(body, each, where) for each in shared]
    if scope.chance(0.5):
        operations.select(body)
    rows = _body(body, rows, rows)
    scope.emit("scf.forall.in_parallel {")
    for row, into in zip(rows, shared, strict=True):
        insert = f"tensor.parallel_insert_slice {row.name} into {into.name}{where[1]}"
        scope.emit(f"{insert} : {row.type} into {into.type}")
    scope.emit("}\n}")
    scope.tensors += results


def switch(scope):
    given = _some(scope)
    results = scope.fresh(each.shape for each in given)
    scope.emit(f"{names(results)} = scf.index_switch %n -> {types(results)}")
    for label in "case 0", "case 3", "default":
        scope.emit(f"{label} {{")
        scope.emit(f"scf.yield {typed(_body(scope.nested(), given, given))}\n}}")
    scope.tensors += results


def affine_for(scope):
    _counted_loop(scope, "affine", "0 to {}", [0, 3])


def dead_block(scope):
    given = scope.pick()
    result, argument = scope.fresh([given.shape] * 2)
    dead, end = scope.name("^b"), scope.name("^b")
    scope.emit(f"{result.name} = scf.execute_region -> {result.type} {{")
    live = scope.nested()
    scope.emit(f"cf.br {end}({typed(_body(live, [given], [given]))})", f"{dead}:")
    passed = typed(_body(live.nested(), [given], [given]))
    scope.emit(f"cf.cond_br %p, {dead}, {end}({passed})", f"{end}({declared([argument])}):")
    scope.emit(f"scf.yield {typed([argument])}\n}}")
    scope.tensors.append(result)


def call(scope, callee=None, count="%n", is_indirect=False):
    if not (callee or scope.callees):
        return
    name, inputs, outputs, buffers = callee or scope.rng.choice(scope.callees)
    arguments, results = [scope.pick(shape) for shape in inputs], scope.fresh(outputs)
    arguments += [memory.pick(scope, shape, writes=True) for shape in buffers or ()]
    type_ = f"(i1, i1, index, i32, {types(arguments)}) -> ({types(results)})"
    op = f"func.call @{name}"
    if is_indirect:
        op = f"func.call_indirect {scope.define(f'func.constant @{name} : {type_}')}"
    operands = f"{scope.condition()}, %q, {count}, {scope.number()}, {names(arguments)}"
    scope.emit(f"{names(results)} = {op}({operands}) : {type_}")
    scope.tensors += results


def call_indirect(scope):
    call(scope, is_indirect=True)


def recursion(scope, callee):
    results = scope.fresh(callee[2])
    more = scope.define("arith.cmpi ugt, %n, %c0 : index")
    scope.emit(f"{names(results)} = scf.if {more} -> ({types(results)}) {{")
    deeper = scope.nested()
    call(deeper, callee, deeper.define("arith.subi %n, %c1 : index"))
    for arm, end in (deeper, "} else {"), (scope.nested(), "}"):
        arm.write(1)
        scope.emit(f"scf.yield {typed([arm.pick(shape) for shape in callee[2]])}\n{end}")
    scope.tensors += results
