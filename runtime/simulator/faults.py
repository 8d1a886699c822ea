"""What a running program can do wrong."""

from enum import StrEnum

from xdsl.ir import Operation

from ...interfaces import OpError


class FaultKind(StrEnum):
    LEAK = "leak"
    DOUBLE_FREE = "double-free"
    USE_AFTER_FREE = "use-after-free"
    WRONG_DEALLOCATOR = "wrong-deallocator"
    INVALID_FREE = "invalid-free"
    """Of a stack, global or borrowed buffer."""
    OUT_OF_BOUNDS = "out-of-bounds"
    INVALID_OPERAND = "invalid-operand"
    """Such as shapes that do not match, a negative size or a misaligned view."""
    MISALIGNED = "misaligned"
    REGISTRATION = "registration"
    """With `gpu.host_register`."""
    DESTROYED_STREAM = "destroyed-stream"
    UNINITIALISED = "uninitialised"
    UNDEFINED_VALUE = "undefined-value"
    """From poison or a division by zero."""
    UNDEFINED_SHUFFLE = "undefined-shuffle"
    CONTRACT = "contract"
    ASSERTION = "assertion"
    RACE = "race"
    DIVERGENT_BARRIER = "divergent-barrier"
    LIMIT = "limit"


class Fault(OpError):
    """The program is wrong. A plain `OpError` says that the simulator cannot run it."""

    def __init__(
        self, kind: FaultKind, op: Operation, message: str, *notes: str | tuple[Operation, str]
    ) -> None:
        super().__init__(op, message, *notes)
        self.kind = kind


class Hazards:
    """What did no harm in this run, but may on a real machine. The program goes on."""

    def __init__(self) -> None:
        self.found: dict[tuple[Operation, FaultKind], Fault] = {}

    def add(self, hazard: Fault) -> None:
        self.found.setdefault((hazard.op, hazard.kind), hazard)
