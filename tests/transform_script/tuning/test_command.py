import json
import re
import shutil
import subprocess

import pytest

import payload_ir
import transform_script

YAML = """version: 1
params:
  rows: {default: 1, choices: [1, 12]}
steps:
  - {match: linalg.matmul, as: m}
  - tile: {target: m, sizes: [rows]}
"""


def test_yaml_in_gives_yaml_out(tune, folder):
    (folder / "s.yaml").write_text(YAML)
    done = tune("matmul.mlir -s s.yaml -o - --objective ops")
    (folder / "best.yaml").write_text(done.stdout)
    assert "param rows = 12\n" in str(transform_script.load("best.yaml"))
    assert "Tried all 2 candidates" in done.stderr and "rows: 12, not 1" in done.stderr


def test_auto_timed_with_json(tune):
    found = json.loads(tune("matmul.mlir -s auto -o best.tfs --trials 3 --threads 1 --json").stdout)
    assert found["objective"] == "time" and 0 < found["best"] <= found["written"]
    assert transform_script.load("best.tfs") == transform_script.parse(found["schedule"])
    assert "vector<" in str(transform_script.apply(payload_ir.load("matmul.mlir"), transform_script.load("best.tfs")))


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_a_payload_calls_a_linked_function(tune, folder):
    (folder / "p.mlir").write_text("""
    func.func private @halve(f32) -> f32
    func.func @main(%x: memref<4xf32>) {
      affine.for %i = 0 to 4 {
        %old = affine.load %x[%i] : memref<4xf32>
        %new = func.call @halve(%old) : (f32) -> f32
        affine.store %new, %x[%i] : memref<4xf32>
      }
      return
    }""")
    (folder / "s.tfs").write_text('optional { unroll(match_loop("i"), 2) }')
    (folder / "f.c").write_text("float halve(float x) { return x / 2; }")
    subprocess.run(["cc", "-shared", "-fPIC", "f.c", "-o", "f.so"], check=True)
    found = json.loads(tune("p.mlir -s s.tfs -o best.tfs --json --link f.so").stdout)
    assert [row["status"] for row in found["trials"]] == ["valid"] * 2


def test_the_page_stands_alone_and_keeps_text_as_text(tune, folder):
    (folder / "s.tfs").write_text('choose { tile(match("linalg.matmul"), sizes=[1]) } or { match("<script>") } or {}')
    assert tune("matmul.mlir -s s.tfs -o best.tfs --objective ops --report r.html").exit_code == 0
    page = (folder / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and page.count("<circle") == 4
    assert not re.search(r'src=|url\(|href="[^#]', page)


def test_a_plot_of_orders_spells_each_one_out(tune, folder):
    steps = "tile(m, sizes=[2, 0, 0])", "tile(m, sizes=[0, 2])"
    (folder / "s.tfs").write_text(f'm = match("linalg.matmul")\nany_order {{ {"; ".join(steps)} }}')
    assert tune("matmul.mlir -s s.tfs -o best.tfs --objective ops --report r.html").exit_code == 0
    assert "<li>tile(m, sizes=[0, 2]), tile(m, sizes=[2, 0, 0])" in (folder / "r.html").read_text()


def test_with_nothing_valid_it_says_why_and_writes_nothing(tune, folder):
    (folder / "s.tfs").write_text('param n = 1 in [1, 2]\nmatch("linalg.matmull")')
    (folder / "best.tfs").write_text("old")
    done = tune("matmul.mlir -s s.tfs -o best.tfs --report r.html")
    assert done.exit_code == 1 and "no candidate is valid, of 2 tried" in done.stderr
    assert "2 refused: s.tfs:2:1: " in done.stderr and "linalg.matmull" in done.stderr
    assert (folder / "best.tfs").read_text() == "old" and not (folder / "r.html").exists()


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-o best.tfs", 2, "needs a schedule"),
        ("-s tiles.tfs -o - --json", 2, "only one of"),
        ("-s tiles.tfs -o best.mlir", 2, "not as .mlir"),
        ("-s tiles.tfs -o best.tfs --study best.tfs", 2, "different files"),
        ("-s tiles.tfs -o best.tfs --report tiles.tfs", 2, "would replace the input"),
        ("-s tiles.tfs -o tiles.tfs --report tiles.tfs", 2, "would replace the input"),
        ("-s tiles.tfs -o missing/best.tfs", 1, "No such file"),
        ("-s tiles.tfs -o best.tfs --report .", 1, "Is a directory"),
    ],
)
def test_slips_are_refused_before_the_search(tune, options, status, message):
    done = tune(f"matmul.mlir {options}")
    assert done.exit_code == status and message in done.stderr and "best " not in done.stderr
