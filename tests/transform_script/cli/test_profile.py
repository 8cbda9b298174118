import json
import re
from pathlib import Path

import numpy as np
import pytest

import payload_ir
from payload_ir.call_convention import find_entry
from payload_ir.native.runtime.timing import TimedKernel
from tests.support.commands import write
from tests.support.models import stack
from transform_script.report import peaks

BRANCHES = """func.func @main(%x: memref<?xf32>, %on: i1) {
  cf.cond_br %on, ^work, ^idle
^work:
  linalg.exp ins(%x : memref<?xf32>) outs(%x : memref<?xf32>)
  return
^idle:
  return
}"""


@pytest.fixture(autouse=True)
def quick_peaks(monkeypatch):
    monkeypatch.setattr(peaks, "PAST_THE_CACHES", 1 << 20)
    monkeypatch.setattr(peaks, "_SECONDS", 0)


def test_each_nest_has_its_layer_its_work_and_its_time(cli):
    write("m.mlir", stack(["learnt", "turn", "wide"], rows=64))
    profile = json.loads(cli("profile m.mlir -s auto --threads 1 --seconds 0 --json").stdout)
    working = [nest for nest in profile["nests"] if nest["flops"]]
    assert [nest["sources"] for nest in working] == [["block.0.learnt"], ["block.2.wide"], ["block.2.wide"]]
    assert [nest["flops"] for nest in working] == pytest.approx([64 * 32 * 65, 64 * 48 * 65, 64 * 32 * 97], 0.05)
    assert working[0]["bytes"] == 4 * (64 * 32 + 32 * 32 + 64 * 32)
    assert profile["nests"][0] == working[0]  # its weights were packed when compiling
    assert all(nest["seconds"] > 0 and nest["of_peak"] > 0 for nest in working)
    assert sum(nest["seconds"] for nest in profile["nests"]) < profile["seconds"]


def test_the_table_and_the_page(cli):
    write("m.mlir", stack(["dense"], rows=256).replace("block.0.dense", "<b>"))
    assert re.search(r"% +compute +<b>\n", cli("profile m.mlir --seconds 0").stdout)
    cli("explain m.mlir -s auto --profile --seconds 0 --html page.html")
    page = Path("page.html").read_text()
    assert "<title>&lt;b&gt;: " in page and "<polyline" in page


def test_sizes_that_come_with_the_arguments(cli):
    write("d.mlir", BRANCHES.replace("cf.cond_br %on, ^work, ^idle\n^work:", "").replace("^idle:\n  return", ""))
    (nest,) = json.loads(cli("profile d.mlir --shape 100 --seconds 0 --json").stdout)["nests"]
    assert (nest["flops"], nest["bytes"], nest["sources"]) == (100, 400, ["line 3"])


def test_a_function_with_branches_is_one_nest():
    kernel, x = TimedKernel(find_entry(payload_ir.parse(BRANCHES), None)), np.zeros(4, np.float32)
    assert kernel(x, True) == () and x.tolist() == [1] * 4
    assert kernel.nests == [kernel.entry] and kernel.seconds[0] > 0


def test_explain_names_the_stages(cli):
    write("m.mlir", stack(["dense", "dense"], named=False))
    assert "    matmul 12 x 32 x 32  # %x2p\n    tanh 12 x 32  # %x2\n" in cli("explain m.mlir").stdout


def test_lanes_past_the_edge_of_a_tile_are_no_work(cli):
    write("m.mlir", stack(["dense"], rows=7))
    write("s.tfs", 'tile(match("linalg.matmul"), sizes=[6, 24])\nvectorize()')
    nests = json.loads(cli("profile m.mlir -s s.tfs --seconds 0 --json").stdout)["nests"]
    assert max(nest["flops"] for nest in nests) == 2 * 7 * 32 * 32


def test_the_shares_of_a_tiny_payload_add_up(cli):
    write("m.mlir", stack(["dense"], rows=1))
    table = cli("profile m.mlir -s auto --seconds 0").stdout
    assert table.endswith("the call itself\n")
    assert sum(map(float, re.findall(r"s +([\d.]+)%", table))) == pytest.approx(100, abs=0.3)


def test_a_merged_chain_counts_the_work_of_all_its_ops(cli):
    type = "tensor<16x64xf32>"
    chain = (
        f"%x{n + 1} = linalg.{name} ins(%x{n}, %x0 : {type}, {type}) outs(%x0 : {type}) -> {type}\n"
        for n, name in enumerate(["mul", "add", "mul", "sub"])
    )
    write("m.mlir", f"func.func @main(%x0: {type}) -> {type} {{\n{''.join(chain)}return %x4 : {type}\n}}")
    nests = json.loads(cli("profile m.mlir -s auto --seconds 0 --json").stdout)["nests"]
    assert sum(nest["flops"] for nest in nests) == 4 * 16 * 64
