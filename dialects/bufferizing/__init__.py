"""The `BufferizableOpInterface` models of upstream ops, imported by the passes that need them."""

from . import bufferization, elements, filling, moving, structured, textures, views

__all__ = ["bufferization", "elements", "filling", "moving", "structured", "textures", "views"]
