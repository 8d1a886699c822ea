"""Until out-parameters use `AsyncLifetimes` by its name."""

from ...analysis.async_lifetimes import AsyncLifetimes as InFlight

__all__ = ["InFlight"]
