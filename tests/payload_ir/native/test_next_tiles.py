import pytest

from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.native.runtime.compiling import lower_module
from payload_ir.symbolic.indices import linear
from tests.support.linalg import named
from tests.support.scheduling import check, scheduled

SCHEDULE = """
product = match("linalg.matmul")
tile(product, sizes=[0, 16], parallel=true)
tile(product, sizes=[6])
pack_operand(product, operand=1)
prefetch(product, operand=1)
vectorize()"""


def product(rows):
    return named("matmul", f"{rows}x64", "64x48", f"{rows}x48")


def prefetches(module):
    lowered = lower_module(module, None, "haswell", lambda name, module: None)
    return [op for op in lowered.walk() if op.name == "memref.prefetch"]


def element(prefetch, trips):
    """In the packed operand, on these trips of the loops around it."""
    loops = [Loop(op) for op in prefetch.ancestors() if is_loop(op)][::-1]
    counters = {loop.counter: loop.span.step * trip for loop, trip in zip(loops, trips, strict=True)}

    *_, panel, term, column = (linear(index).substitute(counters.get).constant for index in prefetch.group("indices"))
    return (panel * 64 + term) * 16 + column


@pytest.mark.parametrize("rows", [12, 48])
def test_the_passes_over_one_panel_fetch_each_line_of_the_next_in_order(rows):
    found = prefetches(scheduled(product(rows), SCHEDULE, "haswell"))
    trips = [(1, i, k) for i in range(rows // 6) for k in range(16)]
    lines = [element(op, trip) // 16 for trip in trips for op in found]
    assert lines == sorted(lines) and set(lines) == set(range(128, 192))


def test_the_only_tile_has_no_next():
    assert not prefetches(scheduled(named("matmul", "12x64", "64x16", "12x16"), SCHEDULE, "haswell"))


@pytest.mark.parametrize(("rows", "size"), [(25, 0), ("?", 0), ("?", 13)])
def test_ragged_and_dynamic_rows(rows, size):
    assert prefetches(check(product(rows), SCHEDULE, sizes=[size]))
