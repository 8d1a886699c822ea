"""Messages that do not stop the work, such as a pass's remarks."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from .source import Position, diagnostic


class Diagnostic(NamedTuple):
    severity: str
    message: str
    position: Position | None

    def __str__(self) -> str:
        return diagnostic(*self)


_collected = ContextVar[list[Diagnostic] | None]("collected diagnostics", default=None)


def report(severity: str, message: str, position: Position | None) -> None:
    """To standard error, so that a pipe stays clean, unless this thread is collecting them."""
    found = Diagnostic(severity, message, position)
    if (collected := _collected.get()) is not None:
        collected.append(found)
    else:
        print(found, file=sys.stderr)


@contextmanager
def collecting() -> Generator[list[Diagnostic]]:
    collected: list[Diagnostic] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
