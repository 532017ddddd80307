"""What the stand-in driver offers beside CUDA's own functions."""

from __future__ import annotations

import ctypes

_library = ctypes.CDLL("libcuda.so.1")
_library.vramscope_know.argtypes = [ctypes.c_size_t] * 3

# How often anything was copied back to the host.
reads = ctypes.c_long.in_dll(_library, "vramscope_reads")
is_started = ctypes.c_int.in_dll(_library, "vramscope_is_started")


def know(address: int, size: int, host_address: int) -> None:
    """Until `forget`, reading that device memory gives the bytes at the host's address."""
    _library.vramscope_know(address, size, host_address)


def forget(address: int) -> None:
    _library.vramscope_know(address, 0, 0)
