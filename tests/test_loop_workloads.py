"""The shipped schedule of each loop nest gives the plain loops' results, at small sizes that nothing divides."""

import re

import numpy as np
import pytest

import payload_ir
import transform_script
from payload_ir.call_convention import random_arguments
from tests.support.commands import ROOT

SMALL = {600: 13, 700: 11, 560: 29, 760: 27, 900: 59, 750: 14, 1000: 23, 3000: 21, 90: 3, 80: 2, 120: 19, 512: 35}
SMALL |= {2400: 22, 2399: 21, 1200: 21, 1199: 20}


@pytest.mark.parametrize("payload", sorted((ROOT / "workloads/loops").glob("*.mlir")), ids=lambda path: path.stem)
def test_results(payload):
    text = re.sub(r"(?<![%\d])\d+(?![\d.])", lambda size: str(SMALL.get(int(size[0]), size[0])), payload.read_text())
    module, schedule = payload_ir.parse(text), ROOT / f"schedules/loops/{payload.stem}.tfs"
    assert len(schedule.read_text().splitlines()) < 30
    scheduled = transform_script.apply(module, transform_script.load(schedule))
    assert ("vector<" in str(scheduled)) == (payload.stem != "gauss_seidel")
    plain = payload_ir.compile(module)
    wanted, actual = (random_arguments(plain.signature, 0) for _ in range(2))
    plain(*wanted)
    payload_ir.compile(scheduled)(*actual)
    for ours, theirs in zip(actual, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * (theirs.dtype.kind == "f") * np.abs(theirs).max())
