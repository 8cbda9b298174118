"""Random tilings, fusions and packings of random graphs keep the results, or are refused and change nothing."""

import random

import pytest

import payload_ir
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import is_loop
from payload_ir.native.targets import host
from payload_ir.rewrites.fusion.fuse_consumer import fuse_consumer
from payload_ir.rewrites.fusion.fuse_producer import fuse_producers
from payload_ir.rewrites.fusion.tile_and_fuse import tile_and_fuse
from payload_ir.rewrites.layout.pack_operand import pack_operand
from payload_ir.rewrites.tiling import tiler_of
from payload_ir.rewrites.tiling.tile import tile
from payload_ir.support.errors import Refusal
from tests.support.fusing import assert_same, depth_of, random_graph


def random_step(choices, module):
    """A rewrite and its arguments, chosen so that it has a fair chance to apply."""
    ops = [op for op in module.walk() if tiler_of(op) and (op.name.startswith("linalg.") or op.name == "tensor.pad")]
    loops = [op for op in module.walk() if is_loop(op)]
    kind = choices.choice(["tile", "producer", "producer", "consumer", "pack"] if loops else ["tile"])
    if kind == "producer":
        into = choices.choice(loops)
        outside = [
            op for op in ops if not into.contains(op) and (top := into.ancestor_in(op.block)) and op.is_before(top)
        ]
        if outside:
            return fuse_producers, (outside[-choices.randint(1, 3) :], into, choices.random() < 0.2)
    if kind == "consumer":
        into = choices.choice(loops)
        users = [user for loop in (into, *into.ancestors()) for result in loop.results for user in result.users]
        if users := [user for user in users if user in ops]:
            return fuse_consumer, (choices.choice(users), into)
    if kind == "pack" and (inside := [op for op in ops if depth_of(op)]):
        op = choices.choice(inside)
        return pack_operand, (
            op,
            host(),
            choices.randrange(2),
            choices.choice([None, *filter(is_loop, op.ancestors())]),
        )
    op = choices.choice([ops[-1], choices.choice(ops)])
    rank = len(tiler_of(op).domain())
    sizes = choices.choices([0, 0, 1, 2, 3, 4, 9], k=rank)
    order = choices.choice([None, choices.sample(range(rank), rank)])
    return choices.choice([tile, tile, tile_and_fuse]), (op, sizes, order, choices.random() < 0.3)


def check_seed(seed):
    """Returns the names of the rewrites that applied."""
    text, arguments = random_graph(seed)
    module, choices, rewriter, applied = payload_ir.parse(text), random.Random(seed), Rewriter(), []
    for _ in range(choices.randint(1, 5)):
        rewrite, options = random_step(choices, module)
        before = str(module)
        try:
            with rewriter.transaction():
                rewrite(rewriter, *options)
            applied.append(rewrite.__name__)
        except Refusal:
            assert str(module) == before
    assert_same(payload_ir.parse(text), module, arguments)
    return applied


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_schedules_keep_the_results(first):
    applied = {name for seed in range(first, first + 40) for name in check_seed(seed)}
    assert applied >= {"tile", "tile_and_fuse", "fuse_producers", "pack_operand"}
