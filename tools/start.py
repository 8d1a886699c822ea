"""The entry points of the commands. Nothing heavy is imported before the process is set up."""

import atexit
import gc
import os
import signal
import sys
from functools import partial
from importlib import import_module

INTERRUPTED = 130
_YOUNG_OBJECTS = 500_000
"""More than start-up makes. By default the collector would scan them again and again, in vain."""


def _start(command: str) -> int:
    usual = signal.getsignal(signal.SIGINT)
    # A KeyboardInterrupt within an import, or as Python exits, would print a traceback.
    abrupt = _exit_at_once if usual is signal.default_int_handler else usual
    signal.signal(signal.SIGINT, abrupt)
    if sys.stderr is None:  # pyright: ignore[reportUnnecessaryComparison]
        # Otherwise `print` would send errors to standard output.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # Spares the collector a last scan of the whole program.
    main = import_module(f".{command}", __package__).main
    try:
        signal.signal(signal.SIGINT, usual)
        return main()
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGINT, abrupt)


def _exit_at_once(*_: object) -> None:
    os._exit(INTERRUPTED)


opt, plan, run = (partial(_start, command) for command in ("opt", "plan", "run"))
