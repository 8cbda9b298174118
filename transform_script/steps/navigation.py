"""Steps that find ops, and that show or label them."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterable

from payload_ir.core.attributes import UNIT, Attribute, IntegerAttr, StringAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import SEGMENT_SIZES, Operation
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.interfaces.views import viewed
from payload_ir.support.errors import Error, Refusal
from transform_script.steps.declaration import (
    Anything,
    Count,
    Flag,
    Integer,
    Integers,
    Log,
    Name,
    Names,
    Ops,
    Positive,
    Scope,
    step,
)
from transform_script.steps.filters import Kinds, tests_for
from transform_script.steps.fragments import attribute_spelled

_MOST_LISTED = 8


def near(word: str, known: Iterable[str]) -> str | None:
    """A remedy that names the closest of the known words, if any is close."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=3)
    close = close or [name for name in spellings if name.endswith(f".{word.lower()}")]
    return f"did you mean {' or '.join(f'`{spellings[name]}`' for name in close)}?" if close else None


def _as_attribute(value: object) -> Attribute:
    if isinstance(value, int):
        if not -(1 << 63) <= value < 1 << 63:
            raise Error("this number does not fit in 64 bits")
        return IntegerAttr(int(value), I1) if isinstance(value, bool) else IntegerAttr(value)
    if value is not None and not isinstance(value, str):
        raise Error("an attribute's value must be an integer, a string, true or false")
    return UNIT if value is None else StringAttr(value)


def _has(op: Operation, name: str, value: object) -> bool:
    found = op.attributes.get(name)
    return found is not None and (value is None or getattr(found, "value", None) == value)


@step(example='matmul = match("linalg.matmul")')
def match(
    name: Names | None = None,
    *,
    attribute: Name | None = None,
    value: Anything = None,
    within: Scope,
    allow_empty: Flag = False,
    kind: Kinds | None = None,
    rank: Count | None = None,
    sizes: Integers | None = None,
    element: Name | None = None,
    source: Names | None = None,
) -> list[Operation]:
    """The ops of a name, or of any of several, that pass every test given, in program order.

    `kind` goes by an op's indexing maps and body, so it finds a product however it is spelt. `rank` and `sizes` are
    those of a structured op's loops, or else of the result, and a size of -1 stands for any. `element` is the element
    type of an operand or a result. `source` is a glob for the model's layers that the op came from, such as
    `"encoder.layer.*.intermediate"`. `attribute` keeps the ops that have it, with that `value` if one is given.
    `within` searches inside other ops. Finding nothing is an error unless `allow_empty` is set.
    """
    names = [name] if isinstance(name, str) else name
    searched = list(dict.fromkeys(op for root in within for op in root.walk() if op is not root))
    named = [op for op in searched if names is None or op.name in names]
    for word, test, instead in tests_for(kind=kind, rank=rank, sizes=sizes, element=element, source=source):
        named, before = list(filter(test, named)), named
        if before and not named and not allow_empty:
            others = list(dict.fromkeys(str(has) for has in map(instead, before) if has is not None))
            shown = ", ".join(others[:_MOST_LISTED] + ["..."] * (len(others) > _MOST_LISTED))
            raise Error(f"no such op has that `{word}`", help=f"they have {shown or 'none'}")
    found = [op for op in named if attribute is None or _has(op, attribute, value)]
    if found or allow_empty:
        return found
    if named and attribute is not None:
        remedy = near(attribute, {key for op in named for key in op.attributes} - {attribute})
        raise Error(f"no op has the attribute `{attribute}`{'' if value is None else f' = {value}'}", help=remedy)
    present = dict.fromkeys(op.name for op in searched)
    listed = ", ".join([op.name for op in {op.name: op for op in searched if is_structured(op)}.values()] or present)
    remedy = near(next(iter(names or [""]), ""), present) or f"there are: {listed or 'no ops'}"
    raise Error(f"there is no `{'` or `'.join(names or ['op'])}` here", help=remedy)


@step(example="fill = producer(matmul, operand=2)")
def producer(target: Ops, operand: Integer = 0, direct: Flag = False) -> list[Operation]:
    """The op that computes an operand, seen through slices and the values that loops carry unless `direct` is set.

    A negative `operand` counts from the end.
    """
    found = []
    for op in target:
        if not -len(op.operands) <= operand < len(op.operands):
            raise Refusal(f"`{op.name}` has only {len(op.operands)} operands", op.location, help="they count from 0")
        value = op.operands[operand]
        while not direct:
            loop = None if value.op else value.block.op
            if (source := viewed(value, Shows.SAME, Shows.SLICE)) is not None:
                value = source
            elif loop is not None and is_loop(loop) and value in Loop(loop).carried:
                value = Loop(loop).inits[Loop(loop).carried.index(value)]
            else:
                break
        if value.op is None:
            raise Refusal(f"operand {operand} of `{op.name}` is an argument, so no op computes it", op.location)
        found.append(value.op)
    return found


@step(example="bias = consumers(matmul)")
def consumers(target: Ops, result: Count | None = None) -> list[Operation]:
    """The ops that use any result, or that one, in program order."""
    for op in target:
        if result is not None and result >= len(op.results):
            raise Refusal(f"`{op.name}` has only {len(op.results)} results", op.location, help="they count from 0")
    results = [value for op in target for value in op.results if result in (None, value.position)]
    users = {user for value in results for user in value.users}
    return sorted(users, key=lambda user: [op.order for op in reversed([user, *user.ancestors()])])


@step(example='rows = parent(matmul, "scf.for", level=2)')
def parent(
    target: Ops, name: Names | None = None, level: Positive = 1, *, isolated: Flag = False, allow_empty: Flag = False
) -> list[Operation]:
    """The op around each op. With `name`, only ops of that name count; `level` 2 is the next one out.

    With `isolated`, only functions and modules count. Finding none is an error unless `allow_empty` is set.
    """
    names, found = [name] if isinstance(name, str) else name, []
    for op in target:
        around = [outer for outer in op.ancestors() if names is None or outer.name in names]
        around = [outer for outer in around if not isolated or outer.has(Trait.ISOLATED)]
        if len(around) < level and not allow_empty:
            listed = ", ".join(outer.name for outer in op.ancestors()) or "nothing"
            raise Refusal(f"`{op.name}` has no such parent", op.location, help=f"it is inside {listed}")
        found += around[level - 1 : level]
    return found


@step(example='annotate(matmul, "hot")')
def annotate(rewriter: Rewriter, target: Ops, name: Name, value: Anything = None, *, parse: Flag = False) -> None:
    """Give ops an attribute that `match` can find. `value` may be a list, with one item or with one for each op.

    With `parse`, a string that is the MLIR text of an attribute, such as `"[1, 2]"`, stands for that attribute.
    """
    values = value if isinstance(value, list) else [value]
    if len(values) not in (1, len(target)):
        raise Error(f"there are {len(values)} values for {len(target)} ops", help="give one, or one for each op")
    for op, item in zip(target, itertools.cycle(values)):
        if not name or name == SEGMENT_SIZES or any(name == property.name for property in op.definition.properties):
            raise Refusal(
                f"`{name}` cannot label `{op.name}`: it could change its meaning", op.location, help="pick another name"
            )
        spelled = attribute_spelled(item) if parse and isinstance(item, str) else None
        rewriter.set_attribute(op, name, _as_attribute(item) if spelled is None else spelled)


@step(name="print", example='print(matmul, "after tiling")')
def print_ops(log: Log, target: Scope, title: Name | None = None) -> None:
    """Show ops, or the whole module, on standard error."""
    log.write("\n".join([*([f"// {title}"] if title else []), *map(str, target)]))


def _shown(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    return value.name if isinstance(value, Operation) else str(value).lower() if type(value) is bool else str(value)


@step(example='remark(matmul, "tiled")')
def remark(log: Log, target: Scope, message: Name = "", value: Anything = None) -> None:
    """Show a message, and perhaps a value, at the place of each op in the payload, on standard error."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    text = " ".join(filter(None, [message, ", ".join(map(_shown, items))]))
    for op in target:
        log.write(f"{op.location}: remark: {text}")
