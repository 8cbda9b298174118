from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from transform_script.cli import _options as options

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation
    from transform_script.interpreter.statements import Applied, Interpreter


@click.command("apply")
@options.scheduling
@options.output("Where to write.  [default: standard output]", default="-")
@click.option(
    "--emit",
    type=click.Choice(["mlir", "passes", "lowered", "llvm", "asm"]),
    default="mlir",
    help="What to write: the payload, the same after each lowering pass or after the last, or its code.",
)
@click.option("--check", is_flag=True, help="Run the payload after each step, and name the first to change a result.")
@click.option("--print-after-each", is_flag=True, help="Show the payload after each step, on standard error.")
@click.option("--stop-after", type=click.IntRange(1), metavar="LINE", help="Leave out the steps after this line.")
@click.option("--timing", is_flag=True, help="Show how long each step took, on standard error.")
@options.compiling
@options.link
@options.inputs
def command(
    request: options.Request,
    output: str,
    emit: str,
    check: bool,
    print_after_each: bool,
    stop_after: int | None,
    timing: bool,
    entry: str | None,
    threads: int | None,
    link: tuple[str, ...],
    **inputs: Any,
) -> None:
    """Print the scheduled payload, or the code that it compiles to."""
    from transform_script.cli import _watching
    from transform_script.cli._job import Job
    from transform_script.cli._output import check_outputs, write_output

    job = Job(request)
    is_update = emit == "mlir" and not request.payload.lower().endswith(".onnx")
    check_outputs(output, inputs=[*(job.schedule_files if is_update else job.files), *link, inputs["input"]])
    if stop_after is not None:
        _watching.stop_after(job, stop_after)
    steps: list[Applied] = []
    watchers: list[Callable[[Interpreter, Applied], None]] = [lambda _, applied: steps.append(applied)]
    if print_after_each:
        watchers.append(_watching.print_payload)
    if check:
        watchers.append(checker := _watching.ResultCheck(job, entry, threads, link, **inputs))

    def observe(interpreter: Interpreter, applied: Applied) -> None:
        for watcher in watchers:
            watcher(interpreter, applied)

    module = job.apply(observe)
    if timing:
        _watching.print_timing(steps)
    if check:
        click.echo(f"the results are the same after each step that changed the payload ({checker.checked})", err=True)
    if emit == "mlir":
        write_output(output, str(module))
    elif emit in ("passes", "lowered"):
        write_output(output, _lowered(module, entry, job.cpu, emit == "passes"))
    else:
        from payload_ir.native.runtime.compiling import compile_module

        kernel = compile_module(module, entry, threads, job.cpu)
        write_output(output, kernel.llvm if emit == "llvm" else kernel.assembly)


def _lowered(module: Operation, entry: str | None, cpu: str | None, each_pass: bool) -> str:
    from payload_ir.native.runtime.compiling import lower_module

    stages: list[str] = []

    def watch(name: str, stage: Operation) -> None:
        if each_pass:
            stages.append(f"// after {name}\n{stage}")

    lowered = lower_module(module, entry, cpu, watch)
    return "// -----\n".join(stages) or str(lowered)
