"""Structured ops, run from their maps and body alone.

The body runs on arrays that have an axis for each loop. Loops along which an output is revisited run in order, one
index at a time, unless each output is a plain reduction.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.overlap import arrays_overlap, overlaps_itself
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import ShapedType, is_memref, is_tensor
from payload_ir.evaluate.affine import apply_map
from payload_ir.evaluate.bodies import BOX_POINTS, Body, Box, boxes, grids
from payload_ir.evaluate.elementwise import arithmetic
from payload_ir.evaluate.evaluator import STRUCTURED, Evaluator, Function, runs
from payload_ir.evaluate.faults import Fault, unsupported
from payload_ir.evaluate.memory import Buffer, check_indices, contents
from payload_ir.evaluate.numbers import Lanes, dtype_for, is_native
from payload_ir.evaluate.reductions import ASSOCIATIVE, reduce_axes, sum_of_products
from payload_ir.interfaces.structured import Structured, loop_of
from payload_ir.support.trampoline import Task

_MATRIX_ELEMENTS = 1 << 22  # of each matrix handed to BLAS; a convolution's input is copied to make one
_PRODUCTS = {"arith.addf": "arith.mulf", "arith.addi": "arith.muli"}


class Access:
    """An operand's elements at each point of the loops."""

    def __init__(self, array: Lanes, map: AffineMap, extents: Sequence[int]) -> None:
        self.array, self.map = array, map
        self.view: Array | None = None
        """Has an axis for each loop, of size 1 if the map ignores it. Only a linear map has such a view."""
        if not map.results:
            self.view = np.asarray(array)[(None,) * len(extents) + (...,)]
        elif all(form.is_linear for form in map.forms):
            self.view = self._strided(extents)

    def _strided(self, extents: Sequence[int]) -> Array:
        array, forms = self.array, self.map.forms
        weights = [[form.terms.get(Dim(loop), 0) for loop in range(len(extents))] for form in forms]
        for pick in (min, max):
            reach = [sum(pick(0, w * (n - 1)) for w, n in zip(row, extents, strict=True)) for row in weights]
            check_indices([np.array(form.constant + far) for form, far in zip(forms, reach, strict=True)], array.shape)
        first = array[tuple(slice(form.constant, None) for form in forms)]
        sizes = [extent if loop in self.map.used_dims else 1 for loop, extent in enumerate(extents)]
        strides = [
            sum(row[loop] * stride for row, stride in zip(weights, array.strides, strict=False)) * (size > 1)
            for loop, size in enumerate(sizes)
        ]
        rank = len(forms)
        return np.lib.stride_tricks.as_strided(first, (*sizes, *array.shape[rank:]), (*strides, *array.strides[rank:]))

    def locate(self, box: Box) -> tuple[Array, Any]:
        """An array, and the index of the box's elements in it."""
        if self.view is None:
            indices = apply_map(self.map, grids(box))
            check_indices(indices, self.array.shape)
            return self.array, tuple(indices)
        used = self.map.used_dims
        return self.view, tuple(slice(s.start, s.stop) if d in used else slice(1) for d, s in enumerate(box))

    def read(self, box: Box) -> Lanes:
        array, index = self.locate(box)
        return array[index]

    def write(self, box: Box, elements: Lanes) -> None:
        array, index = self.locate(box)
        array[index] = elements


class Reduction(NamedTuple):
    """An output that becomes `combiner(itself, term)`, where nothing else reads either it or that result."""

    combiner: Operation
    term: Value
    product: Operation | None  # gives the term, if this is a sum of products


def _reduction(view: Structured, number: int) -> Reduction | None:
    total, yielded = view.argument(len(view.inputs) + number), view.yielded[number]
    combiner = yielded.op
    if total is None or combiner is None or combiner.name not in ASSOCIATIVE or total not in combiner.operands:
        return None
    if len(total.uses) > 1 or len(yielded.uses) > 1 or not view.init_maps[number].is_projected_permutation(True):
        return None
    dtype = dtype_for(total.type)
    if combiner.name in ("arith.addf", "arith.mulf") and (dtype.itemsize < 4 or not is_native(total.type)):
        return None  # with so few bits, the order of rounding shows
    term = combiner.operands[combiner.operands[0] is total]
    product = term.defined_by(_PRODUCTS.get(combiner.name, ""))
    is_plain = product and product.block is combiner.block and len(term.uses) == 1 and is_native(total.type)
    return Reduction(combiner, term, product if is_plain and len(view.inits) == 1 else None)


def loop_extents(view: Structured, operands: Sequence[Any]) -> list[int]:
    extents: dict[int, tuple[int, int]] = {}
    for position, (operand, map) in enumerate(zip(operands, view.maps, strict=True)):
        sizes = operand.sizes if isinstance(operand, Buffer) else operand.shape
        for loop, size in zip(map.positions, sizes, strict=False):
            if loop is not None and extents.setdefault(loop, (size, position))[0] != size:
                first, source = extents[loop]
                raise Fault(
                    f"has sizes that disagree: loop {loop} has {first} in operand {source}, "
                    f"{size} in operand {position}",
                    "pass arrays whose dynamic sizes agree",
                )
    if len(extents) < view.rank or any(map.symbols for map in view.maps):
        raise unsupported("its operands do not give the extent of each loop")
    return [extents[loop][0] for loop in range(view.rank)]


class Nest:
    def __init__(self, evaluator: Evaluator, op: Operation) -> None:
        self.evaluator = evaluator
        self.view = view = Structured(op)
        self.body = Body(evaluator, op.body)
        self.has_counters = bool(view.index_ops())
        found = [_reduction(view, number) for number in range(len(view.inits))] if self.body.is_lanewise else []
        self.reductions = [each for each in found if each] if all(found) else []
        self.revisiting = [d for d in range(view.rank) if any(d not in map.positions for map in view.init_maps)]

    def run(self, *operands: Any) -> Task[list[Array]]:
        view, heap, inputs = self.view, self.evaluator.heap, len(self.view.inputs)
        extents = loop_extents(view, operands)
        arrays = [contents(operand) for operand in operands]
        results = []
        for position, init in enumerate(view.inits, inputs):
            if is_tensor(init.type):
                arrays[position] = heap.copy(arrays[position])
                results.append(arrays[position])
        if 0 in extents:
            return results
        whole = [range(extent) for extent in extents]
        accesses = [Access(array, map, extents) for array, map in zip(arrays, view.maps, strict=True)]
        for operand, map in zip(operands[inputs:], view.init_maps, strict=True):
            if isinstance(operand, Buffer):
                self._claim(operand, map, whole)
        outer_counters = self.evaluator.counters
        serial = [loop for loop in self.revisiting if extents[loop] > 1]
        if not self.body.is_lanewise or self._overlaps(accesses, bool(serial)):
            yield from self._run_points(accesses, whole)
        elif serial and self.reductions:
            yield from self._run_reductions(accesses, whole)
        else:
            yield from self._run_in_order(accesses, whole, serial)
        self.evaluator.counters = outer_counters
        return results

    def _claim(self, buffer: Buffer, map: AffineMap, whole: Box) -> None:
        if None not in map.positions and map.is_projected_permutation():
            self.evaluator.heap.writable(buffer, ...)
            return
        for box in boxes([span if d in map.used_dims else range(1) for d, span in enumerate(whole)], BOX_POINTS):
            indices = apply_map(map, grids(box))
            check_indices(indices, buffer.sizes)
            self.evaluator.heap.writable(buffer, tuple(indices))

    def _overlaps(self, accesses: Sequence[Access], revisits: bool) -> bool:
        """Whether one point may write what another reads or writes, other than by the output's own map."""
        view = self.view
        if not any(is_memref(init.type) for init in view.inits):
            return False
        loaded = [op.operands[0] for op in self.body.ops if op.name == "memref.load"]
        if any(view.op.contains(buffer) for buffer in loaded):
            return True
        for output in accesses[len(view.inputs) :]:
            others = [self.evaluator.values[buffer].array for buffer in loaded]
            for other in accesses:
                if other is not output and (revisits or not _same_elements(other, output)):
                    others.append(other.array)
            if overlaps_itself(output.array) or any(arrays_overlap(output.array, other) for other in others):
                return True
        return False

    def _elements(self, accesses: Sequence[Access], box: Box) -> list[Lanes]:
        if self.has_counters:
            self.evaluator.counters = grids(box)
        return [access.read(box) if self.view.reads(i) else None for i, access in enumerate(accesses)]

    def _run_points(self, accesses: Sequence[Access], whole: Box) -> Task[None]:
        first = (0,) * len(whole)
        for box in boxes(whole, 1):
            elements = [each if each is None else each[first].copy() for each in self._elements(accesses, box)]
            self.evaluator.counters = [np.int64(span.start) for span in box]
            yielded = yield from self.body.run(elements)
            for output, element in zip(accesses[len(self.view.inputs) :], yielded, strict=True):
                output.write(box, element)

    def _run_in_order(self, accesses: Sequence[Access], whole: Box, serial: Sequence[int]) -> Task[None]:
        outputs = accesses[len(self.view.inputs) :]
        for free in boxes([range(1) if loop in serial else span for loop, span in enumerate(whole)], BOX_POINTS):
            box = list(free)
            for counters in itertools.product(*(whole[loop] for loop in serial)):
                for loop, counter in zip(serial, counters, strict=True):
                    box[loop] = range(counter, counter + 1)
                yielded = yield from self.body.run(self._elements(accesses, box))
                if len(outputs) > 1:  # one may be a view of what another output is about to overwrite
                    yielded = [each.copy() for each in yielded]
                for output, elements in zip(outputs, yielded, strict=True):
                    output.write(box, elements)

    def _run_reductions(self, accesses: Sequence[Access], whole: Box) -> Task[None]:
        values, outputs = self.evaluator.values, accesses[len(self.view.inputs) :]
        product = self.reductions[0].product
        skipped = {op for each in self.reductions for op in (each.combiner, each.product) if op}
        parts = boxes(whole, BOX_POINTS)
        if product is not None:
            faces = [*map(self._loops_of, product.operands), sorted(outputs[0].map.used_dims)]
            faces += [self._loops_of(v) for op in self.body.ops if op not in skipped for v in op.results]
            parts = boxes(whole, _MATRIX_ELEMENTS, faces)
        for box in parts:
            yield from self.body.run_without(skipped, self._elements(accesses, box))
            extents = [len(span) for span in box]
            for output, (combiner, term, _) in zip(outputs, self.reductions, strict=True):
                combine = arithmetic(combiner.name, term.type)
                axes = [loop for loop in range(len(box)) if loop not in output.map.used_dims]
                if product is not None:
                    part = sum_of_products(values[product.operands[0]], values[product.operands[1]], extents, axes)
                else:
                    part = reduce_axes(combine, np.broadcast_to(values[term], extents), axes)
                output.write(box, combine(output.read(box), part))

    def _loops_of(self, value: Value) -> list[int]:
        """The loops along which a value of the body changes, and those that are summed."""
        loops, pending, seen = set(self.revisiting), [value], {value}
        while pending:
            value = pending.pop()
            if value.owner is self.body.block:
                loops |= self.view.maps[value.position].used_dims
            elif value.op is not None and value.block is self.body.block:
                loops |= {loop_of(value.op)} if value.op.name == "linalg.index" else set()
                pending += [operand for operand in value.op.operands if operand not in seen]
                seen.update(value.op.operands)
        return sorted(loops)


def _same_elements(a: Access, b: Access) -> bool:
    return a.view is not None and b.view is not None and a.view.__array_interface__ == b.view.__array_interface__


@runs(STRUCTURED)
def _structured(evaluator: Evaluator, op: Operation) -> Function:
    for operand in op.operands:
        if isinstance(operand.type, ShapedType):
            dtype_for(operand.type)
    return Nest(evaluator, op).run


@runs("linalg.index")
def _index(evaluator: Evaluator, op: Operation) -> Function:
    loop = loop_of(op)
    return lambda: evaluator.counters[loop]
