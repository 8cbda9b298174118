"""The steps for each kind of group, as lines of the text syntax."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping

from attrs import define, field

from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import F32, byte_size, element_of
from payload_ir.target import Target
from transform_script.suggesting.classify import Kind, Product, Work, size_in_bytes
from transform_script.suggesting.groups import ProductGroup, RowGroup
from transform_script.suggesting.tiles import even_blocks, panel_bytes, register_tile

_WORTH_THREADS = 1 << 15  # iterations
_PARALLEL_BLOCKS = 16  # enough that threads finish together
_WORTH_PACKING, _WORTH_TRANSPOSING = 8, 24  # rows that share each element of the panel
_SHORT_ROW = 256  # elements: shorter rows are taken several at a time
_HALO_ROWS, _HALO_VECTORS = 2, 4  # a stencil's tile, which stays in registers
_STREAMS = 8  # rows that the prefetcher follows at once
_COLUMN_UNIT, _COLUMN_BLOCK = 64, 1024
_PAST_THE_CACHES = 8 << 20  # bytes
_PREFETCH_BYTES = 2048, 16384
_PANEL_AHEAD = 1024  # bytes

Sizes = Mapping[int, int | str]


@define
class Section:
    """One group's part of the schedule."""

    comment: str
    params: list[str] = field(factory=list)
    steps: list[str] = field(factory=list)

    def param(self, name: str, default: int, choices: Iterable[int]) -> str:
        self.params.append(f"param {name} = {default} in {sorted({default, *(c for c in choices if c > 0)})}")
        return name


def _listed(sizes: Sizes) -> str:
    return f"[{', '.join(str(sizes.get(loop, 0)) for loop in range(max(sizes) + 1))}]"


def _tile(handle: str, sizes: Sizes, only: Iterable[str], options: str = "") -> str:
    if producers := " + ".join(only):
        return f"tile_and_fuse({handle}, sizes={_listed(sizes)}{options}, only={producers})"
    return f"tile({handle}, sizes={_listed(sizes)}{options})"


def _shape(work: Work) -> str:
    return "x".join("?" if size is None else str(size) for size in work.structured.inits[0].shaped.shape) or "1"


def _terms(work: Work) -> str:
    loops = zip(work.structured.static_extents, work.structured.reductions, strict=True)
    return "?" if any(extent is None and reduces for extent, reduces in loops) else str(work.depth)


def _effort(work: Work) -> int:
    """Instructions in its body, roughly."""
    return sum(10 if op.name.startswith("math.") else 1 for op in work.op.body) * byte_size(work.element)


def _whole(value: Value) -> Value:
    while part := value.defined_by("tensor.extract_slice"):
        value = part.operands[0]
    return value


def _is_constant(value: Value) -> bool:
    while value.op is not None and value.op.name.startswith("tensor.") and len(value.op.operands) == 1:
        value = value.op.operands[0]
    return value.defined_by("arith.constant") is not None


def _taps_first(work: Work, product: Product) -> str:
    """A convolution's weights, in the order in which its vector code reads them."""
    if work.kind is not Kind.CONVOLUTION:
        return ""
    plain = {loop for i, map in enumerate(work.structured.input_maps) if i != product.panel for loop in map.positions}
    loops = work.structured.maps[product.panel].positions
    return f", order={sorted(range(len(loops)), key=lambda d: (loops[d] == product.column, loops[d] in plain))}"


def _wide_results(work: Work) -> list[int]:
    """The loops along which there are several results, in the order of their dimensions."""
    return [loop for loop in work.structured.init_maps[0].positions if loop is not None and work.extents[loop] > 1]


def _spread(work: Work, loops: Iterable[int], unit: int = 1, blocks: int = _PARALLEL_BLOCKS) -> dict[int, int]:
    """Block sizes that cut these loops, outermost first, into about that many blocks. The last is in whole units."""
    sizes: dict[int, int] = {}
    loops = list(loops)
    for loop in loops:
        extent = work.extents[loop]
        if blocks > 1:
            sizes[loop] = even_blocks(extent, unit if loop == loops[-1] else 1, extent, blocks)
            blocks //= -(-extent // sizes[loop])
    return sizes


@define
class Recipes:
    target: Target
    name: Callable[[Operation], str]

    def section(self, group: ProductGroup | RowGroup) -> Section:
        if isinstance(group, RowGroup):
            return self._rows(group)
        return self._product(group, group.anchor.product) if group.anchor.product else self._window(group)

    def _fused(self, group: ProductGroup) -> tuple[str, list[str], Callable[[Sizes], Sizes]]:
        """The handle to tile, the producers to fuse, and how the anchor's loops are numbered there."""
        anchor, handle = group.anchor.structured, self.name(group.anchor.op)
        start = [f"producer({handle}, operand={len(anchor.inputs)})"] if group.start else []
        if group.epilogue is None:
            return handle, start, lambda sizes: sizes
        epilogue = group.epilogue.structured
        read = epilogue.maps[epilogue.op.operands.index(anchor.op.result)].positions
        loops = dict(zip(anchor.init_maps[0].positions, read, strict=True))
        return self.name(epilogue.op), [handle, *start], lambda sizes: {loops[d] or 0: n for d, n in sizes.items()}

    def _describe(self, group: ProductGroup) -> str:
        text = f"{self.name(group.anchor.op)}: {_shape(group.anchor)} results of {_terms(group.anchor)} terms each"
        return f"{text}; {self.name(group.epilogue.op)} finishes each tile" if group.epilogue else text

    def _register_tile(self, work: Work, product: Product) -> tuple[int, int]:
        lanes = min(self.target.lanes(F32), self.target.lanes(work.element))
        rows = work.extents[product.rows[-1]] if product.rows else 1
        height, vectors = register_tile(rows, work.extents[product.column], lanes, self.target.vector_registers)
        return height, vectors * lanes

    def _product(self, group: ProductGroup, product: Product) -> Section:
        work, section = group.anchor, Section(self._describe(group))
        name, (sink, only, renumber) = self.name(work.op), self._fused(group)
        panel = work.op.operands[product.panel]
        is_constant = _is_constant(panel)
        transposes = work.structured.maps[product.panel].positions[-1] != product.column
        worth = _WORTH_TRANSPOSING if transposes and work.kind is Kind.CONTRACTION else _WORTH_PACKING
        packs = is_constant or math.prod(work.extents[loop] for loop in product.rows) >= worth
        height, width = self._register_tile(work, product)
        columns = work.extents[product.column]
        batches = math.prod(work.extents[loop] for loop in product.batch)

        # Whichever operand fits in cache stays there, while the other streams past it once.
        other = (
            max(size_in_bytes(v.type) for i, v in enumerate(work.structured.inputs) if i != product.panel) // batches
        )
        room = 0 if other <= self.target.l2_bytes else panel_bytes(self.target)
        block = even_blocks(columns, width, room // (work.depth * byte_size(element_of(panel.type))))
        if room and block < columns and columns // block < 2:
            block = even_blocks(columns, width, block, 2)
        blocks: dict[int, int | str] = dict.fromkeys(product.batch, 1)
        if block < columns:
            scales = (width * max(1, block // width * n // 4) for n in (1, 2, 8))
            blocks[product.column] = section.param(f"{name}_columns", block, (c for c in scales if c < 2 * columns))
        count = batches * -(-columns // block)
        shares_panel = count < 2 or (is_constant and count < _PARALLEL_BLOCKS)
        if shares_panel and work.iterations >= _WORTH_THREADS:
            blocks.update(_spread(work, product.rows, height, -(-_PARALLEL_BLOCKS // count)))
        if blocks:
            parallel = ", parallel=true" if work.iterations >= _WORTH_THREADS else ""
            pads = [
                f"producer({name}, operand={i})" for i, v in enumerate(work.op.operands) if v.defined_by("tensor.pad")
            ]
            section.steps.append(f"{name}_blocks = {_tile(sink, renumber(blocks), [*only, *pads], parallel)}")
        if packs and work.op.results:  # only tensors can be packed
            tiles: dict[int, int | str] = dict.fromkeys(product.rows, 1)
            if product.rows:
                tiles[product.rows[-1]] = section.param(f"{name}_rows", height, range(max(1, height - 2), height + 2))
            tiles[product.column] = width
            order = list(renumber(tiles))
            section.steps.append(
                _tile(sink, renumber(tiles), only, "" if order == sorted(order) else f", order={order}")
            )
            place = f", at={name}_blocks[-1]" if blocks and not (is_constant or shares_panel) else ""
            section.steps.append(f"pack_operand({name}, operand={product.panel}{place}{_taps_first(work, product)})")
            tile_reads = work.depth * width * byte_size(element_of(panel.type))
            if work.kind is Kind.CONTRACTION and tile_reads > self.target.l1_bytes:
                section.steps.append(f"prefetch({name}, operand={product.panel}, ahead={_PANEL_AHEAD})")
            section.steps.append(f"vectorize({name}, along={product.column})")
        return _without_unused(section, f"{name}_blocks")

    def _window(self, group: ProductGroup) -> Section:
        """A plane at a time, so that its padding stays in cache."""
        work, section = group.anchor, Section(self._describe(group))
        sink, only, renumber = self._fused(group)
        image = work.structured.maps[0]
        wide = _wide_results(work)
        planes = [loop for loop in wide[:-1] if loop in image.positions]
        if planes and work.op.operands[0].defined_by("tensor.pad"):
            only.append(f"producer({self.name(work.op)}, operand=0)")
        if sizes := dict.fromkeys(planes or wide[:-1][:1], 1):
            parallel = ", parallel=true" if work.iterations >= _WORTH_THREADS else ""
            section.steps.append(_tile(sink, renumber(sizes), only, parallel))
        return section

    def _rows(self, group: RowGroup) -> Section:
        sink = group.sink
        name, loops = self.name(sink.op), group.members[sink]
        others = [self.name(work.op) for work in group.members if work is not sink]
        section = Section(f"{name}: {_shape(sink)}" + ", and what leads to it, a few rows at a time" * bool(others))
        if not loops:
            return self._columns(section, sink)
        only = [f"{name}_chain"] if others else []
        if others:
            section.steps.append(f"{name}_chain = {' + '.join(others)}")
        if self._has_fills(group):
            only.append('match("linalg.fill")')
        products = {work: work.product for work in group.members if work.product}
        row = max(work.iterations for work in group.members) // math.prod(sink.extents[loop] for loop in loops)
        rows = _HALO_ROWS if group.has_halo else 1 << max(0, (_SHORT_ROW // max(1, row)).bit_length() - 1)
        if products:
            rows = math.lcm(*(self._register_tile(work, product)[0] for work, product in products.items()))
        is_large = sum(work.iterations for work in group.members) >= _WORTH_THREADS
        if is_large:
            blocks = _spread(sink, loops, rows) if not products or len(loops) == 1 else dict.fromkeys(loops[:-1], 1)
            section.steps.append(f"{name}_blocks = {_tile(name, blocks, only, ', parallel=true')}")
        if others:
            tiles: dict[int, int | str] = dict.fromkeys(loops, 1)
            tiles[loops[-1]] = section.param(f"{name}_rows", rows, (rows // 2, rows * 2, rows * 4))
            if group.has_halo and all(work.depth == 1 for work in group.members):
                tiles.setdefault(sink.parallel_loops[-1], _HALO_VECTORS * self.target.lanes(F32))
            section.steps.append(_tile(name, tiles, only))
        for work, product in products.items():
            self._product_of_rows(section, work, product, f"{name}_blocks" if is_large and len(loops) > 1 else None)
        if not products and sink.op.results:
            section.steps += self._cache_hints(group, rows * row)
        return _without_unused(section, f"{name}_blocks")

    def _columns(self, section: Section, work: Work) -> Section:
        """A reduction down columns adds a few rows at a time, since memory is slow to read a whole column."""
        wide, reductions = _wide_results(work), work.structured.reductions
        outer = [loop for loop, reduces in enumerate(reductions) if reduces and work.extents[loop] > _STREAMS]
        if len(wide) == 1 and outer and work.iterations >= _WORTH_THREADS and not reductions[-1]:
            name = self.name(work.op)
            block = even_blocks(work.extents[wide[0]], _COLUMN_UNIT, _COLUMN_BLOCK, 2)
            section.steps.append(_tile(name, {wide[0]: block}, (), ", parallel=true"))
            section.steps.append(_tile(name, {**dict.fromkeys(outer, 1), outer[-1]: _STREAMS}, ()))
        return section

    def _cache_hints(self, group: RowGroup, tile_elements: int) -> list[str]:
        """For data too large to cache: fetch the next tile during the longest pass, and write past the caches."""
        inside = {work.op for work in group.members}
        reads = [
            (work, position, _whole(value))
            for work in group.members
            for position, value in enumerate(work.structured.inputs)
            if _whole(value).op not in inside and size_in_bytes(value.type) >= _PAST_THE_CACHES
            if work.structured.maps[position].is_identity
        ]
        hints = []
        for value in dict.fromkeys(value for _, _, value in reads if len(inside) > 1):
            work, position, _ = max((read for read in reads if read[2] is value), key=lambda read: _effort(read[0]))
            least, most = _PREFETCH_BYTES
            ahead = min(max(least, tile_elements * byte_size(element_of(value.type))), most)
            hints.append(f"prefetch({self.name(work.op)}, operand={position}, ahead={ahead})")
        is_in_order = all(map.is_identity or not map.is_permutation for map in group.sink.structured.maps)
        if size_in_bytes(group.sink.op.results[0].type) >= _PAST_THE_CACHES and is_in_order:
            hints.append(f"stream({self.name(group.sink.op)})")
        return hints

    def _has_fills(self, group: RowGroup) -> bool:
        return any(value.defined_by("linalg.fill") for work in group.members for value in work.op.operands)

    def _product_of_rows(self, section: Section, work: Work, product: Product, blocks: str | None) -> None:
        name, (height, width) = self.name(work.op), self._register_tile(work, product)
        _, only, _ = self._fused(ProductGroup(work, None))
        section.steps.append(_tile(name, {**dict.fromkeys(product.rows[-1:], height), product.column: width}, only))
        is_batched = blocks and product.batch
        section.steps.append(f"pack_operand({name}, operand={product.panel}{f', at={blocks}' if is_batched else ''})")
        section.steps.append(f"vectorize({name}, along={product.column})")


def _without_unused(section: Section, handle: str) -> Section:
    if not any(f"at={handle}" in step for step in section.steps):
        section.steps = [step.removeprefix(f"{handle} = ") for step in section.steps]
    return section
