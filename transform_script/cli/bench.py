from __future__ import annotations

import json
from typing import Any

import click

from transform_script.cli import _options as options


@click.command("bench")
@options.scheduling
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.seconds
@click.option("--no-baseline", is_flag=True, help="Do not run the unscheduled payload, which can be slow.")
@options.compiling
@options.link
@options.inputs
def command(
    request: options.Request,
    as_json: bool,
    seconds: int,
    no_baseline: bool,
    entry: str | None,
    threads: int | None,
    link: tuple[str, ...],
    **inputs: Any,
) -> None:
    """Show the time, GFLOP/s and speed-up over the unscheduled payload.

    The time is that of the best call. A schedule whose results differ from the unscheduled payload's is refused.
    """
    import payload_ir
    from payload_ir import call_convention
    from payload_ir.native.runtime.cache import cached_compile
    from transform_script.cli._arguments import arguments_for
    from transform_script.cli._interrupts import running_native_code
    from transform_script.cli._job import Job
    from transform_script.cli._measuring import count_flops, time_calls
    from transform_script.cli._output import write_output

    job = Job(request)
    module, unscheduled = job.apply(), job.unscheduled()
    signature = call_convention.Signature(call_convention.find_entry(unscheduled, entry))
    arguments = arguments_for(signature, **inputs)
    flops = count_flops(signature.function, arguments)
    kernel = cached_compile(module, threads, entry, job.cpu).linked(link)
    with running_native_code():
        results, baseline = signature.observe(kernel, arguments), None
        if not no_baseline:
            plain = cached_compile(unscheduled, threads, entry, job.cpu).linked(link)
            if difference := call_convention.compare(
                results, signature.observe(plain, arguments), call_convention.tolerance_of(module)
            ):
                message, remedy = f"the schedule changes a result: {difference}", "`apply --check` names the step"
                raise payload_ir.Error(message, signature.function.location, help=remedy)
            baseline = time_calls(plain, [array.copy() for array in arguments], seconds).best_ms
        timing = time_calls(kernel, [array.copy() for array in arguments], seconds)
    gflops = None if flops is None else flops / timing.best_ms / 1e6
    speedup = None if baseline is None else baseline / timing.best_ms
    if as_json:
        figures = {"time_ms": timing.best_ms, "median_ms": timing.median_ms, "calls": timing.calls, "flops": flops}
        figures |= {"gflops": gflops, "baseline_ms": baseline, "speedup": speedup}
        write_output("-", json.dumps(figures) + "\n")
        return
    rows = {"time": f"{timing.best_ms:.4g} ms (best of {timing.calls}, median {timing.median_ms:.4g})"}
    rows["GFLOP/s"] = "unknown: the float operations cannot be counted" if gflops is None else f"{gflops:.4g}"
    if speedup is not None:
        rows |= {"unscheduled": f"{baseline:.4g} ms", "speed-up": f"{speedup:.2f}x"}
    write_output("-", "".join(f"{name:12} {text}\n" for name, text in rows.items()))
