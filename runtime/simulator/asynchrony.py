"""Asynchronous ops of the host, and their tokens.

Such an op runs at once, but its buffers count as in use until a wait for its token. Vector clocks
tell which accesses are ordered: a chain is a sequence of ops each of which depends on the last,
and a clock gives, for each chain, the number of the latest op that is known to have ended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import Operation

from ...interfaces import Effect
from .buffers import Allocation, MemRef, Storage
from .faults import Fault, FaultKind, Hazards
from .lanes import Cursor
from .values import Array, Value


@dataclass(eq=False)
class _Chain:
    ops: list[Operation] = field(default_factory=list[Operation])
    awaited: int = 0
    """How many of them the host has waited for."""


@dataclass(eq=False)
class Stream:
    """What MLIR lowers a gpu token to. An op passes on the stream of its first dependency."""

    destroyed_by: Operation | None = None


@dataclass(eq=False)
class Token:
    chain: _Chain
    clock: dict[_Chain, int]
    dependencies: list[Token]
    in_use: list[Allocation] = field(default_factory=list[Allocation])
    stream: Stream = field(default_factory=Stream)
    payload: Value = None
    """What a third party's `execute` gave for it."""


def tokens_among(values: Iterable[Value]) -> list[Token]:
    """A token that the entry function is given stands for nothing."""
    return [each for each in values if type(each) is Token]


class AsyncOps:
    def __init__(self, cursor: Cursor, hazards: Hazards) -> None:
        self._cursor, self._hazards = cursor, hazards
        self._running: Token | None = None
        self._latest: dict[Storage, dict[tuple[_Chain, Effect], Array]] = {}
        """For each granule, the number of the chain's latest op with that effect on it."""

    def start(
        self,
        dependencies: list[Token],
        inputs: Iterable[Value],
        work: Callable[[], Sequence[Value]],
    ) -> tuple[Token, Sequence[Value]]:
        """Do the `work` of the current op, which gives its results. They stay in use too."""
        op, clock = self._cursor.op, dict[_Chain, int]()
        for dependency in dependencies:
            for chain, number in dependency.clock.items():
                if number > max(chain.awaited, clock.get(chain, 0)):
                    clock[chain] = number
        chain = next((each for each, number in clock.items() if number == len(each.ops)), _Chain())
        chain.ops.append(op)
        token = Token(chain, clock | {chain: len(chain.ops)}, dependencies)
        outer, self._running = self._running, token
        results = work()
        self._running = outer
        for value in (*inputs, *results):
            if type(value) is MemRef and value.allocation.freed is None:
                token.in_use.append(value.allocation)
                value.allocation.in_flight[token] = op
        return token, results

    @staticmethod
    def wait(tokens: list[Token]) -> None:
        work = list(tokens)
        while work:
            token = work.pop()
            for chain, number in token.clock.items():
                chain.awaited = max(chain.awaited, number)
            for allocation in token.in_use:
                allocation.in_flight.pop(token, None)
            work += token.dependencies
            token.in_use, token.dependencies = [], []

    def abandon(self) -> None:
        """The run has ended, and its outputs are read as if everything had been waited for."""
        self._latest.clear()

    def watches(self, storage: Storage) -> bool:
        if self._running is None:
            return storage in self._latest
        return not (storage.is_private or storage.is_per_block)

    def refine(self, storage: Storage, pieces: int) -> None:
        latest = self._latest.get(storage, {})
        latest |= {key: np.repeat(numbers, pieces) for key, numbers in latest.items()}

    def access(self, allocation: Allocation, effect: Effect, granules: Array) -> None:
        storage, token = allocation.storage, self._running
        latest, clock = self._latest.setdefault(storage, {}), token.clock if token else {}
        for (chain, other), numbers in list(latest.items()):
            if chain.awaited == len(chain.ops):
                del latest[chain, other]
            elif effect is not other or effect is Effect.WRITE:
                number = int(numbers[granules].max(initial=0))
                if number > max(chain.awaited, clock.get(chain, 0)):
                    self._report(allocation, chain.ops[number - 1])
        if token:
            if (key := (token.chain, effect)) not in latest:
                latest[key] = np.zeros(storage.granules, np.uint32)
            latest[key][granules] = token.clock[token.chain]
        elif not latest:
            del self._latest[storage]

    def _report(self, allocation: Allocation, rival: Operation) -> None:
        message = "this races with an asynchronous op that uses the same bytes"
        notes = (rival, "nothing has waited for this op"), (allocation.op, "the buffer is here")
        self._hazards.add(Fault(FaultKind.RACE, self._cursor.op, message, *notes))


def order_before_free(tokens: list[Token], allocation: Allocation) -> None:
    """An asynchronous free comes after the ops that it depends on."""
    work, seen = list(tokens), set(tokens)
    while work and allocation.in_flight:
        allocation.in_flight.pop(token := work.pop(), None)
        work += set(token.dependencies) - seen
        seen.update(token.dependencies)
