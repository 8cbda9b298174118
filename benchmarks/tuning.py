"""The tuner beside random search with four times its trials, on four problems, from poor defaults.

Each candidate is applied once and each distinct IR timed once, and both are remembered in a folder. So the searches see
the same times, and a second run is quick. Delete the folder after a change to the steps, the estimates or the compiler.
Each search's four best and the best eight of all are then timed again, in turns. A ratio is a search's over the least.
"""

import argparse
import itertools
import math
import random
import shelve
import statistics
import sys
import time
from collections.abc import MutableMapping
from contextlib import closing
from pathlib import Path

from timing import keep_freed_memory

import payload_ir
import transform_script
from payload_ir.call_convention import Signature, find_entry, random_arguments
from payload_ir.native import targets
from transform_script.tuning.applying import Applied, Applier
from transform_script.tuning.choices import Candidate, key_of
from transform_script.tuning.exploring import Explorer
from transform_script.tuning.params import Requirements, open_params
from transform_script.tuning.settings import Settings
from transform_script.tuning.space import Space
from transform_script.tuning.study import Study
from transform_script.tuning.trials import Outcome, ranked

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "tuning"
CLOSE = 1.10
FINALISTS, BEST_KNOWN, FINAL_TURNS = 4, 8, 8
CALLS = {1.25: 30, 2: 8, 4: 2, math.inf: 1}  # for a candidate within so many times the best
PROBLEMS = {
    "product": (EXAMPLES / "matmul.mlir", "matmul.tfs"),
    "convolution": (ROOT / "workloads/conv_relu.mlir", "conv.tfs"),
    "loop nest": (EXAMPLES / "paths.mlir", "paths.tfs"),
    "order": (EXAMPLES / "layer.mlir", "phases.tfs"),
}


class Problem:
    """Stands in for the tuner's workers, both the one that applies steps and those that measure."""

    def __init__(self, name: str, applied: MutableMapping[str, Applied], times: MutableMapping[str, float]) -> None:
        payload, steps = PROBLEMS[name]
        module, schedule, target = payload_ir.load(payload), transform_script.load(EXAMPLES / steps), targets.host()
        self.space = Space(schedule, open_params(module, schedule, {}, target), {})
        self.best = min(times.values(), default=math.inf)
        self._requirements = Requirements(module, schedule, target)
        self._arguments = random_arguments(Signature(find_entry(module, None)))
        self._applier = Applier(module, self.space, target, "main", self._arguments, threads=1)
        self._yardstick = payload_ir.compile(
            transform_script.apply(module, transform_script.suggest(module)), threads=1
        )
        self._applied, self._times, self._submitted = applied, times, []

    def is_allowed(self, candidate: Candidate) -> bool:
        return self.space.allows(candidate) and self._requirements.hold(self.space.params(candidate))

    def call(self, method: str, candidate: Candidate, form: str) -> Applied:
        if (key := key_of(candidate)) not in self._applied:
            self._applied[key] = self._applier.apply(candidate, form)
        return self._applied[key]

    def time(self, digest: str, text: str) -> float:
        """Over that of the suggested schedule, which is called in turn with it, since the machine's speed drifts."""
        if digest not in self._times:
            kernel, own, other = payload_ir.compile(payload_ir.parse(text), threads=1), [], []
            while not own or len(own) < next(n for k, n in CALLS.items() if min(own) / min(other) <= k * self.best):
                own.append(self._seconds(kernel))
                other.append(self._seconds(self._yardstick))
            self._times[digest] = min(own) / min(other)
            self.best = min(self.best, self._times[digest])
        return self._times[digest]

    def _seconds(self, kernel) -> float:
        """Of the thread's processor time, which other programs disturb least."""
        started = time.thread_time()
        kernel(*self._arguments)
        return time.thread_time() - started

    def has_room(self) -> bool:
        return not self._submitted

    def submit(self, digest: str, program, best: float) -> None:
        self._submitted.append((digest, Outcome("valid", self.time(digest, program.text))))

    def collect(self) -> tuple[str, Outcome]:
        return self._submitted.pop()

    def tuned(self, trials: int, seed: int) -> list[str]:
        """The digests of its valid trials."""
        with closing(Study(None)) as study:
            settings = Settings(trials=trials, seed=seed)
            Explorer(self.space, self.is_allowed, self, "estimated", self, study, settings, None).explore()
            return [trial.digest for _, trial in ranked(study.trials)]

    def drawn(self, trials: int, seed: int) -> list[str]:
        """The same, of what is written and then of distinct candidates that meet the requirements."""
        generator, tried = random.Random(seed), {key_of(self.space.written): self.space.written}
        while len(tried) < trials:
            if self.is_allowed(candidate := self.space.random_candidate(generator)):
                tried[key_of(candidate)] = candidate
        valid = [
            each for candidate in tried.values() if not (each := self.call("apply", candidate, "estimated")).failure
        ]
        for each in valid:
            self.time(each.digest, each.program.text)
        return [each.digest for each in valid]

    def finals(self, searches: list[list[str]]) -> list[float]:
        """Each one's ratio. The least of many single timings is the luckiest, and so would be no fair mark."""
        finalists = [sorted(set(digests), key=self._times.get)[:FINALISTS] for digests in searches]
        texts = {each.digest: each.program.text for each in self._applied.values() if not each.failure}
        entered = set(sorted(texts.keys() & self._times.keys(), key=self._times.get)[:BEST_KNOWN]).union(*finalists)
        kernels = {digest: payload_ir.compile(payload_ir.parse(texts[digest]), threads=1) for digest in entered}
        least = dict.fromkeys(entered, math.inf)
        for _, (digest, kernel) in itertools.product(range(FINAL_TURNS), kernels.items()):
            least[digest] = min(least[digest], *(self._seconds(kernel) for _ in range(3)))
        return [min(map(least.get, digests)) / min(least.values()) for digests in finalists]


def compare(name: str, problem: Problem, trials: int, seeds: int) -> bool:
    """Prints a row, and tells whether the tuner's median is no worse and all its seeds are close to the best."""
    searches = [problem.tuned(trials, seed) for seed in range(seeds)]
    searches += [problem.drawn(4 * trials, seed) for seed in range(seeds)]
    *ratios, default = problem.finals([*searches, problem.drawn(1, 0)])
    tuned, drawn = ratios[:seeds], ratios[seeds:]
    cells = [name, f"{problem.space.size:,}", f"{default:.1f}"]
    for ratios in (tuned, drawn):
        close = f"{sum(ratio <= CLOSE for ratio in ratios)} of {len(ratios)}"
        cells += [f"{statistics.median(ratios):.2f}", f"{max(ratios):.2f}", close]
    print(f"| {' | '.join(cells)} |", flush=True)
    return statistics.median(tuned) <= statistics.median(drawn) and max(tuned) <= CLOSE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=f"some of: {', '.join(PROBLEMS)}")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--times", type=Path, default=ROOT / "build" / "tuning", help="the folder of remembered times")
    options = parser.parse_args()
    options.times.mkdir(parents=True, exist_ok=True)
    keep_freed_memory()

    print(f"On one thread of {targets.host().cpu}, with {options.seeds} seeds:\n")
    print(f"| Problem | Candidates | Default | Tuner, {options.trials} trials: median | Worst | Within 10% ", end="")
    print(f"| Random, {4 * options.trials} trials: median | Worst | Within 10% |\n{'| --- ' * 9}|", flush=True)
    passed = []
    for name in options.problems or PROBLEMS:
        stem = options.times / f"{targets.host().cpu} {name}"
        with shelve.open(f"{stem} candidates") as applied, shelve.open(f"{stem} times") as times:
            passed.append(compare(name, Problem(name, applied, times), options.trials, options.seeds))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
