"""Putting an object file's code into this process."""

from __future__ import annotations

import ctypes
import os
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from llvmlite import binding

from payload_ir.native import targets
from payload_ir.native.codegen.support import pool_source
from payload_ir.native.runtime.backend import LlvmModule, initialise

_POOL_LOCK = threading.Lock()


class Library:
    """An object's code, which stays for as long as this does.

    JITLink keeps an object's sections together and reaches imports through a table, so those may be anywhere. Each
    library has a JIT of its own, since a JIT never frees all that it knew of one.
    """

    def __init__(self, code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> None:
        initialise()
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in imports.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        jit = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        tracker = builder.link(jit, "library")
        self.addresses: dict[str, int] = {name: tracker[name] for name in exports}
        weakref.finalize(self, _unload, tracker, jit).atexit = False  # a daemon thread may be running it


def _unload(tracker: Any, jit: Any) -> None:
    tracker.close()
    jit.close()


def pool_address() -> int:
    """Of `ts.parallel`. All kernels of a process share the one pool, which is never freed."""
    with _POOL_LOCK:
        return _pool().addresses["ts.parallel"]


@cache
def _pool() -> Library:
    no_atfork = "define internal i32 @pthread_atfork(ptr, ptr, ptr) { ret i32 0 }"  # libc has it only for static links
    code = LlvmModule(pool_source(targets.host(), "") + no_atfork, targets.host()).object()
    library = Library(code, {}, ["ts.parallel", "ts.after_fork"])
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(library.addresses["ts.after_fork"]))
    return library
