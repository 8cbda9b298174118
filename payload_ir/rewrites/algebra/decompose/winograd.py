"""A Winograd transform as two products with its matrix: of all tiles at once, or in loops over them."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import build_nest
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import sizes_of
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.structured import build_fill, build_generic
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.attributes import dense, scalar
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, TensorType, Type
from payload_ir.dialects.linalg.named import NAMED_OPS, build_named
from payload_ir.dialects.linalg.winograd import FILTER, INPUT, OUTPUT, UNTRANSFORMED, Matrix, axes_of
from payload_ir.interfaces.boxes import ONE, Box, Span
from payload_ir.interfaces.loops import Range
from payload_ir.interfaces.reshapes import collapsed_shape
from payload_ir.rewrites.algebra.decompose.decomposable import DECOMPOSITIONS
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.transpose_operand import permuted
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.rewrites.tiling.winograd import WinogradTiler
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, static_shape

# The operands of each of the two products, with a letter per loop. `H` and `W` are a position in a tile of an image.
_PRODUCTS = {
    FILTER: ("ai cijf ajcf", "bj ajcf abcf"),
    INPUT: ("ai nHxc ahnxc", "bj ahnWc abhwnc"),
    OUTPUT: ("ia abhwnf ibhwnf", "jb ibhwnf nhiwjf"),
}
_PIXELS = [[0], [1, 2], [3, 4], [5]]


def _element(op: Operation) -> Type:
    element = op.result.shaped.element
    if not isinstance(element, FloatType) or op.operand("source").shaped.element != element:
        raise Refusal(f"`{op.name}` needs floats of one type", op.location)
    return element


def _constant(rewriter: Rewriter, matrix: Matrix, element: Type, scale: int = 1) -> Value:
    type = TensorType((len(matrix), len(matrix[0])), element)
    numbers = dense(type, (scalar(number * scale, element) for row in matrix for number in row))
    return rewriter.value("arith.constant", (), type, value=numbers)


def zeros(rewriter: Rewriter, sizes: Sequence[Index], element: Type) -> Value:
    return build_fill(rewriter, constant(rewriter, 0, element), empty_tensor(rewriter, sizes, element)).result


@DECOMPOSITIONS.of(*_PRODUCTS)
def _at_once(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """The channels stay the last dimension, for `vectorize`."""
    element, (down, across) = _element(op), axes_of(op)
    value, output = op.operand("source"), op.operand("output")
    if op.name == FILTER:
        value = permuted(rewriter, value, [3, 1, 2, 0])
    first, last = _PRODUCTS[op.name][0].split()[1], _PRODUCTS[op.name][1].split()[2]
    sizes: dict[str, Index] = {"i": down.tile, "j": across.tile} if op.name == OUTPUT else {}
    sizes |= dict(zip(last, sizes_of(rewriter, output), strict=True)) if op.name != OUTPUT else {}
    sizes |= dict(zip(first, sizes_of(rewriter, value), strict=True))
    made = []
    for axis, spelling in zip((down, across), _PRODUCTS[op.name], strict=True):
        words = spelling.split()
        shape = [sizes[letter] for letter in words[2]]
        if op.name == OUTPUT and words[2] == last:
            init = _in_tiles(rewriter, output, shape)
        else:
            init = zeros(rewriter, shape, element)
        matrix = _constant(rewriter, axis.matrix(op.name), element, axis.scale if op.name == OUTPUT else 1)
        made.append(_product(rewriter, words, axis.tile, [matrix, value], init))
        value = made[-1].result
    sources = [operand.op for operand in op.operands]
    replace_with_cast(
        rewriter, op, [collapse_shape(rewriter, value, _PIXELS) if op.name == OUTPUT else value], made[-1:]
    )
    erase_unused(rewriter, sources)
    return made


def _in_tiles(rewriter: Rewriter, image: Value, shape: Sequence[Index]) -> Value:
    """With its rows and columns cut into tiles. A fill is made anew in that shape, so that it can be fused."""
    if fill := image.defined_by("linalg.fill"):
        return build_fill(rewriter, fill.operand("inputs"), empty_tensor(rewriter, shape, image.shaped.element)).result
    merged = image.shaped.with_shape(collapsed_shape(static_shape(shape), _PIXELS))
    return expand_shape(rewriter, cast(rewriter, image, merged), _PIXELS, shape)


def _product(rewriter: Rewriter, words: Sequence[str], tile: int, inputs: Sequence[Value], init: Value) -> Operation:
    loops = words[2] + words[0][1]
    forms = {letter: dim(position) for position, letter in enumerate(loops)}
    forms |= {letter: forms[letter.lower()] * tile + forms[loops[-1]] for letter in "HW" if letter in words[1]}
    maps = tuple(AffineMap.of(len(loops), [forms[letter] for letter in word]) for word in words)
    return build_product(rewriter, inputs, init, Indexing(maps, tuple(letter not in words[2] for letter in loops)))


def build_product(rewriter: Rewriter, inputs: Sequence[Value], init: Value, indexing: Indexing) -> Operation:
    multiply_add = NAMED_OPS["linalg.matmul"].body
    return build_generic(rewriter, inputs, [init], indexing, lambda elements: [multiply_add(rewriter, elements, {})])


def decompose_in_loops(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Loops over the tiles and channels, each trip of which multiplies small matrices. Returns the loops."""
    tiler = tiler_of(op)
    if not isinstance(tiler, WinogradTiler):
        raise Refusal(f"`{op.name}` is not a Winograd transform", op.location, help="leave `in_loops` out")
    whole = tiler.domain()
    loops = [loop for loop in range(len(whole)) if loop not in tiler.whole_loops]

    def matrix_at(builder: BoxBuilder, tensor: Value, box: Box, is_transformed: bool) -> Value:
        kept = (0, 1) if is_transformed else (1, 2)
        return builder.extract(tensor, box, [at for at in range(len(box)) if at not in kept])

    def body(counters: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
        builder, at = BoxBuilder(rewriter), dict(zip(loops, counters, strict=True))
        domain = tuple(Span(Linear.atom(at[loop]), ONE) if loop in at else span for loop, span in enumerate(whole))
        box, is_output = tiler.result_box(0, domain), op.name == OUTPUT
        tile = matrix_at(builder, op.operand("source"), tiler.source_box(domain), is_output)
        total = matrix_at(builder, carried[0], box, False) if is_output else None
        return [insert_slice(rewriter, _transformed(rewriter, op, tile, total), carried[0], builder.slice(box))]

    with rewriter.before(op):
        spans = [Range(0, BoxBuilder(rewriter).index(whole[loop].size)) for loop in loops]
        nest = build_nest(rewriter, spans, [op.operand("output")], body)
    replace_with_cast(rewriter, op, nest.results)
    return [loop.op for loop in nest.loops]


def _transformed(rewriter: Rewriter, op: Operation, tile: Value, total: Value | None) -> Value:
    """One tile, added to `total` if there is one."""
    element, axes = _element(op), axes_of(op)
    scale = axes[0].scale * axes[1].scale
    sides = [side for side, axis in enumerate(axes) if axis is not UNTRANSFORMED] or [0]
    for side in sides:
        matrix = axes[side].matrix(op.name)
        factor = _constant(rewriter, tuple(zip(*matrix, strict=True)) if side else matrix, element)
        left, right = (tile, factor) if side else (factor, tile)
        shape = left.shaped.static_shape[0], right.shaped.static_shape[1]
        init = total if total and scale == 1 and side == sides[-1] else zeros(rewriter, shape, element)
        tile = build_named(rewriter, "linalg.matmul", [left, right], init).result
    if total is None or scale == 1:
        return tile
    indexing = Indexing((AffineMap.projection(2, ()), AffineMap.identity(2), AffineMap.identity(2)), (False, False))
    return build_product(rewriter, [constant(rewriter, scale, element), tile], total, indexing).result
