"""What is noted about tensors while the job runs. A note holds no tensor, so it keeps none alive."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any

import torch

# Addresses whose last note has left the ring. Beyond this many, those that are free are forgotten.
MOST_OLDER_NOTES = 100_000


class Place:
    """A module. Its path is filled in once the tree of its model is known."""

    __slots__ = ("model", "path")

    def __init__(self, path: str, model: str = "") -> None:
        self.path, self.model = path, model


class Note:
    """About the block at an address: the one that operator call `call` made, or the one there at `clock`."""

    __slots__ = (
        "address address_offset call category clock device dtype is_source name op phase place shape trained"
    ).split()

    def __init__(self, tensor: torch.Tensor, place: Place | None) -> None:
        self.address, self.device = tensor.data_ptr(), tensor.get_device()
        self.shape: tuple[int, ...] = tuple(tensor.shape)
        self.dtype, self.place = tensor.dtype, place
        # Where the tensor begins within its block.
        self.address_offset = 0
        self.call: int | None = None
        self.clock: int | None = None
        self.op = self.name = self.category = self.phase = ""
        self.trained: bool | None = None
        # Whether it came from the host or from nothing, and not from other tensors on the device.
        self.is_source = False

    @property
    def size(self) -> int:
        return torch.Size(self.shape).numel() * self.dtype.itemsize


def clock(device: int) -> int:
    """How many blocks the allocator has handed out and taken back. It takes a tenth of a millisecond."""
    active = torch._C._cuda_memoryStats(device)["active"]["all"]
    return int(active["allocated"] + active["freed"])


def local_part(value: Any) -> torch.Tensor | None:  # noqa: ANN401
    """The plain tensor on a GPU that holds a value's memory. For a sharded one, that is this rank's part."""
    tensor = getattr(value, "_local_tensor", value) if isinstance(value, torch.Tensor) else None
    if tensor is None or torch.nn.parameter.is_lazy(tensor):
        return None
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return None
    return tensor if tensor.is_cuda and tensor.layout is torch.strided and not tensor.is_nested else None


class Notebook:
    """The latest notes, and of the earlier ones those about blocks that may still be alive."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._ring: collections.deque[Note] = collections.deque()
        self._older: dict[int, list[Note]] = {}
        self._prune_at = MOST_OLDER_NOTES
        # For each address, the note of the operator that last returned it.
        self.made: dict[int, Note] = {}
        # The module of each weight, gradient and tensor of state, by its address.
        self.places: dict[int, Place | None] = {}

    def add(self, note: Note) -> None:
        self._ring.append(note)
        if note.call is not None:
            self.made[note.address] = note
        if len(self._ring) > self._capacity:
            self._retire(self._ring.popleft())

    def notes(self) -> list[Note]:
        """Those of one address are in order of time."""
        return [note for notes in list(self._older.values()) for note in notes] + list(self._ring)

    def _retire(self, note: Note) -> None:
        earlier = self._older.get(note.address, []) if note.call is None else []
        self._older[note.address] = [*(other for other in earlier if other.call is not None), note]
        if len(self._older) > self._prune_at:
            segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
            self._keep_only(block["address"] for block in live_blocks(segments))

    def _keep_only(self, addresses: Iterable[int]) -> None:
        wanted = {*addresses, *(note.address for note in self._ring)}
        self._older = {address: notes for address, notes in self._older.items() if address in wanted}
        self.made = {address: note for address, note in self.made.items() if address in wanted}
        self.places = {address: place for address, place in self.places.items() if address in wanted}
        self._prune_at = len(self._older) + MOST_OLDER_NOTES


def live_blocks(segments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [block for segment in segments for block in segment["blocks"] if block["state"] != "inactive"]
