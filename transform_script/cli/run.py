from __future__ import annotations

import io
from typing import Any

import click

from transform_script.cli import _options as options


@click.command("run")
@options.scheduling
@options.output("Save the results as result0, result1, ...  [default: print them]", "OUT.npz")
@click.option("--engine", type=click.Choice(["native", "reference"]), default="native", show_default=True)
@options.compiling
@options.link
@options.inputs
def command(
    request: options.Request,
    output: str | None,
    engine: str,
    entry: str | None,
    threads: int | None,
    link: tuple[str, ...],
    **inputs: Any,
) -> None:
    """Run the scheduled payload.

    The reference engine is slow, and reports access out of bounds, use after free and races.
    """
    import numpy as np

    from payload_ir import call_convention, evaluate
    from payload_ir.native.runtime.cache import cached_compile
    from transform_script.cli._arguments import arguments_for, named_results, with_some_size
    from transform_script.cli._interrupts import running_native_code
    from transform_script.cli._job import Job
    from transform_script.cli._output import check_outputs, write_output

    job = Job(request)
    check_outputs(output, inputs=[*job.files, *link, inputs["input"]])
    module = job.apply()
    # Sizes that must agree show best in the unscheduled payload.
    signature = call_convention.Signature(call_convention.find_entry(job.module, entry))
    if inputs["input"] is None:
        inputs["shape"] = with_some_size(signature, inputs["shape"])
    arguments = arguments_for(signature, **inputs)
    is_native = engine == "native"
    kernel = (
        cached_compile(module, threads, entry, job.cpu).linked(link) if is_native else evaluate.prepare(module, entry)
    )
    with running_native_code():
        returned = kernel(*arguments)
    results: dict[str, Any] = named_results(signature, returned if isinstance(returned, tuple) else [returned])
    if output is None:
        lines = (
            f"{name}: {a.dtype}{list(a.shape)}\n{np.array2string(a, threshold=200)}\n" for name, a in results.items()
        )
        write_output("-", "".join(lines))
    else:
        np.savez(archive := io.BytesIO(), allow_pickle=False, **results)
        write_output(output, archive.getvalue())
