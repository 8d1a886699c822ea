"""Random programs in which a few overlapping views of one store are used in any order.

Each access moves a number between a view and a log, so a missing copy shows in the results.
"""

import random
from dataclasses import dataclass

from ..writing import Value, Writer, constants_in, typed
from .types import TARGET

STORE = "memref<24xi32>"
ROWS = 'memref<2x1x4xi32, "global.texture">'
HALVES = 'memref<1x3x4xi16, "global.texture">'
WORDS = "memref<8xi32>"
LOG = "memref<i32>"


TABLE = f"memref<{STORE}>"
FUNCTIONS = {
    "@is_odd": """(%n: i32) -> i1 {
  %shift = arith.constant 15 : i32
  %high = arith.shrui %n, %shift : i32
  %bit = arith.trunci %high : i32 to i1
  return %bit : i1
}""",
    "@read": f"""(%t: {ROWS}, %n: i32) -> i32 {{
  %zero = arith.constant 0 : index
  %x = memref.load %t[%zero, %zero, %zero] : {ROWS}
  return %x : i32
}}""",
    "@write": f"""(%t: {ROWS}, %n: i32) -> i32 {{
  %zero = arith.constant 0 : index
  memref.store %n, %t[%zero, %zero, %zero] : {ROWS}
  return %n : i32
}}""",
    "@through_view": f"""(%s: {STORE}, %i: index, %n: i32) {{
  %zero = arith.constant 0 : index
  %t = mem.view %s : {STORE} to {ROWS}
  memref.store %n, %t[%i, %zero, %zero] : {ROWS}
  return
}}""",
    "@between_rows": f"""(%t: {ROWS}, %n: i32) {{
  %five = arith.constant 5 : index
  %words = mem.view %t : {ROWS} to {WORDS}
  memref.store %n, %words[%five] : {WORDS}
  return
}}""",
    "@to_global": f"""(%i: index, %n: i32) {{
  %s = memref.get_global @shared : {STORE}
  memref.store %n, %s[%i] : {STORE}
  return
}}""",
}


@dataclass
class Interleaver(Writer):
    store: Value | None = None
    is_hostile: bool = False
    """It also reaches the bytes through globals, tables, callees and parallel loops."""

    def index(self, limit):
        return f"%c{self.rng.randrange(limit)}"

    def next_number(self, seen="%one"):
        """Folds `seen` into the log."""
        old = self.define(f"memref.load %log[] : {LOG}")
        scaled = self.define(f"arith.muli {old}, %prime : i32")
        new = self.define(f"arith.addi {scaled}, {seen} : i32")
        self.emit(f"memref.store {new}, %log[] : {LOG}")
        return new

    def condition(self):
        return self.define(f"func.call @is_odd({self.next_number()}) : (i32) -> i1")

    def view(self, names):
        source = self.rng.choice([each for each in names if each.name.startswith(("%s", "%view"))])
        if source.type == STORE:
            kind, offset = self.rng.choice([ROWS, ROWS, HALVES]), 16 * self.rng.randrange(3)
            offset = f"%c{offset}"
            if self.chance(0.25):
                offset = self.define(f"arith.select {self.condition()}, {offset}, %c32 : index")
        else:
            kind, offset = (
                self.rng.choice([WORDS, HALVES] if source.type == ROWS else [HALVES]),
                "%c0",
            )
        name = f"%view{len(self.lines)}"
        self.emit(f"{name} = mem.view {source.name}[{offset}] : {source.type} to {kind}")
        return Value(name, kind)

    def access(self, buffer, writes):
        name, kind = buffer
        if kind in (STORE, WORDS):
            place = f"{name}[{self.index(24 if kind == STORE else 8)}] : {kind}"
            if writes:
                return self.emit(f"memref.store {self.next_number()}, {place}")
            return self.next_number(self.define(f"memref.load {place}"))
        if kind == ROWS and self.chance(0.3):
            callee = "@write" if writes else "@read"
            arguments = f"({name}, {self.next_number()}) : ({ROWS}, i32) -> i32"
            return self.next_number(self.define(f"func.call {callee}{arguments}"))
        element = "i32" if kind == ROWS else "i16"
        at = f"{self.index(2)}, %c0" if kind == ROWS else f"%c0, {self.index(3)}"
        vector = f"vector<4x{element}>"
        if not writes:
            texel = self.define(f"mem.texture_load {name}[{at}] : {kind}, {vector}")
            number = self.define(f"vector.reduction <add>, {texel} : {vector} into {element}")
            wide = number if kind == ROWS else self.define(f"arith.extsi {number} : i16 to i32")
            return self.next_number(wide)
        number = self.next_number()
        number = number if kind == ROWS else self.define(f"arith.trunci {number} : i32 to i16")
        if self.chance(0.3):
            return self.emit(f"linalg.fill ins({number} : {element}) outs({name} : {kind})")
        texel = self.define(f"vector.broadcast {number} : {element} to {vector}")
        return self.emit(f"mem.texture_store {texel}, {name}[{at}] : {kind}, {vector}")

    def access_indirectly(self, names):
        store, number = self.store.name, self.next_number()
        rows = self.rng.choice([each for each in names if each.type == ROWS] or [None])
        counter = self.name()
        loop = f"scf.parallel ({counter}) = (%c0) to (%c2) step (%c1) {{"
        through_view = (
            f"func.call @through_view({store}, {{}}, {number}) : ({STORE}, index, i32) -> ()"
        )
        match self.rng.randrange(10 if rows else 5):
            case 0:
                self.emit(f"func.call @to_global({self.index(24)}, {number}) : (index, i32) -> ()")
            case 1:
                self.emit(through_view.format(self.index(2)))
            case 2:
                self.emit(loop, through_view.format(counter), "}")
            case 3:
                table = f"{self.define(f'memref.alloca() : {TABLE}')}[] : {TABLE}"
                self.emit(f"memref.store {store}, {table}")
                self.access(Value(self.define(f"memref.load {table}"), STORE), self.chance(0.5))
            case 4:
                self.emit(loop)
                shared = self.define(f"memref.get_global @shared : {STORE}")
                self.emit(f"memref.store {number}, {shared}[{counter}] : {STORE}", "}")
            case 5:
                self.emit(f"func.call @between_rows({rows.name}, {number}) : ({ROWS}, i32) -> ()")
            case 6:
                words = self.define(f"memref.alloca() : {WORDS}")
                self.emit(f"linalg.fill ins({number} : i32) outs({words} : {WORDS})")
                self.emit(f"mem.write_bytes {words}, {rows.name} : {WORDS} to {ROWS}")
            case 7:
                self.emit(
                    loop, f"memref.store {number}, {rows.name}[{counter}, %c0, %c1] : {ROWS}", "}"
                )
            case 8:
                kind = f"({ROWS}, i32) -> i32"
                callee = self.define(
                    f"func.constant {self.rng.choice(['@read', '@write'])} : {kind}"
                )
                self.next_number(
                    self.define(f"func.call_indirect {callee}({rows.name}, {number}) : {kind}")
                )
            case _:
                start = self.define("gpu.wait async")
                done = self.define(
                    f"gpu.memset async [{start}] {rows.name}, {number} : {ROWS}, i32"
                )
                self.emit(f"gpu.wait [{done}]")

    def statements(self, names, count, depth=0):
        names = [*names]
        for _ in range(count):
            choice, buffer = self.rng.random(), self.rng.choice(names)
            if choice < 0.15:
                names.append(self.view(names))
            elif choice < 0.4 and depth < 3:
                names += self.nest(names, buffer, depth + 1)
            elif self.is_hostile and choice < 0.6:
                self.access_indirectly(names)
            else:
                self.access(buffer, writes=self.chance(0.5))
        return names

    def nest(self, names, buffer, depth):
        """A branch or a loop, which may pass on a buffer like `buffer`."""
        passed = [buffer] * (self.chance(0.4))
        arrow = f" -> {buffer.type}" * len(passed)
        is_loop = self.chance(0.5)
        header = "scf.for" if is_loop else f"scf.if {self.condition()}"
        result = Value(f"%result{len(self.lines)}", buffer.type)
        carried = [Value(f"%carried{len(self.lines)}", buffer.type)] * len(passed) * is_loop
        if is_loop:
            header += f" %i{len(self.lines)} = %c0 to {self.index(4)} step %c1"
            header += "".join(f" iter_args({each.name} = {buffer.name})" for each in carried)
        self.emit(f"{result.name} = " * len(passed) + f"{header}{arrow} {{")
        for end in ["}"] if is_loop else ["} else {", "}"]:
            inner = self.statements([*names, *carried], self.rng.randint(0, 3), depth)
            alike = [each for each in inner if each.type == buffer.type]
            self.lines += [f"scf.yield {typed([self.rng.choice(alike) for _ in passed])}", end]
        return [result] * len(passed)


def generate(seed, size=12, is_hostile=False):
    writer = Interleaver(random.Random(seed), is_hostile=is_hostile)
    is_local = writer.chance(0.5)
    store = Value("%store" if is_local else "%s", STORE)
    writer.store = store
    if is_local:
        is_global = is_hostile and writer.chance(0.5)
        writer.lines += [
            f"%store = {'memref.get_global @shared' if is_global else 'mem.alloc()'} : {STORE}",
            f"memref.copy %s, %store : {STORE} to {STORE}",
        ]
    names = [store]
    for _ in range(2):
        names.append(writer.view(names))
    writer.statements(names, size)
    if is_hostile and is_local and writer.chance(0.7):
        writer.emit(f"memref.copy %store, %s : {STORE} to {STORE}")
    body = "\n".join(writer.lines)
    helpers = [
        f"func.func private {name}{rest}" for name, rest in FUNCTIONS.items() if name in body
    ]
    helpers += [f'memref.global "private" @shared : {STORE} = dense<0>'] * is_hostile
    others = "\n".join(helpers)
    return f"""module attributes {{bufferkit.target = {{{TARGET}, images_from_buffers = false}}}} {{
func.func @main(%s: {STORE}, %log: {LOG}) {{
%one = arith.constant 1 : i32
%prime = arith.constant 8191 : i32
{constants_in(body)}
{body}
return
}}
{others}
}}
"""
