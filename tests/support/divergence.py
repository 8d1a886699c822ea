"""Random kernels whose threads take different ways, with a barrier wherever they share memory."""

import random

from .graphs import reachable
from .kernels import kernel
from .writing import Writer

THREADS = 8
_VIEW = "memref<4xi32, strided<[1], offset: ?>>"
_CALLEE = """func.func @exchange(%s: S, %t: index, %x: index) -> index {
  %own = memref.alloca() : memref<index>
  affine.store %x, %own[] : memref<index>
  %i = arith.index_cast %x : index to i32
  gpu.barrier
  affine.store %i, %s[symbol(%t)] : S
  gpu.barrier
  %j = affine.load %s[(symbol(%t) + 3) mod 8] : S
  %y = arith.index_cast %j : i32 to index
  %kept = affine.load %own[] : memref<index>
  %z = arith.xori %y, %kept : index
  return %z : index
}"""


class _Writer(Writer):
    """All values are small indices. Each method takes those in scope, and may add to them."""

    def pick(self, values):
        return self.rng.choice(self.rng.choice([values, values[-3:], ["%t", "%n"]]))

    def small(self, values, limit):
        return self.define(f"arith.remui {self.pick(values)}, %c{limit} : index")

    def condition(self, values):
        limit = self.rng.choice([2, 3, 5])
        return self.define(f"arith.cmpi ne, {self.small(values, limit)}, %c1 : index")

    def calculate(self, values):
        name = self.rng.choice(["addi", "xori", "minsi", "maxsi"])
        values.append(self.define(f"arith.{name} {self.pick(values)}, {self.pick(values)} : index"))

    def loaded(self, values, source):
        number = self.define(f"arith.andi {self.define(f'memref.load {source}')}, %mask : i32")
        values.append(self.cast("index_cast", number, "i32", "index"))

    def exchange(self, values):
        number = self.cast("index_cast", self.pick(values), "index", "i32")
        view = self.define(f"memref.subview %in[{self.small(values, 7)}] [4] [1] : G to {_VIEW}")
        self.lines += ["gpu.barrier", f"memref.store {number}, %s[%t] : S", "gpu.barrier"]
        self.loaded(values, f"{view}[%c1] : {_VIEW}")
        self.loaded(values, f"%s[{self.small(values, THREADS)}] : S")

    def call(self, values):
        arguments = f"(%s, %t, {self.small(values, 61)}) : (S, index, index) -> index"
        values.append(self.define(f"func.call @exchange{arguments}"))

    def record(self, values):
        number = self.cast("index_cast", self.pick(values), "index", "i32")
        scaled = self.define(f"arith.muli {self.define('memref.load %out[%t] : G')}, %mask : i32")
        total = self.define(f"arith.addi {scaled}, {number} : i32")
        self.emit(f"memref.store {total}, %out[%t] : G")

    def statements(self, values, depth):
        plain = [self.calculate, self.exchange, self.record, self.exchange, self.call]
        nests = [self.branch, self.branch, self.switch, self.counted, self.counted, self.repeat]
        for _ in range(self.rng.randint(1, 3)):
            if depth and self.chance(0.6):
                self.rng.choice([*nests, self.affine, self.graph])(values, depth - 1)
            else:
                self.rng.choice(plain)(values)
        self.record(values)

    def region(self, values, depth, closing, dialect="scf"):
        self.statements(values := list(values), depth)
        self.lines += [f"{dialect}.yield {self.pick(values)} : index", closing]

    def branch(self, values, depth):
        test, divisor = self.condition(values), None
        if self.chance(0.3):
            divisor = self.small(values, 3)
            test = self.define(f"arith.cmpi ne, {divisor}, %c0 : index")
        result = self.define(f"scf.if {test} -> index {{")
        quotient = [self.define(f"arith.divui %c7, {divisor} : index")] if divisor else []
        self.region(values + quotient, depth, "} else {")
        self.region(values, 0, "}")
        values.append(result)

    def switch(self, values, depth):
        result = self.define(f"scf.index_switch {self.small(values, 3)} -> index case 2 {{")
        for inner, closing in (depth, "} case 0 {"), (0, "} default {"), (0, "}"):
            self.region(values, inner, closing)
        values.append(result)

    def counted(self, values, depth):
        start, end = self.small(values, 3), self.small(values, 4)
        if self.chance(0.4):
            end = self.define(f"arith.addi {(start := self.pick(values))}, {end} : index")
        elif self.chance(0.3):
            end = self.define(f"arith.remui {self.pick(values)}, %bound : index")
        step = self.define(f"arith.addi {self.small(values, 2)}, %c1 : index")
        step = self.rng.choice(["%c1", "%c2", step])
        counter, first, second, result = (self.name() for _ in range(4))
        self.emit(
            f"{result}:2 = scf.for {counter} = {start} to {end} step {step} iter_args({first} = "
            f"{self.pick(values)}, {second} = {self.pick(values)}) -> (index, index) {{"
        )
        following = self.define(f"arith.addi {second}, %c2 : index")
        self.statements(inner := [*values, first, second, counter], depth)
        self.emit(f"scf.yield {self.pick(inner)}, {following} : index, index }}")
        values += [f"{result}#{at}" for at in range(self.rng.randint(0, 2))]

    def repeat(self, values, depth):
        start, end = self.small(values, 3), self.small(values, 4)
        counter, passed, other, result = (self.name() for _ in range(4))
        types = "(index) -> (index, index)"
        self.emit(f"{result}:2 = scf.while ({counter} = {start}) : {types} {{")
        self.statements(inner := [*values, counter], 0)
        again = self.define(f"arith.cmpi slt, {counter}, {end} : index")
        self.emit(f"scf.condition({again}) {counter}, {self.pick(inner)} : index, index")
        self.emit(f"}} do {{ ^bb0({passed}: index, {other}: index):")
        self.statements([*values, passed, other], depth)
        self.emit(f"scf.yield {self.define(f'arith.addi {passed}, %c1 : index')} : index }}")
        values += [f"{result}#0", f"{result}#1"]

    def affine(self, values, depth):
        counter, end = self.name(), "min affine_map<()[s0] -> (s0 mod 4, 2)>()[%t]"
        self.emit(f"affine.for {counter} = 0 to {end} {{")
        where = f"affine_set<(d0)[s0] : (s0 - d0 - 2 >= 0, 6 - s0 >= 0)>({counter})[%t]"
        result = self.define(f"affine.if {where} -> index {{")
        self.region([*values, counter], depth, "} else {", "affine")
        self.region(values, 0, "}", "affine")
        self.record([result])
        self.emit("}")

    def graph(self, values, depth):
        result = self.define("scf.execute_region -> index {")
        self.blocks(values, lambda inner: f"scf.yield {self.pick(inner)} : index")
        self.emit("}")
        values.append(result)

    def blocks(self, values, leave):
        """Any graph. Each block passes on its fuel, less one, and none goes back without any."""
        count, choose = self.rng.randint(2, 6), self.rng.randint
        edges = {0: [1], count: []}
        for at in range(1, count):
            forward = [choose(at + 1, count) for _ in range(self.rng.choice([0, 1, 1, 2]))]
            edges[at] = [at + 1, *forward] if self.chance(0.85) else []
            if len(edges[at]) == 2 and self.chance(0.6):
                edges[at] = [choose(1, at), self.rng.choice(edges[at])]
            elif len(edges[at]) > 1:
                self.rng.shuffle(edges[at])
        own, live = {}, reachable(edges)
        for at in range(count + 1):
            own[at], fuel = [], "%c7"
            if at:
                fuel, argument = self.name(), self.name()
                self.emit(f"^b{at}({fuel}: index, {argument}: index):")
                own[at] += [fuel, argument]
            above = [b for b in range(at) if at in live - reachable(edges, without=b)]
            inner = values + [value for block in [*above, at] for value in own[block]]
            known = len(inner)
            self.statements(inner, 0)
            own[at] += inner[known:]
            left = self.define(f"arith.subi {fuel}, %c1 : index")
            left = self.define(f"arith.maxsi {left}, %c0 : index")
            ways = [f"^b{to}({left}, {self.pick(inner)} : index, index)" for to in edges[at]]
            if len(ways) == 3:
                flag = self.cast("index_cast", self.small(inner, 3), "index", "i32")
                cases = "[default: {}, 0: {}, 2: {}]".format(*ways)
                self.emit(f"cf.switch {flag} : i32, {cases}")
            elif len(ways) == 2:
                test = self.condition(inner)
                if edges[at][0] <= at:
                    has_fuel = self.define(f"arith.cmpi sgt, {left}, %c0 : index")
                    test = self.define(f"arith.andi {test}, {has_fuel} : i1")
                self.emit(f"cf.cond_br {test}, {ways[0]}, {ways[1]}")
            else:
                self.emit(f"cf.br {ways[0]}" if ways else leave(inner))

    def text(self):
        start = """%mask = arith.constant 31 : i32
          %bound = arith.addi %n, %c1 : index
          memref.store %mask, %s[%t] : S
          gpu.barrier"""
        return kernel("\n".join([start, *self.lines]), (THREADS, 1, 1), _CALLEE)


def nested_kernel(seed, depth=3):
    (writer := _Writer(random.Random(seed))).statements(["%t", "%n"], depth)
    return writer.text()


def branching_kernel(seed):
    (writer := _Writer(random.Random(seed))).blocks(["%t", "%n"], lambda _: "gpu.return")
    writer.lines.pop()
    return writer.text()
