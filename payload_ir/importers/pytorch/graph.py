"""A functional graph of ATen ops as a payload."""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.node import map_arg

from payload_ir.builders.loops import build_if
from payload_ir.builders.sizes import size_of
from payload_ir.call_convention.models import MODEL, Model
from payload_ir.core.attributes import StringAttr, TypeAttr
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.plain_data import to_attribute
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F64, I1, I64, INDEX, FunctionType, Type
from payload_ir.core.verify import verify
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch import ops  # noqa: F401 (importing them declares the lowerings)
from payload_ir.importers.pytorch.delegated import delegate
from payload_ir.importers.pytorch.dtypes import DRAWS_RANDOM_NUMBERS, Unsupported
from payload_ir.importers.pytorch.ops.registry import LOWERINGS
from payload_ir.importers.pytorch.sizes import Size, simplified
from payload_ir.importers.pytorch.tensors import Builder, Tensor, shape_of, tensor_type
from payload_ir.importers.pytorch.weights import Weights
from payload_ir.rewrites.cleanup.canonicalize import canonicalize
from payload_ir.rewrites.cleanup.cse import cse
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Error, Location

Node = Any

_DYNAMO_ROOT = re.compile(r"^[LG]\['\w+'\]\.?")
_DYNAMO_STEP = re.compile(r"(?:_modules)?\['?([^\]']+)'?\]")


def layer_of(node: Node) -> str:
    """The name that `named_modules` gives the layer in whose `forward` the node was made."""
    path = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("",))[0]
    return _DYNAMO_STEP.sub(r".\1", _DYNAMO_ROOT.sub("", path)).replace("..", ".").strip(".")


def traced_value(node: Node) -> Any:
    return node.meta.get("val") if isinstance(node, torch.fx.Node) else node


def refusal(what: str, layer: str, reason: Unsupported, here: Location) -> Error:
    where = f" in the layer `{layer}`" if layer else ""
    return Error(f"cannot import {what}{where}: {reason}", here, help=reason.help)


def _boundary_type(traced: Any) -> Type:
    if isinstance(traced, torch.Tensor):
        return tensor_type(traced.shape, traced.dtype)
    if isinstance(traced, bool | torch.SymBool):
        return I1
    return F64 if isinstance(traced, float | torch.SymFloat) else I64


class GraphImporter:
    """Call `take_arguments`, then `take_weights` and `require` as needed, then `finish`."""

    def __init__(self, graph_module: Any, location: Location) -> None:
        self._graph_module, self._location = graph_module, location
        self._weights = Weights(location)
        self._values: dict[Node, Any] = {}
        self._body, self._rewriter = Block(), Rewriter()
        self._function = Operation("func.func", regions=[Region([self._body])], location=location)
        self._module = Operation("builtin.module", regions=[Region([Block()])], location=location)
        self._module.body.link(self._function)
        self._b = Builder(self._rewriter, self._body)

    @contextmanager
    def _importing(self, what: str, layer: str = "") -> Iterator[None]:
        saved, self._rewriter.location = self._rewriter.location, self._location._replace(layer=layer)
        try:
            yield
        except Unsupported as reason:
            raise refusal(what, layer, reason, self._location) from None
        finally:
            self._rewriter.location = saved

    def take_arguments(self, placeholders: Mapping[Node, str]) -> dict[Size, str]:
        """Gives each dynamic size of the arguments, and what to call it in a message."""
        found: list[tuple[Size, Element, str]] = []
        with self._rewriter.at_end(self._body):
            for node, name in placeholders.items():
                with self._importing(f"the argument `{name}`"):
                    found += self._take_argument(node, name)
            for size, given, _ in sorted(found, key=lambda item: not item[0].is_Symbol):
                if not self._b.sizes.knows(size):
                    self._solve(size, given)
            for size, given, name in found:
                if (wanted := self._b.sizes.element(size)) is not given:
                    others = (other for same, element, other in found if same == size and element is wanted)
                    wanted.equals(given).require(f"{name} must equal {next(others, f'`{size}`')}")
        return {size: name for size, _, name in reversed(found)}

    def _take_argument(self, node: Node, name: str) -> list[tuple[Size, Element, str]]:
        traced, rewriter = traced_value(node), self._rewriter
        value = rewriter.add_argument(self._body, _boundary_type(traced))
        if not isinstance(traced, torch.Tensor):
            number = self._values[node] = simplified(traced)
            element = Element(rewriter, value).to(INDEX if value.type == I64 else value.type)
            return [(number, element, f"`{name}`")] if isinstance(number, sympy.Basic) else []
        tensor = self._values[node] = Tensor(value, shape_of(traced.shape), traced.dtype)
        return [
            (size, Element.of_index(rewriter, size_of(rewriter, value, d)), f"dimension {d} of `{name}`")
            for d, size in enumerate(tensor.shape)
            if not isinstance(size, int)
        ]

    def _solve(self, size: Size, given: Element) -> None:
        """Bind the one new symbol of a size such as `2 * n + 1`."""
        symbol = next(symbol for symbol in size.free_symbols if not self._b.sizes.knows(symbol))
        offset, factor = size.subs(symbol, 0), size.coeff(symbol)
        if size != symbol:
            if sympy.expand(size - offset - factor * symbol) != 0 or not factor.is_Integer:
                raise Error(f"cannot import an argument whose size is `{size}`", self._location)
            given = (given - self._b.sizes.element(offset)) / int(factor)
        self._b.sizes.bind(symbol, given)

    def take_weights(self, weights: Mapping[Node, tuple[str, Any]]) -> None:
        with self._rewriter.at_end(self._body):
            self._values |= {node: self._constant(*named) for node, named in weights.items() if node.users}

    def _constant(self, name: str, tensor: Any) -> Tensor:
        with self._importing(f"the tensor `{name}`"):
            type, attribute = tensor_type(tensor.shape, tensor.dtype), self._weights.attribute(name, tensor)
            return self._b.tensor(
                self._rewriter.value("arith.constant", (), type, value=attribute), tensor.shape, tensor.dtype
            )

    def require(self, condition: Size, message: str) -> None:
        """Check something of the arguments' sizes on each call."""
        if simplified(condition) is not True and self._b.sizes.knows(condition):
            with self._rewriter.at_end(self._body), self._importing("the model's guards"):
                self._b.sizes.element(condition).require(message)

    @collector_paused()
    def finish(self, results: Sequence[Node], model: Model) -> Operation:
        rewriter = self._rewriter
        with rewriter.at_end(self._body):
            self._lower(self._graph_module)
            returned = [self._result(node) for node in results]
            rewriter.create("func.return", returned)
        type = FunctionType(
            tuple(value.type for value in self._body.arguments), tuple(value.type for value in returned)
        )
        rewriter.set_attribute(self._function, "sym_name", StringAttr("main"))
        rewriter.set_attribute(self._function, "function_type", TypeAttr(type))
        rewriter.set_attribute(self._function, MODEL, to_attribute(model.to_data()))
        verify(self._module)
        canonicalize(rewriter, self._module)
        cse(rewriter, self._module)
        return self._module

    def _result(self, node: Node) -> Value:
        found, type = self._values[node], _boundary_type(traced_value(node))
        return found.value if isinstance(found, Tensor) else self._b.sizes.element(found).to(type).value

    def _lower(self, graph_module: Any) -> None:
        for node in graph_module.graph.nodes:
            if node.op == "get_attr":
                held = operator.attrgetter(node.target)(graph_module)
                self._values[node] = self._constant(node.name, held) if isinstance(held, torch.Tensor) else held
            elif node.op == "call_function":
                with self._importing(_op_name(node), layer_of(node)):
                    self._values[node] = self._call(node)

    def _call(self, node: Node) -> Any:
        b, target, traced = self._b, node.target, traced_value(node)
        b.node = node
        arguments, keywords = map_arg((node.args, node.kwargs), self._values.__getitem__)
        if target is operator.getitem:
            return arguments[0][arguments[1]]
        if target is torch.ops.higher_order.cond:
            return self._branch(traced, *arguments)
        if isinstance(traced, torch.Tensor) and 0 in shape_of(traced.shape):
            return b.empty(traced.shape, traced.dtype)
        if target in LOWERINGS:
            return LOWERINGS[target](b, *arguments, **keywords)
        if isinstance(traced, (*torch.types.py_sym_types, int, float)) and b.sizes.knows(simplified(traced)):
            return simplified(traced)
        if not isinstance(target, torch._ops.OpOverload):
            raise Unsupported("it has no lowering")
        if torch.Tag.nondeterministic_seeded in target.tags:
            raise Unsupported(*DRAWS_RANDOM_NUMBERS)
        if not node.all_input_nodes and isinstance(traced, torch.Tensor) and target.namespace == "aten":
            with unset_fake_temporarily():  # a window function or the like, which PyTorch can work out now
                return self._constant(node.name, target(*arguments, **keywords))
        return delegate(b, {source: self._values[source] for source in node.all_input_nodes})

    def _branch(self, traced: Any, condition: Any, then: Any, otherwise: Any, operands: Sequence[Any]) -> list[Tensor]:
        b = self._b
        if not all(isinstance(t, torch.Tensor) and all(map(b.sizes.knows, shape_of(t.shape))) for t in traced):
            raise Unsupported("its branches give numbers, or tensors of different sizes")

        def side(branch: Any) -> list[Value]:
            self._values.update(zip(branch.graph.find_nodes(op="placeholder"), operands, strict=True))
            self._lower(branch)
            results = zip(branch.graph.output_node().args[0], traced, strict=True)
            return [b.tensor(self._values[node].value, t.shape, t.dtype).value for node, t in results]

        holds = b.read(b.reshape(condition, ()), []) if isinstance(condition, Tensor) else b.sizes.element(condition)
        values = build_if(self._rewriter, holds.to(I1).value, lambda: side(then), lambda: side(otherwise))
        return [b.tensor(value, t.shape, t.dtype) for value, t in zip(values, traced, strict=True)]


def _op_name(node: Node) -> str:
    """With the function that the model called, if the op came of decomposing that."""
    name, called = str(node.target).removesuffix(".default"), node.meta.get("torch_fn", ("", ""))[1]
    called = called.removesuffix(".default").partition(".")[2]
    return f"`{name}`" if not called or called in name else f"`{name}` (of `{called}`)"
