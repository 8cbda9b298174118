"""The tuner beside random search with four times its trials, on four problems, from poor defaults.

Each distinct IR is timed once and remembered in a file, so both searches see the same times, and a second run takes
no timing at all. A ratio is the best time that a search found, over the best that any found.
"""

import argparse
import itertools
import json
import math
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import payload_ir
import transform_script
from payload_ir.call_convention import Signature, find_entry, random_arguments
from payload_ir.native import targets
from transform_script.tuning.choices import key_of
from transform_script.tuning.hosts import Processor
from transform_script.tuning.params import Requirements, open_params
from transform_script.tuning.programs import Whole
from transform_script.tuning.search import search
from transform_script.tuning.settings import Settings
from transform_script.tuning.space import Space
from transform_script.tuning.trials import Outcome

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "tuning"
CLOSE = 1.10
CALLS = 12  # of a candidate that is near the best
PROBLEMS = {
    "product": (ROOT / "workloads/matmul_1024.mlir", "matmul.tfs"),
    "convolution": (ROOT / "workloads/conv_relu.mlir", "conv.tfs"),
    "loop nest": (EXAMPLES / "paths.mlir", "paths.tfs"),
    "order": (EXAMPLES / "layer.mlir", "phases.tfs"),
}


class RememberingHost:
    """Stands in for the tuner's workers. It takes the thread's processor time, which other programs disturb least."""

    def __init__(self, file: Path, arguments: list) -> None:
        self.processor, self.file, self.arguments = Processor.here(), file, arguments
        self.times = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}
        self.best = math.inf
        self.asked: list[str] = []

    def time(self, program: Whole) -> float:
        digest = program.digest
        if digest not in self.times:
            kernel, times = payload_ir.compile(payload_ir.parse(program.text), threads=1), []
            while len(times) < (CALLS if not times or min(times) < 1.5 * self.best else 2):
                started = time.thread_time()
                kernel(*self.arguments)
                times.append(time.thread_time() - started)
            self.times[digest] = min(times)
            with self.file.open("a") as file:
                print(json.dumps([digest, min(times)]), file=file)
        self.best = min(self.best, self.times[digest])
        return self.times[digest]

    def prepare(self, bench: object, limits: object) -> None:
        """It has all that it needs."""

    def has_room(self) -> bool:
        return not self.asked

    def submit(self, digest: str, program: Whole, best: float) -> None:
        self.time(program)
        self.asked.append(digest)

    def collect(self) -> tuple[str, Outcome]:
        digest = self.asked.pop()
        return digest, Outcome("valid", self.times[digest])

    def race(self, programs: object) -> None:
        """The remembered times stand."""


def random_times(module, schedule, host: RememberingHost, seed: int) -> Iterator[float | None]:
    """What is written, and then distinct candidates that meet the requirements. A refused one has no time."""
    space, requirements = (
        Space(schedule, open_params(module, schedule, {}, None), {}),
        Requirements(module, schedule, None),
    )
    generator, seen = random.Random(seed), set()
    for candidate in itertools.chain([space.written], map(space.random_candidate, itertools.repeat(generator))):
        if key_of(candidate) not in seen and requirements.hold(space.params(candidate)):
            seen.add(key_of(candidate))
            try:
                yield host.time(Whole(str(transform_script.apply(module, space.plain(candidate)))))
            except payload_ir.Error:
                yield None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=f"some of: {', '.join(PROBLEMS)}")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--times", type=Path, default=ROOT / "build" / "tuning", help="the folder of remembered times")
    options = parser.parse_args()
    options.times.mkdir(parents=True, exist_ok=True)

    print(f"On one thread of {targets.host().cpu}, with {options.seeds} seeds:\n")
    print(f"| Problem | Candidates | Default | Tuner, {options.trials} trials: median | Worst | Within 10% ", end="")
    print(f"| Random, {4 * options.trials} trials: median | Worst | Within 10% |\n{'| --- ' * 9}|", flush=True)
    for name in options.problems or PROBLEMS:
        payload, steps = PROBLEMS[name]
        module = payload_ir.parse(
            payload.read_text().replace("1024", "512") if name == "product" else payload.read_text()
        )
        schedule, tuned, drawn = transform_script.load(EXAMPLES / steps), [], []
        arguments = random_arguments(Signature(find_entry(module, None)))
        host = RememberingHost(options.times / f"{targets.host().cpu} {name}.jsonl", arguments)
        for seed in range(options.seeds):
            result = search(module, schedule, Settings(trials=options.trials, seed=seed, threads=1), hosts=host)
            tuned.append(result.best)
            times = itertools.islice(random_times(module, schedule, host, seed), 4 * options.trials)
            drawn.append(min(filter(None, times)))
        cells = [name, f"{result.space_size:,}", f"{result.written / host.best:.1f}"]
        for ratios in ([seconds / host.best for seconds in found] for found in (tuned, drawn)):
            close = f"{sum(ratio <= CLOSE for ratio in ratios)} of {len(ratios)}"
            cells += [f"{statistics.median(ratios):.2f}", f"{max(ratios):.2f}", close]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
