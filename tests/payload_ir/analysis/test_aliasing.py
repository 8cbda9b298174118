"""Steps that reorder a shifted copy, whose source reaches it in every way that a buffer can."""

import numpy as np
import pytest

import payload_ir
from payload_ir import evaluate
from payload_ir.analysis.origins import written_arguments
from payload_ir.core.linear import Linear
from payload_ir.interfaces.views import locate
from tests.support.cleaning import main, spelled_out
from tests.support.scheduling import check, count, refusal, scheduled

S = "memref<4xf32, strided<[1], offset: ?>>"
COPY = f"linalg.copy ins(%from : {S}) outs(%to : {S})"
OTHERS = f"""
memref.global "private" @g : M8 = dense<1.0>
func.func private @second(%a: {S}, %b: {S}) -> {S} {{ return %b : {S} }}"""
CALLEE = f"func.func private @copy(%from: {S}, %to: {S}) {{ {COPY} \n return }}"
WAYS = {
    "select": f"%from = arith.select %p, %source, %spare : {S}\n{COPY}",
    "if": f"%from = scf.if %p -> {S} {{ scf.yield %source : {S} }} else {{ scf.yield %spare : {S} }}\n{COPY}",
    "carried": f"""scf.for %i = %c0 to %c2 step %c1 iter_args(%from = %spare) -> {S} {{
        {COPY} \n scf.yield %source : {S} }}""",
    "branch": f"cf.cond_br %p, ^copy(%source : {S}), ^copy(%spare : {S}) \n ^copy(%from: {S}): \n {COPY}",
    "returned": f"%from = call @second(%spare, %source) : ({S}, {S}) -> {S}\n{COPY}",
    "callee": f"call @copy(%source, %to) : ({S}, {S}) -> ()",
    "reinterpreted": f"""%from = memref.reinterpret_cast %source to offset: [%c0], sizes: [4], strides: [1] : {S} to {S}
        {COPY}""",
    "tensor": f"""%t = bufferization.to_tensor %source restrict : {S} to T4
        %from = bufferization.to_buffer %t read_only : T4 to {S}\n{COPY}""",
}
STEPS = ["vectorize()", 'tile(match("linalg.copy"), sizes=[2], parallel=true)']


def shifted_copy(way, source):
    views = f"""%source = memref.subview %{source}[%c0] [4] [1] : M8 to {S}
    %to = memref.subview %m[%c1] [4] [1] : M8 to {S}
    %room = memref.alloca() : M8
    memref.copy %m, %room : M8 to M8
    %spare = memref.subview %room[%c0] [4] [1] : M8 to {S}"""
    return main(f"{views}\n{WAYS[way]}", others=OTHERS + CALLEE * (way == "callee"))


@pytest.mark.parametrize("way", WAYS)
def test_an_overlap_that_the_payload_shows_stops_the_step(way):
    assert "overlap" in refusal(shifted_copy(way, "m"), STEPS[1])
    assert count(scheduled(shifted_copy(way, "m"), STEPS[0]), "linalg.copy") == 1


@pytest.mark.parametrize("way", WAYS)
def test_arguments_are_marked_and_then_checked(way):
    module = scheduled(shifted_copy(way, "o"), "vectorize()\ninline()\nbufferize()")
    assert count(module, "linalg.copy") == 0
    kernel, x = evaluate.prepare(module), np.arange(8, dtype=np.float32)
    flags = [True] * ("%p" in WAYS[way])
    with pytest.raises(payload_ir.Error, match="overlap"):
        kernel(*flags, x, x)
    kernel(*flags, x, x + 10)
    assert x.tolist() == [0, 10, 11, 12, 13, 5, 6, 7]


def copies(body, others=""):
    """Whether `vectorize` leaves the copy."""
    return count(scheduled(main(body, others=OTHERS + others), "vectorize()"), "linalg.copy") == 1


def halves(first, second, start):
    return f"""%from = memref.subview %{first}[%c0] [4] [1] : M8 to {S}
    %to = memref.subview %{second}[%c{start}] [4] [1] : M8 to {S}\n"""


def test_slices_of_one_global_or_passed_by_a_caller_are_compared():
    globals = "%g = memref.get_global @g : M8\n%h = memref.get_global @g : M8\n"
    call = f"call @copy(%from, %to) : ({S}, {S}) -> ()"
    for start, overlaps in ((3, True), (4, False)):
        assert copies(globals + halves("g", "h", start) + COPY) == overlaps
        assert copies(halves("m", "m", start) + call, CALLEE) == overlaps


def test_a_view_that_leaves_its_argument_needs_another_allocation():
    callee = f"""func.func private @copy(%half: {S}, %to: {S}) {{
      %three = arith.constant 3 : index
      %from = memref.reinterpret_cast %half to offset: [%three], sizes: [4], strides: [1] : {S} to {S}
      {COPY} \n return }}"""
    call = f"call @copy(%from, %to) : ({S}, {S}) -> ()"
    assert copies(halves("m", "m", 4) + call, callee)
    assert not copies(halves("m", "o", 4) + call, callee)


def test_an_argument_meets_a_global_only_if_a_caller_passes_it():
    body = "%g = memref.get_global @g : M8\n" + halves("g", "m", 1) + COPY
    assert not copies(body)
    assert copies(
        body, "func.func @caller() { %g = memref.get_global @g : M8 \n call @main(%g) : (M8) -> () \n return }"
    )


@pytest.mark.parametrize(("yielded", "overlaps"), [("%y, %x", False), ("%y, %y", True)])
def test_buffers_that_a_loop_swaps_stay_apart(yielded, overlaps):
    loop = "%r:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %m, %y = %o) -> (M8, M8) {"
    body = f"{loop} {halves('x', 'y', 1)} {COPY} \n scf.yield {yielded} : M8, M8 }}"
    assert copies(body.replace("%x", "%u").replace("%y", "%v")) == overlaps


@pytest.mark.parametrize(("strides", "repeats"), [("1, 1", True), ("0, 1", True), ("1, 2", False), ("4, 1", False)])
def test_a_buffer_may_overlap_itself(strides, repeats):
    type = f"memref<2x4xf32, strided<[{strides}]>>"
    body = f"""%v = memref.reinterpret_cast %m to offset: [0], sizes: [2, 4], strides: [{strides}] : M8 to {type}
    linalg.add ins(%v, %v : {type}, {type}) outs(%v : {type})"""
    assert count(check(main(body), "vectorize()"), "linalg.add") == repeats


def test_a_refused_step_leaves_no_mark_and_a_step_marks_only_what_it_needs():
    body = "linalg.add ins(%m, %o : M8, M8) outs(%z : M8)"
    module = scheduled(main(body, "%z: M8, %unused: M8"), "vectorize()")
    assert str(module).count("apart_from") == 1 and "array<i64: 0, 1>" in str(module)
    dot = main("linalg.dot ins(%m, %o : M8, M8) outs(%z : memref<f32>)", "%z: memref<f32>")
    tried = 'first_of { tile(match("linalg.dot"), sizes=[2], parallel=true) } or {}'
    assert "apart_from" not in str(scheduled(dot, tried))


@pytest.mark.parametrize("mark", ["array<i64: 1>", "array<i64: 7>", "array<i64: 2>", '"m"'])
def test_a_mark_must_name_other_buffers(mark):
    with pytest.raises(payload_ir.Error, match="other buffer arguments"):
        payload_ir.parse(
            spelled_out(f"func.func @f(%a: M8, %b: M8 {{payload.apart_from = {mark}}}, %c: f32) {{ return }}")
        )


def test_writes_are_followed_into_callees_and_hints_are_not_writes():
    body = f"""cf.assert %p, "p"
    memref.prefetch %o[%c0], read, locality<3>, data : M8
    {halves("o", "m", 0)}
    %chosen = call @second(%to, %to) : ({S}, {S}) -> {S}
    call @copy(%from, %chosen) : ({S}, {S}) -> ()"""
    assert written_arguments(payload_ir.parse(main(body, others=OTHERS + CALLEE)).body.first) == {1}


def test_an_element_is_located_through_views():
    turned, part = "memref<3x2xf32, strided<[1, 3], offset: 1>>", "memref<6xf32, strided<[1], offset: 1>>"
    rows = "memref<2x3xf32, strided<[3, 1], offset: 1>>"
    function = payload_ir.parse(
        main(f"""%flat = memref.collapse_shape %z [[0, 1]] : M2x4 into M8
        %s = memref.subview %flat[1] [6] [1] : M8 to {part}
        %e = memref.expand_shape %s [[0, 1]] output_shape [2, 3] : {part} into {rows}
        %t = memref.transpose %e (i, j) -> (j, i) : {rows} to {turned}""", "%z: M2x4")
    ).body.first  # fmt: skip
    root, subscripts = locate(function.body.terminator.previous.result, [Linear(2), Linear(1)])
    assert root is function.body.arguments[0] and subscripts == [1, 2]
