"""Seconds to load, schedule and compile each workload in a fresh process, the best of three."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ONCE = """
import sys, time
started = time.perf_counter()
import payload_ir, transform_script
for _ in range(2):
    module = transform_script.apply(payload_ir.load(sys.argv[1]), transform_script.load(sys.argv[2]))
    payload_ir.compile(module, threads=2)
    print(time.perf_counter() - started)
    started = time.perf_counter()
"""


def main() -> None:
    print("| Workload | With imports | Without |\n| --- | ---: | ---: |")
    for schedule in sorted((ROOT / "schedules").glob("*.*")):
        command = [sys.executable, "-c", ONCE, ROOT / f"workloads/{schedule.stem}.mlir", schedule]
        runs = [map(float, subprocess.check_output(command, text=True).split()) for _ in range(3)]
        cold, warm = map(min, zip(*runs, strict=True))
        print(f"| {schedule.stem} | {cold:.2f} | {warm:.2f} |", flush=True)


if __name__ == "__main__":
    main()
