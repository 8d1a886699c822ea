"""Programs that grow along one axis at a time, in each of the languages that the passes read."""

import re
from typing import NamedTuple

BUFFER, TENSOR = "memref<64xf32>", "tensor<64xf32>"
TEXTURE = 'memref<2x3x5x4xf32, "global.texture">'
SHARED = "memref<64xf32, #gpu.address_space<workgroup>>"


class Language(NamedTuple):
    """In the templates, `%in` and `%out` are the value passed along, and `;` ends a line."""

    type: str
    step: str
    open: str
    """Makes `%held` of `%in`."""
    close: str
    """Needs `%held` for the last time."""
    is_kernel: bool = False


def _copies(type_, allocate, copy):
    def new(name):
        return f"{name} = {allocate} : {type_}; {copy} %in, {name} : {type_} to {type_}"

    close = f"{new('%out')}; {copy} %held, %out : {type_} to {type_}"
    return Language(type_, new("%out"), new("%held"), close)


def _sum(result, other):
    operands = f"ins(%in, {other} : {TENSOR}, {TENSOR}) outs({result}.e : {TENSOR})"
    return f"{result}.e = tensor.empty() : {TENSOR}; {result} = linalg.add {operands} -> {TENSOR}"


def _exchange(buffer):
    store = f"memref.store %in, {buffer}[%t] : {SHARED}"
    return store, f"%out = memref.load {buffer}[%mirror] : {SHARED}"


_REDUCE = "%out = gpu.all_reduce add %in uniform {} : (f32) -> f32"
_HOLD = f"%held = memref.alloca() : {SHARED}; {_exchange('%held')[0]}"
LANGUAGES = {
    "buffers": _copies(BUFFER, "memref.alloc()", "memref.copy"),
    "textures": _copies(TEXTURE, "mem.alloc()", "mem.copy"),
    "tensors": Language(
        TENSOR,
        f"{_sum('%out.s', '%in')}; %out = tensor.insert %x into %out.s[%c1] : {TENSOR}",
        f"%held = tensor.insert %x into %in[%c1] : {TENSOR}",
        _sum("%out", "%held"),
    ),
    "kernels": Language("f32", "; ".join(_exchange("%s")), _HOLD, _exchange("%held")[1], True),
    "reductions": Language("f32", _REDUCE, _REDUCE.replace("%out", "%held"), _REDUCE, True),
}


def _fill(template, **names):
    return re.sub(r"%(in|out|held)\b", lambda found: names[found[1]], template).split("; ")


def _step(language, source, result):
    return _fill(language.step, out=result, **{"in": source})


def _function(language, name, lines, result, visibility=""):
    type_ = language.type
    start = [f"%c{number} = arith.constant {number} : index" for number in (0, 1, 63)]
    arguments = f"%v0: {type_}, %x: f32, %n: index, %c: i1"
    if not language.is_kernel:
        header = f"func.func {visibility} @{name}({arguments}) -> {type_} {{"
        return [header, *start, *lines, f"return {result} : {type_}", "}"]
    header = f"gpu.func @{name}({arguments}, %sink: {BUFFER}) workgroup(%s : {SHARED}) kernel"
    header += " attributes {known_block_size = array<i32: 64, 1, 1>} {"
    start += ["%t = gpu.thread_id x", "%mirror = arith.subi %c63, %t : index"]
    return [header, *start, *lines, f"memref.store {result}, %sink[%t] : {BUFFER}", "gpu.return}"]


def ops(language, count):
    lines = [line for k in range(count) for line in _step(language, f"%v{k}", f"%v{k + 1}")]
    return _function(language, "main", lines, f"%v{count}")


def blocks(language, count):
    lines, type_ = [], language.type
    for k in range(count):
        lines += [f"%k{k} = arith.constant {k} : index"]
        lines += [f"%is{k} = arith.cmpi ult, %k{k}, %n : index"]
        lines += [f"cf.cond_br %is{k}, ^then{k}, ^join{k}(%v{k} : {type_})", f"^then{k}:"]
        lines += [*_step(language, f"%v{k}", f"%a{k}"), f"cf.br ^join{k}(%a{k} : {type_})"]
        lines += [f"^join{k}(%v{k + 1}: {type_}):"]
    return _function(language, "main", lines, f"%v{count}")


def functions(language, count):
    """Many kernels, or functions that call each other in a chain."""
    lines, type_ = [], language.type
    for k in range(count):
        body, result = _step(language, "%v0", "%v1"), "%v1"
        if k and not language.is_kernel:
            signature = f"({type_}, f32, index, i1) -> {type_}"
            body, result = [*body, f"%v2 = call @f{k - 1}(%v1, %x, %n, %c) : {signature}"], "%v2"
        lines += _function(language, f"f{k}", body, result, "private" * (k + 1 < count))
    return lines


def indirect(language, count):
    """A ring of functions, each of which calls the next through its address."""
    if language.is_kernel:
        return functions(language, count)
    lines, type_ = [], language.type
    signature = f"({type_}, f32, index, i1) -> {type_}"
    for k in range(count):
        body = [
            *_step(language, "%v0", "%v1"),
            f"%f = func.constant @f{(k + 1) % count} : {signature}",
        ]
        body += [f"%v2 = func.call_indirect %f(%v1, %x, %n, %c) : {signature}"]
        lines += _function(
            language, f"f{k}", [*body, *_step(language, "%v2", "%v3")], "%v3", "private" * (k > 0)
        )
    return lines


def live(language, count):
    lines = []
    for k in range(count):
        lines += _fill(language.open, held=f"%h{k}", **{"in": "%v0"})
    for k in range(count):
        lines += _fill(language.close, held=f"%h{k}", out=f"%v{k + 1}", **{"in": f"%v{k}"})
    return _function(language, "main", lines, f"%v{count}")


def nesting(language, count):
    opening, closing, type_ = [], [], language.type
    for k in range(count):
        opening += _step(language, f"%v{k}", f"%a{k}")
        inner = f"%r{k + 1}" if k + 1 < count else f"%v{count}"
        closing.append([f"scf.yield {inner} : {type_}", "}"])
        if k % 2:
            opening += [
                f"%r{k} = scf.if %c -> {type_} {{",
                *_step(language, f"%a{k}", f"%v{k + 1}"),
            ]
            closing[-1] += ["else {", f"scf.yield %a{k} : {type_}", "}"]
        else:
            carried = f"iter_args(%v{k + 1} = %a{k}) -> {type_}"
            opening += [f"%r{k} = scf.for %i{k} = %c0 to %n step %c1 {carried} {{"]
    lines = [*opening, *(line for each in reversed(closing) for line in each)]
    return _function(language, "main", lines, "%r0")


AXES = {axis.__name__: axis for axis in (ops, blocks, functions, indirect, live, nesting)}


def program(language, axis, count):
    lines = AXES[axis](LANGUAGES[language], count)
    if LANGUAGES[language].is_kernel:
        lines = ["gpu.module @kernels {", *lines, "}"]
    return "\n".join(lines)
