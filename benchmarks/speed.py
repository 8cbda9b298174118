"""Time each workload's schedule beside the other ways to run it. Prints Markdown tables."""

import argparse
import statistics
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from iree.compiler import CompilerToolError
from peers import Contender, iree_peer, limit_threads, torch_peers
from timing import keep_freed_memory, race

import payload_ir
import transform_script

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "workloads"))
from specialists import SPECIALISTS  # noqa: E402

from workloads import COMMON_LAYERS, SPECIAL_LAYERS, WORKLOADS, inputs  # noqa: E402


def is_right(contender: Contender, wanted: torch.Tensor, tolerance: float) -> bool:
    return torch.allclose(torch.as_tensor(contender()).double(), wanted.double(), tolerance, tolerance)


def measure(name: str, threads: int) -> tuple[dict[str, float], dict[str, float]]:
    """Milliseconds for our two schedules, and for the peers."""
    payload, workload, tensors = ROOT / "workloads" / f"{name}.mlir", WORKLOADS[name], inputs(name)
    peers, wanted = torch_peers(workload.fn, tensors), workload.fn(*tensors)
    arguments = [tensor if tensor.dtype == torch.bfloat16 else tensor.numpy() for tensor in tensors]
    if all(isinstance(argument, np.ndarray) for argument in arguments):
        with suppress(CompilerToolError):
            peers["IREE"] = iree_peer(payload, arguments, threads)
    specialists = SPECIALISTS[name](workload.fn, tensors, threads) if name in SPECIALISTS else {}
    peers |= {peer: call for peer, call in specialists.items() if is_right(call, wanted, workload.tolerance)}
    module = payload_ir.load(payload)
    schedules = {
        "shipped": transform_script.load(next((ROOT / "schedules").glob(f"{name}.*"))),
        "suggested": transform_script.suggest(module),
    }
    ours = {}
    for label, schedule in schedules.items():
        ours[label] = partial(payload_ir.compile(transform_script.apply(module, schedule), threads=threads), *arguments)
        if not is_right(ours[label], wanted, workload.tolerance):
            sys.exit(f"the {label} schedule of {name} gives a wrong result")
    times = race(peers | ours)
    return {label: times[label] for label in ours}, {peer: times[peer] for peer in peers}


def print_table(names: list[str], threads: int) -> dict[str, float]:
    """Returns the ratios of the shipped schedules."""
    print(f"\n| {threads} thread{'s' * (threads > 1)} | Best peer | Its time | Ours | Ratio | Suggested |")
    print("| --- " * 6 + "|")
    rows = {}
    for name in names:
        ours, peers = measure(name, threads)
        best = min(peers, key=peers.get)
        shipped, suggested = rows[name] = [peers[best] / time for time in ours.values()]
        times = f"{peers[best]:.2f} | {ours['shipped']:.2f}"
        print(f"| {name} | {best} | {times} | {shipped:.2f} | {suggested:.2f} |", flush=True)
    means = (f"**{statistics.geometric_mean(column):.2f}**" for column in zip(*rows.values(), strict=True))
    print(f"| **Mean** | | | | {' | '.join(means)} |")
    return {name: row[0] for name, row in rows.items()}


def draw(ratios: dict[int, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(11, 3.8), layout="constrained").subplots()
    width = 0.8 / len(ratios)
    for number, (threads, row) in enumerate(ratios.items()):
        places = np.arange(len(row)) + (number + 0.5) * width - 0.4
        bars = axes.bar(places, list(row.values()), width, label=f"{threads} thread{'s' * (threads > 1)}")
        axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set_xticks(range(len(row)), list(row), rotation=30, ha="right")
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_ylabel("best peer's time / ours")
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--chart", type=Path, help="also draw the ratios to this image")
    options = parser.parse_args()
    keep_freed_memory()
    ratios: dict[int, dict[str, float]] = {}
    for threads in options.threads:
        limit_threads(threads)
        for group in (COMMON_LAYERS, SPECIAL_LAYERS):
            if names := [name for name in group if name in options.names]:
                ratios.setdefault(threads, {}).update(print_table(names, threads))
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
