"""An exported program as a payload, with its signature, its guards and its state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from attrs import evolve
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.utils import _pytree as pytree

from payload_ir.call_convention.models import Model, State, Tree
from payload_ir.call_convention.tensors import dtype_name, to_array
from payload_ir.core.ir import Operation
from payload_ir.importers.pytorch.dtypes import Unsupported
from payload_ir.importers.pytorch.exporting import decomposed, export, positional_names
from payload_ir.importers.pytorch.graph import GraphImporter, Node, layer_of, refusal, traced_value
from payload_ir.importers.pytorch.sizes import Size
from payload_ir.importers.pytorch.structures import tree_of
from payload_ir.support.errors import Error, Location

_HELD = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_CHANGES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION, OutputKind.USER_INPUT_MUTATION)


def import_model(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any) -> Operation:
    here = Location.of_file(f"<{getattr(model, '__name__', type(model).__name__)}>")
    if isinstance(model, torch.export.ExportedProgram):
        if args or kwargs or dynamic_shapes:
            raise Error("an `ExportedProgram` has its own examples and sizes", here, help="pass it alone")
        tensors = [leaf for leaf in pytree.tree_leaves(model.example_inputs) if isinstance(leaf, torch.Tensor)]
        if len(set(map(id, tensors))) < len(tensors):
            message = "this program was exported with one tensor for two arguments, which merges them"
            raise Error(message, here, help="export it again with a `.clone()` for one of them")
        program, count = model, model.call_spec.in_spec.child(0).num_children
        names = (model.module_call_graph[0].signature.forward_arg_names or positional_names(None, count))[:count]
    elif callable(model):
        program, names = export(model, args, kwargs, dynamic_shapes, here), positional_names(model, len(args))
    else:
        message = f"expected a module, a function or an `ExportedProgram`, but got a `{type(model).__name__}`"
        raise Error(message, here)
    stated = [dim.min for dim in pytree.tree_leaves(dynamic_shapes) if isinstance(dim, torch.export.Dim)]
    try:
        return _import_program(decomposed(program, here), names, 2 in stated, here)
    except Unsupported as reason:
        raise refusal("the model's signature", "", reason, here) from None


def _import_program(program: Any, names: Sequence[str], means_two: bool, here: Location) -> Operation:
    signature, graph = program.graph_signature, program.graph
    inputs = list(zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True))
    outputs = list(zip(signature.output_specs, graph.output_node().args[0], strict=True))
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.with_effects):
        raise refusal(f"`{node.args[1]}`", layer_of(node), Unsupported("it has side effects"), here)
    for spec, _ in (*inputs, *outputs):
        if spec.kind not in (*_HELD, *_CHANGES, InputKind.USER_INPUT, OutputKind.USER_OUTPUT):
            raise Unsupported(f"it has a {spec.kind.name.lower().replace('_', ' ')}")
    tensors = {**program.state_dict, **program.constants}
    held = {node: (spec.target, tensors[spec.target]) for spec, node in inputs if spec.kind in _HELD}
    changes = {spec.target: node for spec, node in outputs if spec.kind in _CHANGES}

    arguments, given = _flattened([_item(spec, node) for spec, node in inputs if spec.kind == InputKind.USER_INPUT])
    results, returned = _flattened([_item(spec, node) for spec, node in outputs if spec.kind == OutputKind.USER_OUTPUT])
    stateful = [node for node, (name, _) in held.items() if name in changes]
    state = [State.of(held[node][0], len(arguments) + i, to_array(held[node][1])) for i, node in enumerate(stateful)]
    positions = {node.name: position for position, node in enumerate(arguments)} | {s.name: s.position for s in state}
    updates = [(len(results) + i, positions[name]) for i, name in enumerate(changes)]

    by_position, by_name = tree_of(program.call_spec.in_spec, iter(given)).items
    keys = (*names[: len(by_position.items)], *by_name.keys)
    parameters = evolve(by_name, items=by_position.items + by_name.items, keys=keys)
    result = tree_of(program.call_spec.out_spec, iter(returned))
    model = Model(parameters, tuple(names), result, tuple(updates), tuple(state))

    importer = GraphImporter(program.graph_module, here)
    called = {node: node.name for node in (*arguments, *stateful)}
    called |= {arguments[t.position]: key for key, t in zip(keys, parameters.items, strict=True) if t.kind == "tensor"}
    _guard(importer, program, importer.take_arguments(called), means_two)
    importer.take_weights({node: named for node, named in held.items() if node not in stateful})
    return importer.finish([*results, *changes.values()], model)


def import_graph(graph_module: Any, here: Location) -> Operation:
    """A graph that `torch.compile` has traced, and whose guards it checks. It takes and gives flat lists."""
    arguments, given = _flattened(graph_module.graph.find_nodes(op="placeholder"))
    results, returned = _flattened(graph_module.graph.output_node().args[0])
    names = tuple(node.name for node in arguments)
    importer = GraphImporter(graph_module, here)
    importer.take_arguments(dict(zip(arguments, names, strict=True)))
    return importer.finish(results, Model(Tree("dict", items=given, keys=names), names, Tree("list", items=returned)))


def _item(spec: Any, node: Node) -> Any:
    return spec.arg.value if isinstance(spec.arg, ConstantArgument) else node


def _flattened(items: Sequence[Node]) -> tuple[list[Node], tuple[Tree, ...]]:
    """The nodes, which the payload's function passes, and a leaf for each item. The other items are constants."""
    passed: list[Node] = []
    leaves = []
    for node in items:
        if not isinstance(node, torch.fx.Node):
            leaves.append(Tree("constant", value=node))
            continue
        traced = traced_value(node)
        is_tensor = isinstance(traced, torch.Tensor)
        leaves.append(Tree("tensor", len(passed), dtype_name(traced)) if is_tensor else Tree("number", len(passed)))
        passed.append(node)
    return passed, tuple(leaves)


def _guard(importer: GraphImporter, program: Any, sizes: Mapping[Size, str], means_two: bool) -> None:
    """What tracing took for granted of the sizes.

    It takes each to be 2 or more, and PyTorch runs the program on 0 and 1 all the same. So do we, unless the user
    stated that bound.
    """
    for size, span in program.range_constraints.items():
        name = sizes.get(size, f"the size `{size}`")
        if span.is_int and span.lower.is_Integer and (span.lower > 2 or means_two or not size.is_Symbol):
            importer.require(size >= span.lower, f"{name} must be at least {span.lower}")
        if span.is_int and span.upper.is_Integer:
            importer.require(size <= span.upper, f"{name} must be at most {span.upper}")
    fake_mode = torch._guards.detect_fake_mode(
        [traced_value(node) for node in program.graph.find_nodes(op="placeholder")]
    )
    if sizes and fake_mode is not None:
        for guard in fake_mode.shape_env.guards:
            condition = fake_mode.shape_env.replace(guard.expr)
            named = ", ".join(f"{size} is {name}" for size, name in sizes.items() if size in condition.free_symbols)
            importer.require(condition, f"the model was exported for sizes with `{condition}`, where {named}")
