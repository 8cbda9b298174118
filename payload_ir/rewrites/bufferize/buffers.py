"""Builds the allocations, views and copies of a bufferized program."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from attrs import evolve

from payload_ir.analysis.places import Frame, Place
from payload_ir.builders.sizes import size_of
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.structured import build_structured
from payload_ir.core.attributes import UNIT, Attribute, IntegerAttr, StringAttr, SymbolRefAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import name_of
from payload_ir.core.types import MemRefType, ShapedType, Type, UnrankedMemRefType, element_of
from payload_ir.interfaces.boxes import box_of
from payload_ir.interfaces.buffer_types import fits, space_of, with_any_strides
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.bufferize.options import Options
from payload_ir.rewrites.bufferize.reports import Cause, Copy
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index, as_value

_ALIGNMENT = IntegerAttr(64)  # a cache line, and the widest vector


def buffer_type(tensor: Type, strided: bool = False, space: Attribute | None = None) -> Type:
    if not isinstance(tensor, ShapedType):
        return UnrankedMemRefType(element_of(tensor), space)
    type = MemRefType(tensor.shape, tensor.element, None, space)
    return with_any_strides(type) if strided else type


class Buffers:
    def __init__(self, rewriter: Rewriter, options: Options) -> None:
        self.rewriter = rewriter
        self.options = options
        self.copies: list[Copy] = []
        self.places: dict[Value, Place] = {}
        """Where buffers really lie. Only this, not the plan, says that a copy is from a place to itself."""
        self._disposable: list[Operation] = []
        self._globals: dict[tuple[Operation, Attribute], str] = {}
        self._symbols: dict[Operation, set[str | None]] = {}
        self._numbers = count()

    def place_of(self, buffer: Value) -> Place:
        if buffer not in self.places:
            self.places[buffer] = Place(Frame())
        return self.places[buffer]

    def made(self, buffer: Value, place: Place | None = None) -> Value:
        """Note a new allocation or view, to be erased if nothing comes to use it."""
        assert buffer.op is not None
        self._disposable.append(buffer.op)
        if place is not None:
            self.places[buffer] = place
        return buffer

    def erase_unused(self) -> None:
        while self._disposable:
            op = self._disposable.pop()
            if not op.result.uses:
                self.rewriter.erase(op)

    def allocate(self, type: Type, dynamic_sizes: Sequence[Index]) -> Value:
        sizes = [as_value(self.rewriter, size) for size in dynamic_sizes]
        return self.made(self.rewriter.value("memref.alloc", {"dynamicSizes": sizes}, type, alignment=_ALIGNMENT))

    def allocate_like(self, buffer: Value, space: Attribute | None) -> Value:
        if not isinstance(buffer.type, MemRefType):
            remedy = "cast it to a ranked tensor first"
            raise Refusal("a tensor of unknown rank needs a copy here", self.rewriter.location, help=remedy)
        sizes = [size_of(self.rewriter, buffer, d) for d, size in enumerate(buffer.type.shape) if size is None]
        return self.allocate(buffer_type(buffer.type, space=space), sizes)

    def copy(self, source: Value, target: Value, cause: Cause) -> Operation:
        if self.options.copy_op == "linalg.copy":
            op = build_structured(self.rewriter, "linalg.copy", [source], [target], lambda elements: elements[:1])
        else:
            op = self.rewriter.create("memref.copy", [source, target])
        self.copies.append(Copy(op, cause))
        return op

    def duplicate(self, buffer: Value, cause: Cause, space: Attribute | None) -> Value:
        fresh = self.allocate_like(buffer, space)
        self.copy(buffer, fresh, cause)
        return fresh

    def subview(self, whole: Value, part: Slice, dropped: Sequence[int]) -> Value:
        view = extract_slice(self.rewriter, whole, part, dropped)
        assert view.op is not None
        return self.made(view, self.place_of(whole).sliced(whole, box_of(view.op), dropped))

    def cast(self, buffer: Value, type: Type) -> Value:
        if buffer.type == type:
            return buffer
        return self.made(self.rewriter.value("memref.cast", [buffer], type), self.place_of(buffer))

    def with_shape_of(self, buffer: Value, tensor: Type) -> Value:
        """The buffer, as static as that tensor type."""
        if isinstance(buffer.type, MemRefType) and isinstance(tensor, ShapedType):
            return self.cast(buffer, evolve(buffer.type, shape=tensor.shape))
        return self.cast(buffer, buffer_type(tensor, strided=True, space=space_of(buffer.type)))

    def conform(self, buffer: Value, type: Type, purpose: str) -> Value:
        """The buffer as this type or, if its layout may not be the one promised, a copy."""
        if not fits(buffer.type, type):
            location = self.rewriter.location
            buffer = self.duplicate(buffer, Cause(f"{purpose} needs the layout of {type}", location), space_of(type))
            if not fits(buffer.type, type):
                remedy = "allow any offset and strides in `bufferization.buffer_layout`"
                raise Refusal(f"{purpose} needs a {type}, and no new buffer is laid out so", location, help=remedy)
        return self.cast(buffer, type)

    def constant(self, op: Operation) -> Value:
        """A global that shares the constant's bytes. Equal constants share one."""
        rewriter, value, type = self.rewriter, op.attributes["value"], buffer_type(op.result.type)
        module = next(ancestor for ancestor in op.ancestors() if ancestor.has(Trait.SYMBOL_TABLE))
        if (module, value) not in self._globals:
            name = self._globals[module, value] = self._unused_name(module)
            attributes = {
                "sym_name": StringAttr(name), "sym_visibility": StringAttr("private"), "type": TypeAttr(type),
                "initial_value": value, "constant": UNIT, "alignment": _ALIGNMENT,
            }  # fmt: skip
            with rewriter.before(op.ancestor_in(module.body) or op):
                rewriter.location = op.location
                rewriter.create("memref.global", attributes=attributes)
        reference = {"name": SymbolRefAttr(self._globals[module, value])}
        return self.made(rewriter.create("memref.get_global", (), [type], reference).result)

    def _unused_name(self, module: Operation) -> str:
        if module not in self._symbols:
            self._symbols[module] = set(map(name_of, module.body))
        return next(name for n in self._numbers if (name := f"__constant_{n}") not in self._symbols[module])
