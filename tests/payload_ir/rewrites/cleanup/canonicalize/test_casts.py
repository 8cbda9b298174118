import pytest

from tests.support.cleaning import canonical, is_left_alone, main, ops, outline, spelled_out

LOOSE = "%loose = tensor.cast %t : T8 to T?\n"


@pytest.mark.parametrize(
    ("op", "tight"),
    [
        ("linalg.exp ins(%loose : T?) outs(%loose : T?) -> T?", "T8"),
        ("tensor.insert %x into %loose[%a] : T?", "T8"),
        ("tensor.extract_slice %loose[%c1] [%c4] [%c1] : T? to T?", "T4"),
        ("tensor.pad %loose low[%c1] high[%c2] { ^bb0(%i: index): tensor.yield %x : f32 } : T? to T?", "T11"),
        ("tensor.generate %c4 { ^bb0(%i: index): tensor.yield %x : f32 } : T?", "T4"),
    ],
)
def test_a_result_becomes_static_and_is_cast_back(op, tight):
    module = canonical(f"{LOOSE}%r = {op}\nreturn %r : T?", "%t: T8")
    (cast,) = ops(module, "tensor.cast")
    assert (cast.operands[0].op.name, str(cast.operands[0].type)) == (op.split()[0], spelled_out(tight))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (LOOSE + "%r = tensor.cast %loose : T? to T8", ""),
        (
            "%e = tensor.empty(%c8) : T?\n%f = linalg.fill ins(%x : f32) outs(%e : T?) -> T?\n%r = tensor.cast %f : T? to T8",
            "empty fill",
        ),
        (
            "%e = tensor.empty(%c8) : T?\n%f = tensor.cast %e : T? to T8\n%r = linalg.fill ins(%x : f32) outs(%f : T8) -> T8",
            "empty fill",
        ),
        (
            "%s = tensor.splat %x : T2\n%u = tensor.cast %s : T2 to T?\n%r = tensor.insert_slice %u into %t[%a] [%c2] [1] : T? into T8",
            "splat insert_slice",
        ),
        (
            "%u = tensor.cast %w : T2x4 to T?x4\n%v = tensor.collapse_shape %u [[0, 1]] : T?x4 into T?\n%r = tensor.cast %v : T? to T8",
            "collapse_shape",
        ),
    ],
)
def test_casts_go(body, expected):
    assert outline(canonical(body + "\nreturn %r : T8", "%t: T8, %w: T2x4", n=8)) == expected


def test_buffers_too():
    body = """%own = memref.alloc(%c8) : M?
    %loose = memref.cast %m : M8 to M?
    memref.copy %loose, %own : M? to M?
    %r = memref.load %own[%a] : M?
    memref.dealloc %own : M?
    return %r : f32"""
    assert "?" not in str(canonical(body))


@pytest.mark.parametrize(
    "body",
    [
        "%r = tensor.empty(%cm1) : T?",
        "%r = tensor.extract_slice %t[0] [%c9] [1] : T8 to T?",
        "%u = tensor.cast %d : T? to T8\n%r = tensor.extract_slice %u[0] [%n] [1] : T8 to T?",
    ],
    ids=["negative size", "out of bounds", "a cast that adds knowledge"],
)
def test_what_would_be_invalid_or_looser_stays(body):
    assert is_left_alone(main(body + "\nreturn %r : T?", "%t: T8, %d: T?"), "canonicalize()")
