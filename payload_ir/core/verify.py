"""Checking that IR is well formed: first what each record declares, then what its own verifier adds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from payload_ir.core.attributes import DenseArrayAttr, StringAttr
from payload_ir.core.definition import Edge, Group, Trait
from payload_ir.core.dominance import dominates, immediate_dominators
from payload_ir.core.ir import SEGMENT_SIZES, Block, Operation, Region, Value, group_sizes
from payload_ir.core.symbols import name_of
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Error, Note


@collector_paused()
def verify(root: Operation) -> None:
    ops = root.walk_post_order()
    trees: dict[Region, dict[Block, Block]] = {}
    passed: set[Hashable] = set()
    for op in ops:
        _check_uses(op, trees)
        if op.definition.name:
            if (form := op.form()) not in passed:  # all that the record constrains
                _check_record(op)
                passed.add(form)
            if op.next is not None and Trait.TERMINATOR in op.definition.traits:
                raise _invalid(op, "must be the last op of its block")
            if op.regions:
                _check_regions(op)
    for op in ops:  # only now, so that a verifier may trust the shape of the ops around its own
        if op.definition.verify is not None:
            op.definition.verify(op)
        if op.successors:
            _check_branches(op)


def _invalid(op: Operation, message: str, *notes: Note) -> Error:
    return Error(f"`{op.name}` {message}", op.location, notes)


def _check_uses(op: Operation, trees: dict[Region, dict[Block, Block]]) -> None:
    for position, value in enumerate(op.operands):
        owner = value.owner
        if owner is op.block or (isinstance(owner, Operation) and owner.block is op.block and owner.order < op.order):
            continue
        holder = value.block.op if isinstance(owner, Block) or owner.block else None
        if holder is None or not (
            dominates(value, op, trees) or (_is_unordered(value, op, trees) and holder.contains(op))
        ):
            raise _invalid(op, f"uses operand {position} where it may not have been computed")


def _is_unordered(value: Value, user: Operation, trees: dict[Region, dict[Block, Block]]) -> bool:
    """An unknown op's region of one block may be a graph, and anything goes in a block that never runs."""
    home = value.block.region
    if home is not None and home.op is not None and not home.op.definition.name and len(home.blocks) == 1:
        return True
    block = user.block
    if block is None or block.region is None or block is block.region.blocks[0]:
        return False
    if block.region not in trees:
        trees[block.region] = immediate_dominators(block.region)
    return block not in trees[block.region]


def _check_groups(
    op: Operation, groups: Sequence[Group], sizes: Sequence[int], values: Sequence[Value], what: str
) -> None:
    if len(sizes) != len(groups) or sum(sizes) != len(values):
        raise _invalid(op, f"cannot have {len(values)} {what}")
    start = 0
    for group, size in zip(groups, sizes, strict=True):
        if size < 0 or (size != 1 and group.arity == "1") or (size > 1 and group.arity == "?"):
            raise _invalid(op, f"cannot have {len(values)} {what}")
        for value in values[start : start + size]:
            if not group.constraint.holds(value.type):
                raise _invalid(op, f"needs {group.constraint.description} as its `{group.name}`, not `{value.type}`")
        start += size


def _check_record(op: Operation) -> None:
    definition = op.definition
    sizes: Sequence[int] = group_sizes(definition.operands, len(op.operands))
    if definition.segmented:
        given = op.attributes.get(SEGMENT_SIZES)
        sizes = given.values if isinstance(given, DenseArrayAttr) else ()
    _check_groups(op, definition.operands, sizes, op.operands, "operands")
    _check_groups(op, definition.results, group_sizes(definition.results, len(op.results)), op.results, "results")
    for groups, count, what in (
        (definition.regions, len(op.regions), "regions"),
        (definition.successors, len(op.successors), "successors"),
    ):
        if (groups or count) and (sum(sizes := group_sizes(groups, count)) != count or min(sizes) < 0):
            raise _invalid(op, f"cannot have {count} {what}")
    for property in definition.properties:
        found = op.attributes.get(property.name)
        if property.required if found is None else not property.constraint.holds(found):
            raise _invalid(op, f"needs {property.constraint.description} as its attribute `{property.name}`")
    visibility = op.find("sym_visibility", StringAttr) if op.has(Trait.SYMBOL) else None
    if visibility is not None and visibility.value not in ("public", "private", "nested"):
        raise _invalid(op, "has an unknown visibility")
    if definition.check_types is not None:
        definition.check_types(op)


def _check_regions(op: Operation) -> None:
    for region in op.regions:
        if len(region.blocks) > 1 and op.has(Trait.SINGLE_BLOCK):
            raise _invalid(op, "cannot have more than one block in a region")
        for block in () if op.has(Trait.NO_TERMINATOR) else region.blocks:
            if block.last is None or (block.last.definition.name and not block.last.has(Trait.TERMINATOR)):
                raise _invalid(op, "has a block that does not end with a terminator")
    if op.has(Trait.SYMBOL_TABLE):
        seen: dict[str, Operation] = {}
        for inner in (inner for block in op.regions[0].blocks for inner in block):
            if (name := name_of(inner)) is not None and seen.setdefault(name, inner) is not inner:
                raise _invalid(inner, f"defines `@{name}` again", Note(seen[name].location, "the first is here"))


def _check_passed(op: Operation, passed: Sequence[Value], inputs: Sequence[Value]) -> None:
    given, wanted = ([value.type for value in values] for values in (passed, inputs))
    if given != wanted:
        texts = (", ".join(map(str, types)) for types in (given, wanted))
        raise _invalid(op, "passes ({}) where ({}) is expected".format(*texts))


def check_edges(op: Operation, edges: Sequence[Edge]) -> None:
    """The values on each edge between an op and its regions have the types of the inputs that they flow to."""
    for edge in edges:
        _check_passed(edge.operands[0].op if edge.operands else op, [use.value for use in edge.operands], edge.inputs)


def _check_branches(op: Operation) -> None:
    for number, block in enumerate(op.successors):
        if (
            op.block is None
            or block.region is not op.block.region
            or block.region is None
            or block is block.region.blocks[0]
        ):
            raise _invalid(op, "can branch only to a block of its own region, other than the first")
        if op.definition.successor_operands is not None:
            _check_passed(op, [use.value for use in op.definition.successor_operands(op, number)], block.arguments)
