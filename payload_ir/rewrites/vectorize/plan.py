"""Choosing the block: which loop runs along the lanes, and how much of each loop fits in registers."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from attrs import frozen

from payload_ir.analysis.combiners import accumulation_of
from payload_ir.analysis.narrow_products import dot_product_of
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Value
from payload_ir.core.memory import Shows
from payload_ir.core.types import F32, I1, FloatType, ShapedType, element_of
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.vectorize.access import walks
from payload_ir.rewrites.vectorize.examined import ExaminedOp
from payload_ir.support.errors import Refusal
from payload_ir.target import DotProduct, Target, fills_word

_TYPICAL_EXTENT = 1024  # stands in for one that has no known bound
_INDEPENDENT_CHAINS = 4  # vectors in flight that hide most of an operation's latency
_FEW_ROWS = 4  # a tile of so few is in cache, so its rows can go in pairs that share their loads
_SLICE_DEPTH = 16


@frozen
class Plan:
    """A block's size along each loop. `axes` are the vector's dimensions; the last runs along the lanes."""

    sizes: tuple[int, ...]
    axes: tuple[int, ...]
    dot_product: DotProduct | None = None
    """The instruction that sums the op's last loop."""


def plan_blocks(
    examined: ExaminedOp, target: Target, sizes: Sequence[int] | None = None, along: int | None = None
) -> Plan:
    """The best block for the target, within what the schedule has fixed."""
    dot_product = dot_product_of(examined.structured, target)
    word = examined.structured.rank - 1 if dot_product else _written_in_words(examined)
    planner = _Planner(examined, target, None if sizes or along == word else word)
    if sizes and not examined.combiners and all(accumulation_of(examined.structured, i) for i in examined.accumulators):
        sizes = [
            1 if loop in examined.reductions else size for loop, size in enumerate(sizes)
        ]  # a narrow sum, in order
    wide = [loop for loop, size in enumerate(sizes or planner.extents) if size > 1]
    for loop in [*(wide if sizes else ()), *(() if along is None else [along])]:
        if loop in examined.reductions and not examined.combiners:
            raise Refusal(
                f"loop {loop} is a reduction whose order matters, so its iterations cannot share a vector",
                examined.structured.op.location,
                help="give that loop size 1; only minima, maxima, bitwise reductions, and sums and products of 32 bits "
                "or more (or after `fast_math`) can be split",
            )
    choices = [loop for loop in wide if examined.combiners or loop not in examined.reductions]
    if not choices:
        return Plan((1,) * examined.structured.rank, ())
    lane = along if along is not None and along in choices else min(reversed(choices), key=planner.cost)
    chosen = dict(enumerate(sizes)) if sizes else planner.block(lane) | planner.word
    final = tuple(chosen.get(loop, 1) for loop in range(examined.structured.rank))
    others = [loop for loop, size in enumerate(final) if size > 1 and loop != lane]
    return Plan(final, (*sorted(others, key=lambda loop: loop not in examined.reductions), lane), dot_product)


def _written_in_words(examined: ExaminedOp) -> int | None:
    """The loop along a result's last dimension, if that is a few narrow elements."""
    structured = examined.structured
    if examined.reductions or not structured.init_maps[0].positions:
        return None
    loop = structured.init_maps[0].positions[-1]
    if loop is None or not fills_word(element_of(structured.inits[0].type), examined.extents[loop].as_constant):
        return None
    return loop if is_regular(examined, range(structured.rank)) else None


def is_regular(examined: ExaminedOp, loops: Sequence[int]) -> bool:
    """Whether a block of these loops needs no work lane by lane."""
    structured = examined.structured
    simple = all(op.has(Trait.ELEMENTWISE) or not op.operands for op in structured.op.body.without_terminator())
    return simple and all(walks(map, loops) is not None for i, map in enumerate(structured.maps) if structured.reads(i))


def _innermost_dimension(value: Value, ignored: Collection[int]) -> int:
    """The dimension whose neighbours are adjacent in memory: the last, but for trailing 1s that are no slice's."""
    shape, whole = value.shaped.shape, value
    for _ in range(_SLICE_DEPTH):
        source = viewed(whole, Shows.SLICE) or same_shape_source(whole)
        if source is None or source.shaped.rank != len(shape):
            break
        whole = source
    return max(
        (i for i, size in enumerate(whole.shaped.shape) if size != 1 and i not in ignored), default=len(shape) - 1
    )


class _Planner:
    def __init__(self, examined: ExaminedOp, target: Target, word: int | None) -> None:
        """Each lane holds all of the loop `word`, so the choice is among the others."""
        self.examined = examined
        self.registers = target.vector_registers
        structured = examined.structured
        self.maps = structured.maps
        self.extents = [_TYPICAL_EXTENT if bound is None else bound for bound in examined.bounds]
        self.word: dict[int, int] = {}
        if word is not None and sum(extent > 1 for extent in self.extents) > 1:
            self.word[word], self.extents[word] = self.extents[word], 1
        self.parallel = [loop for loop, n in enumerate(self.extents) if n > 1 and loop not in examined.reductions]
        self.body = structured.op.body.without_terminator()
        shaped = [i for i, operand in enumerate(structured.op.operands) if isinstance(operand.type, ShapedType)]
        self.inputs = [i for i in shaped if i < len(structured.inputs) and structured.reads(i)]
        self.outputs = [i for i in shaped if i >= len(structured.inputs)]
        self.innermost = {
            i: _innermost_dimension(
                structured.op.operands[i], [at for at, loop in enumerate(self.maps[i].positions) if loop in self.word]
            )
            for i in self.inputs + self.outputs
        }
        stored = [element_of(init.type) for init in structured.inits]
        results = {result.type for op in self.body for result in op.results}
        inputs = {element_of(structured.op.operands[i].type) for i in self.inputs}
        # A wide integer is mostly a subscript, and a wide input is soon narrowed: neither is worth shorter vectors.
        capped = [max(target.working_lanes(type), target.lanes(F32)) for type in (results | inputs) - {I1}]
        floats = [type for type in results if isinstance(type, FloatType)]
        self.lanes = min([*capped, *map(target.working_lanes, [*floats, *stored])])
        if self.word:
            self.lanes = min(self.lanes, target.lanes(F32))
        self.square = min(self.lanes, target.lanes(F32))
        """The side of a block that is transposed in registers."""

    def stride(self, operand: int, loop: int) -> float:
        """Elements between one iteration's and the next: 0, a small number, or infinity if they are far apart."""
        walked = walks(self.maps[operand], [loop])
        if walked == {}:
            return 0
        return walked[loop][1] if walked and walked[loop][0] == self.innermost[operand] else math.inf

    def crosswise(self, operand: int, lane: int) -> int | None:
        """The loop along which an operand is adjacent though the lanes are not: a square of both is transposed."""
        if self.stride(operand, lane) != math.inf:
            return None
        return next((loop for loop in self.parallel if self.stride(operand, loop) == 1), None)

    def sharing(self, lane: int) -> list[int]:
        """Parallel loops whose iterations can share a vector of some input, longest first."""
        vectors = [self.maps[i].used_dims for i in self.inputs if lane in self.maps[i].used_dims]
        loops = [loop for loop in self.parallel if loop != lane and any(loop not in used for used in vectors)]
        return sorted(
            (loop for loop in loops if is_regular(self.examined, [loop, lane])), key=lambda loop: -self.extents[loop]
        )

    def cost(self, lane: int) -> float:
        """Roughly, instructions per iteration if this loop runs along the lanes."""
        reductions = self.examined.reductions
        summed = math.prod(self.extents[loop] for loop in reductions) or 1

        def access(operand: int, may_transpose: bool) -> float:
            stride = self.stride(operand, lane)
            if stride <= 2:
                return max(stride**2, 0.5)
            return 3 if may_transpose and self.crosswise(operand, lane) is not None else self.lanes

        beside_sums = [i for i in self.outputs if not self.maps[i].used_dims.isdisjoint(reductions)]
        per_vector = len(self.body) / 2 + sum(access(i, not reductions) for i in self.inputs + beside_sums)
        if lane in reductions:
            per_vector += self.lanes * 8 / summed  # the lanes are summed once for each result
        else:
            per_vector += sum(1.25 * access(i, True) for i in self.outputs) / summed
        return per_vector * math.ceil(self.extents[lane] / self.lanes) / (self.extents[lane] or 1)

    def block(self, lane: int) -> dict[int, int]:
        if lane in self.examined.reductions:
            sizes = self._partial_sums(lane)
        elif self._whole_tile_fits(lane):
            return {loop: self.extents[loop] for loop in self.parallel}
        elif self.examined.reductions:
            sizes = self._accumulators(lane)
        else:
            sizes = self._stream(lane)
        return {loop: min(size, self.extents[loop]) for loop, size in sizes.items()}

    def _whole_tile_fits(self, lane: int) -> bool:
        rows = math.prod(self.extents[loop] for loop in self.parallel if loop != lane)
        width = math.ceil(self.extents[lane] / self.lanes)
        # Accumulators need registers of their own. Other values pass through, so that an epilogue stays whole.
        # Long rows are no epilogue, and would be spilled where a loop over them would not.
        passes_through = not self.examined.reductions and width <= 2 * _INDEPENDENT_CHAINS
        vectors, room = rows * width, 2 * self.registers if passes_through else self.registers - 2
        bounded = all(self.examined.bounds[loop] is not None for loop in self.parallel)
        return bounded and vectors <= room and is_regular(self.examined, self.parallel)

    def _partial_sums(self, lane: int) -> dict[int, int]:
        shared = dict(zip(self.sharing(lane), (4, self.registers // 8 + 1), strict=False))
        return {**shared, lane: self.lanes * max(1, _INDEPENDENT_CHAINS >> len(shared))}

    def _accumulators(self, lane: int) -> dict[int, int]:
        shared = self.sharing(lane)
        if not shared:
            return self._independent_sums(lane)
        room, rows = self.registers - 4, self.extents[shared[0]]
        widest = 4 if self.word else 8  # words may need registers to be put together in
        width = min(math.ceil(self.extents[lane] / self.lanes), max(self.registers // 8, min(room // rows, widest)))
        return {lane: self.lanes * width, shared[0]: min(room // width, 8 if width < 4 else 6)}

    def _independent_sums(self, lane: int) -> dict[int, int]:
        """Enough of them to hide an addition's latency. Short rows go several at a time."""
        if not is_regular(self.examined, [lane]):
            return {lane: self.lanes}
        vectors = 2 * _INDEPENDENT_CHAINS
        rows = vectors // math.ceil(self.extents[lane] / self.lanes)
        others = [loop for loop in self.parallel if loop != lane and is_regular(self.examined, [loop, lane])]
        return {lane: self.lanes * vectors, **dict.fromkeys(others[-1:] if rows > 1 else (), rows)}

    def _stream(self, lane: int) -> dict[int, int]:
        for operand in self.inputs + self.outputs:
            across = self.crosswise(operand, lane)
            if across is not None and is_regular(self.examined, [across, lane]):
                return {lane: self.square, across: self.square}
        pair = {loop: 2 for loop in self.sharing(lane)[:1] if self.extents[loop] <= _FEW_ROWS}
        return {**pair, lane: self.lanes * (_INDEPENDENT_CHAINS if is_regular(self.examined, [lane]) else 1)}
