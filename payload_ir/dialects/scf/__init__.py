"""Structured control flow."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from payload_ir.core.attributes import DYNAMIC
from payload_ir.core.definition import ANY, Edge, Trait, always
from payload_ir.core.ir import Block, Operation, Region
from payload_ir.core.types import INDEX
from payload_ir.core.verify import check_edges
from payload_ir.dialects.cf import verify_weights
from payload_ir.dialects.declare import (
    ATTRIBUTE,
    BOOL,
    FLAG,
    INDEX_TYPE,
    INTEGERS,
    RANKED_TENSOR,
    SIGNLESS,
    op,
    require,
)
from payload_ir.dialects.scf import flow, ranges, syntax
from payload_ir.dialects.scf.checks import ending, ends_with, inside, types_of, verify_branches, verify_serial_loop
from payload_ir.interfaces.loops import loop_edges, may_not_advance

_YIELDING = ("scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while")


def _verify_for(op: Operation) -> None:
    require(op, len({op.operand(name).type for name in ranges.BOUNDS}) == 1, "needs bounds and a step of one type")
    verify_serial_loop(op, op.operand("step").type, op.group("initArgs"), "scf.yield")


def _verify_while(op: Operation) -> None:
    ends_with(op, op.regions[0], "scf.condition", None)
    ends_with(op, op.regions[1], "scf.yield", None)


def _verify_index_switch(op: Operation) -> None:
    cases = op.integers("cases")
    require(op, len(set(cases)) == len(cases) == len(op.regions) - 1, "needs one region for each of its distinct cases")
    for region in op.regions:
        ends_with(op, region, "scf.yield")


def _verify_execute_region(op: Operation) -> None:
    require(op, op.regions[0].blocks and not op.body.arguments, "needs a region with no arguments")


def _verify_forall(op: Operation) -> None:
    rank, outputs = len(op.integers("staticUpperBound")), types_of(op.group("outputs"))
    for dynamic, static in ranges.MIXED_BOUNDS:
        numbers = op.integers(static)
        require(op, len(numbers) == rank and numbers.count(DYNAMIC) == len(op.group(dynamic)), "miscounts its bounds")
    require(op, outputs == types_of(op.results), "needs a result of the same type for each shared output")
    ends_with(op, op.regions[0], "scf.forall.in_parallel", [*[INDEX] * rank, *outputs])


def _verify_in_parallel(op: Operation) -> None:
    inside("scf.forall")(op)
    require(op, op.regions[0].blocks, "needs a block")
    assert op.parent is not None
    for inner in op.body:
        is_insert = inner.name == "tensor.parallel_insert_slice" and inner.operand("dest").owner is op.block
        require(inner, is_insert, "cannot be in `scf.forall.in_parallel`, which only inserts into the shared outputs")


def _verify_parallel(op: Operation) -> None:
    rank, inits = len(op.group("step")), types_of(op.group("initVals"))
    require(op, 0 < rank == len(op.group("lowerBound")) == len(op.group("upperBound")), "miscounts its bounds")
    ends_with(op, op.regions[0], "scf.reduce", [INDEX] * rank)
    require(
        op,
        inits == types_of(op.results) == types_of(op.body.terminator.operands),
        "needs one reduction for each result",
    )


def _verify_reduce(op: Operation) -> None:
    inside("scf.parallel")(op)
    require(op, len(op.regions) == len(op.operands), "needs one region for each operand")
    for region, value in zip(op.regions, op.operands, strict=True):
        ends_with(op, region, "scf.reduce.return", [value.type] * 2)
        require(
            op, region.blocks[0].terminator.operand("result").type == value.type, "must reduce to its operand's type"
        )


def _give_block(op: Operation) -> None:
    if not op.regions[0].blocks:
        op.regions[0].append(Block())


def _finish_forall(op: Operation) -> None:
    _give_block(op)
    if op.body.last is None or op.body.last.name != "scf.forall.in_parallel":
        op.body.link(Operation("scf.forall.in_parallel", regions=[Region([Block()])], location=op.location))


def _region_op(name: str, edges: Callable[..., list[Edge]], verify: Callable[[Operation], None], **record: Any) -> None:
    def check(op: Operation) -> None:
        verify(op)
        verify_weights(op, "region_weights", len(op.regions), "regions")
        check_edges(op, edges(op, prune=False))

    record.setdefault("traits", {Trait.RECURSIVE_EFFECTS, Trait.SINGLE_BLOCK})
    form = getattr(syntax, f"read_{name}"), getattr(syntax, f"write_{name}")
    op(f"scf.{name}", form, results={"results*": ANY}, flow=edges, verify=check, **record)


_region_op(
    "for",
    loop_edges,
    _verify_for,
    operands={"lowerBound": SIGNLESS, "upperBound": SIGNLESS, "step": SIGNLESS, "initArgs*": ANY},
    properties={"unsignedCmp?": FLAG},
    regions=["region"],
    finish=ending("scf.yield"),
    loop=ranges.FOR,
    may_trap=may_not_advance,
)
_region_op(
    "if",
    flow.of_if,
    partial(verify_branches, terminator="scf.yield"),
    operands={"condition": BOOL},
    regions=["thenRegion", "elseRegion"],
    finish=ending("scf.yield"),
)
_region_op(
    "while", flow.of_while, _verify_while, operands={"inits*": ANY}, regions=["before", "after"], may_trap=always
)
_region_op(
    "index_switch",
    flow.of_index_switch,
    _verify_index_switch,
    operands={"arg": INDEX_TYPE},
    properties={"cases": INTEGERS},
    regions=["defaultRegion", "caseRegions*"],
    finish=ending("scf.yield"),
)
_region_op(
    "execute_region",
    flow.of_execute_region,
    _verify_execute_region,
    properties={"no_inline?": FLAG},
    regions=["region"],
    traits={Trait.RECURSIVE_EFFECTS},
    may_trap=lambda op: len(op.regions[0].blocks) > 1,
)
_region_op(
    "forall",
    loop_edges,
    _verify_forall,
    operands={
        "dynamicLowerBound*": INDEX_TYPE,
        "dynamicUpperBound*": INDEX_TYPE,
        "dynamicStep*": INDEX_TYPE,
        "outputs*": RANKED_TENSOR,
    },
    properties={
        "staticLowerBound": INTEGERS,
        "staticUpperBound": INTEGERS,
        "staticStep": INTEGERS,
        "mapping?": ATTRIBUTE,
    },
    regions=["region"],
    finish=_finish_forall,
    loop=ranges.FORALL,
    may_trap=may_not_advance,
)
_region_op(
    "parallel",
    loop_edges,
    _verify_parallel,
    operands={"lowerBound*": INDEX_TYPE, "upperBound*": INDEX_TYPE, "step*": INDEX_TYPE, "initVals*": ANY},
    regions=["region"],
    finish=ending("scf.reduce"),
    loop=ranges.PARALLEL,
    may_trap=may_not_advance,
)
op(
    "scf.yield",
    "attr-dict ($results^ `:` type($results))?",
    operands={"results*": ANY},
    traits={Trait.TERMINATOR},
    verify=inside(*_YIELDING),
)
op(
    "scf.condition",
    "`(` $condition `)` attr-dict ($args^ `:` type($args))?",
    operands={"condition": BOOL, "args*": ANY},
    traits={Trait.TERMINATOR},
    verify=inside("scf.while"),
)
op(
    "scf.forall.in_parallel",
    "$region attr-dict",
    regions=["region"],
    traits={Trait.TERMINATOR, Trait.SINGLE_BLOCK, Trait.NO_TERMINATOR, Trait.WRAPPER},
    finish=_give_block,
    verify=_verify_in_parallel,
)
op(
    "scf.reduce",
    (syntax.read_reduce, syntax.write_reduce),
    operands={"operands*": ANY},
    regions=["reductions*"],
    traits={Trait.TERMINATOR, Trait.SINGLE_BLOCK, Trait.RECURSIVE_EFFECTS},
    verify=_verify_reduce,
)
op(
    "scf.reduce.return",
    "$result attr-dict `:` type($result)",
    operands={"result": ANY},
    traits={Trait.TERMINATOR},
    verify=inside("scf.reduce"),
)
