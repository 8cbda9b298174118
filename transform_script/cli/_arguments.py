"""The arrays that a command runs a payload on."""

from __future__ import annotations

import io
import sys
import zipfile
import zlib
from collections.abc import Sequence
from itertools import count, takewhile

import click
import numpy as np

from payload_ir.call_convention import Signature, random_arguments
from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.call_convention.models import unsigned_dtypes
from payload_ir.support.errors import Error, Location
from transform_script.cli._options import Shapes

_SAVING = "write it with `numpy.savez(file, arg0=..., arg1=...)`"
_SOME_SIZE = 64


def with_some_size(signature: Signature, shape: Shapes) -> Shapes:
    """For a command whose answer does not hang on the size, as a timing does."""
    unsized = [each for at, each in enumerate(signature.parameters) if at not in shape.by_argument]
    if shape.sizes or not any(None in (parameter.shape or ()) for parameter in unsized):
        return shape
    click.echo(f"note: a dynamic size that nothing fixes is {_SOME_SIZE}; `--shape` gives another", err=True)
    return shape._replace(sizes=[_SOME_SIZE])


def arguments_for(signature: Signature, input: str | None, seed: int, shape: Shapes) -> list[Array]:
    if input is None:
        return random_arguments(signature, seed, shape.sizes, shape.by_argument)
    arrays = _read_arguments(input, len(signature.parameters))
    unsigned, _ = unsigned_dtypes(signature.model, signature.location)
    for position, (array, parameter) in enumerate(zip(arrays, signature.parameters, strict=False)):
        if position in unsigned and array.dtype == unsigned[position] and array.itemsize == parameter.dtype.itemsize:
            arrays[position] = array.view(parameter.dtype)
    signature.check_arguments(arrays)
    return arrays


def named_results(signature: Signature, results: Sequence[Array]) -> dict[str, Array]:
    """Unsigned where an imported model's are."""
    _, unsigned = unsigned_dtypes(signature.model, signature.location)
    return {f"result{i}": array.astype(unsigned[i]) if i in unsigned else array for i, array in enumerate(results)}


def _read_arguments(path: str, wanted: int) -> list[Array]:
    here = Location.of_file("<stdin>" if path == "-" else path)
    try:
        with zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read(MAX_RUN_BYTES)) if path == "-" else path) as archive:
            present = set(archive.namelist())
            members = list(takewhile(present.__contains__, (f"arg{number}.npy" for number in count())))
            if len(members) < wanted:
                names = ", ".join(sorted(name.removesuffix(".npy") for name in present)[:8]) or "nothing"
                remedy = f"{_SAVING}; it has {names}"
                raise Error(f"this file has no `arg{len(members)}`", here, help=remedy)
            if sum(archive.getinfo(member).file_size for member in members) > MAX_RUN_BYTES:
                raise Error(f"these arguments are larger than the limit of {MAX_RUN_BYTES:,} bytes", here)
            return [np.lib.format.read_array(archive.open(member)) for member in members]
    except OSError as failure:
        raise Error(f"cannot read this file: {failure.strerror or failure}", here) from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, RuntimeError, MemoryError) as failure:
        raise Error(f"this is not an .npz file of plain arrays: {failure}", here, help=_SAVING) from None
