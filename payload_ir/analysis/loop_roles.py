"""What each loop of a product or a convolution is for, judged by the operands that it indexes."""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.analysis.dependences import plain_loops
from payload_ir.core.affine import Dim
from payload_ir.interfaces.structured import Structured


class ContractionRoles(NamedTuple):
    """`c[batch, m, n] += a[batch, m, k] * b[batch, k, n]`. Each role has any number of loops."""

    batch: list[int]
    m: list[int]
    n: list[int]
    k: list[int]


class ConvolutionRoles(NamedTuple):
    """`y[batch, depth, image, filters] += x[batch, depth, image + window, channels] * w[...]`."""

    batch: list[int]
    image: list[int]
    filters: list[int]
    window: list[int]
    channels: list[int]
    depth: list[int]


def _summed_loops(structured: Structured) -> set[int]:
    return {loop for loop, is_reduction in enumerate(structured.reductions) if is_reduction}


def contraction_roles(structured: Structured) -> ContractionRoles | None:
    """None unless it has two inputs and one result."""
    if (len(structured.inputs), len(structured.inits)) != (2, 1):
        return None
    a, b, c = (set(plain_loops(map)) for map in structured.maps)
    summed = _summed_loops(structured)
    c -= summed
    return ContractionRoles(*map(sorted, (a & b & c, (a & c) - b, (b & c) - a, a & b & summed)))


def window_steps(structured: Structured) -> dict[int, int]:
    """For each loop in a subscript such as `2 * i + j` of the first input, its factor: a stride or a dilation."""
    sums = [form for form in structured.maps[0].forms if form.is_linear and len(form.terms) == 2]
    return {atom.position: factor for form in sums for atom, factor in form.terms.items() if isinstance(atom, Dim)}


def convolution_roles(structured: Structured) -> ConvolutionRoles | None:
    """None unless a window slides over the first of its two inputs. That includes pooling."""
    if (len(structured.inputs), len(structured.inits)) != (2, 1):
        return None
    x, w, y = (set(plain_loops(map)) for map in structured.maps)
    sliding, summed = set(window_steps(structured)), _summed_loops(structured)
    y -= summed
    roles = (x & y) - w, sliding & y, (w & y) - x, sliding & w & summed, x & w & summed, x & w & y
    return ConvolutionRoles(*map(sorted, roles)) if sliding & y else None
