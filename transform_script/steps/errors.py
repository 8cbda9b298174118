"""The errors that no other branch of a schedule may make up for."""

from __future__ import annotations

from payload_ir.support.errors import Error


class DefiniteError(Error):
    """A fault in the schedule, not a refusal: `first_of` does not go on to its next branch."""


class LimitError(DefiniteError):
    """A schedule asks for too much."""
