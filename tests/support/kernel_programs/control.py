"""Guards, loops, calls and branches. Each passes the thread's sum through."""

from dataclasses import replace

from ..writing import joined
from . import accesses
from .indices import (
    PREDICATES,
    add,
    any_index,
    condition,
    edge_constant,
    expression,
    leaf,
    load,
    number,
    own_index,
    scale,
    wrap,
)
from .scope import MAX_N, SUM, Feature, Index, Scope


def identify(scope):
    """Define the thread's numbers, as the first thing in a function."""
    width, height, _ = scope.kernel.block
    for axis, size in zip("xyz", scope.kernel.block, strict=True):
        scope.emit(f"%t{axis} = gpu.thread_id {axis}")
        scope.indices += [Index(f"%t{axis}", size - 1, False)] * (size > 1)
    if scope.chance(0.8 if scope.has(Feature.UNKNOWN_SIZES) else 0.2):
        width, height = (scope.define(f"gpu.block_dim {axis}") for axis in "xy")
    row = scope.arith("addi", scope.arith("muli", "%tz", height), "%ty")
    scope.emit(f"%t = arith.addi {scope.arith('muli', row, width)}, %tx : index")
    if scope.chance(0.1):
        name, most = scope.rng.choice(
            [("global_id x", scope.kernel.blocks * scope.kernel.block[0] - 1), ("lane_id", 31)]
        )
        scope.indices.append(Index(scope.define(f"gpu.{name}"), most, False))
    scope.indices.append(Index("%n", MAX_N, True))


def guard(scope, size):
    test = condition(scope, scope.chance(0.4))
    if not scope.in_callee and scope.chance(0.4):
        scope.emit(f"scf.if {test} {{")
        for position, share in enumerate([size] if scope.chance(0.6) else halves(size)):
            arm = scope.nested(test.uniform)
            arm.fill(share)
            arm.store_private(SUM, arm.arith("addi", arm.load_private(SUM), arm.sum, "i32"))
            scope.emit(*["} else {"] * position, *arm.lines)
        scope.emit("}")
        return
    name, indices = scope.name(), []
    scope.emit(f"{name}:2 = scf.if {test} -> (i32, index) {{")
    for position, share in enumerate(halves(size)):
        arm = scope.nested(test.uniform)
        arm.fill(share)
        indices.append(expression(arm, scope.chance(0.5), 1))
        arm.emit(f"scf.yield {arm.sum}, {indices[-1]} : i32, index")
        scope.emit(*["} else {"] * position, *arm.lines)
    scope.emit("}")
    scope.sum = f"{name}#0"
    uniform = all(each.uniform for each in (test, *indices))
    scope.indices.append(Index(f"{name}#1", max(index.most for index in indices), uniform))


def other_region(scope, size):
    """A switch, an affine.if or a region that just runs. Each arm yields the thread's sum."""
    name, form = scope.name(), scope.rng.choice(["switch", "affine", "execute", "scope"])
    selector = any_index(scope, 3, scope.chance(0.5), 1)
    heads, end = {
        "switch": (
            [f"scf.index_switch {selector} -> i32 case 0 {{", "} case 2 {", "} default {"],
            "scf.yield",
        ),
        "affine": (
            ["affine.if affine_set<()[s] : (s - 2 >= 0)>()[%n] -> i32 {", "} else {"],
            "affine.yield",
        ),
        "execute": (["scf.execute_region -> i32 {"], "scf.yield"),
        "scope": (["memref.alloca_scope -> i32 {"], "memref.alloca_scope.return"),
    }[form]
    heads[0] = f"{name} = {heads[0]}"
    for head in heads:
        arm = scope.nested(form != "switch" or selector.uniform)
        arm.fill(-(-size // len(heads)))
        scope.emit(head, *arm.lines, f"{end} {arm.sum} : i32")
    scope.emit("}")
    scope.sum = name


def parallel_reads(scope):
    """No barrier can stand in a parallel loop, so it only reads."""
    buffer, variable, name = accesses.pick(scope), scope.name("%i"), scope.name()
    body = scope.nested(uniform=False)
    body.indices.append(Index(variable, 1, True))
    value = load(body, buffer, any_index(body, buffer.length, depth=1))
    if scope.chance(0.5):
        head = f'{name} = affine.parallel ({variable}) = (0) to (2) reduce ("addi") -> i32 {{'
        scope.emit(head, *body.lines, f"affine.yield {value} : i32", "}")
        scope.observe(name)
        return
    body.store_private(SUM, body.arith("addi", body.load_private(SUM), value, "i32"))
    zero, one = scope.constant(0), scope.constant(1)
    loop = scope.rng.choice(
        [f"forall ({variable}) in (1)", f"parallel ({variable}) = ({zero}) to ({one}) step ({one})"]
    )
    scope.emit(f"scf.{loop} {{", *body.lines, "}")


def recursive_reads(scope):
    """Nor can one stand in a recursion. This one sums the first elements of a buffer."""
    if (
        buffer := accesses.pick(scope, lambda b: accesses.is_plain(b) and b.element == "i32")
    ) is None:
        return
    types, functions = f"({buffer.type}, index) -> i32", scope.kernel.functions
    if types not in functions:
        name = scope.name("@sum")
        text = f"""func.func private {name}(%buffer: {buffer.type}, %last: index) -> i32 {{
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %x = memref.load %buffer[%last] : {buffer.type}
          %has_more = arith.cmpi sgt, %last, %zero : index
          %total = scf.if %has_more -> i32 {{
            %before = arith.subi %last, %one : index
            %rest = func.call {name}(%buffer, %before) : {types}
            %both = arith.addi %x, %rest : i32
            scf.yield %both : i32
          }} else {{
            scf.yield %x : i32
          }}
          return %total : i32
        }}"""
        functions[types] = name, text
    last = any_index(scope, 3, scope.chance(0.5), 0)
    scope.observe(scope.define(f"func.call {functions[types][0]}({buffer}, {last}) : {types}"))


def typed_loop(scope, size):
    """A few iterations near the ends of a type's range, with a carried integer that wraps."""
    rng, is_unsigned = scope.rng, scope.chance(0.5)
    bits = rng.choice([8, 8, 16, 32, 64])
    kind, half = f"i{bits}", 1 << bits - 1
    low, high = (0, 2 * half - 1) if is_unsigned else (-half, half - 1)
    step = rng.choice(
        [1, 2, 3, half // 4, half // 2 - 1] + [half + 1] * (is_unsigned and bits < 64)
    )
    start = max(low, rng.choice([high, low + half + step, low]) - rng.randint(1, 3) * step - 3)
    start = min(start, high - 3)
    end = min(high, start + rng.randint(0, 3) * step + rng.randint(0, 1))
    first, last, stride = (
        scope.constant((n + half) % (2 * half) - half, kind) for n in (start, end, step)
    )
    offset = any_index(scope, 3, not scope.has(Feature.DIVERGENT_LOOPS) or scope.chance(0.5), 0)
    first = scope.arith("addi", first, scope.cast("index_cast", offset, "index", kind), kind)
    name, variable, carried = scope.name(), scope.name("%i"), scope.name()
    initial = scope.constant(edge_constant(scope, bits), kind)
    body = scope.nested(offset.uniform, sum=scope.name())
    total = body.sum
    for value, uniform in (variable, offset.uniform), (carried, True):
        if scope.chance(0.5):
            value = body.arith(rng.choice(["shrui", "shrsi"]), value, bits - 2, kind)
        wide = body.cast(rng.choice(["index_cast", "index_castui"]), value, kind, "index")
        body.indices.append(Index(body.arith("remui", wide, 5), 4, uniform))
    if not scope.in_callee and scope.chance(0.5):
        value = rng.choice([variable, carried])
        limit = rng.choice([0, (start + step + half) % (2 * half) - half])
        test = body.arith(f"cmpi {rng.choice(PREDICATES)},", value, limit, kind)
        arm = body.nested(uniform=False)
        accesses.mark(arm)
        arm.store_private(SUM, arm.arith("addi", arm.load_private(SUM), arm.sum, "i32"))
        body.emit(f"scf.if {test} {{", *arm.lines, "}")
    body.fill(size)
    op = rng.choice(["addi", "addi", "subi", "muli", "shrui", "shli"])
    following = body.arith(op, carried, 2 if "sh" in op else edge_constant(scope, bits), kind)
    scope.emit(
        f"{name}:2 = scf.for {'unsigned' * is_unsigned}"
        f" {variable} = {first} to {last} step {stride}"
        f" iter_args({total} = {scope.sum}, {carried} = {initial}) -> (i32, {kind}) : {kind} {{",
        *body.lines,
        f"scf.yield {body.sum}, {following} : i32, {kind}",
        "}",
    )
    scope.sum = f"{name}#0"


def scaling_loop(scope, size):
    """A `while` over a stride that doubles or halves, as in a scan or a tree."""
    kind = scope.rng.choice(["index", "i8", "i32"])
    name, stride, total = scope.name(), scope.name("%i"), scope.name()
    limit = any_index(scope, 9, not scope.has(Feature.DIVERGENT_LOOPS) or scope.chance(0.7), 0)
    bound = limit if kind == "index" else scope.cast("index_cast", limit, "index", kind)
    head, body = scope.nested(), scope.nested(limit.uniform, sum=total)
    if scope.chance(0.5):
        initial, (op, amount) = (
            scope.constant(1, kind),
            scope.rng.choice([("muli", 2), ("shli", 1)]),
        )
        test = head.arith(f"cmpi {scope.rng.choice(['slt', 'ule'])},", stride, bound, kind)
        uniform = True
    else:
        initial, (op, amount) = bound, scope.rng.choice([("divsi", 2), ("shrui", 1), ("divui", 3)])
        test = head.arith(f"cmpi {scope.rng.choice(['sgt', 'ugt', 'ne'])},", stride, 0, kind)
        uniform = limit.uniform
    wide = stride if kind == "index" else body.cast("index_cast", stride, kind, "index")
    body.indices.append(Index(wide, 8, uniform))
    body.fill(size)
    following, types = body.arith(op, stride, amount, kind), f"i32, {kind}"
    scope.emit(
        f"{name}:2 = scf.while ({total} = {scope.sum}, {stride} = {initial})"
        f" : ({types}) -> ({types}) {{",
        *head.lines,
        f"scf.condition({test}) {total}, {stride} : {types}",
        "} do {",
        f"^body({total}: i32, {stride}: {kind}):",
        *body.lines,
        f"scf.yield {body.sum}, {following} : {types}",
        "}",
    )
    scope.sum = f"{name}#0"


def dead_block(scope, size):
    dead, after = scope.name("^b"), scope.name("^b")
    arm, total = scope.nested(), scope.name()
    arm.fill(size)
    scope.emit(f"cf.br {after}({scope.sum} : i32)")
    scope.lines += [
        f"{dead}:",
        *arm.lines,
        f"cf.br {after}({arm.sum} : i32)",
        f"{after}({total}: i32):",
    ]
    scope.sum = total


def halves(size):
    return [size - size // 2, size // 2]


def bounds(scope):
    """The start, the limit and the step of a loop of few trips, perhaps none."""
    if scope.has(Feature.DIVERGENT_LOOPS) and scope.chance(0.5):
        if scope.chance(0.5):
            return scope.thread, number(scope, scope.threads * 2 - 2), scope.threads
        return any_index(scope, 2, False, 0), any_index(scope, 4, False, 1), 1
    limit = scope.rng.choice([0, 1, 2, 2, 3, 3, 4, None, None, None, None])
    if limit is None:
        return number(scope, 0), any_index(scope, 4 if scope.depth else MAX_N + 1, True, 0), 1
    return number(scope, int(scope.chance(0.2))), number(scope, limit), 1 + scope.chance(0.2)


class Loop:
    """The body of a loop that carries the sum, and perhaps an index and two swapped buffers."""

    def __init__(self, scope, size):
        self.scope, self.name, self.counter = scope, scope.name(), scope.name("%i")
        self.start, self.limit, self.step = bounds(scope)
        self.uniform = self.start.uniform and self.limit.uniform
        self.body = body = scope.nested(self.uniform, sum=scope.name())
        self.pair = accesses.twins(scope) if scope.has(Feature.CHOSEN_BUFFERS) else []
        inner = [replace(buffer, name=scope.name()) for buffer in self.pair]
        body.buffers += inner
        # For each carried value: its name in the body, its first value and its type.
        self.carried = [(body.sum, scope.sum, "i32")]
        self.carried += [(a, b, a.type) for a, b in zip(inner, self.pair, strict=True)]
        following = inner[::-1]
        if scope.has(Feature.CARRIED_INDICES) and scope.chance(0.5):
            first, step = any_index(scope, 6, scope.chance(0.7), 0), leaf(scope, scope.chance(0.7))
            index = Index(scope.name(), 5, first.uniform and step.uniform)
            self.carried.append((index, first, "index"))
            body.indices.append(index)
            following.append(wrap(body, add(body, index, step), 6))
        counter = Index(self.counter, max(self.limit.most - 1, 0), self.start.uniform)
        body.indices.append(counter)
        if counter.uniform and scope.chance(0.3):
            rotate_parts(body, counter)
        body.fill(size)
        self.following = joined([body.sum, *following])
        names, firsts, types = zip(*self.carried, strict=True)
        self.names, self.firsts, self.types = joined(names), joined(firsts), joined(types)
        self.bound = joined(f"{name} = {first}" for name, first, _ in self.carried)
        self.declared = joined(f"{name}: {kind}" for name, _, kind in self.carried)

    def leave(self):
        self.scope.sum = f"{self.name}#0"
        for position, buffer in enumerate(self.pair[:1], 1):
            uniform = buffer.uniform and self.uniform
            self.scope.buffers.append(
                replace(buffer, name=f"{self.name}#{position}", uniform=uniform)
            )


def rotate_parts(scope, counter):
    """Double or triple buffering: read one part of a buffer, and fill the next."""
    if buffer := accesses.pick(scope, lambda buffer: buffer.length > scope.threads):
        now, later = (
            scale(scope, wrap(scope, trip, buffer.length // scope.threads), scope.threads)
            for trip in (counter, add(scope, counter, number(scope, 1)))
        )
        scope.observe(load(scope, buffer, add(scope, now, any_index(scope, scope.threads))))
        accesses.store(scope, buffer, add(scope, later, own_index(scope, scope.threads)), scope.sum)


def counted_loop(scope, size):
    loop = Loop(scope, size)
    dialect, trips = "scf", f"{loop.start} to {loop.limit} step {scope.constant(loop.step)}"
    # An affine bound is a constant or a symbol, which values inside regions are not.
    if scope.has(Feature.AFFINE) and {loop.start.name, loop.limit.name} <= {*scope.constants, "%n"}:
        dialect, trips = "affine", f"{loop.start.most} to {loop.limit} step {loop.step}"
    scope.emit(
        f"{loop.name}:{len(loop.carried)} = {dialect}.for {loop.counter} = {trips}"
        f" iter_args({loop.bound}) -> ({loop.types}) {{",
        *loop.body.lines,
        f"{dialect}.yield {loop.following} : {loop.types}",
        "}",
    )
    loop.leave()


def while_loop(scope, size):
    loop = Loop(scope, size)
    types, counter = f"{loop.types}, index", loop.counter
    head = scope.nested(loop.uniform, sum=loop.carried[0][0])
    head.fill(int(scope.chance(0.4)))
    test = head.arith("cmpi slt,", counter, loop.limit)
    passed = joined([head.sum, *(name for name, _, _ in loop.carried[1:]), counter])
    following = loop.body.arith("addi", counter, loop.step)
    scope.emit(
        f"{loop.name}:{len(loop.carried) + 1} = scf.while ({loop.bound}, {counter} = {loop.start})"
        f" : ({types}) -> ({types}) {{",
        *head.lines,
        f"scf.condition({test}) {passed} : {types}",
        "} do {",
        f"^body({loop.declared}, {counter}: index):",
        *loop.body.lines,
        f"scf.yield {loop.following}, {following} : {types}",
        "}",
    )
    loop.leave()


def call(scope, size):
    """Callers share a function where the types allow, and may pass it one buffer twice."""
    buffers = [accesses.pick(scope), accesses.pick(scope)]
    index = any_index(scope, 6, scope.chance(0.5), 1)
    types = joined([*(buffer.type for buffer in buffers), "index", "index", "i32"])
    functions = scope.kernel.functions
    if types not in functions:
        unknown = {"roots": frozenset(["any"]), "uniform": False, "whole": False, "alignment": 0}
        inner = [replace(buffer, name=scope.name(), **unknown) for buffer in buffers]
        body = Scope(scope.rng, scope.kernel, buffers=[*inner], divergent=True, in_callee=True)
        body.depth, body.serials = 1, scope.serials
        identify(body)
        body.indices.append(Index("%at", 5, False))
        body.fill(size)
        name, declared = scope.name("@f"), joined(f"{each}: {each.type}" for each in inner)
        header = f"func.func private {name}({declared}, %at: index, %n: index, %sum: i32) -> i32 {{"
        lines = [header, *body.constants.values(), *body.lines, f"return {body.sum} : i32", "}"]
        functions[types] = name, "\n".join(lines)
    for _ in range(1 + scope.chance(0.3)):
        operands = joined([*buffers, index, "%n", scope.sum])
        scope.sum = scope.define(f"func.call {functions[types][0]}({operands}) : ({types}) -> i32")
        if buffers[0].type == buffers[1].type:
            buffers.reverse()


def diamond(scope, size):
    test = condition(scope, not scope.has(Feature.DIVERGENT_BRANCHES) or scope.chance(0.4))
    *labels, join = (scope.name("^b") for _ in range(3))
    if scope.chance(0.3):
        flag = scope.cast("extui", test, "i1", "i32")
        scope.emit(
            f"cf.switch {flag} : i32, [default: {labels[1]}, 1: {labels[0]}, 7: {labels[1]}]"
        )
    else:
        scope.emit(f"cf.cond_br {test}, {joined(labels)}")
    for label, share in zip(labels, halves(size), strict=True):
        arm = scope.nested(test.uniform)
        arm.fill(share)
        scope.lines += [f"{label}:", *arm.lines, f"cf.br {join}({arm.sum} : i32)"]
    scope.sum = scope.name()
    scope.lines.append(f"{join}({scope.sum}: i32):")


def branch_loop(scope, size):
    head, after, counter = scope.name("^b"), scope.name("^b"), scope.name("%i")
    limit = any_index(scope, 4, not scope.has(Feature.DIVERGENT_BRANCHES) or scope.chance(0.5), 0)
    scope.emit(f"cf.br {head}({scope.sum}, {scope.constant(0)} : i32, index)")
    body = scope.nested(limit.uniform, sum=scope.name())
    scope.lines.append(f"{head}({body.sum}: i32, {counter}: index):")
    body.indices.append(Index(counter, limit.most, True))
    body.fill(size)
    test, following = body.arith("cmpi ult,", counter, limit), body.arith("addi", counter, 1)
    body.emit(f"cf.cond_br {test}, {head}({body.sum}, {following} : i32, index), {after}")
    scope.lines += [*body.lines, f"{after}:"]
    scope.sum = body.sum


def early_exit(scope):
    test = condition(scope, not scope.has(Feature.DIVERGENT_BRANCHES) or scope.chance(0.3))
    leave, stay = scope.name("^b"), scope.name("^b")
    scope.emit(f"cf.cond_br {test}, {stay}, {leave}")
    scope.lines.append(f"{leave}:")
    scope.finish()
    scope.lines += [terminator(scope), f"{stay}:"]
    scope.divergent |= not test.uniform


def terminator(scope):
    if scope.has(Feature.LAUNCH):
        return "gpu.terminator"
    return "return" if scope.has(Feature.FUNC_KERNEL) else "gpu.return"
