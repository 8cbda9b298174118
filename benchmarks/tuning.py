"""How close the tuner comes to the shipped matmul schedule from a poor default, beside random search.

Each run's winner is timed again, taking turns with the shipped schedule. A ratio of 1.10 is 10% slower than it.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

from timing import race

import payload_ir
import transform_script
from payload_ir.call_convention import random_arguments
from transform_script.tuning.search import Settings, search

ROOT = Path(__file__).parents[1]
CLOSE = 1.10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--size", type=int, default=1024, help="of the square matrices")
    options = parser.parse_args()

    module = payload_ir.parse((ROOT / "workloads/matmul_1024.mlir").read_text().replace("1024", str(options.size)))
    space = transform_script.load(ROOT / "examples/tuning/matmul.tfs")
    shipped_schedule = transform_script.load(ROOT / "schedules/matmul_1024.yaml")
    shipped = payload_ir.compile(transform_script.apply(module, shipped_schedule), options.threads)
    arguments = random_arguments(shipped.signature)
    searches = {"tuner": {}, "random": {"random_trials": options.trials}}
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in searches}

    print("search  seed  seconds  written ms  found ms  shipped ms  ratio  choices", flush=True)
    for seed in range(options.seeds):
        for name, changes in searches.items():
            started = time.perf_counter()
            settings = Settings(trials=options.trials, seed=seed, threads=options.threads, **changes)
            result = search(module, space, settings)
            seconds = time.perf_counter() - started
            found = payload_ir.compile(transform_script.apply(module, result.schedule), options.threads)
            ms = race({"found": partial(found, *arguments), "shipped": partial(shipped, *arguments)}, turns=5)
            ratio = ms["found"] / ms["shipped"]
            runs[name].append((ratio, seconds))
            print(
                f"{name:6}  {seed:4}  {seconds:7.0f}  {result.written * 1e3:10.2f}  {ms['found']:8.2f}"
                f"  {ms['shipped']:10.2f}  {ratio:5.2f}  {'; '.join(result.choices.values())}",
                flush=True,
            )

    print(f"\nOn {result.cpu}, {options.threads} thread(s), {options.trials} trials of {result.space_size:,}:\n")
    print("| Search | Median ratio | Worst ratio | Seeds within 10% | Longest run |\n| --- | --- | --- | --- | --- |")
    for name, pairs in runs.items():
        ratios, seconds_taken = zip(*pairs, strict=True)
        close = f"{sum(ratio <= CLOSE for ratio in ratios)} of {len(ratios)}"
        print(
            f"| {name} | {statistics.median(ratios):.2f} | {max(ratios):.2f} | {close} | {max(seconds_taken):.0f} s |"
        )


if __name__ == "__main__":
    main()
