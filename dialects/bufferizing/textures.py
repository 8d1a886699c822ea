"""The memory spaces of textures, whose rows are padded and in which not every shape is an image."""

from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

from ...interfaces.bufferization import MemorySpace
from ..target import Target
from ..textures import TEXTURE, Image


class TextureSpace(MemorySpace):
    def can_allocate(self, type_: Attribute, at: Operation) -> bool:
        return _image(type_, at) is not None

    def is_contiguous(self, type_: Attribute, at: Operation) -> bool:
        return (image := _image(type_, at)) is not None and not image.is_padded


def _image(type_: Attribute, at: Operation) -> Image | None:
    try:
        return Image.of(type_, Target.of(at))
    except VerifyException:
        return None


for _scope in TEXTURE, f"{TEXTURE}-weight", f"{TEXTURE}-nhwc":
    MemorySpace.attach(_scope, MemorySpace.of(_scope) or TextureSpace())
