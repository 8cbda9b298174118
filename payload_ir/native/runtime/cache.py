"""Compiled kernels, kept for one user between processes.

Each is a saved kernel, named by a digest of all that it was made from. Files appear whole, by renaming, and one that is
deleted stays mapped for those who have loaded it. So processes need no lock.
"""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import platformdirs
from xxhash import xxh3_128

from payload_ir.core.attributes import Attribute, DenseElementsAttr, DenseResourceAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.native import targets
from payload_ir.native.runtime.kernel import Kernel
from payload_ir.support.cgroups import usable_cores
from payload_ir.support.drafts import DRAFT_PREFIX
from payload_ir.support.errors import Error, Location, Source

FOLDER_VARIABLE, SIZE_VARIABLE = "TRANSFORM_SCRIPT_CACHE", "TRANSFORM_SCRIPT_CACHE_MIB"
DEFAULT_MIB = 4096
MAX_ENTRIES = 2000  # each new one has all the others looked at
_ENTRIES = "[0-9a-f]" * 32 + ".kernel"
_ABANDONED_SECONDS = 24 * 3600

Part = str | bytes | memoryview


def cached_compile(module: Operation, threads: int | None, entry: str | None = None, cpu: str | None = None) -> Kernel:
    """`compile_module`, unless that has been done before."""
    from payload_ir.native.runtime.compiling import compile_module

    key = [repr((threads, entry, cpu)), *module_key(module)]
    return cached_kernel(key, lambda: compile_module(module, entry, threads, cpu))


def cached_kernel(key: Iterable[Part], build: Callable[[], Kernel]) -> Kernel:
    """`key` is all that `build` depends on, apart from this package's code, LLVM and the machine.

    A cache that cannot be read or written only costs time.
    """
    most, folder = _most_bytes(), _folder()
    if folder is None or not most:
        return build()
    path = folder / f"{_digest([*_surroundings(), *key])}.kernel"
    with suppress(Error):
        kernel = Kernel.load(path)
        with suppress(OSError):
            os.utime(path)
        return kernel
    kernel = build()
    if kernel.runs_here and kernel.saved_bytes <= most:
        with suppress(Error):
            kernel.save(path)
        _trim(folder, most)
    return kernel


def _most_bytes() -> int:
    text = os.environ.get(SIZE_VARIABLE, "").strip() or str(DEFAULT_MIB)
    if not text.isdecimal():
        remedy = "give a whole number, or 0 for no cache"
        raise Error(f"{text!r} is not a size in MiB", Location.of_file(f"${SIZE_VARIABLE}"), help=remedy)
    return int(text) << 20


def _folder() -> Path | None:
    """None if there can be none, or if another user could put code there."""
    folder = Path(
        os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("transform-script"))
    )
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    return folder if status.st_uid in (0, os.geteuid()) and not status.st_mode & stat.S_IWOTH else None


def _trim(folder: Path, most: int) -> None:
    """Delete the entries that were used longest ago, and the drafts of processes that died."""
    entries = []
    for path in folder.glob(_ENTRIES):
        with suppress(OSError):  # another process may be trimming too
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > most or count > MAX_ENTRIES:
            with suppress(OSError):
                path.unlink()
    for draft in folder.glob(f"{DRAFT_PREFIX}*/{_ENTRIES}"):
        with suppress(OSError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(draft.parent)


# Keys


def _digest(parts: Iterable[Part]) -> str:
    digest = xxh3_128()
    for part in parts:
        data = memoryview(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
        digest.update(data.nbytes.to_bytes(8))
        digest.update(data)
    return digest.hexdigest()


def _surroundings() -> list[str]:
    host = targets.host()
    machine = sys.platform, host, sorted(host.features), usable_cores()
    return [package_key("payload_ir"), llvmlite.__version__, repr(machine)]


@cache
def package_key(name: str) -> str:
    """A digest of an imported package's files, since a checkout changes without a new version number."""
    (root,) = map(Path, sys.modules[name].__path__)
    files = sorted(path for path in root.rglob("*.*") if path.parent.name != "__pycache__" and path.is_file())
    return _digest(part for path in files for part in (str(path.relative_to(root)), path.read_bytes()))


def module_key(module: Operation) -> Iterator[Part]:
    """All of a payload, with its weights as they lie in memory. Locations count too, since failures name them."""
    numbers: dict[Value | Block | Attribute | Source, int] = {}
    pending: list[Part] = []

    def number(thing: Value | Block | Attribute | Source) -> int:
        if thing not in numbers:
            numbers[thing] = len(numbers)
            pending.extend(_spelled(thing))
        return numbers[thing]

    for op in module.walk():
        blocks = [[(number(b), *map(number, b.arguments), len(list(b))) for b in each.blocks] for each in op.regions]
        values = [[number(value) for value in group] for group in (op.operands, op.results)]
        attributes = [(name, number(attribute)) for name, attribute in op.attributes.items()]
        place = number(op.location.source), op.location.offset, op.location.layer
        yield repr((op.name, values, attributes, blocks, [*map(number, op.successors)], place, len(pending)))
        yield from pending
        pending.clear()


def _spelled(thing: Value | Block | Attribute | Source) -> list[Part]:
    if isinstance(thing, Source):
        return [thing.name, _digest([thing.text])]
    if isinstance(thing, DenseResourceAttr):
        return [f"resource {thing.type}", thing.blob.data or b""]
    if isinstance(thing, DenseElementsAttr):
        return [f"dense {thing.type}", thing.data]
    return [] if isinstance(thing, Block) else [str(thing.type if isinstance(thing, Value) else thing)]
