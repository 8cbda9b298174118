"""How cost grows with the payload: ten times the ops should take at most twelve times the time and the memory.

Prints Markdown tables, and exits with 1 if a row is over that limit.
"""

import argparse
import cProfile
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import payload_ir
import transform_script

Work = Callable[[], object]

GROWTH, LIMIT = 10, 12
OPS_PER_UPDATE = 12  # with the body of the linalg op
MATRIX, ROW, BUFFER = "tensor<64x64xf32>", "tensor<64xf32>", "memref<64xindex>"
CONSTANTS = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4, 64)]


def function(parameters: str, lines: list[str], result: str, type: str, name: str = "@main") -> str:
    return "\n".join([f"func.func {name}({parameters}) -> {type} {{", *lines, f"return {result} : {type}", "}"])


def repeated(count: int, template: str) -> list[str]:
    """`#` becomes the number of the copy, and `%next` is the `%x#` of the copy after."""
    return [template.replace("%next", f"%x{n + 1}").replace("#", str(n)) for n in range(count)]


def _on_matrices(count: int, layer: str) -> str:
    start = ["%zero = arith.constant 0.0 : f32", f"%empty = tensor.empty() : {MATRIX}"]
    return function(f"%x0: {MATRIX}, %w: {MATRIX}", start + repeated(count, layer), f"%x{count}", MATRIX)


def _on_indices(count: int, part: str) -> str:
    parameters = f"%x0: index, %n: index, %p: i1, %m: {BUFFER}"
    return function(parameters, CONSTANTS + repeated(count, part), f"%x{count}", "index")


def layers(count: int) -> str:
    layer = f"""
    %f# = linalg.fill ins(%zero : f32) outs(%empty : {MATRIX}) -> {MATRIX}
    %m# = linalg.matmul ins(%x#, %w : {MATRIX}, {MATRIX}) outs(%f# : {MATRIX}) -> {MATRIX}
    %next = linalg.exp ins(%m# : {MATRIX}) outs(%empty : {MATRIX}) -> {MATRIX}"""
    return _on_matrices(count, layer)


def chain(count: int) -> str:
    return _on_matrices(count, f"%next = linalg.exp ins(%x# : {MATRIX}) outs(%empty : {MATRIX}) -> {MATRIX}")


def nests(count: int) -> str:
    nest = f"""
    scf.for %i = %c0 to %c4 step %c1 {{
      scf.for %j = %c0 to %c4 step %c1 {{
        %row = arith.muli %i, %c4 : index
        %at = arith.addi %j, %row : index
        memref.store %x#, %m[%at] : {BUFFER}
      }}
    }}
    %next = memref.load %m[%c1] : {BUFFER}"""
    return _on_indices(count, nest)


def stencils(count: int) -> str:
    grid = "memref<64x64xf32>"
    stencil = f"""
    affine.for %i = 1 to 63 {{
      affine.for %j = 0 to 63 {{
        %above = affine.load %a[%i - 1, %j + 1] : {grid}
        %weight = affine.load %b[%i, %j] : {grid}
        %product = arith.mulf %above, %weight : f32
        affine.store %product, %a[%i, %j] : {grid}
      }}
    }}"""
    return function(f"%a: {grid}, %b: {grid}, %x: f32", repeated(count, stencil), "%x", "f32")


def carried_values(count: int) -> str:
    loop = """
    %next, %same#, %dead# = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x#, %b = %n, %c = %c0) -> (index, index, index) {
      %once = scf.execute_region -> index { scf.yield %b : index }
      %sum = arith.addi %a, %once : index
      %unused = arith.addi %c, %i : index
      scf.yield %sum, %b, %unused : index, index, index
    }"""  # noqa: E501
    return _on_indices(count, loop)


def branches(count: int) -> str:
    branch = f"""
    %next = scf.if %p -> index {{
      %loaded = memref.load %m[%x#] : {BUFFER}
      scf.yield %loaded : index
    }} else {{
      scf.yield %x# : index
    }}"""
    return _on_indices(count, branch)


def blocks(count: int) -> str:
    region = f"""
    %next = scf.execute_region -> index {{
      %is_small = arith.cmpi ult, %x#, %c64 : index
      cf.cond_br %is_small, ^load, ^skip
    ^load:
      %loaded = memref.load %m[%x#] : {BUFFER}
      scf.yield %loaded : index
    ^skip:
      scf.yield %x# : index
    }}"""
    return _on_indices(count, region)


def loads_and_stores(count: int) -> str:
    accesses = f"""
    %own# = memref.alloca() : {BUFFER}
    %a# = memref.load %m[%x#] : {BUFFER}
    memref.store %a#, %own#[%c0] : {BUFFER}
    %b# = memref.load %m[%x#] : {BUFFER}
    %ab# = arith.addi %a#, %b# : index
    %ba# = arith.addi %b#, %a# : index
    %next = arith.xori %ab#, %ba# : index
    memref.store %ab#, %m[%c1] : {BUFFER}"""
    return _on_indices(count, accesses)


def functions(count: int) -> str:
    body = [*CONSTANTS[:1], f"%new = tensor.insert %value into %row[%c0] : {ROW}"]
    callee = function(f"%row: {ROW}, %value: f32", body, "%new", ROW, name="private @set#")
    calls = repeated(count, f"%next = call @set#(%x#, %value) : ({ROW}, f32) -> {ROW}")
    return "\n".join([*repeated(count, callee), function(f"%x0: {ROW}, %value: f32", calls, f"%x{count}", ROW)])


def updates(count: int) -> str:
    """`OPS_PER_UPDATE` ops a copy, with work for each of `canonicalize`, `cse` and `bufferize`."""
    update = f"""
    %at# = arith.addi %k, %c0 : index
    %a# = tensor.extract %x#[%at#] : {ROW}
    %b# = tensor.extract %x#[%k] : {ROW}
    %sum# = arith.addf %a#, %b# : f32
    %dead# = arith.mulf %a#, %b# : f32
    %y# = scf.for %i = %c0 to %c64 step %c1 iter_args(%row = %x#) -> {ROW} {{
      %new = tensor.insert %sum# into %row[%i] : {ROW}
      scf.yield %new : {ROW}
    }}
    %empty# = tensor.empty() : {ROW}
    %next = linalg.add ins(%y#, %x# : {ROW}, {ROW}) outs(%empty# : {ROW}) -> {ROW}"""
    return function(f"%x0: {ROW}, %k: index", CONSTANTS + repeated(count, update), f"%x{count}", ROW)


FUSE_EACH_LAYER = """
for op in match("linalg.exp") {
  matmul = producer(op, operand=0)
  fill = producer(matmul, operand=2)
  blocks = tile(op, sizes=[0, 32], parallel=true)
  tiles = tile(op, sizes=[6, 16])
  fuse_producer(matmul, into=tiles[-1])
  fuse_producer(fill, into=tiles[-1])
  pack_operand(matmul, operand=1, at=blocks)
}"""
SKEW_EACH_NEST = """
for i in match_loop("i") {
  j = match_loop("j", within=i)
  skew(j, by=i)
  tile(i, sizes=[8, 16])
  unroll_and_jam(i, 2)
}"""
CLEAN_AND_BUFFERIZE = "canonicalize()\ncse()\nbufferize()\n"


class Case(NamedTuple):
    system: str
    payload: Callable[[int], str]
    count: int
    schedule: str


CASES = [
    Case("Fusion", layers, 50, FUSE_EACH_LAYER),
    Case("Fusion", chain, 300, 'tile_and_fuse(match("linalg.exp")[-1], sizes=[6, 16])'),
    Case("Loop nests", stencils, 20, SKEW_EACH_NEST),
    Case("Loop range folding", nests, 300, "fold_loop_ranges()"),
    Case("Region control flow", carried_values, 300, "canonicalize()"),
    Case("Region control flow", branches, 300, "canonicalize()"),
    Case("Region control flow", blocks, 300, "canonicalize()"),
    Case("CSE", loads_and_stores, 500, "cse()"),
    Case("CSE", nests, 500, "cse()"),
    Case("Bufferization", layers, 300, "bufferize()"),
    Case("Bufferization", updates, 200, "bufferize()"),
    Case("Bufferization", functions, 300, "bufferize()"),
]


def milliseconds(small: Work, large: Work) -> list[float]:
    """Processor time: the best of five turns. The small work is repeated to fill as long a turn as the large.

    A short turn would fit between a shared machine's busy spells, which a long one cannot.
    """

    def turn(work: Work, repeats: int) -> float:
        total = 0.0
        for _ in range(repeats):
            gc.collect()
            start = time.process_time()
            work()
            total += time.process_time() - start
        return total / repeats * 1000

    turns = [(turn(small, GROWTH), turn(large, 1)) for _ in range(5)]
    return [min(times) for times in zip(*turns, strict=True)]


def thousands_of_calls(*works: Work) -> list[float]:
    def calls(work: Work) -> int:
        with cProfile.Profile() as profile:
            work()
        return sum(entry.callcount for entry in profile.getstats())

    return [calls(work) / 1000 for work in works]


class Row(NamedTuple):
    label: str
    ops: list[int]
    costs: list[float]

    @property
    def ratio(self) -> float:
        return self.costs[1] / self.costs[0]


def measure(case: Case, costs: Callable[[Work, Work], list[float]]) -> Row:
    schedule = transform_script.parse(case.schedule)
    modules = [payload_ir.parse(case.payload(count)) for count in (case.count, GROWTH * case.count)]
    small, large = (partial(transform_script.apply, module, schedule) for module in modules)
    small()  # loads the modules that the steps need
    label = f"{case.system}: {case.payload.__name__.replace('_', ' ')}"
    return Row(label, [sum(1 for _ in module.walk()) for module in modules], costs(small, large))


def run_command(text: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `transform-script apply`, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "payload.mlir").write_text(text)
        Path(folder, "steps.tfs").write_text(CLEAN_AND_BUFFERIZE)
        command = [sys.executable, "-m", "transform_script", "apply", "payload.mlir", "-s", "steps.tfs", "-o", "out"]
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        if status:
            sys.exit("`transform-script apply` failed")
        return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def command_rows() -> Iterator[Row]:
    ops = [10_000, 100_000]
    seconds, megabytes = zip(*(run_command(updates(count // OPS_PER_UPDATE)) for count in ops), strict=True)
    yield Row("Seconds", ops, list(seconds))
    yield Row("Peak memory, MB", ops, list(megabytes))


def print_table(title: str, rows: Iterator[Row]) -> bool:
    """Returns whether every row is within the limit."""
    print(f"| {title} | Ops | Small | Large | Ratio |\n| --- | --- | ---: | ---: | ---: |")
    is_linear = True
    for row in rows:
        ops, (small, large) = " and ".join(f"{count:,}" for count in row.ops), row.costs
        print(f"| {row.label} | {ops} | {small:,.1f} | {large:,.1f} | {row.ratio:.1f} |", flush=True)
        is_linear &= row.ratio <= LIMIT
    print()
    return is_linear


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", action="store_true", help="count function calls, which a busy machine leaves alone")
    if parser.parse_args().calls:
        passed = [print_table("Thousands of calls", (measure(case, thousands_of_calls) for case in CASES))]
    else:
        # The command goes first: a child's peak memory starts from that of the process that forks it.
        passed = [
            print_table("`apply` with canonicalize, cse and bufferize", command_rows()),
            print_table("Milliseconds", (measure(case, milliseconds) for case in CASES)),
        ]
    sys.exit(0 if all(passed) else f"a ratio is over {LIMIT}")


if __name__ == "__main__":
    main()
