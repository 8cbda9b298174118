"""Recursion that does not use Python's stack."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, TypeVar

T = TypeVar("T")

Task = Generator[Any, Any, T]
"""A generator that calls another by `result = yield other(...)`."""


def run(task: Task[T]) -> T:
    """Run a task to its end. An exception passes up through the callers, as in a plain call."""
    stack: list[Task[Any]] = [task]
    result: Any = None
    error: BaseException | None = None
    while stack:
        try:
            callee = stack[-1].send(result) if error is None else stack[-1].throw(error)
        except StopIteration as done:
            stack.pop()
            result, error = done.value, None
        except BaseException as raised:
            stack.pop()
            error = raised
        else:
            stack.append(callee)
            result = error = None
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]
