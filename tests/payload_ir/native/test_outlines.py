import numpy as np
import pytest

import payload_ir
from payload_ir.native.codegen import unit
from payload_ir.native.codegen.ops import outlines
from tests.support.native import assert_matches_reference, compiled, function

BUFFER = "memref<8xi32>"


def layer(source, target, divisor="%d", loop="scf.forall (%i) in (7)"):
    """On one line. It reads one element ahead, so it matters whether its buffers are the same."""
    return (
        f"{loop} {{ %j = arith.addi %i, %c1 : index  %x = memref.load {source}[%j] : {BUFFER}"
        f"  %e = memref.load {target}[%i] : {BUFFER}  %q = arith.divsi {divisor}, %x : i32"
        f"  %s = arith.addi %q, %e : i32  memref.store %s, {target}[%i] : {BUFFER} }}"
    )


def layers(*lines):
    constants = "%c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c7 = arith.constant 7 : index"
    start = f"{constants}  %k = arith.constant 500 : i32  %l = arith.constant 900 : i32"
    buffers = ", ".join(f"%{name}: {BUFFER} {{llvm.noalias}}" for name in "abc")
    return function(f"{buffers}, %d: i32, %f: i32", "\n".join([start, *lines]), {})


def arguments():
    return [*np.arange(1, 25, dtype="i4").reshape(3, 8), 100, 77]


@pytest.fixture
def written(monkeypatch):
    nests, real = [], outlines.WrittenNest
    monkeypatch.setattr(outlines, "WrittenNest", lambda *fields: nests.append(1) or real(*fields))
    return nests


@pytest.mark.parametrize("threads", [1, 2])
def test_equal_nests_are_written_once_and_fail_at_their_own_lines(written, threads):
    text = layers(layer("%a", "%b"), layer("%c", "%a"), layer("%b", "%c"))
    assert_matches_reference(text, *arguments(), threads=threads)
    assert len(written) == 1
    kernel = compiled(text, threads=threads)
    for position, line in [(0, 3), (2, 4), (1, 5)]:
        given = arguments()
        given[position][7] = 0
        with pytest.raises(payload_ir.Error, match="division by zero") as caught:
            kernel(*given)
        assert caught.value.location.line == line


def test_nests_that_get_other_values_or_one_buffer_twice_are_not_shared(written):
    cases = [("%a", "%b", "%d"), ("%a", "%b", "%f"), ("%a", "%b", "%k"), ("%a", "%b", "%l"), ("%a", "%a", "%d")]
    text = layers(*(layer(*case, loop="scf.for %i = %c0 to %c7 step %c1") for case in cases))
    assert_matches_reference(text, *arguments())
    assert len(written) == len(cases)


def test_a_function_that_is_too_long_to_optimise_may_blend_short_lanes(monkeypatch):
    """LLVM would abort on it, were it to skip the back end's passes too."""
    monkeypatch.setattr(unit, "_MAX_OPTIMISED_LINES", 0)
    monkeypatch.setattr(unit, "_LINES_BETWEEN_FENCES", 2)
    body = "%r = vector.shuffle %a, %b [0, 1, 2, 3, 4, 5, 6, 15] : vector<8xi16>, vector<8xi16>"
    text = function("%a: vector<8xi16>, %b: vector<8xi16>", body, {"%r": "vector<8xi16>"})
    assert "blendw" in compiled(text, cpu="haswell").assembly
    assert_matches_reference(text, *np.arange(16, dtype="i2").reshape(2, 8))
