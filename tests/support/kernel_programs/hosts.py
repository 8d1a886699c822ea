"""What stands around a kernel's body: its function or launch, and a host that launches it."""

from ..writing import joined
from . import control
from .scope import PRIVATE, Feature

ROUTES = "direct", "cast", "select", "table", "call", "indirect call"
"""By which the host passes `%data` a second time."""


def enclose(scope):
    """Make the body a gpu.launch, a kernel that the host launches, or the entry itself."""
    kernel = scope.kernel
    types = {"%in": scope.global_type(1), "%data": scope.global_type(2)}
    types |= {"%out": scope.global_type(1), "%n": "index"}
    passed = types | {"%same": types["%data"]} if scope.has(Feature.ALIASED_ARGUMENTS) else types
    shared = joined(f"{buffer} : {buffer.type}" for buffer in kernel.attributions)
    memory = f"workgroup({shared}) " * bool(shared) + f"private(%own : {PRIVATE})"
    body = [*scope.constants.values(), *scope.lines, control.terminator(scope), "}"]
    symbols = [*kernel.globals, *(text for _, text in kernel.functions.values())]
    cells, sizes = launch_sizes(scope)

    if scope.has(Feature.LAUNCH):
        launch = (
            "gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %one, %gz = %one)"
            " threads(%ix, %iy, %iz) in (%sx = %x, %sy = %y, %sz = %z)"
            f" dynamic_shared_memory_size %bytes {memory} {{"
        )
        return "\n".join([*symbols, *cells, *host(scope, types, [*sizes, launch, *body]), ""])

    is_launched = kernel.features & (
        Feature.GRID | Feature.UNKNOWN_SIZES | Feature.ALIASED_ARGUMENTS
    )
    head = f"@{'kernel' if is_launched else 'main'}({declared(passed)})"
    stated = [] if is_launched else [f"known_block_size = array<i32: {joined(kernel.block)}>"]
    if scope.has(Feature.FUNC_KERNEL):
        attributes = joined(f"gpu.{each}" for each in ["kernel", *stated])
        header = f"func.func {head} attributes {{{attributes}}} {{"
    else:
        header = f"gpu.func {head} {memory} kernel attributes {{{joined(stated)}}} {{"
    launch = (
        "gpu.launch_func @kernels::@kernel blocks in (%blocks, %one, %one)"
        f" threads in (%x, %y, %z) dynamic_shared_memory_size %bytes args({declared(passed)})"
    )
    rest = [*cells, *host(scope, types, [*sizes, launch])] if is_launched else []
    opening = ["module attributes {gpu.container_module} {", "gpu.module @kernels {"]
    return "\n".join([*opening, *symbols, header, *body, "}", *rest, "}", ""])


def declared(types):
    return joined(f"{name} : {kind}" for name, kind in types.items())


def launch_sizes(scope):
    """The globals that hide a block's size, and the lines that define a launch's operands."""
    kernel, cells = scope.kernel, []
    lines = [f"%bytes = arith.constant {kernel.dynamic_bytes} : i32"]
    lines += [
        f"%blocks = arith.constant {kernel.blocks} : index",
        "%one = arith.constant 1 : index",
    ]
    for axis, size in zip("xyz", kernel.block, strict=True):
        if scope.has(Feature.UNKNOWN_SIZES) and (size > 1 or scope.chance(0.5)):
            cells.append(f"memref.global @{axis} : memref<index> = dense<{size}>")
            lines.append(f"%cell_{axis} = memref.get_global @{axis} : memref<index>")
            lines.append(f"%{axis} = memref.load %cell_{axis}[] : memref<index>")
        else:
            lines.append(f"%{axis} = arith.constant {size} : index")
    return cells, lines


def host(scope, types, launch):
    """`@main`, which may reach the launch through another function."""
    route = scope.rng.choice(ROUTES) if scope.has(Feature.ALIASED_ARGUMENTS) else None
    kind, main = types["%data"], f"func.func @main({declared(types)}) {{"
    if route in ("call", "indirect call"):
        operands, signature = (
            joined([*types, "%data"]),
            f"({joined([*types.values(), kind])}) -> ()",
        )
        call = [f"call @start({operands}) : {signature}"]
        if route == "indirect call":
            call = [
                f"%f = constant @start : {signature}",
                f"call_indirect %f({operands}) : {signature}",
            ]
        start = f"func.func private @start({declared(types)}, %same : {kind}) {{"
        return [start, *launch, "return", "}", main, *call, "return", "}"]
    if route == "direct":
        launch = [line.replace("%same", "%data") for line in launch]
    same = {
        "cast": [f"%same = memref.cast %data : {kind} to {kind}"],
        "select": [
            f"%spare = memref.alloca() : {kind}",
            "%is = arith.cmpi eq, %n, %n : index",
            f"%same = arith.select %is, %data, %spare : {kind}",
        ],
        "table": [
            f"%table = memref.alloca() : memref<{kind}>",
            f"memref.store %data, %table[] : memref<{kind}>",
            f"%same = memref.load %table[] : memref<{kind}>",
        ],
    }
    return [main, *same.get(route, ()), *launch, "return", "}"]
