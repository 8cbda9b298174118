"""A loop and a view that nothing knows but their records."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.analysis import may_alias
from payload_ir.analysis.aliasing import Aliasing
from payload_ir.core import definition
from payload_ir.core.definition import ANY, Trait
from payload_ir.core.looping import Looping
from payload_ir.core.memory import Shows, View
from payload_ir.core.rewriter import Rewriter
from payload_ir.dialects import declare
from payload_ir.dialects.declare import INDEX_TYPE, RANKED_MEMREF
from payload_ir.interfaces.loops import loop_edges, may_not_advance
from payload_ir.symbolic.indices import as_value
from tests.support.cleaning import main, ops, outline
from tests.support.scheduling import scheduled

BOUNDS = ("start", "stop", "stride")
PAYLOAD = main("""
%own = memref.alloca() : M8
memref.copy %m, %own : M8 to M8
%alias = "demo.alias"(%c1, %own) : (index, M8) -> M8
"demo.repeat"(%c1, %c7, %c0) ({
^bb0(%i: index):
  %square = arith.mulf %x, %x : f32
  %sum = memref.load %alias[%c2] : M8
  %term = memref.load %SOURCE[%i] : M8
  %scaled = arith.mulf %term, %square : f32
  %new = arith.addf %sum, %scaled : f32
  memref.store %new, %alias[%c2] : M8
  "demo.next"() : () -> ()
}) : (index, index, index) -> ()
memref.copy %own, %m : M8 to M8""")


@pytest.fixture(autouse=True)
def records():
    def set_ranges(rewriter, op, spans):
        rewriter.set_operands(op, {name: as_value(rewriter, x) for name, x in zip(BOUNDS, spans[0], strict=True)})

    declared = [
        declare.op(
            "demo.repeat",
            None,
            operands={"stride": INDEX_TYPE, "stop": INDEX_TYPE, "start": INDEX_TYPE, "state*": ANY},
            results={"results*": ANY},
            regions=["body"],
            traits={Trait.RECURSIVE_EFFECTS, Trait.SINGLE_BLOCK},
            loop=Looping(lambda op: [tuple(map(op.operand, BOUNDS))], set_ranges, "state"),
            flow=loop_edges,
            may_trap=may_not_advance,
        ),
        declare.op("demo.next", None, operands={"state*": ANY}, traits={Trait.TERMINATOR}),
        declare.op(
            "demo.alias",
            None,
            operands={"tag": INDEX_TYPE, "of": RANKED_MEMREF},
            results={"result": RANKED_MEMREF},
            view=View("of", Shows.SAME),
        ),
    ]
    yield
    for record in declared:
        del definition._DEFINITIONS[record.name]


def result_of(module):
    """The engines have no handlers for the new ops, so they run what those stand for."""
    module, rewriter = payload_ir.parse(str(module)), Rewriter()
    for op in module.walk_post_order():
        with rewriter.before(op):
            if op.name == "demo.alias":
                rewriter.replace(op, op.group("of"))
            elif op.name == "demo.next":
                rewriter.replace(op, rewriter.create("scf.yield", op.operands))
            elif op.name == "demo.repeat":
                types = [result.type for result in op.results]
                loop = rewriter.create("scf.for", [*map(op.operand, BOUNDS), *op.group("state")], types, regions=1)
                rewriter.move_blocks(op.regions[0], loop.regions[0])
                rewriter.replace(op, loop)
    return evaluate.prepare(module)(1.5, np.arange(8, dtype=np.float32)).tolist()


def checked(schedule, source="m"):
    before = payload_ir.parse(PAYLOAD.replace("SOURCE", source))
    after = scheduled(before, schedule)
    assert result_of(after) == result_of(before)
    return after


def test_licm():
    assert "mulf repeat{load load mulf addf store next}" in outline(checked("licm()"))


@pytest.mark.parametrize(("factor", "stores", "loops"), [(3, 4, 2), (7, 7, 0)])
def test_unroll(factor, stores, loops):
    module = checked(f'unroll(match("demo.repeat"), {factor})')
    assert len(ops(module, "memref.store")) == stores and len(ops(module, "demo.repeat")) <= loops


def test_hoist_subsets():
    assert "load repeat{load mulf addf next} store" in outline(checked("hoist_subsets()"))
    assert "store next}" in outline(checked("hoist_subsets()", source="own"))


def test_aliasing_through_the_view_and_the_loop():
    module = payload_ir.parse(
        main("""%u = memref.alloca() : M8
        %alias = "demo.alias"(%c1, %u) : (index, M8) -> M8
        %v = memref.alloca() : M8
        %last = "demo.repeat"(%c1, %n, %c0, %m) ({
        ^bb0(%i: index, %carried: M8):
          "demo.next"(%alias) : (M8) -> ()
        }) : (index, index, index, M8) -> M8
        memref.copy %last, %v : M8 to M8""")
    )
    named = {value.name: value for op in module.walk() for value in op.operands}
    assert [name for name in ("m", "u", "v") if may_alias(named["last"], named[name])] == ["m", "u"]
    assert Aliasing().are_identical(named["alias"], named["u"]) and not may_alias(named["alias"], named["m"])
