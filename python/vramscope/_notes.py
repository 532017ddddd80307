"""What is noted about tensors while the job runs. A note holds no tensor, so it keeps none alive."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ._history import clock

# Addresses whose last note has left the ring. Beyond this many, those that are free are forgotten.
MOST_OLDER_NOTES = 100_000


class Place:
    """A module. Its path is filled in once the tree of its model is known."""

    __slots__ = ("branch", "is_root", "model", "path")

    def __init__(self, path: str) -> None:
        self.path, self.model, self.is_root = path, "", False
        # The innermost module around it, or itself, whose inputs need no gradient.
        self.branch: Place | None = None


class Call(NamedTuple):
    """One call of an operator, or one run of a node of backward. Numbers rise with time."""

    number: int
    op: str
    place: Place | None
    phase: str
    # Whether the code has asked for float32, which it would then also use beside 16-bit weights.
    is_upcast: bool = False


class Note:
    """About the block at an address. One of three fields says which block that is.

    `made_by`: the one that this call made. `seen_before`: the one that was there when the call of this
    number began. `clock`: the one that was there at this time.
    """

    __slots__ = (
        "address address_offset category clock device dtype made_by name place seen_before shape trained"
    ).split()

    def __init__(self, tensor: Tensor, place: Place | None = None) -> None:
        self.address, self.device = tensor.data_ptr(), tensor.get_device()
        # A plain tuple, which Python's collector stops looking at.
        self.shape: tuple[int, ...] = tuple(tensor.shape)
        self.dtype, self.place = tensor.dtype, place
        # Where the tensor begins within its block.
        self.address_offset = self.seen_before = self.clock = 0
        self.made_by: Call | None = None
        self.name = self.category = ""
        self.trained: bool | None = None

    @property
    def size(self) -> int:
        return torch.Size(self.shape).numel() * self.dtype.itemsize


class Clocks(dict[int, int]):
    """The clocks of one instant, each read when it is first needed."""

    def __missing__(self, device: int) -> int:
        return self.setdefault(device, clock(device))


def local_part(value: Any) -> Tensor | None:  # noqa: ANN401
    """The plain tensor on a GPU that holds a value's memory. For a sharded one, that is this rank's part."""
    # `torch.jit.trace` makes tensors of sizes, and would record that they were read.
    if torch._C._is_tracing():
        return None
    kind = type(value)
    if kind is not Tensor and kind is not nn.Parameter:
        if not issubclass(kind, Tensor) or nn.parameter.is_lazy(value):
            return None
        if kind.__torch_dispatch__ is not Tensor.__torch_dispatch__:
            return local_part(getattr(value, "_local_tensor", None))
    tensor: Tensor = value
    # Sparse tensors and those of `torch.func` have no storage. Those of a tracer have one without memory.
    is_plain = tensor.is_cuda and torch._C._has_storage(tensor) and not tensor.is_nested
    return tensor if is_plain and not torch._is_functional_tensor(tensor) else None


def whole_of(value: object) -> Tensor | None:
    """The tensor that a value is a view of, if it has memory on a GPU."""
    tensor = local_part(value)
    base = tensor._base if tensor is not None else None
    return tensor if base is None else local_part(base)


class Notebook:
    """The latest calls and notes, and of the earlier notes those about blocks that may still be alive."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.numbers = itertools.count(1)
        self.calls: collections.deque[Call] = collections.deque(maxlen=capacity)
        self._ring: collections.deque[Note] = collections.deque()
        # By address, the last note of a call's result, and the last note with a clock.
        self._older_results: dict[int, Note] = {}
        self._older_sightings: dict[int, Note] = {}
        self._prune_at = MOST_OLDER_NOTES

    def add(self, note: Note) -> None:
        self._ring.append(note)
        if len(self._ring) > self._capacity:
            self._retire(self._ring.popleft())

    def sight(self, tensor: Tensor, clocks: Clocks, place: Place | None = None) -> Note:
        note = Note(tensor, place)
        note.clock = clocks[note.device]
        note.address_offset = int(tensor.storage_offset()) * note.dtype.itemsize
        note.address -= note.address_offset
        self.add(note)
        return note

    def notes(self) -> list[Note]:
        """Those of one address are in order of time."""
        return [*list(self._older_results.values()), *list(self._older_sightings.values()), *list(self._ring)]

    def _retire(self, note: Note) -> None:
        if note.made_by:
            self._older_results[note.address] = note
            self._older_sightings.pop(note.address, None)
        elif note.clock:
            self._older_sightings[note.address] = note
        if len(self._older_results) + len(self._older_sightings) > self._prune_at:
            segments = torch.cuda.memory_snapshot()  # type: ignore[no-untyped-call]
            self._keep_only(block["address"] for block in live_blocks(segments))

    def _keep_only(self, addresses: Iterable[int]) -> None:
        wanted = {*addresses, *(note.address for note in list(self._ring))}
        self._older_results = {key: note for key, note in self._older_results.items() if key in wanted}
        self._older_sightings = {key: note for key, note in self._older_sightings.items() if key in wanted}
        self._prune_at = len(self._older_results) + len(self._older_sightings) + MOST_OLDER_NOTES


def live_blocks(segments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [block for segment in segments for block in segment["blocks"] if block["state"] != "inactive"]
