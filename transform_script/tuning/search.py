"""Setting a search up: the space, the reference results, the workers and the study."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from payload_ir import call_convention, evaluate
from payload_ir.call_convention import Signature, find_entry
from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.prototype import Runnable
from payload_ir.core.ir import Operation
from payload_ir.evaluate.numbers import constant_value
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.native import targets
from payload_ir.native.runtime.compiling import compile_module
from payload_ir.native.runtime.imports import resolve
from payload_ir.support.errors import Error, Location, Source
from payload_ir.syntax.printer import op_text
from payload_ir.target import Target
from transform_script.interpreter.apply import check_params
from transform_script.language import tree as t
from transform_script.language.files import read_schedule
from transform_script.suggesting import SUGGESTED, sections_of
from transform_script.suggesting.winners import Winners
from transform_script.tuning.applying import Applier, Form
from transform_script.tuning.choices import Candidate
from transform_script.tuning.concluding import conclude
from transform_script.tuning.exploring import Explorer, Watcher
from transform_script.tuning.hosts import Hosts, Processor, ThisHost
from transform_script.tuning.measuring import Bench
from transform_script.tuning.params import Requirements, open_params
from transform_script.tuning.prefix import outline
from transform_script.tuning.programs import digest_of, weights_of
from transform_script.tuning.result import Result
from transform_script.tuning.settings import Settings
from transform_script.tuning.space import Space
from transform_script.tuning.study import SCHEDULE, THREADS, Study
from transform_script.tuning.workers import ForkedWorker

LARGE_MODEL = 48
"""Structured ops. From there on, it takes too long to compile every candidate whole, or to apply several for one."""


def search(
    module: Operation,
    schedule: t.Schedule,
    settings: Settings,
    watcher: Watcher | None = None,
    hosts: Hosts | None = None,
) -> Result:
    """`hosts` are by default those that the settings name."""
    signature, given = Signature(find_entry(module, settings.entry)), settings.arguments
    arguments = (
        call_convention.random_arguments(signature, settings.seed)
        if given is None
        else signature.check_arguments(given)
    )
    with ExitStack() as stack:
        study = stack.enter_context(closing(Study(settings.study)))
        file = (schedule.body[0] if schedule.body else module).location.file
        suggestion = (study.suggestion or str(schedule)) if file == SUGGESTED else None
        schedule = schedule if suggestion is None else read_schedule(Source(SUGGESTED, suggestion))
        check_params(schedule, module, settings.params)
        hosts = hosts or stack.enter_context(closing(_hosts(settings, study)))
        target = targets.named(settings.cpu) if settings.cpu else hosts.processor.target
        threads = settings.threads or hosts.processor.cores
        space = Space(schedule, open_params(module, schedule, settings.params, target), settings.params)
        keep_winners = _keeper(module, space, settings, target)
        if settings.study:
            study.claim(_subject(module, space, settings, signature.name, arguments, hosts.processor), suggestion)
        form = _form(module, settings)
        hosts.prepare(_bench(module, signature, arguments, threads, form, settings), settings.limits)
        applier = ForkedWorker(Applier(module, space, target, signature.name, arguments, threads), settings.limits)
        stack.enter_context(closing(applier))
        requirements = Requirements(module, schedule, target)

        def is_allowed(candidate: Candidate) -> bool:
            return space.allows(candidate) and requirements.hold(space.params(candidate))

        explorer = Explorer(space, is_allowed, applier, form, hosts, study, settings, watcher)
        explorer.explore()
        result = conclude(explorer, file)
    keep_winners(space.params(study.trials[result.best_trial].candidate))
    return result


def _bench(
    module: Operation, signature: Signature, arguments: Sequence[Array], threads: int, form: Form, settings: Settings
) -> Bench:
    entry, links = signature.name, list(map(os.path.abspath, settings.link))
    resolve((), settings.link)  # a library that cannot be loaded would fail every trial
    expected = signature.observe(_judge(module, entry, links), arguments)
    weights = list(map(constant_value, weights_of(find_entry(module, entry)))) if form == "pieces" else []
    tolerance = call_convention.tolerance_of(module)
    return Bench(settings.objective, entry, threads, settings.cpu, arguments, expected, tolerance, weights, links)


def _judge(module: Operation, entry: str, links: Sequence[str]) -> Runnable:
    """The unscheduled payload. The reference engine takes a loop one trip at a time, which for a real nest is hours."""
    if any(map(is_loop, module.walk())):
        return compile_module(module, entry, threads=1).linked(links)
    return evaluate.prepare(module, entry)


def _keeper(module: Operation, space: Space, settings: Settings, target: Target) -> Callable[[dict[str, Any]], None]:
    """What puts the best params in the file of winners. Anything wrong with that shows before the search."""
    if settings.winners is None:
        return lambda params: None
    winners, sections = Winners(settings.winners, may_be_new=True), sections_of(module, target)
    if space.params(space.written).keys().isdisjoint(p.name for section in sections for p in section.params.values()):
        message = "winners are kept for the params that `suggest` writes, and this schedule has none of them"
        raise Error(
            message, Location.of_file(os.fspath(settings.winners)), help="tune `-s auto`, or an edited copy of it"
        )
    return partial(winners.update, sections)


def _form(module: Operation, settings: Settings) -> Form:
    if settings.objective != "time":
        return "whole"
    return "pieces" if sum(map(is_structured, module.walk())) >= LARGE_MODEL else "estimated"


def _hosts(settings: Settings, study: Study) -> Hosts:
    is_runnable = targets.runs_here(targets.named(settings.cpu))
    if settings.cluster is not None:
        from transform_script.tuning.cluster import Cluster

        is_timed = settings.objective == "time"
        # A count of code for a named processor is the same wherever it is taken.
        host = study.subject.get("CPU") if is_timed or not settings.cpu else None
        return Cluster(settings.cluster, is_timed, host, settings.cpu)
    if not is_runnable:
        message = f"this processor cannot run code for {settings.cpu}, and every candidate is run"
        raise Error(message, Location.of_file("<cpu>"), help="leave out the CPU, or use a cluster that has one")
    return ThisHost()


def _subject(
    module: Operation, space: Space, settings: Settings, entry: str, arguments: Sequence[Array], host: Processor
) -> dict[str, str]:
    """All that the values of trials depend on."""

    def hashed(*parts: bytes) -> str:
        return f"sha256:{hashlib.sha256(b''.join(parts)).hexdigest()}"

    options = [(choice.name, choice.labels) for choice in space.choices]
    is_sample = settings.is_sample or settings.arguments is None
    is_timed = settings.objective == "time"
    return {
        "payload": f"sha256:{digest_of(op_text(module, is_bare=True))}",
        "entry": entry,
        "objective": settings.objective,
        "CPU": (targets.named(settings.cpu) if settings.cpu and not is_timed else host.target).cpu,
        "target": settings.cpu or "host",
        "set of fixed params": repr(dict(sorted(settings.params.items()))),
        SCHEDULE: hashed(ascii((outline(space.schedule.body), options)).encode()),
        THREADS: str(settings.threads or host.cores) if is_timed else "any",
        "shape of arguments": repr([list(array.shape) for array in arguments]),
        "input": "random" if is_sample else hashed(*(array.tobytes() for array in arguments)),
    }
