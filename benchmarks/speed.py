"""Time each workload's schedule beside the other ways to run it. Prints a Markdown table."""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
from peers import fused_attention, iree_peer, limit_threads, torch_peers
from timing import keep_freed_memory, race

import payload_ir
import transform_script

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "workloads"))
from workloads import WORKLOADS, inputs  # noqa: E402

OWN_PEERS = {"attention": {"PyTorch SDPA": fused_attention}}


def measure(name: str, threads: int) -> tuple[dict[str, float], dict[str, float]]:
    """Milliseconds for our two schedules, and for the peers."""
    payload, arrays = ROOT / "workloads" / f"{name}.mlir", inputs(name)
    peers = torch_peers(WORKLOADS[name].fn, arrays) | {"IREE": iree_peer(payload, arrays, threads)}
    peers |= {peer: build(arrays) for peer, build in OWN_PEERS.get(name, {}).items()}
    module = payload_ir.load(payload)
    schedules = {
        "shipped": transform_script.load(next((ROOT / "schedules").glob(f"{name}.*"))),
        "suggested": transform_script.suggest(module),
    }
    ours = {}
    for label, schedule in schedules.items():
        kernel = payload_ir.compile(transform_script.apply(module, schedule), threads=threads)
        np.testing.assert_allclose(kernel(*arrays), peers["PyTorch"]().numpy(), rtol=1e-4, atol=1e-4)
        ours[label] = lambda kernel=kernel: kernel(*arrays)
    times = race(peers | ours)
    return {label: times[label] for label in ours}, {peer: times[peer] for peer in peers}


def draw(ratios: dict[int, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 3.6), layout="constrained").subplots()
    width = 0.8 / len(ratios)
    for number, (threads, row) in enumerate(ratios.items()):
        places = np.arange(len(row)) + (number + 0.5) * width - 0.4
        bars = axes.bar(places, list(row.values()), width, label=f"{threads} thread{'s' * (threads > 1)}")
        axes.bar_label(bars, fmt="%.2f", fontsize=7)
        axes.set_xticks(range(len(row)), list(row), rotation=20, ha="right")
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
        print(f"\n{threads} thread(s)\n\n| Workload | Best peer | Its ms | Our ms | Ratio | With `suggest` |")
        print("| --- | --- | ---: | ---: | ---: | ---: |")
        rows = {}
        for name in options.names:
            ours, peers = measure(name, threads)
            best = min(peers, key=peers.get)
            shipped, suggested = rows[name] = [peers[best] / time for time in ours.values()]
            times = f"{peers[best]:.2f} | {ours['shipped']:.2f}"
            print(f"| {name} | {best} | {times} | {shipped:.2f} | {suggested:.2f} |", flush=True)
        means = " | ".join(f"{statistics.geometric_mean(column):.2f}" for column in zip(*rows.values(), strict=True))
        print(f"| geometric mean | | | | {means} |")
        ratios[threads] = {name: row[0] for name, row in rows.items()}
    if options.chart:
        draw(ratios, options.chart)


if __name__ == "__main__":
    main()
