"""Steps that change how a whole chain of ops stores its tensors."""

from __future__ import annotations

from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.layout import channels_last as relayout
from transform_script.steps.declaration import Scope, step


@step(example="channels_last()")
def channels_last(rewriter: Rewriter, target: Scope) -> None:
    """Store the channels innermost through a chain of convolutions and poolings: those given, or those inside.

    The elementwise ops, reductions, pads, slices, reshapes and concatenations around them follow, so that a tensor is
    transposed only where it enters or leaves the chain. Weights stay as they are, for `pack_operand`. Each op's loop
    over the channels moves last, or to just before the sums of a window, and named ops become generic.

        t[n, f, h, w] = conv(x)      ->   t[n, h, w, f] = conv(transpose(x))
        y = pool(relu(t))                 y = transpose(pool(relu(t)))
    """
    inside = ([root] if is_structured(root) else filter(relayout.channel_loops, root.walk()) for root in target)
    relayout.channels_last(rewriter, [op for ops in inside for op in ops])
