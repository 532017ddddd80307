"""What is noted while the allocator keeps its history, and the snapshot that comes of both."""

from __future__ import annotations

import collections
import sys
import time
from collections.abc import Iterable
from typing import Any

import torch

from ._harmless import harmless
from ._join import Join, Stacks, Table
from ._models import Models, Owned
from ._notes import Note, Notebook, clock, live_blocks, local_part
from ._operators import Operators
from ._options import Options

KEY, VERSION = "vramscope", 1
# Looking for models takes about half a second, so a job that keeps making modules gets a rest between looks.
SECONDS_BETWEEN_DISCOVERIES = 60
BOUNDARIES_KEPT = 100_000


class Recording:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.models = Models()
        # A block takes three entries of the allocator's ring, so this reaches further back than that.
        self._notebook = Notebook(options.max_entries)
        self.operators = Operators(self._notebook, self.models, lambda: self.pass_boundary("forward"))
        # Each with the clock of every device in use.
        self._boundaries: collections.deque[tuple[str, dict[int, int]]] = collections.deque(
            maxlen=BOUNDARIES_KEPT
        )
        self._window_start: dict[int, int] = {}
        self._devices: set[int] = set()
        self._next_discovery = 0.0
        # Weights and state stay where they are, so they are noted only when that changes.
        self._lasting: set[tuple[int, int, str]] = set()

    def start(self) -> None:
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=self._options.max_entries)
        if any(map(clock, range(torch.cuda.device_count()))):
            self.note_owned()

    def stop(self) -> None:
        self.operators.leave()
        torch.cuda.memory._record_memory_history(enabled=None)

    def start_window(self) -> None:
        """What came before stays out of the file, but gives names to the blocks that outlive it."""
        self._window_start = self._clocks()

    def pass_boundary(self, kind: str) -> None:
        self._boundaries.append((kind, self._clocks()))

    def note_gradients(self) -> None:
        self._discover_if_due()
        self._note(self.models.gradients(), is_lasting=False)

    def note_owned(self) -> None:
        self._discover_if_due()
        self.note_state()
        self._note(self.models.gradients(), is_lasting=False)

    def note_state(self) -> None:
        self._note([*self.models.weights(), *self.models.optimizer_state()], is_lasting=True)

    def _discover_if_due(self) -> None:
        if self.models.has_unknown_modules and time.monotonic() >= self._next_discovery:
            self.models.discover()
            self._next_discovery = time.monotonic() + SECONDS_BETWEEN_DISCOVERIES

    def _clocks(self) -> dict[int, int]:
        self._devices.add(torch.cuda.current_device())
        return {device: clock(device) for device in self._devices}

    def _note(self, tensors: Iterable[Owned], is_lasting: bool) -> None:
        clocks: dict[int, int] = {}
        present = set()
        for owned in tensors:
            tensor = local_part(owned.tensor)
            if tensor is None or not tensor.data_ptr():
                continue
            identity = tensor.data_ptr(), id(owned.tensor), owned.name
            present.add(identity)
            if is_lasting and identity in self._lasting:
                continue
            note = Note(tensor, owned.place)
            if note.device not in clocks:
                clocks[note.device] = clock(note.device)
            self._notebook.places[note.address] = owned.place
            note.address_offset = int(tensor.storage_offset()) * tensor.element_size()
            note.address -= note.address_offset
            note.clock, note.category, note.name, note.trained = (
                clocks[note.device],
                owned.category,
                owned.name,
                owned.trained,
            )
            self._notebook.add(note)
        self._devices.update(clocks)
        if is_lasting:
            self._lasting = present

    def snapshot(self) -> dict[str, Any]:
        self._lasting = set()
        with harmless("name the weights"):
            self.models.discover()
            self.note_owned()
        snapshot, end_clocks = _snapshot_with_clocks()
        stacks, table, notes = Stacks(), Table(), self._notebook.notes()
        for owner in [*snapshot["segments"], *live_blocks(snapshot["segments"])]:
            stacks.call_of(owner)
        devices = []
        for device, trace in enumerate(snapshot["device_traces"]):
            segments = [segment for segment in snapshot["segments"] if segment["device"] == device]
            if trace or segments:
                join = Join(trace, segments, end_clocks[device], stacks)
                join.add([note for note in notes if note.device == device])
                join.find_workspaces(_workspace_sizes())
                devices.append(self._device_notes(device, join, trace, table))
        sources = stacks.source_lines() if self._options.source else []
        notes_of_file = {"version": VERSION, "torch": str(torch.__version__), "devices": devices}
        return {**snapshot, KEY: {**notes_of_file, "tensors": table.rows(), "sources": sources}}

    def _device_notes(
        self, device: int, join: Join, trace: list[dict[str, Any]], table: Table
    ) -> dict[str, Any]:
        first_event = join.event_at(self._window_start.get(device, 0))
        made, older = join.blocks_from(first_event)
        del trace[:first_event]
        boundaries = [
            (join.event_at(clocks.get(device, 0)) - first_event, kind)
            for kind, clocks in list(self._boundaries)
        ]
        free_bytes, total_bytes = torch.cuda.mem_get_info(device)
        return {
            "index": device,
            "gpu": torch.cuda.get_device_name(device),
            "total_bytes": total_bytes,
            "outside_bytes": max(0, total_bytes - free_bytes - torch.cuda.memory_reserved(device)),
            "allocations": table.numbers(made),
            "older_addresses": list(older),
            "older": table.numbers(older.values()),
            "boundaries": [[event, kind] for event, kind in boundaries if event > 0],
        }


def _workspace_sizes() -> set[int]:
    """Older versions of PyTorch do not tell."""
    queries = (
        getattr(torch.backends.cuda, f"{name}_workspace_size", None) for name in ("cublas", "cublaslt")
    )
    return {query() for query in queries if query}


def _snapshot_with_clocks() -> tuple[dict[str, Any], list[int]]:
    """Another thread needs Python's lock to allocate, so holding on to that keeps the clocks true."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        clocks = [clock(device) for device in range(torch.cuda.device_count())]
        return torch.cuda.memory._snapshot(), clocks
    finally:
        sys.setswitchinterval(interval)
