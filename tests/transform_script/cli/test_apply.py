import re
import subprocess
from pathlib import Path

import pytest

import payload_ir
import transform_script
from tests.support.commands import COMMAND, PAYLOAD, TEXT, write


def expected(**params):
    return str(transform_script.apply(payload_ir.parse(PAYLOAD), transform_script.parse(TEXT), params))


def test_prints_what_the_library_gives(cli):
    result = cli("apply p.mlir -s s.tfs")
    assert (result.stdout, result.stderr) == (expected(), "")
    assert cli("apply p.mlir -s s.yaml -o out.mlir").output == ""
    assert Path("out.mlir").read_text() == expected()


def test_without_a_schedule_nothing_changes(cli):
    assert cli("apply p.mlir").stdout == str(payload_ir.parse(PAYLOAD))


def test_auto_is_the_suggested_schedule(cli):
    cli("suggest p.mlir -o first.yaml")
    assert cli("apply p.mlir -s auto").stdout == cli("apply p.mlir -s first.yaml").stdout != cli("apply p.mlir").stdout


@pytest.mark.parametrize(
    ("line", "piped"), [("apply - -s s.tfs", PAYLOAD), ("apply p.mlir -s -", TEXT)], ids=["payload", "schedule"]
)
def test_standard_input(line, piped):
    assert subprocess.run([*COMMAND, *line.split()], input=piped, capture_output=True, text=True).stdout == expected()


@pytest.mark.parametrize("setting", ["rows=3", "'rows = 1 + 2'"])
def test_set(cli, setting):
    assert cli(f"apply p.mlir -s s.tfs --set {setting}").stdout == expected(rows=3) != expected()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("row=3", "did you mean `rows`"), ("rows=many", "must be a list of integers"), ("rows=[1", "<--set rows>:1:")],
)
def test_wrong_settings(refusal, setting, message):
    assert message in refusal(f"apply p.mlir -s s.tfs --set {setting}")


@pytest.mark.parametrize(
    ("emit", "mark"),
    [("passes", "// after bufferize"), ("lowered", "memref.store"), ("llvm", "define "), ("asm", ".text")],
)
def test_emit(cli, emit, mark):
    assert mark in cli(f"apply p.mlir -s s.tfs --emit {emit}").stdout


def test_check_passes_a_right_schedule(cli):
    result = cli("apply p.mlir -s s.tfs --check")
    assert result.stdout == expected()
    assert "the results are the same after each step that changed the payload (3)" in result.stderr


@pytest.mark.parametrize(
    "wrong", ['spoil(match("arith.constant"))', 'first_of { spoil(match("arith.constant")) } or {}']
)
def test_check_names_the_first_wrong_step(refusal, spoil, wrong):
    write("wrong.tfs", f'tile(match("linalg.matmul"), sizes=[4])\n{wrong}\ncse()')
    assert re.match(
        r"wrong.tfs:2:\d+: error: `spoil` changes a result: result0\[", refusal("apply p.mlir -s wrong.tfs --check")
    )


def test_print_after_each(cli):
    result = cli("apply p.mlir -s s.tfs --print-after-each")
    headings = re.findall(r"^// s.tfs:(\d+):\d+: after (\w+)\(.*\)(.*)$", result.stderr, re.M)
    assert headings == [
        ("3", "tile", ""),
        ("4", "fuse_producer", ""),
        ("5", "deallocate", ": no change"),
        ("6", "vectorize", ""),
    ]
    assert result.stdout == expected()
    assert result.stderr.rstrip().endswith(expected().rstrip())


@pytest.mark.parametrize(
    ("schedule", "line", "kept"), [("s.tfs", 1, 1), ("s.tfs", 3, 3), ("s.tfs", 99, 6), ("s.yaml", 6, 3)]
)
def test_stop_after(cli, schedule, line, kept):
    write("short.tfs", "\n".join(TEXT.splitlines()[:kept]))
    assert cli(f"apply p.mlir -s {schedule} --stop-after {line}").stdout == cli("apply p.mlir -s short.tfs").stdout


def test_stop_after_allows_setting_a_later_param(cli):
    write("late.tfs", "cse()\nparam n = 1")
    assert "linalg.matmul" in cli("apply p.mlir -s late.tfs --stop-after 1 --set n=2").stdout


def test_timing(cli):
    result = cli("apply p.mlir -s s.tfs --timing")
    rows = re.findall(r"^ *([\d.]+) ms  (?:s.tfs:\S+ )?(\w+)", result.stderr, re.M)
    assert [name for _, name in rows] == ["tile", "fuse_producer", "deallocate", "vectorize", "in"]
    assert sum(float(time) for time, _ in rows[:-1]) == pytest.approx(float(rows[-1][0]), abs=0.05)
    assert result.stdout == expected()


SCRIPT = """
transform.named_sequence @__transform_main(%root: !transform.any_op) {
  %m = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
  %tile, %loop = transform.structured.tile_using_for %m tile_sizes [4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
  transform.yield
}
"""


def test_an_embedded_script_runs_without_a_schedule(cli):
    write("both.mlir", f"module attributes {{transform.with_named_sequence}} {{\n{PAYLOAD}{SCRIPT}}}")
    printed = cli("apply both.mlir --check").stdout
    assert "scf.for" in printed and "transform." not in printed
    assert "scf.for" not in cli("apply both.mlir --stop-after 1").stdout
    assert "matmul 4 x 16 x 8" in cli("explain both.mlir").stdout
    assert "speed-up" in cli("bench both.mlir --seconds 0").stdout
    assert cli("lint both.mlir").output == ""
    cli("convert both.mlir -o script.tfs")
    assert "scf.for" in cli("apply p.mlir -s script.tfs").stdout
