"""The buffer types of generated programs, and the views that lead from one to another.

Every buffer but a table holds at least four `i32`, so that any may stand for any other of its type.
"""

PLAIN = "memref<4xi32>"
WIDE = "memref<8xi32>"
SQUARE = "memref<2x2xi32>"
DYNAMIC = "memref<?xi32>"
BYTES = "memref<32xi8>"
WINDOW = "memref<4xi32, strided<[1], offset: ?>>"
STRIDED = "memref<?xi32, strided<[?], offset: ?>>"
UNRANKED = "memref<*xi32>"
TABLE = f"memref<2x{PLAIN}>"

# Rows are 2 texels apart, so only WEIGHT has no padding. NHWC and WEIGHT take 16 bytes.
TARGET = "pitch_alignment = 2, base_alignment = 0"
TEXTURE = 'memref<2x2x1x4xi32, "global.texture">'
WEIGHT = 'memref<1x2x1x4xi16, "global.texture-weight">'
NHWC = 'memref<1x2x1x1x4xi8, "global.texture-nhwc">'
STORE = "memref<176xi8>"
TEXTURES = (TEXTURE, WEIGHT, NHWC)

ALLOCATABLE = (PLAIN, WIDE, SQUARE, DYNAMIC, BYTES, STORE, TABLE, *TEXTURES)

_CAST = "memref.cast {source} : {types}"
_REINTERPRET = "memref.reinterpret_cast {source} to offset: [0], sizes: [4], strides: [1] : {types}"
_SUBVIEW = "memref.subview {source}[{offset}] [4] [1] : {types}"
_EXPAND = "memref.expand_shape {source} [[0, 1]] output_shape [2, 2] : {old} into {new}"

# (from, to, op). `offset` is an index below 4, and `bytes` is a multiple of 4.
VIEWS = [
    (PLAIN, PLAIN, _REINTERPRET),
    (PLAIN, SQUARE, _EXPAND),
    (PLAIN, DYNAMIC, _CAST),
    (PLAIN, WINDOW, _CAST),
    (PLAIN, STRIDED, _CAST),
    (PLAIN, UNRANKED, _CAST),
    (WIDE, PLAIN, _REINTERPRET),
    (WIDE, DYNAMIC, _CAST),
    (WIDE, WINDOW, _SUBVIEW),
    (WIDE, STRIDED, "memref.subview {source}[{one}] [{four}] [{two}] : {types}"),
    (SQUARE, PLAIN, "memref.collapse_shape {source} [[0, 1]] : {old} into {new}"),
    (DYNAMIC, PLAIN, _REINTERPRET),
    (DYNAMIC, STRIDED, _CAST),
    (DYNAMIC, UNRANKED, _CAST),
    (BYTES, PLAIN, "memref.view {source}[{bytes}][] : {types}"),
    (BYTES, DYNAMIC, "memref.view {source}[{bytes}][{four}] : {types}"),
    (WINDOW, STRIDED, _CAST),
    (STRIDED, UNRANKED, _CAST),
    (UNRANKED, STRIDED, _CAST),
]


_HANDLE = "mem.view {source} : {types}"
_AT_ROW = "mem.view {source}[{row}] : {types}"

# None of these shows the padding of an allocated texture. `row` is 0 or 32, and `texel` is below
# 64, a multiple of 16, and may be known only at run time.
MEM_VIEWS = [
    (STORE, PLAIN, "memref.view {source}[{bytes}][] : {types}"),
    *((STORE, kind, "mem.view {source}[{texel}] : {types}") for kind in TEXTURES),
    (WIDE, WEIGHT, _HANDLE),
    (PLAIN, NHWC, _HANDLE),
    (DYNAMIC, NHWC, _HANDLE),
    (TEXTURE, PLAIN, _AT_ROW),
    (TEXTURE, WEIGHT, _AT_ROW),
    (WEIGHT, NHWC, _HANDLE),
]


def element(kind):
    return {BYTES: "i8", STORE: "i8", NHWC: "i8", WEIGHT: "i16"}.get(kind, "i32")


def stack_alignment(kind):
    """Bytes on the stack must ask for the alignment that their views need."""
    return " {alignment = 4}" * (kind in (BYTES, STORE))


def shape(kind):
    return [int(size) for size in kind.removeprefix("memref<").split("xi")[0].split("x")]
