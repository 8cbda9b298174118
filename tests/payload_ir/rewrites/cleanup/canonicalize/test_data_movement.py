import pytest

from tests.support.cleaning import canonical, outline

FLAT = "%u = tensor.collapse_shape %t [[0, 1, 2]] : T2x3x4 into T24\n"
VIEW = "memref.subview %m[%c3] [2] [1] : M8 to memref<2xf32, strided<[1], offset: ?>>"


def transposed(name, source, before, order, after):
    return f"%e{name} = tensor.empty() : {after}\n%{name} = linalg.transpose ins({source} : {before}) outs(%e{name} : {after}) permutation = {order}\n"


def inserted_twice(second):
    return f"""%s = tensor.splat %x : T1x3x4
    %z = tensor.splat %y : T1x3x4
    %u = tensor.insert_slice %s into %t[0, 0, 0] [1, 3, 4] [1, 1, 1] : T1x3x4 into T2x3x4
    %r = tensor.insert_slice %z into %u[{second}, 0, 0] [1, 3, 4] [1, 1, 1] : T1x3x4 into T2x3x4"""


@pytest.mark.parametrize(
    ("body", "type", "expected"),
    [
        (
            "%u = tensor.collapse_shape %t [[0, 1], [2]] : T2x3x4 into T6x4\n%r = tensor.collapse_shape %u [[0, 1]] : T6x4 into T24",
            "T24",
            "collapse_shape",
        ),
        (
            FLAT + "%r = tensor.expand_shape %u [[0, 1]] output_shape [2, 12] : T24 into T2x12",
            "T2x12",
            "collapse_shape",
        ),
        (
            FLAT + "%r = tensor.expand_shape %u [[0, 1, 2, 3]] output_shape [2, 3, 2, 2] : T24 into T2x3x2x2",
            "T2x3x2x2",
            "expand_shape",
        ),
        (
            FLAT + "%r = tensor.expand_shape %u [[0, 1]] output_shape [3, 8] : T24 into T3x8",
            "T3x8",
            "collapse_shape expand_shape",
        ),
        (
            transposed("u", "%t", "T2x3x4", [1, 0, 2], "T3x2x4") + transposed("r", "%u", "T3x2x4", [0, 2, 1], "T3x4x2"),
            "T3x4x2",
            "empty transpose",
        ),
        (inserted_twice(0), "T2x3x4", "splat insert_slice"),
        (inserted_twice(1), "T2x3x4", "splat splat insert_slice insert_slice"),
        ("%r = linalg.copy ins(%t : T2x3x4) outs(%t : T2x3x4) -> T2x3x4", "T2x3x4", ""),
    ],
)
def test_tensors(body, type, expected):
    assert outline(canonical(f"{body}\nreturn %r : {type}", "%t: T2x3x4")) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("memref.copy %m, %m : M8 to M8", ""),
        (f"%u = {VIEW}\n%v = {VIEW}\nmemref.copy %u, %v : {VIEW.split(' to ')[1]} to {VIEW.split(' to ')[1]}", ""),
        ("%own = memref.alloc() : M8\nmemref.store %x, %own[%c7] : M8\nmemref.dealloc %own : M8", ""),
        ("%own = memref.alloc() : M8\nmemref.store %x, %own[%a] : M8\nmemref.dealloc %own : M8", "alloc store dealloc"),
        (
            "%own = memref.alloca() : M1\nmemref.store %x, %own[%c0] : M1\n%r = memref.load %own[%c0] : M1\nreturn %r : f32",
            "alloca store load",
        ),
    ],
)
def test_buffers(body, expected):
    assert outline(canonical(body)) == expected
