"""Compile many modules into one shared library, with MLIR's and LLVM's own programs."""

import re
from pathlib import Path

from .. import outside

# An allocator's number is its place here. Others than the first run as memref ops, after a call
# that tells allocator.c their number.
ALLOCATORS = ["memref.alloc", "gpu.alloc"]
PASSES = [
    "expand-realloc",
    "convert-bufferization-to-memref",
    "convert-linalg-to-loops",
    "scf-forall-to-for",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "arith-expand",
    "finalize-memref-to-llvm=use-generic-functions",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
]
SEPARATOR = "// -----\n"
TYPE = re.compile(
    r"(?:memref<(?P<shape>(?:[\d?]+x)*)|\b)(?P<element>index|[if]\d+)\b"
    r"(?(shape)(?:[^<>]|<[^<>]*>)*>)(?: \{(?P<attributes>[^{}]*)\})?"
)


def compile_library(modules, entry, folder, optimize=False):
    """The library's path, and the name and signature that each module's entry has in it."""
    flags = ["--split-input-file", "--mlir-print-local-scope"]
    printed = outside.run("mlir-opt", *flags, text=f"\n{SEPARATOR}".join(modules))
    entries, parts = [], ["func.func private @heap_choose(i32)"]
    for number, module in enumerate(printed.split(SEPARATOR)):
        body = "\n".join(module.strip().splitlines()[1:-1])
        body = re.sub(r"@(?=\w)", f"@module{number}_", body)
        name = f"module{number}_{entry}"
        body, signature = export(body, name)
        entries.append({"name": name, **signature})
        parts.append(on_host(name_each_result(body)))
    lowered = outside.run("mlir-opt", *(f"--{name}" for name in PASSES), text="\n".join(parts))
    llvm_ir = outside.run("mlir-translate", "--mlir-to-llvmir", text=lowered)
    code, library = f"{folder}/programs.o", f"{folder}/programs.so"
    level = "-O2" if optimize else "-O0"
    outside.run("llc", level, "--relocation-model=pic", "--filetype=obj", "-o", code, text=llvm_ir)
    runtime = Path(outside.find("mlir-opt")).resolve().parents[1] / "lib"
    copying = min(runtime.glob("libmlir_c_runner_utils.so*"))
    sources = [code, Path(__file__).with_name("allocator.c"), copying]
    outside.run("gcc", "-shared", "-fPIC", "-o", library, *sources, f"-Wl,-rpath,{runtime}")
    return library, entries


def export(body, name):
    """Give the function a C interface, and read its signature."""
    header = re.search(rf"func\.func @{name}\((.*?)\)( -> .*?)?( attributes .*)? \{{$", body, re.M)
    if header is None:
        raise ValueError(f"there is no public function @{name}")
    arguments, results = header[1], header[2] or ""
    exported = f"func.func @{name}({arguments}){results} attributes {{llvm.emit_c_interface}} {{"
    signature = {"arguments": read_types(arguments), "results": read_types(results)}
    return body.replace(header[0], exported), signature


def read_types(text):
    types = []
    for match in TYPE.finditer(text):
        shape = match["shape"]
        if shape is not None:
            shape = [None if size == "?" else int(size) for size in shape.split("x")[:-1]]
        named = re.search(r'bufferkit\.allocator = "(.*?)"', match["attributes"] or "")
        allocator = ALLOCATORS.index(named[1]) if named else 0
        types.append({"element": match["element"], "shape": shape, "allocator": allocator})
    return types


def name_each_result(body):
    """mlir-opt 22 prints `%0#1` as an operand of a `cf.switch` default, and cannot read it."""

    def listed(match):
        return ", ".join(f"%result{match[1]}_{n}" for n in range(int(match[2])))

    return re.sub(r"%(\w+)#(\d+)", r"%result\1_\2", re.sub(r"%(\w+):(\d+)(?=,| =)", listed, body))


def on_host(body):
    def choosing(match):
        number = ALLOCATORS.index("gpu.alloc")
        choice = f"%allocator{match.start()}"
        return (
            f"{choice} = arith.constant {number} : i32\n"
            f"func.call @heap_choose({choice}) : (i32) -> ()\n"
            f"{match[1] or ''}memref.{match[2]} "
        )

    body = re.sub(r"(%\S+ = )?gpu\.(alloc|dealloc) ", choosing, body)
    copy = r"gpu\.memcpy +(%\S+), (%\S+) : (memref<.*>), (memref<.*>)"
    return re.sub(copy, r"memref.copy \2, \1 : \4 to \3", body)
