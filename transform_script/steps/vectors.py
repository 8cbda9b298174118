"""Steps that make vector code, and that prepare for it."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.fusion import fuse_elementwise as elementwise
from payload_ir.rewrites.fusion.fuse_producer import position_of
from payload_ir.rewrites.vectorize import hints
from payload_ir.rewrites.vectorize.scopes import vectorize_all
from payload_ir.support.errors import Refusal
from payload_ir.target import Target
from transform_script.steps.declaration import Count, Flag, Ops, Positive, Positives, Scope, step


@step(example="vectorize(matmul)")
def vectorize(
    rewriter: Rewriter,
    cpu: Target,
    target: Scope,
    sizes: Positives | None = None,
    along: Count | None = None,
    whole: Flag = False,
) -> None:
    """Turn structured ops, or a loop of scalar code, into vector code for the processor.

    Given the module or a loop around structured ops, it takes all of those that can be. Given the insertion of a
    slice, it takes the copy that that stands for.

    A tile that fits the registers becomes one block of vectors; a larger op gets loops over such blocks. Reduction
    loops go innermost and keep their sums in registers, as do the loops that `tile` made around the op. Any size
    works: what is left at an edge is a shorter vector. `along` is the loop that runs along the lanes, and `sizes` the
    block; by default both are chosen. With `whole`, each op of static size is a single block.

    Any other loop, inner or outer, runs its trips in lanes, `sizes=[lanes]` at a time, if its dependences allow. Its
    reductions and those of the loops inside it are kept in registers. Its handle goes to the loop over whole blocks.

        c[0:6, 0:16] += a[0:6, :] @ b[:, 0:16]   ->   v = c[0:6, 0:16]
                                                      for k: v += a[0:6, k] * b[k, 0:16]
                                                      c[0:6, 0:16] = v
    """
    vectorize_all(rewriter, target, cpu, sizes, along, whole)


@step(example='raise_loops(match_loop("i"))')
def raise_loops(rewriter: Rewriter, target: Scope) -> list[Operation]:
    """Turn each nest of scalar loops that spells out a structured op into a `linalg.generic`, and return those.

    The loops must be perfectly nested, with fixed ranges, and their subscripts sums of counters. A target must be
    such a nest or hold one; without a target, there need be none. The loops' handles go to the op.

        for i: for j: c[i] += a[i, j]   ->   linalg.generic ins(a) outs(c)
    """
    from payload_ir.rewrites.nests.raise_loops import raise_all  # it loads isl

    return raise_all(rewriter, target)


@step(example="fuse_elementwise()")
def fuse_elementwise(rewriter: Rewriter, target: Scope) -> None:
    """Merge elementwise ops into the ops that read them, so that the tensors between are never stored.

    It merges among the given ops, or those inside them, and moves reshapes out of the way. Nothing costly is computed
    twice, but a product of up to 8 rows takes in the op that widens or dequantizes its weights. Reductions that read
    the same tensor become one pass, as do elementwise ops that share three inputs. The handles of merged ops all hold
    the result.

        t = x - m; e = exp(t); s = sum(e)   ->   e, s = (exp(x - m), and its sum), in one pass
    """
    ops = dict.fromkeys(op for root in target for op in ([root] if is_structured(root) else root.walk()))
    elementwise.fuse_elementwise(rewriter, sorted(ops, key=position_of))


def _structured(ops: Sequence[Operation]) -> Sequence[Operation]:
    for op in ops:
        if not is_structured(op):
            raise Refusal(f"`{op.name}` is not a structured op", op.location, help="give the hint before `vectorize`")
    return ops


@step(example="prefetch(exp, operand=0, ahead=4096)")
def prefetch(rewriter: Rewriter, target: Ops, operand: Count, ahead: Positive | None = None) -> None:
    """While an op's vector code walks an operand, fetch the memory `ahead` bytes further on. Results do not change.

    Put it on the op that computes most, one row or panel ahead, so that memory and arithmetic overlap.

    Without `ahead`, it is for a packed input of which loops read one tile again and again, as the rows of a product do
    a panel of weights. The tile that they read next is fetched at an even pace over all those passes.
    """
    for op in _structured(target):
        if operand >= len(op.operands):
            raise Refusal(f"`{op.name}` has only {len(op.operands)} operands", op.location, help="they count from 0")
        if ahead is None:
            hints.hint_next_tile(rewriter, op, operand)
        else:
            hints.hint_prefetch(rewriter, op, operand, ahead)


@step(example="stream(normalize)")
def stream(rewriter: Rewriter, target: Ops) -> None:
    """Have an op's vector code write straight to memory, past the caches. Results do not change.

    That saves reading each cache line before it is written. It pays for a large result that is not read again soon.
    """
    for op in _structured(target):
        hints.hint_nontemporal(rewriter, op)
