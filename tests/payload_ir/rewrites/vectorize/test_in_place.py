"""A chain of elementwise ops on large tensors takes no more memory as vector code."""

import pytest

import payload_ir
from tests.support.scheduling import check

T = "tensor<300x512xf32>"


def chain(last):
    def stage(name, op, left, right):
        return f"%{name} = linalg.{op} ins({left}, {right} : {T}, {T}) outs(%e : {T}) -> {T}"

    return f"""func.func @main(%x: {T}) -> {T} {{
      %e = tensor.empty() : {T}
      {stage("a", "add", "%x", "%x")}
      {stage("b", "mul", "%x", "%a")}
      {stage("c", "sub", "%b", last)}
      return %c : {T}
    }}"""


@pytest.mark.parametrize(("last", "temporaries"), [("%x", 0), ("%a", 1)])
def test_an_input_is_overwritten_only_if_nothing_else_reads_it(last, temporaries):
    kernel = payload_ir.compile(check(chain(last), "vectorize()", cpu="haswell"))
    assert kernel.arena_bytes // (300 * 512 * 4) == temporaries
