"""Ops that start a kernel on a grid of blocks of threads."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, Region, SSAValue

from .base import OpInterface


class Attributions(NamedTuple):
    """The buffers that a kernel declares as arguments of its body."""

    workgroup: Sequence[BlockArgument] = ()
    private: Sequence[BlockArgument] = ()


class LaunchOpInterface(OpInterface, ABC):
    """An op that runs its own region as a kernel, or else names one by `CallOpInterface`.

    Sizes and ids are given along x, y and z.
    """

    @abstractmethod
    def grid(self, op: Operation) -> Sequence[SSAValue]:
        """In blocks."""

    @abstractmethod
    def block(self, op: Operation) -> Sequence[SSAValue]:
        """In threads."""

    def cluster(self, op: Operation) -> Sequence[SSAValue]:
        """In blocks. Empty for a launch without clusters."""
        return ()

    def stream(self, op: Operation) -> SSAValue | None:
        """What orders the launch, if tokens do not."""
        return None

    @abstractmethod
    def dynamic_shared_bytes(self, op: Operation) -> SSAValue | None: ...

    @abstractmethod
    def set_dynamic_shared_bytes(self, op: Operation, size: SSAValue) -> None:
        """`size` is an `i32`."""

    def body(self, op: Operation) -> Region | None:
        """None for a launch that names its kernel."""
        return op.regions[0] if op.regions else None

    def id_arguments(self, op: Operation) -> Mapping[str, Sequence[BlockArgument]]:
        """The body's ids and sizes, by the gpu op that gives the same, such as "thread_id"."""
        return {}

    def attributions(self, op: Operation) -> Attributions:
        return Attributions()


def is_inline_launch(op: Operation) -> bool:
    """Whether `op` runs its own region as a kernel."""
    model = LaunchOpInterface.of(op)
    return model is not None and model.body(op) is not None
