"""The hand-written LLVM IR beside this file, which generated code calls."""

from __future__ import annotations

import string
from pathlib import Path

from payload_ir.target import Meaning, Target

FULL_BACK_END = '"ts-full-back-end"'
"""On an `optnone` function: it skips the optimiser alone.

LLVM 22.1 aborts on a `vpblendw` of the last lane in a function that skips the back end's passes as well.
"""


def source(name: str, **fields: object) -> str:
    """A file's text, with each `$field` filled in."""
    return string.Template(Path(__file__).with_name(name).read_text(encoding="utf-8")).substitute(fields)


def pool_source(target: Target, linkage: str) -> str:
    """The thread pool. Whoever uses it supplies `pthread_atfork`."""
    pause = target.intrinsic(Meaning.PAUSE)
    assert pause is not None
    return source("pool.ll", pause=f"@{pause.name}({', '.join(map(' '.join, pause.immediates))})", linkage=linkage)
