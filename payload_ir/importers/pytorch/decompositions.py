"""The ops that PyTorch is asked to write as simpler ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from payload_ir.importers.pytorch.ops.registry import LOWERINGS

# Those of PyTorch's core set that have no lowering here, and others that it decomposes only on request.
_ON_REQUEST = """
    _native_batch_norm_legit _native_batch_norm_legit_functional _batch_norm_no_update _addmm_activation addmv dist
    grid_sampler_2d linalg_vector_norm narrow_copy permute_copy view_copy unbind_copy as_strided_copy new_empty_strided
    tril_indices triu_indices ldexp lift_fresh upsample_nearest2d upsample_bilinear2d"""


def _distances(x: Any, y: Any, p: float, _: Any) -> Any:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


def _embedding_bag(table: Any, rows: Any, starts: Any, *options: Any) -> tuple[Any, ...]:
    """Its other three results serve only the backward pass."""
    defaults: list[Any] = [False, 0, False, None, False, -1]
    _, mode, _, factors, has_end, padding = [*options, *defaults[len(options) :]]
    bags = starts.shape[0] - has_end
    owners = torch.bucketize(torch.arange(rows.shape[0]), starts, right=True) - 1
    owners = owners.masked_fill(rows == padding, bags)  # one more bag takes what is left out
    found = table[rows] if factors is None else table[rows] * factors[:, None]
    totals = table.new_zeros(bags + 1, table.shape[1]).scatter_reduce(
        0, owners[:, None].expand_as(found), found, ("sum", "mean", "amax")[mode], include_self=False
    )
    return totals[:bags], owners, starts, starts


def _histogram(x: Any, bins: int = 100, low: float = 0, high: float = 0) -> Any:
    if low == high:  # the range then depends on data
        return NotImplemented
    x = x.reshape(-1, 1)
    found = ((x - low) * bins / (high - low)).floor().clamp(max=bins - 1)
    return ((found == torch.arange(bins)) & (x <= high)).sum(0).to(x.dtype)


def _grouped_product(x: Any, weights: Any, ends: Any = None, bias: Any = None, dtype: Any = None) -> Any:
    """The rows of a mixture of experts. Each goes through every expert, and keeps its own one's result."""
    if (x.ndim, weights.ndim) != (2, 3) or ends is None or bias is not None or dtype not in (None, x.dtype):
        return NotImplemented
    rows = torch.arange(x.shape[0])
    experts = torch.bucketize(rows, ends, right=True).clamp(max=weights.shape[0] - 1)
    return (x.expand(weights.shape[0], -1, -1) @ weights)[experts, rows]


def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """The fused form that `nn.TransformerEncoderLayer` takes for inference."""
    functional = torch.nn.functional
    inward, outward, (uses_gelu, norm_first, epsilon) = rest[0:2], rest[2:4], rest[4:7]
    first_norm, second_norm, widening, narrowing = (rest[start : start + 2] for start in (7, 9, 11, 13))
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        queries, keys, values = functional.linear(x, *inward).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        scores = queries @ keys.mT * (width // heads) ** -0.5
        if mask is not None:  # type 1 says which keys of each sequence are padding
            scores = scores.masked_fill((mask[:, None, None] if mask_type == 1 else mask) != 0, -torch.inf)
        return functional.linear((scores.softmax(-1) @ values).transpose(1, 2).flatten(2), *outward)

    def feed(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *widening)), *narrowing)

    for block, (weight, bias) in ((attend, first_norm), (feed, second_norm)):
        norm = partial(functional.layer_norm, normalized_shape=[width], weight=weight, bias=bias, eps=epsilon)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x


def _index_reduce(x: Any, axis: int, places: Any, source: Any, reduce: str, *, include_self: bool = True) -> Any:
    if not source.ndim:
        return NotImplemented
    places = places.long().reshape(-1, *[1] * (source.ndim - 1 - axis % source.ndim)).expand_as(source)
    return x.scatter_reduce(axis, places, source, reduce, include_self=include_self)


def _triangle(distance: Any) -> Any:
    return (1 - distance).clamp(min=0)


def _cubic(distance: Any) -> Any:
    """Keys's filter with a = -0.5. Without antialiasing, PyTorch takes -0.75."""
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return near.where(distance < 1, far.where(distance < 2, 0))


def _antialiased(
    weigh: Callable[[Any], Any], radius: int, x: Any, sizes: Any, aligns_corners: bool, *factors: float | None
) -> Any:
    """Each pixel is a weighted mean of a window, which widens as the image shrinks. Rows are resized first."""
    if x.dtype not in (torch.float32, torch.float64) or not all(isinstance(n, int) for n in (*x.shape[2:], *sizes)):
        return NotImplemented
    for new, factor in reversed(list(zip(sizes, (*factors, None, None), strict=False))):
        if (old := x.shape[-1]) != new:
            scale = (old - 1) / (new - 1) if aligns_corners and new > 1 else 0 if aligns_corners else old / new
            scale = 1 / factor if factor and not aligns_corners else scale
            stretch = max(scale, 1)
            centres = (torch.arange(new, dtype=x.dtype)[:, None] + 0.5) * scale
            first, end = ((centres + side * radius * stretch + 0.5).long().clamp(0, old) for side in (-1, 1))
            places = first + torch.arange(2 * math.ceil(radius * stretch) + 1)
            weights = weigh((places - centres + 0.5).abs() / stretch).where(places < end, 0)
            terms = x[..., places.clamp(max=old - 1)] * (weights / weights.sum(1, keepdim=True))
            x = terms.where(places < end, 0).sum(-1)
        x = x.mT
    return x.contiguous()


_OWN = {
    torch.ops.aten._upsample_bilinear2d_aa.default: partial(_antialiased, _triangle, 1),
    torch.ops.aten._upsample_bicubic2d_aa.default: partial(_antialiased, _cubic, 2),
    torch.ops.aten.index_reduce.default: _index_reduce,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    torch.ops.aten.histc.default: _histogram,
    torch.ops.aten._grouped_mm.default: _grouped_product,
    torch.ops.aten._cdist_forward.default: _distances,
    torch.ops.aten._embedding_bag.default: _embedding_bag,
    torch.ops.aten._embedding_bag_forward_only.default: _embedding_bag,
}


def decompositions() -> dict[Any, Any]:
    table = dict(_of_pytorchs_ops())
    if hasattr(torch.ops.transformers, "grouped_mm_fallback"):  # Hugging Face declares it when a model needs it
        table[torch.ops.transformers.grouped_mm_fallback.default] = _grouped_product
    return table


@cache
def _of_pytorchs_ops() -> dict[Any, Any]:
    packets = [getattr(torch.ops.aten, name) for name in _ON_REQUEST.split()]
    table = {**core_aten_decompositions(), **get_decompositions(packets), **_OWN}
    return {op: decomposition for op, decomposition in table.items() if op not in LOWERINGS}
