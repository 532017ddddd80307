"""Copies on the host of the tensors whose values are worth having: indices, masks and small floats."""

from __future__ import annotations

import functools
import weakref
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from . import driver

# Beyond this, computing on the host would slow a step down.
MOST_ELEMENTS = 1 << 24
# C++ reads scalars and short lists without passing through Python, so the driver knows these too.
LARGEST_FOR_DRIVER = 4096


class Twin(NamedTuple):
    storage: torch.UntypedStorage
    is_made_up: bool
    # A mask that is too large to compute has one value for all its elements.
    is_uniform: bool
    release: weakref.finalize[Any, Any]


# By storage, so that views and changes in place need no care.
_twins: dict[int, Twin] = {}
storage_id = torch._C._storage_id  # type: ignore[attr-defined]


def is_on_device(value: object) -> bool:
    """Whether it is a plain tensor with memory on the GPU."""
    if type(value) is not Tensor and type(value) is not nn.Parameter:
        return False
    return (
        value.is_cuda
        and torch._C._has_storage(value)
        and not value.is_nested
        and not torch._is_functional_tensor(value)
    )


def twin_of(tensor: Tensor) -> Twin | None:
    twin = _twins.get(storage_id(tensor))
    if twin and not twin.is_uniform and twin.storage.nbytes() != tensor.untyped_storage().nbytes():
        # It was resized, and has moved.
        twin.release()
        return None
    return twin


def is_computed(tensor: Tensor) -> bool:
    twin = twin_of(tensor)
    return tensor.numel() == 0 or (twin is not None and not twin.is_made_up)


def on_host(tensor: Tensor) -> Tensor:
    """Its values. Unknown floats are spread evenly between 0 and 1, and other unknowns are zero."""
    if twin := twin_of(tensor):
        empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
        if twin.is_uniform:
            return empty.set_(twin.storage, 0, tensor.shape, [0] * tensor.dim())
        return empty.set_(twin.storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    if tensor.is_floating_point() and tensor.numel() <= MOST_ELEMENTS:
        count = tensor.numel()
        return _noise(max(count - 1, 0).bit_length())[:count].to(tensor.dtype, copy=True).view(tensor.shape)
    return torch.full((), 0.5, device="cpu").to(tensor.dtype).expand(tensor.shape)


@functools.cache
def _noise(bits: int) -> Tensor:
    """Always the same, since a checkpoint must route its tokens again as it did in forward."""
    return torch.rand(
        1 << bits, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu"
    )


def remember(tensor: Tensor, values: Tensor, is_made_up: bool) -> None:
    """`values` has the tensor's shape, or one element. The rest of a new twin is zero."""
    storage = tensor.untyped_storage()
    is_uniform, twin = values.shape != tensor.shape, twin_of(tensor)
    if not twin or twin.is_uniform or is_uniform:
        forget(tensor)
        size = tensor.element_size() if is_uniform else storage.nbytes()
        host = torch.zeros(size, dtype=torch.uint8, device="cpu").untyped_storage()
        address = storage.data_ptr() if 0 < size <= LARGEST_FOR_DRIVER and not is_uniform else 0
        if address:
            driver.know(address, size, host.data_ptr())
        twin = Twin(host, False, is_uniform, weakref.finalize(storage, _release, storage_id(tensor), address))
    _twins[storage_id(tensor)] = twin._replace(is_made_up=twin.is_made_up or is_made_up)
    target = on_host(tensor)
    (target[(0,) * target.dim()] if is_uniform else target).copy_(
        values.reshape(()) if is_uniform else values
    )


def forget(tensor: Tensor) -> None:
    if twin := twin_of(tensor):
        twin.release()


def _release(key: int, address: int) -> None:
    if address:
        driver.forget(address)
    _twins.pop(key, None)
