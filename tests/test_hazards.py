"""Programs on which a careless rewrite changes the result."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir import evaluate
from tests.support.scheduling import count


def functions_of(module):
    """Without the script, which applying it takes out."""
    return [str(op) for op in module.walk() if op.name == "func.func"]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "data/hazards").glob("*.mlir")), ids=lambda path: path.stem
)
def test_hazard(path):
    text, module = path.read_text(), payload_ir.load(path)
    if refused := re.search(r"// expect: refused: (.+)", text):
        with pytest.raises(payload_ir.Error, match=rf"(?s){path.name}:\d+:\d+.*{re.escape(refused[1])}"):
            transform_script.apply(module, None)
        return
    is_rewritten = {"same": True, "unchanged": False}[re.search(r"// expect: (.+)", text)[1]]
    scheduled = payload_ir.parse(str(transform_script.apply(module, None)))
    assert (functions_of(scheduled) != functions_of(module)) == is_rewritten
    for name, wanted in re.findall(r"// count: (\S+) (\d+)", text):
        assert count(scheduled, name) == int(wanted)
    for kernel in (evaluate.prepare(scheduled), payload_ir.compile(scheduled)):
        results = kernel.signature.observe(kernel, [])
        for actual, wanted in zip(results, json.loads(re.search(r"// result: (.*)", text)[1]), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)
