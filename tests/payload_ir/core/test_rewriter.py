import random

import pytest

import payload_ir
from payload_ir.builders.loops import build_for
from payload_ir.core.ir import Block, Operation
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.core.types import F32, INDEX
from payload_ir.core.verify import verify
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.support import trampoline
from payload_ir.symbolic.constants import constant

LOOP = """
func.func @main(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> (f32) {
    %next = arith.addf %sum, %x : f32
    scf.yield %next : f32
  }
  return %r : f32
}"""


def find(module, name):
    return next(op for op in module.walk() if op.name == name)


def use_counts(module):
    return [[len(result.uses) for result in op.results] for op in module.walk()]


def test_a_failed_transaction_restores_every_kind_of_edit():
    module, rewriter = payload_ir.parse(LOOP), Rewriter()
    text, uses = str(module), use_counts(module)
    old = find(module, "scf.for")
    with pytest.raises(KeyError), rewriter.transaction():
        with rewriter.before(old):
            Loop(old).carry(rewriter, constant(rewriter, 2, F32))
            new = build_for(rewriter, Range(0, 4, 1), Loop(old).inits)
            rewriter.erase_blocks(new.op.regions[0].blocks)
            rewriter.move_blocks(old.regions[0], new.op.regions[0])
            rewriter.move(find(module, "arith.constant"))
        rewriter.replace(old, new.op)
        rewriter.set_type(new.op.results[1], INDEX)
        rewriter.set_attribute(new.op, "label", find(module, "arith.constant").attributes["value"])
        raise KeyError
    assert (str(module), use_counts(module), rewriter.edits) == (text, uses, 0)
    verify(module)


def test_an_inner_failure_keeps_the_outer_edits():
    module, rewriter = payload_ir.parse(LOOP), Rewriter()
    with rewriter.transaction(), rewriter.before(find(module, "scf.for")):
        constant(rewriter, 7, INDEX)
        with pytest.raises(KeyError), rewriter.transaction():
            constant(rewriter, 8, INDEX)
            raise KeyError
    assert "constant 7" in str(module) and "constant 8" not in str(module)


def test_listeners_hear_of_a_successor_and_of_each_erased_op():
    heard = []

    class Recorder(Listener):
        def succeeded(self, op, successors):
            heard.append((op.name, len(successors)))

        def erasing(self, op):
            heard.append(op.name)

    module, rewriter = payload_ir.parse(LOOP), Rewriter()
    loop = find(module, "scf.for")
    with rewriter.listening(Recorder()), rewriter.before(loop):
        rewriter.replace(loop, rewriter.clone(loop))
    assert heard == [("scf.for", 1), "scf.for", "arith.addf", "scf.yield"]


def test_order_survives_crowded_insertion():
    block, ops, choose = Block(), [], random.Random(0)
    for _ in range(3000):
        at = choose.choice([0, len(ops), min(len(ops), 5), choose.randint(0, len(ops))])
        op = Operation("test.op")
        block.link(op, ops[at] if at < len(ops) else None)
        ops.insert(at, op)
    assert list(block) == ops
    assert all(a.is_before(b) for a, b in zip(ops, ops[1:], strict=False))  # noqa: RUF007


def test_the_trampoline_goes_deep_and_passes_errors_up():
    def depth(n):
        if n == 0:
            raise KeyError
        try:
            return 1 + (yield depth(n - 1))
        except KeyError:
            return 1

    assert trampoline.run(depth(50_000)) == 50_000
