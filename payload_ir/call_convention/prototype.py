"""Checking the arguments of a call, and handing back its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from payload_ir.call_convention.arrays import Array, is_bfloat16, round_to_bf16
from payload_ir.call_convention.overlap import are_one_view, arrays_overlap, overlaps_itself
from payload_ir.call_convention.parameters import Agreement, Axis, Parameter, Sharing
from payload_ir.call_convention.tensors import is_torch_tensor, shared_array, shared_tensor
from payload_ir.support.errors import Error, Location, Note


class Runnable(Protocol):
    """A payload's entry, on either engine."""

    def __call__(self, *arguments: object) -> Any: ...

    def reset(self) -> None: ...


@dataclass(eq=False)
class Prototype:
    """How a function is called. It holds no IR, so a saved kernel has one too.

    An engine calls `check_arguments`, runs the function on what that gives, and returns `pack_results`.
    """

    name: str
    location: Location
    parameters: Sequence[Parameter]
    results: Sequence[Parameter]
    buffers: Sequence[int]
    """The positions of the arguments whose changes the caller sees."""
    agreements: Sequence[Agreement]
    sharing: Sharing
    model: Any
    """What `Model.to_data` gave for an imported function, and None for any other."""

    def call_with_tensors(self, call: Callable[..., Any], arguments: Sequence[object]) -> Any:
        """Torch tensors are passed as arrays in the same memory, and the results come back as tensors."""
        try:
            arrays = [shared_array(given) if is_torch_tensor(given) else given for given in arguments]
        except (BufferError, RuntimeError, ValueError) as failure:
            remedy = "pass a dense tensor that is in the processor's memory"
            raise Error(f"a tensor cannot be read: {failure}", self.location, help=remedy) from None
        results = call(*arrays)
        return tuple(map(shared_tensor, results)) if isinstance(results, tuple) else shared_tensor(results)

    def check_arguments(self, arguments: Sequence[object], keeps_bfloat16: bool = False) -> list[Array]:
        """Aligned row-major arrays of the right dtypes and shapes; 0-D for scalars.

        Each is the caller's own array where that will do. One that the function may write is writable.
        bf16 is float32, unless it is given as bfloat16 and the engine `keeps_bfloat16`.
        """
        if len(arguments) != len(self.parameters):
            count = len(self.parameters)
            raise Error(
                f"`@{self.name}` takes {count} argument{'s' * (count != 1)}, but got {len(arguments)}",
                self.location,
                help="pass " + (", ".join(f"arg{i}: {p.type}" for i, p in enumerate(self.parameters)) or "none"),
            )
        arrays: list[Array] = []
        converted = []
        for parameter, given in zip(self.parameters, arguments, strict=True):
            if not (
                type(given) is np.ndarray
                and given.dtype is parameter.dtype
                and given.shape == parameter.shape
                and given.flags.carray
                and parameter.is_exact
                and not parameter.is_copied
            ):
                converted.append(len(arrays))
                given = self._converted(len(arrays), given, keeps_bfloat16)
            arrays.append(given)
        for agreement in self.agreements:
            self._check_agreement(agreement, arrays)
        if self.sharing.written:
            self._separate(arguments, arrays, converted)
        return arrays

    def _separate(self, given: Sequence[Any], arrays: list[Array], converted: Sequence[int]) -> None:
        """Refuse arrays that overlap where the function would not see it as it is, or relies on their being apart."""
        sharing = self.sharing
        for first in (at for at in converted if at in self.buffers and not np.may_share_memory(given[at], arrays[at])):
            for second in self.buffers if first in sharing.written else sharing.written:
                if second != first and arrays_overlap(given[first], given[second]):
                    if not (self.parameters[first].is_exact and are_one_view(given[first], given[second])):
                        raise self._overlap(first, second, f"arg{first} must be converted, so a write would be lost")
                    arrays[second] = arrays[first]
        for first, second in sharing.apart:
            if np.may_share_memory(arrays[first], arrays[second]):
                if (first, second) in sharing.may_be_same and are_one_view(arrays[first], arrays[second]):
                    continue
                raise self._overlap(first, second, "the function writes one and relies on their being apart")
        for tensor, buffer in sharing.unchanging:
            if np.may_share_memory(arrays[tensor], arrays[buffer]):
                arrays[tensor] = arrays[tensor].copy()

    def _overlap(self, first: int, second: int, harm: str) -> Error:
        message = f"arg{first} of `@{self.name}` overlaps arg{second}, but {harm}"
        return Error(message, self.location, help="pass a copy of the one that is only read, or of either")

    def _converted(self, position: int, given: object, keeps_bfloat16: bool) -> Array:
        parameter = self.parameters[position]
        array = self._scalar(position, given) if parameter.is_scalar else self._array(position, given)
        if position in self.sharing.written:
            if not isinstance(given, np.ndarray) or not given.flags.writeable:
                raise self._mismatch(position, "a read-only array, and the function writes it", "pass a copy")
            if overlaps_itself(given):
                raise self._mismatch(position, "elements that overlap, and the function writes them", "pass a copy")
        if parameter.is_bf16:
            array = array if keeps_bfloat16 and is_bfloat16(array) else round_to_bf16(array)
        elif not parameter.is_exact and array.size:
            array = self._wrapped(position, array)
        if parameter.is_copied:
            return np.array(array, order="C")
        return np.require(array, requirements=("C", "A"))

    def _array(self, position: int, given: object) -> Array:
        parameter = self.parameters[position]
        if not isinstance(given, np.ndarray | np.generic):
            remedy = f"pass `numpy.asarray(x, dtype=numpy.{parameter.dtype})`"
            raise self._mismatch(position, f"a `{type(given).__name__}`, not a NumPy array", remedy)
        if given.dtype != parameter.dtype and not (parameter.is_bf16 and is_bfloat16(given)):
            raise self._mismatch(
                position, f"dtype {given.dtype}", f"convert it with `.astype(numpy.{parameter.dtype})`"
            )
        if not parameter.fits(given.shape):
            sizes = ", ".join("any" if size is None else str(size) for size in parameter.shape or ())
            raise self._mismatch(position, f"shape {given.shape}", f"pass an array of shape ({sizes})")
        return np.asarray(given)

    def _scalar(self, position: int, given: object) -> Array:
        """Any number will do if the type can hold it, as Python's numbers have no width."""
        dtype = self.parameters[position].dtype
        if isinstance(given, np.ndarray | np.generic):
            if given.ndim:
                raise self._mismatch(position, f"shape {given.shape}", "pass a single number")
            given = given.item()
        if not isinstance(given, {"f": int | float, "c": int | float | complex}.get(dtype.kind, int)):
            remedy = "pass a number" if dtype.kind in "fc" else "pass an integer"
            raise self._mismatch(position, f"a `{type(given).__name__}`", remedy)
        if dtype.kind not in "fc":
            assert isinstance(given, int)
            return self._wrapped(position, np.array(int(given), object))
        try:
            with np.errstate(over="ignore"):
                return np.array(given, dtype)
        except OverflowError:
            raise self._mismatch(position, "an integer too large for any float", "pass a smaller number") from None

    def _wrapped(self, position: int, integers: Array) -> Array:
        """Integers in the type's own range."""
        parameter = self.parameters[position]
        assert parameter.limits is not None
        least, most = parameter.limits
        for extreme in (int(integers.min()), int(integers.max())):
            if not least <= extreme <= most:
                raise self._mismatch(position, f"the value {extreme}", f"pass values from {least} to {most}")
        if parameter.dtype.kind == "i":
            integers = (integers.astype(object) - least) % (-2 * least) + least
        return np.asarray(integers).astype(parameter.dtype)

    def _mismatch(self, position: int, got: str, remedy: str) -> Error:
        message = f"arg{position} of `@{self.name}` is a `{self.parameters[position].type}`, but got {got}"
        return Error(message, self.location, help=remedy)

    def _check_agreement(self, agreement: Agreement, arrays: Sequence[Array]) -> None:
        (argument, dimension), other, op_name, location = agreement
        size, wanted = arrays[argument].shape[dimension], agreement.wanted([array.shape for array in arrays])
        if size != wanted:
            whose = f", as dimension {other.dimension} of arg{other.argument} is" if isinstance(other, Axis) else ""
            raise Error(
                f"dimension {dimension} of arg{argument} is {size}, but must be {wanted}{whose}",
                self.location,
                [Note(location, f"this `{op_name}` runs along both")],
                help="pass arrays whose dynamic sizes agree",
            )

    def pack_results(self, results: Sequence[Array], arguments: Sequence[object], checked: Sequence[Array]) -> Any:
        """One array, or a tuple: the results or, if the function has none, its buffer arguments.

        `checked` came from `check_arguments(arguments)`. What the function wrote to a copy reaches the caller now.
        """
        buffers = []
        for position in self.buffers:
            given, used = arguments[position], checked[position]
            if given is not used and isinstance(given, np.ndarray):
                if position in self.sharing.written:
                    given[...] = used
                used = given
            buffers.append(used)
        outputs = results if self.results else buffers
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def observe(self, kernel: Runnable, arguments: Sequence[Any]) -> list[Array]:
        """All that a first call does: its results, then its buffer arguments. `arguments` stay as they are.

        `kernel` may be of a scheduled copy of the function, in which tensors have become buffers.
        """
        passed = [np.array(given) if i in self.buffers else given for i, given in enumerate(arguments)]
        kernel.reset()
        returned = kernel(*passed)
        results = [] if not self.results else list(returned) if isinstance(returned, tuple) else [returned]
        return [*results, *(passed[position] for position in self.buffers)]
