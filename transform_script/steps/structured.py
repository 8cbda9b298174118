"""Steps that give one structured op another form."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Annotated, Any

from payload_ir.core.attributes import scalar
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, IndexType, IntegerType, element_of
from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.algebra import decompose as decomposing
from payload_ir.rewrites.algebra import generalize as generalizing
from payload_ir.rewrites.algebra import img2col as unrolling
from payload_ir.rewrites.algebra import skip_zeros as skipping
from payload_ir.rewrites.algebra.decompose.winograd import decompose_in_loops
from payload_ir.rewrites.layout import lower_packing
from payload_ir.rewrites.layout import pack as packing
from payload_ir.rewrites.layout import pack_transpose as transposing
from payload_ir.rewrites.layout import pad as padding
from payload_ir.rewrites.layout.neutral_padding import Number
from payload_ir.rewrites.loops.to_loops import convert_to_loops
from payload_ir.rewrites.nests.interchange import interchange as interchange_nest
from payload_ir.rewrites.tiling import interchange as reordering
from payload_ir.rewrites.tiling import split as splitting
from payload_ir.rewrites.tiling import tile_reduction as reducing
from payload_ir.support.errors import Refusal
from transform_script.steps.declaration import Count, Counts, Flag, Kind, Name, Ops, one_of, step
from transform_script.steps.loops import apart
from transform_script.steps.sizes import Sizes, mapping_of, sizes_for

Handle = list[Operation]
_WORDS = ("auto", "inf", "-inf", "nan")
_Values = Annotated[
    list[Any],
    Kind(
        'a list of numbers, "inf", "-inf", "nan" or "auto"',
        lambda items: isinstance(items, list) and all(isinstance(x, int | float) or x in _WORDS for x in items),
    ),
]


def _column(rows: Iterable[Sequence[Operation | Handle | None]], position: int) -> Handle:
    """One handle from one field of what a rewrite gave for each op."""
    cells = (row[position] for row in rows)
    return [op for cell in cells if cell is not None for op in (cell if isinstance(cell, list) else [cell])]


@step(example="generalize(matmul)")
def generalize(rewriter: Rewriter, target: Ops) -> None:
    """Turn named linalg ops into `linalg.generic`, with the same loops and body.

    c = matmul(a, b)   ->   c = generic (i, j, k): c[i, j] += a[i, k] * b[k, j]
    """
    for op in target:
        generalizing.generalize(rewriter, op)


@step(example="interchange(matmul, order=[0, 2, 1])")
def interchange(rewriter: Rewriter, target: Ops, order: Counts) -> None:
    """Reorder an op's own loops: loop `order[i]` becomes loop `i`. A named op becomes generic.

    Given a loop, it reorders the [perfect nest](loop-nests.md) that starts there, and each handle follows its loop.

        generic (i, j, k)   ->   generic (i, k, j)
    """
    for op in apart(target, "interchange"):
        (interchange_nest if is_loop(op) else reordering.interchange)(rewriter, op, order)


@step(example="first, rest = split(matmul, loop=0, sizes=[4])")
def split(rewriter: Rewriter, target: Ops, loop: Count, sizes: Sizes) -> Handle:
    """Cut one of an op's loops into parts of these sizes and the rest, each an op of its own, and return them.

    y = f(x)   ->   y[:4] = f(x[:4]); y[4:] = f(x[4:])
    """
    parts = [splitting.split(rewriter, op, loop, sizes_for(op, target, sizes)) for op in target]
    return [each[rank] for rank in range(len(sizes) + 1) for each in parts if rank < len(each)]


@step(example="fills, merges, loops = tile_reduction(matmul, sizes=[0, 0, 8])")
def tile_reduction(
    rewriter: Rewriter,
    target: Ops,
    sizes: Counts,
    parallel: Flag = False,
    *,
    reductions: Counts | None = None,
    counts: Flag = False,
    mapping: Name | None = None,
) -> tuple[Handle, Handle, Handle]:
    """Tile reduction loops into partial results that are merged afterwards. The handle then holds the tile.

    It returns the ops that start the partial results, those that merge them, and the loops. `reductions` picks the
    loops that get partial results. `parallel`, `counts` and `mapping` are as for `tile`. A sum's rounding may change.

        s = sum(x)   ->   p = fill(0)
                          for k in 0..K step 8: p[0:8] += x[k:+8]
                          s = sum(p)
    """
    options: dict[str, Any] = {"reductions": reductions or (), "count_tiles": counts, "mapping": mapping_of(mapping)}
    done = [reducing.tile_reduction(rewriter, op, sizes, parallel, **options) for op in target]
    return _column(done, 0), _column(done, 2), _column(done, 3)


def _paddings(op: Operation, values: Sequence[Any]) -> list[Number | None]:
    numbers: list[Number | None] = []
    for operand, value in zip(op.operands, [*values, *["auto"] * len(op.operands)], strict=False):
        element = element_of(operand.type)
        if value == "auto":
            numbers.append(None)
        elif isinstance(element, FloatType):
            numbers.append(scalar(float(value), element))
        elif isinstance(element, IntegerType | IndexType) and not isinstance(value, str) and value % 1 == 0:
            numbers.append(scalar(value, element))
        else:
            raise Refusal(
                f"`{element}` cannot be padded with {value}", op.location, help='give "auto" for that operand'
            )
    return numbers


@step(example="pads, copies = pad(matmul, multiples=[6, 16, 0])")
def pad(
    rewriter: Rewriter,
    target: Ops,
    multiples: Counts,
    *,
    values: _Values | None = None,
    nofold: Counts | None = None,
    copy_back: Annotated[str, one_of(*padding.COPY_BACK_OPS)] = padding.COPY_BACK_OPS[0],
    to_bounds: Flag = True,
) -> tuple[Handle, Handle]:
    """Round each of an op's loops up to a multiple, or leave it with 0. Returns the pads, and the copies back.

    The padding is chosen so as not to change the results; `values`, one for each operand, must not change them either.
    The operands numbered in `nofold` are copied even where they need no padding. With `to_bounds`, a dynamic size that
    has a known bound grows to that first. On buffers, the pads are the ops that fill new buffers with the padding.

        c = a @ b   ->   c = (pad(a) @ pad(b))[:M, :N]
    """
    of_loop = {loop: multiple for loop, multiple in enumerate(multiples) if multiple}
    done = []
    for op in target:
        copied = [position in (nofold or ()) for position in range(len(op.operands))]
        numbers = None if values is None else _paddings(op, values)
        done.append(padding.pad(rewriter, op, of_loop, numbers, copied, copy_back, to_bounds))
    return _column(done, 1), _column(done, 2)


@step(example="packs, unpacks = pack(matmul, sizes=[4, 8, 8])")
def pack(rewriter: Rewriter, target: Ops, sizes: Sizes) -> tuple[Handle, Handle]:
    """Lay all of an op's operands out in blocks, with a size for each loop or 0. Returns the packs and the unpacks.

    c = a @ b   ->   c = unpack(pack(a) @ pack(b))
    """
    done = [packing.pack(rewriter, op, sizes_for(op, target, sizes)) for op in target]
    return _column(done, 1), _column(done, 2)


@step(example="pack_transpose(packs[1], outer=[1, 0])")
def pack_transpose(
    rewriter: Rewriter,
    target: Ops,
    outer: Counts | None = None,
    inner: Counts | None = None,
    compute: Ops | None = None,
) -> tuple[Handle, Handle]:
    """Reorder the blocks of a pack or an unpack, or the loops inside a block. Returns the new packs and unpacks.

    The op that computes on the blocks changes to match. `compute`, if given, must be that op.

        f(pack(b)[k, j, :, :])   ->   f(pack(b)[j, k, :, :])
    """
    if compute is not None and len(compute) != len(target):
        raise Refusal(f"`compute` holds {len(compute)} ops for {len(target)}", help="give one for each")
    pairs = zip_longest(target, compute or ())
    done = [transposing.pack_transpose(rewriter, op, outer or (), inner or (), user) for op, user in pairs]
    return _column(done, 1), _column(done, 2)


@step(example="pads, expands, transposes = lower_pack(packs)")
def lower_pack(rewriter: Rewriter, target: Ops, single_tile_as_slice: Flag = True) -> tuple[Handle, Handle, Handle]:
    """Spell a `linalg.pack` as a pad, a reshape and a transpose, and return those.

    p = pack(x)   ->   p = transpose(expand(pad(x)))
    """
    done = [lower_packing.lower_pack(rewriter, op, single_tile_as_slice) for op in target]
    return _column(done, 0), _column(done, 1), _column(done, 2)


@step(example="empties, transposes, collapses, slices = lower_unpack(unpacks)")
def lower_unpack(
    rewriter: Rewriter, target: Ops, single_tile_as_slice: Flag = True
) -> tuple[Handle, Handle, Handle, Handle]:
    """Spell a `linalg.unpack` as an empty tensor, a transpose into it, a reshape and a slice, and return those.

    x = unpack(p)   ->   x = collapse(transpose(p))[:M, :N]
    """
    done = [lower_packing.lower_unpack(rewriter, op, single_tile_as_slice) for op in target]
    return _column(done, 0), _column(done, 1), _column(done, 2), _column(done, 3)


@step(example="columns, result = img2col(convolution)")
def img2col(rewriter: Rewriter, target: Ops) -> tuple[Handle, Handle]:
    """Turn a convolution into a copy of its windows and a product. Returns the copy, and the op that gives the result.

    y = conv(x, w)   ->   y = reshape(windows(x) @ reshape(w))
    """
    done = [unrolling.img2col(rewriter, op) for op in target]
    return _column(done, 0), _column(done, 2)


@step(example="skip_zeros(convolution)")
def skip_zeros(rewriter: Rewriter, target: Ops) -> None:
    """Compute a convolution of an image that is spread among zeros, as a transposed one is exported, without the zeros.

    One product gives a plane for each filter and tap, and those are shifted and added. The handle then holds the op
    that finishes the result. Floats need weights that are finite constants, or the flag `nnan`, and first values that
    are constants other than -0.0, or `nsz`. It takes any layout, but no groups and no dilation.

        y = conv(z[::2] = x, w)   ->   p[m, i] = w[m] @ x[i]; y[2 * i + m] += p[m, i]
    """
    for op in target:
        skipping.skip_zeros(rewriter, op)


@step(example="parts = decompose(softmax)")
def decompose(rewriter: Rewriter, target: Ops, in_loops: Flag = False) -> Handle:
    """Spell a softmax, a pad, a concatenation or the like as structured ops, and return those.

    With `in_loops`, a Winograd transform becomes loops of small products, and it returns the loops.

        y = softmax(x)   ->   m = max(x); e = exp(x - m); s = sum(e); y = e / s
    """
    rewrite = decompose_in_loops if in_loops else decomposing.decompose
    return [part for op in target for part in rewrite(rewriter, op)]


@step(example="loops = to_loops(matmul)")
def to_loops(rewriter: Rewriter, target: Ops) -> Handle:
    """Turn structured ops into scalar loops, and return the loops, outermost first.

    y = exp(x)   ->   for i in 0..N: y[i] = exp(x[i])
    """
    return [loop for op in target for loop in convert_to_loops(rewriter, op)]
