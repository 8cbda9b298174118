"""The shipped schedules for int8 and bf16, on smaller payloads whose sizes no tile divides."""

import re
from pathlib import Path

import pytest

import transform_script
from tests.support.scheduling import check, count

ROOT = Path(__file__).parents[1]
SMALLER = {"512": "13", "768": "22", "1024": "35", "3072": "41", "4096": "70"}


@pytest.mark.parametrize("name", ["matmul_int8", "linear_int8", "matmul_bf16", "decode_int8"])
def test_results(name):
    payload = re.sub("|".join(SMALLER), lambda size: SMALLER[size[0]], (ROOT / f"workloads/{name}.mlir").read_text())
    module = check(payload, transform_script.load(ROOT / f"schedules/{name}.tfs"))
    assert count(module, "vector.contract")
    assert count(module, "scf.forall")
