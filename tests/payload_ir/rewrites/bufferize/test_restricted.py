"""A tensor keeps its value when the buffer that it came from is written."""

import pytest

from tests.support.cleaning import checked, main
from tests.support.scheduling import count

TENSOR = "%t = bufferization.to_tensor %m restrict : M8 to T8\n"
STORE = "memref.store %x, %m[%c1] : M8\n"
READ = "%v = tensor.extract %t[%c1] : T8\n"
CALLEE = f"func.func private @freeze(%m: M8) -> T8 {{ {TENSOR} return %t : T8 }}"


@pytest.mark.parametrize(
    ("body", "copies"),
    [
        (STORE + TENSOR + READ + STORE, 0),
        (TENSOR + STORE + READ, 1),
        (TENSOR + STORE.replace("%m", "%o") + READ, 1),
        (
            TENSOR
            + "%s = tensor.extract_slice %t[1] [2] [1] : T8 to T2\n"
            + STORE
            + "%v = tensor.extract %s[%c0] : T2",
            1,
        ),
        (TENSOR + STORE + "cf.br ^next\n^next:\n" + READ, 1),
        ("%t = call @freeze(%m) : (M8) -> T8\n" + STORE + READ, 1),
    ],
)
def test_it_is_copied_just_if_it_is_still_in_use(body, copies):
    module = checked(main(body + "\nreturn %v : f32", others=CALLEE), "bufferize()")
    assert count(module, "memref.copy") == copies


DOUBLED = """%t = bufferization.to_tensor %u restrict writable : M8 to T8
%r = linalg.add ins(%t, %t : T8, T8) outs(%t : T8) -> T8
%v = tensor.extract %r[%c1] : T8
"""
LOCAL = "%u = memref.alloc() : M8\nmemref.copy %m, %u : M8 to M8\n"
PEEK = "%w = memref.load %u[%c1] : M8\nmemref.store %w, %o[%c0] : M8\n"
PUT_BACK = "bufferization.materialize_in_destination %r in writable %u : (T8, M8) -> ()\n"


@pytest.mark.parametrize(
    ("body", "allocations"),
    [
        (DOUBLED, 1),
        (DOUBLED + PUT_BACK, 0),
        (LOCAL + DOUBLED, 1),
        (LOCAL + DOUBLED + PEEK, 2),
        (LOCAL + DOUBLED + PEEK + PUT_BACK, 2),
    ],
)
def test_a_writable_one_is_updated_in_place_just_if_that_does_not_show(body, allocations):
    module = checked(main(body + "return %v : f32", "" if LOCAL in body else "%u: M8"), "bufferize()")
    assert count(module, "memref.alloc") == allocations
