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
