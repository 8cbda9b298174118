"""How every speed benchmark here is timed: contenders take turns in one process, and each keeps its best call."""

import ctypes
import math
import platform
import time
from collections.abc import Callable, Mapping

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HOPELESS = 20  # a contender that takes this many times the best is called only twice
_SETTLE_SECONDS = 0.05  # lets the last contender's threads stop spinning


def keep_freed_memory() -> None:
    """Stop glibc from handing big arrays back to the kernel, so that no contender is timed on page faults."""
    if platform.libc_ver()[0] == "glibc":
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 1 << 30)


def race(contenders: Mapping[str, Callable[[], object]], turns: int = 5, calls: int = 5) -> dict[str, float]:
    """Each contender's shortest call, in milliseconds."""
    shortest, made = dict.fromkeys(contenders, math.inf), dict.fromkeys(contenders, 0)
    for _ in range(turns):
        for name, contender in contenders.items():
            time.sleep(_SETTLE_SECONDS)
            for _ in range(calls):
                if made[name] >= 2 and shortest[name] > _HOPELESS * min(shortest.values()):
                    break
                made[name] += 1
                started = time.perf_counter_ns()
                contender()
                shortest[name] = min(shortest[name], (time.perf_counter_ns() - started) / 1e6)
    return shortest
