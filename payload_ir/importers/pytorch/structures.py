"""The nesting of a model's arguments and results, from PyTorch's description of it to ours."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from attrs import frozen
from torch.utils import _pytree as pytree

from payload_ir.call_convention.models import Tree
from payload_ir.importers.pytorch.dtypes import Unsupported

_EXPORTABLE = (torch.Tensor, int, float, str, type(None), *torch.types.py_sym_types)


@frozen
class _Fields:
    """Stands for a result that PyTorch cannot look into, such as a cache of keys and values."""

    python_class: type
    named: dict[str, Any]


pytree.register_pytree_node(
    _Fields,
    lambda fields: (list(fields.named.values()), (fields.python_class, list(fields.named))),
    lambda values, context: _Fields(context[0], dict(zip(context[1], values, strict=True))),
    flatten_with_keys_fn=lambda fields: (
        [(pytree.MappingKey(name), item) for name, item in fields.named.items()],
        (fields.python_class, list(fields.named)),
    ),
)


def opened(result: Any, outer: tuple[int, ...] = ()) -> Any:
    """`result`, with each object in it replaced by its attributes. Those that cannot be exported become None."""

    def leaf(item: Any) -> Any:
        if isinstance(item, _EXPORTABLE):
            return item
        if isinstance(item, torch.Size):
            return tuple(item)
        if callable(item) or not hasattr(item, "__dict__") or id(item) in outer:
            return None if outer else item
        return _Fields(type(item), opened(dict(vars(item)), (*outer, id(item))))

    return pytree.tree_map(leaf, result)


def tree_of(spec: Any, leaves: Iterator[Tree]) -> Tree:
    if spec.is_leaf():
        return next(leaves)
    items, own, context = tuple(tree_of(child, leaves) for child in spec.children()), spec.type, spec.context
    if own in (tuple, list, dict, OrderedDict):
        return Tree("dict" if issubclass(own, dict) else own.__name__, items=items, keys=_keys(context or ()))
    if pytree.is_namedtuple_class(context):
        return Tree("tuple", items=items, keys=context._fields, python_class=_name_of(context))
    if own is _Fields:
        return Tree("object", items=items, keys=_keys(context[1]), python_class=_name_of(context[0]))
    if issubclass(own, tuple):
        return Tree("tuple", items=items, keys=getattr(own, "__match_args__", ()), python_class=_name_of(own))
    if issubclass(own, Mapping) and isinstance(context, list) and len(context) == len(items):
        return Tree("dict", items=items, keys=_keys(context), python_class=_name_of(own))
    if hasattr(own, "__dataclass_fields__"):
        return Tree("object", items=items, keys=_keys(context[0]), python_class=_name_of(own))
    raise Unsupported(f"it holds a `{own.__name__}`", "use tuples, lists, dicts or dataclasses")


def _keys(keys: Any) -> tuple[str | int, ...]:
    if not all(isinstance(key, str | int) for key in keys):
        raise Unsupported("it holds a dict whose keys are not strings or integers")
    return tuple(keys)


def _name_of(python_class: type) -> tuple[str, str]:
    return python_class.__module__, python_class.__name__
