"""The generators that the campaign and the reducer know by name.

Each module here has a dict `GENERATORS`, from a name to a function that gives a seed's `Trial`.
"""

import pkgutil
from functools import cache
from importlib import import_module


@cache
def all_generators():
    modules = [import_module(f".{each.name}", __name__) for each in pkgutil.iter_modules(__path__)]
    return {name: each for module in modules for name, each in module.GENERATORS.items()}


def with_options(rng, name, options):
    """The pass as `-p` takes it. `options` gives the values to choose from for each option."""
    chosen = " ".join(f"{option}={rng.choice(values)}" for option, values in options.items())
    return f"{name}{{{chosen}}}" if chosen else name
