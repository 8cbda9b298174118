import pytest

from tests.support.fusing import HANDLES, depths, matmul, ops_named, scheduled, small_workload
from tests.support.scheduling import refusal


def test_inputs_and_destinations_through_three_loops_at_once():
    steps = """
    tile(negate, sizes=[0, 8], parallel=true)
    tiles = tile(negate, sizes=[4, 4])
    fuse_producer(matmul, into=tiles[-1])
    fuse_producer(fill, into=tiles[-1])"""
    module = scheduled(matmul(), HANDLES + steps)
    assert depths(module, "linalg.matmul") == depths(module, "linalg.fill") == [3]
    assert str(ops_named(module, "linalg.fill")[0].operands[1].op.name) == "tensor.empty"


@pytest.mark.parametrize("sizes", [(128, 5, 3), ("?", "?", "?")])
def test_a_fill_is_carried_through_seven_levels_in_one_step(sizes):
    steps = [f"loops = tile(matmul, sizes=[{64 >> level}], parallel={str(level == 1).lower()})" for level in range(7)]
    module = scheduled(matmul(*sizes), HANDLES + "\n".join([*steps, "fuse_producer(fill, into=loops[0])"]))
    assert depths(module, "linalg.fill") == [7]
    assert ops_named(module, "linalg.matmul")[0].operands[2].op.name == "linalg.fill"


@pytest.mark.parametrize("sizes", [(10, 12, 6), ("?", "?", "?")])
@pytest.mark.parametrize("level", [0, 1])
def test_a_fill_goes_into_any_loop_outside_the_reduction(sizes, level):
    steps = f"loops = tile(matmul, sizes=[4, 5, 2])\nfuse_producer(fill, into=loops[{level}])"
    assert depths(scheduled(matmul(*sizes), HANDLES + steps), "linalg.fill") == [level + 1]


def test_a_fill_never_goes_into_a_loop_that_revisits_its_tile():
    message = refusal(matmul(), HANDLES + "loops = tile(matmul, sizes=[4, 5, 2])\nfuse_producer(fill, into=loops[2])")
    assert "would wipe it" in message and "the loop 1 further out" in message
    steps = "loops = tile(matmul, sizes=[4, 0, 2], order=[2])\nfuse_producer(fill, into=loops[1])"
    assert "outside the reduction" in refusal(matmul(), HANDLES + steps)


@pytest.mark.parametrize("sizes", [(10, 12, 6), ("?", "?", "?")])
def test_an_outer_loop_computes_all_that_its_trip_reads(sizes):
    module = scheduled(
        matmul(*sizes), HANDLES + "loops = tile(negate, sizes=[5, 5])\nfuse_producer(matmul, into=loops[0])"
    )
    assert depths(module, "linalg.matmul") == [1]
    assert ops_named(module, "linalg.matmul")[0].result.type.shape == ((5, 12) if sizes[0] == 10 else (None, None))


def test_a_handle_of_several_producers_and_handles_follow_the_tiles():
    steps = """
    loops = tile(negate, sizes=[5])
    fuse_producer(match(["linalg.fill", "linalg.matmul"]), into=loops[0])
    tile(matmul, sizes=[0, 4])"""
    module = scheduled(matmul(), HANDLES + steps)
    assert (depths(module, "linalg.fill"), depths(module, "linalg.matmul")) == ([1], [2])


def loop_over(body, bounds="%c0 to %c8 step %c2", start="%b", returned="%r", before=""):
    """`%p` is the producer. The loop carries `%t`, and its body gives `%next`."""
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(9))
    return f"""
    func.func @main(%a: tensor<8xi32>, %b: tensor<8xi32>, %n: index) -> (tensor<8xi32>, tensor<8xi32>) {{
      {constants}
      %p = linalg.mul ins(%a, %a : tensor<8xi32>, tensor<8xi32>) outs(%a : tensor<8xi32>) -> tensor<8xi32>
      {before}
      %r = scf.for %i = {bounds} iter_args(%t = {start}) -> tensor<8xi32> {{
        {body}
        scf.yield %next : tensor<8xi32>
      }} {{outer}}
      return %r, {returned} : tensor<8xi32>, tensor<8xi32>
    }}"""


def adding(first, second="%t[%i] [2] [1]", place="[%i] [2] [1]"):
    return f"""
    %x = tensor.extract_slice {first} : tensor<8xi32> to tensor<2xi32>
    %y = tensor.extract_slice {second} : tensor<8xi32> to tensor<2xi32>
    %s = linalg.add ins(%x, %y : tensor<2xi32>, tensor<2xi32>) outs(%y : tensor<2xi32>) -> tensor<2xi32>
    %next = tensor.insert_slice %s into %t{place} : tensor<2xi32> into tensor<8xi32>"""


FUSE = 'fuse_producer(match("linalg.mul"), into=match("scf.for")[0])'
AHEAD = "%j = arith.addi %i, %c1 : index"


def producer_tiles(payload):
    module = scheduled(payload, FUSE)
    return list(
        zip(depths(module, "linalg.mul"), (op.result.type.count for op in ops_named(module, "linalg.mul")), strict=True)
    )


@pytest.mark.parametrize(
    ("payload", "tiles"),
    [
        pytest.param(loop_over(adding("%p[%i] [2] [1]", "%p[%i] [2] [1]")), [(1, 2)], id="equal slices"),
        pytest.param(
            loop_over(AHEAD + adding("%p[%i] [2] [1]", "%p[%j] [2] [1]"), "%c0 to %c6 step %c2"), [(1, 3)], id="halo"
        ),
        pytest.param(loop_over(adding("%p[0] [2] [1]", "%p[6] [2] [1]")), [(1, 2), (1, 2)], id="far apart"),
        pytest.param(loop_over(adding("%p[%i] [2] [4]"), "%c0 to %c4 step %c2"), [(1, 2)], id="strided"),
        pytest.param(loop_over(adding("%p[%i] [2] [1]"), start="%p"), [(1, 2)], id="input and initial value"),
        pytest.param(loop_over(adding("%p[%i] [2] [1]"), returned="%p"), [(1, 2)], id="yielded"),
        pytest.param(
            loop_over(adding("%p[%i] [2] [1]"), "%c0 to %c6 step %c2", returned="%p"), [(0, 8), (1, 2)], id="kept"
        ),
        pytest.param(
            loop_over(
                "%next = linalg.add ins(%p, %t : tensor<8xi32>, tensor<8xi32>) outs(%t : tensor<8xi32>) -> tensor<8xi32>"
            ),
            [(1, 8)],
            id="used whole",
        ),
    ],
)
def test_how_many_tiles_of_what_size(payload, tiles):
    assert producer_tiles(payload) == tiles


def test_a_destination_that_is_only_overwritten_needs_no_tile():
    assert producer_tiles(loop_over(adding("%b[%i] [2] [1]").replace("ins(%x, %y", "ins(%x, %x"), start="%p")) == []


def test_a_tile_stays_under_its_guard():
    body = f"""
    %j = arith.addi %i, %c2 : index
    %fits = arith.cmpi ult, %j, %c8 : index
    %next = scf.if %fits -> tensor<8xi32> {{
      {adding("%p[%j] [2] [1]").replace("%next", "%new")}
      scf.yield %new : tensor<8xi32>
    }} else {{
      scf.yield %t : tensor<8xi32>
    }}"""
    assert [op.parent.name for op in ops_named(scheduled(loop_over(body), FUSE), "linalg.mul")] == ["scf.if"]


def test_a_slice_in_a_loop_that_may_not_run_is_kept_in_bounds():
    body = f"""
    %j = arith.muli %i, %c2 : index
    %next = scf.for %k = %i to %n step %c1 iter_args(%u = %t) -> tensor<8xi32> {{
      {adding("%p[%j] [2] [1]").replace("%next", "%new").replace("%t", "%u")}
      scf.yield %new : tensor<8xi32>
    }}"""
    assert depths(scheduled(loop_over(body), FUSE), "linalg.mul") == [1]


def test_a_reshape_on_the_way_is_fused_too():
    steps = 'ops = match("linalg.generic")\nrows = tile(ops[1], sizes=[2])\nfuse_producer(ops[0], into=rows[0])'
    module = scheduled(small_workload("softmax", {4096: 6, 1024: 5}), steps)
    assert depths(module, "linalg.generic")[:2] == [1, 1] and depths(module, "tensor.expand_shape") == [1]


@pytest.mark.parametrize(
    "payload",
    [
        pytest.param(loop_over(adding("%b[%i] [2] [1]"), "%c0 to %c6 step %c1", "%p"), id="overlap"),
        pytest.param(loop_over(adding("%b[%i] [2] [1]"), "%c0 to %c8 step %c4", "%p"), id="gaps"),
        pytest.param(loop_over(adding("%b[%i] [2] [1]"), "%c0 to %c6 step %c2", "%p"), id="stops short"),
        pytest.param(loop_over(adding("%t[0] [2] [1]"), start="%p"), id="reads an earlier tile"),
    ],
)
def test_a_carried_value_needs_tiles_that_are_disjoint_and_cover_it(payload):
    assert "may overlap, or leave part of the tensor out" in refusal(payload, FUSE)


READS_MEMORY = loop_over(
    adding("%q[%i] [2] [1]"),
    before="""
    %m = memref.alloca() : memref<i32>
    %q = linalg.map ins(%a : tensor<8xi32>) outs(%a : tensor<8xi32>) (%x: i32, %y: i32) {
      %v = memref.load %m[] : memref<i32>
      linalg.yield %v : i32
    }""",
)
CONCATENATED = loop_over(
    adding("%q[%i] [2] [1]"), before="%q = tensor.concat dim(0) %p : (tensor<8xi32>) -> tensor<8xi32>"
)


@pytest.mark.parametrize(
    ("payload", "schedule", "message"),
    [
        (matmul(), HANDLES + "loops = tile(negate, sizes=[5])\nfuse_producer(fill, into=loops[0])", "does not read"),
        (matmul(), HANDLES + "loops = tile(negate, sizes=[5])\nfuse_producer(negate, into=loops[0])", "not outside"),
        (READS_MEMORY, FUSE.replace("mul", "map"), "has effects"),
        (CONCATENATED, FUSE.replace("linalg.mul", "tensor.concat"), "cannot be computed tile by tile"),
        (
            matmul(),
            HANDLES + 'loops = tile(negate, sizes=[5])\nfuse_producer(match("func.return"), into=loops[0])',
            "has no result to fuse",
        ),
    ],
)
def test_refusals(payload, schedule, message):
    assert message in refusal(payload, schedule)
