"""What a user asks of a search."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import field, frozen

from payload_ir.support.errors import Error, Location
from transform_script.tuning.trials import OBJECTIVES, Objective
from transform_script.tuning.workers import Limits

MAX_TRIAL_SECONDS = 1e6
_CLEAR_WIN = 0.98


@frozen(kw_only=True)
class Settings:
    """`transform_script.tune` describes these. `is_sample` says that `arguments` are random ones.

    The timeout counts from `started`, a reading of `time.monotonic`.
    """

    objective: Objective = "time"
    trials: int = 60
    timeout: float | None = None
    seed: int = 0
    params: Mapping[str, Any] = field(factory=dict)
    arguments: Sequence[Any] | None = None
    is_sample: bool = False
    entry: str | None = None
    threads: int | None = None
    cpu: str | None = None
    study: str | os.PathLike[str] | None = None
    cluster: str | None = None
    trial_timeout: float = 60
    trial_memory: int | None = None
    winners: str | os.PathLike[str] | None = None
    link: Sequence[str | os.PathLike[str]] = ()
    started: float = field(factory=time.monotonic)

    def __attrs_post_init__(self) -> None:
        here = Location.of_file("<tune>")
        if self.objective not in OBJECTIVES:
            raise Error(f"there is no objective {self.objective!r}", here, help=f"use {', '.join(OBJECTIVES)}")
        for name in ("trials", "timeout", "threads", "trial_timeout", "trial_memory"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise Error(f"`{name}` must be more than 0, not {value}", here)
        if self.winners is not None and self.objective != "time":
            raise Error("winners are kept only for the objective `time`", here)
        if not isinstance(self.link, Sequence) or not all(isinstance(each, str | os.PathLike) for each in self.link):
            raise Error("candidates run in another process, so `link` takes only the paths of libraries", here)
        if self.seed < 0:
            raise Error(f"`seed` must be 0 or more, not {self.seed}", here)

    @property
    def deadline(self) -> float:
        return self.started + (self.timeout or math.inf)

    @property
    def limits(self) -> Limits:
        memory = self.trial_memory and min(self.trial_memory << 20, 1 << 62)
        return Limits(min(self.trial_timeout, MAX_TRIAL_SECONDS), memory)

    @property
    def margin(self) -> float:
        """What is written stays unless another takes less than this share of its value. Any closer time is noise."""
        return _CLEAR_WIN if self.objective == "time" else 1
