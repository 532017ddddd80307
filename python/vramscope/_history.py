"""The allocator has one history and one set of counters, which the job may use as well."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import torch

# The history is kept for as long as one of "job" and "recorder" wants it.
_wanted_by: set[str] = set()
_ticks_before_reset: collections.Counter[int] = collections.Counter()


def clock(device: int) -> int:
    """How many blocks the allocator has handed out and taken back. It takes a tenth of a millisecond."""
    active = torch._C._cuda_memoryStats(device)["active"]["all"]
    return _ticks_before_reset[device] + int(active["allocated"] + active["freed"])


def start(max_entries: int) -> None:
    """A history that the job has started keeps its settings."""
    _install()
    if torch._C._cuda_isHistoryEnabled():
        _wanted_by.add("job")
    else:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=max_entries)
        _wanted_by.discard("job")
    _wanted_by.add("recorder")


def stop() -> None:
    _wanted_by.discard("recorder")
    if not _wanted_by:
        torch.cuda.memory._record_memory_history(enabled=None)


def _switch(original: Callable[..., None], enabled: object, *args: Any) -> None:  # noqa: ANN401
    """Stopping would empty the trace."""
    (_wanted_by.add if enabled else _wanted_by.discard)("job")
    if enabled or not _wanted_by:
        original(enabled, *args)


def _reset(original: Callable[[int], None], device: int) -> None:
    ticks = clock(device)
    original(device)
    _ticks_before_reset[device] = ticks


@functools.cache
def _install() -> None:
    wrappers: dict[str, Callable[..., None]] = {
        "_cuda_record_memory_history": _switch,
        "_cuda_record_memory_history_legacy": _switch,
        "_cuda_resetAccumulatedMemoryStats": _reset,
        "_accelerator_resetAccumulatedStats": _reset,
    }
    for name, wrapper in wrappers.items():
        if original := getattr(torch._C, name, None):
            setattr(torch._C, name, functools.partial(wrapper, original))
