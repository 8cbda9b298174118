from __future__ import annotations

import click


@click.command("lint")
@click.argument("schedules", metavar="SCHEDULE...", nargs=-1, required=True)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def command(schedules: tuple[str, ...], strict: bool) -> None:
    """Check schedules without a payload.

    It reports unknown steps and arguments, wrong kinds of value and undefined names, and warns of unused ones.
    """
    import transform_script
    from payload_ir import Error
    from transform_script.language.lint import MAX_PROBLEMS, Problem, lint

    has_failed = False
    for path in schedules:
        try:
            problems = lint(transform_script.load(path))
        except Error as error:
            problems = [Problem(error)]
        for problem in problems:
            click.echo(problem, err=True)
        if is_cut := len(problems) == MAX_PROBLEMS:
            click.echo(f"{path}: stopped after {MAX_PROBLEMS} problems", err=True)
        has_failed |= is_cut or any(strict or not problem.is_warning for problem in problems)
    if has_failed:
        raise click.exceptions.Exit(1)
