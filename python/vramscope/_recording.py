"""What is noted while the allocator keeps its history, and the snapshot that comes of both."""

from __future__ import annotations

import collections
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch

from . import _history
from ._backward import Backward, NodePlaces, backward_id, is_distributed
from ._commit import current_commit
from ._forward import Forward
from ._harmless import harmless
from ._history import clock
from ._join import Join, Table
from ._models import Models, Owned, attention_caches, instances_of
from ._notes import Clocks, Notebook, Place, local_part, whole_of
from ._operators import SwitchedMode
from ._options import Options
from ._stacks import Stacks

KEY, VERSION = "vramscope", 1
# Looking for models takes about half a second. A job that keeps making modules gets this many times as long
# between looks.
REST_PER_DISCOVERY = 100
BOUNDARIES_KEPT = 100_000


class Recording:
    def __init__(
        self,
        options: Options,
        companion: SwitchedMode | None = None,
        on_forward: Callable[[], None] = lambda: None,
    ) -> None:
        self._options, self._on_forward = options, on_forward
        # Now, since the checkout may move on while the job runs.
        self._commit = current_commit()
        self.models = Models()
        # A block takes three entries of the allocator's ring, so this reaches further back than that.
        self._notebook = Notebook(options.max_entries)
        nodes = NodePlaces()
        self.forward = Forward(self._notebook, self.models, nodes, self._before_model, companion)
        self._backward = Backward(self._notebook, self.models, nodes)
        # Each with the clock of every device in use.
        self._boundaries: collections.deque[tuple[str, dict[int, int]]] = collections.deque(
            maxlen=BOUNDARIES_KEPT
        )
        self._window_start: dict[int, int] = {}
        self._devices: set[int] = set()
        self._next_discovery = 0.0
        # The job may have left its process group by the time that the file is written.
        self._ranks: int | None = None
        # Weights and state stay where they are, so they are noted only when that changes.
        self._lasting: set[tuple[int, int, str]] = set()

    def start(self) -> None:
        _history.start(self._options.max_entries)
        self.forward.start()
        if any(map(clock, range(torch.cuda.device_count()))):
            self._note_everything()

    def stop(self) -> None:
        _history.stop()

    def start_window(self) -> None:
        """What came before stays out of the file, but gives names to the blocks that outlive it."""
        self._window_start = self._clocks()

    def _before_model(self, model: torch.nn.Module, is_first: bool) -> None:
        """A model is named while it runs, since it may be gone by the time that the file is written."""
        self._on_forward()
        if is_first:
            self._pass_boundary("forward")
        if self.models.place_of(model).model or next(model.parameters(), None) is None:
            return
        start = time.monotonic()
        if start >= self._next_discovery:
            try:
                self.models.discover()
            finally:
                self._next_discovery = start + REST_PER_DISCOVERY * (time.monotonic() - start)
        else:
            self.models.name_tree(model, type(model).__name__)
        self._note_state()

    def before_backward(self, roots: Iterable[object], keeps_graph: bool) -> None:
        # A reentrant checkpoint runs a backward inside the backward.
        if backward_id() < 0:
            self._pass_boundary("backward")
        self.forward.begin_backward()
        if self._backward.begin(roots, keeps_graph):
            self.forward.operators.enter()

    def after_backward(self) -> None:
        self.forward.operators.leave()
        self._backward.end()
        if backward_id() < 0:
            self._pass_boundary("backward_end")
            self._note(self.models.gradients(), is_lasting=False)

    def before_update(self, optimizer: torch.optim.Optimizer) -> None:
        self.models.optimizers.add(optimizer)
        self._ranks = torch.distributed.get_world_size() if is_distributed() else None
        self._pass_boundary("update")
        self.forward.set_updating(True)

    def after_update(self) -> None:
        self.forward.set_updating(False)
        self._pass_boundary("update_end")
        # An optimizer for each weight, stepped from a hook, would have every weight looked at each time.
        if backward_id() < 0:
            self._note_state()

    def _pass_boundary(self, kind: str) -> None:
        self._boundaries.append((kind, self._clocks()))

    def _note_everything(self) -> None:
        """Also the tensors that the job merely holds, such as a dataset, and what their graphs have saved."""
        with harmless("name the weights"):
            self.models.discover()
            self._lasting = set()
            self._note_state()
            self._note([*self.models.gradients(), *attention_caches()], is_lasting=False)
        with harmless("name the tensors that are alive"), torch._C.DisableTorchFunction():
            held = (whole_of(each) for each in instances_of(torch.Tensor))
            tensors, clocks = [each for each in held if type(each) is torch.Tensor], Clocks()
            self._backward.note_graphs_of(tensors)
            for tensor in tensors:
                self._notebook.sight(tensor, clocks)

    def _note_state(self) -> None:
        self._note(self.models.state(), is_lasting=True)

    def _clocks(self) -> dict[int, int]:
        self._devices.add(torch.cuda.current_device())
        return {device: clock(device) for device in self._devices}

    def _note(self, tensors: Iterable[Owned], is_lasting: bool) -> None:
        clocks, present = Clocks(), set()
        owners: dict[int, tuple[Place | None, str]] = {}
        with torch._C.DisableTorchFunction():
            for owned in tensors:
                tensor = local_part(owned.tensor)
                if tensor is None or not (address := tensor.data_ptr()):
                    continue
                owners.setdefault(address, (owned.place, owned.name))
                present.add(identity := (address, id(owned.tensor), owned.name))
                if not (is_lasting and identity in self._lasting):
                    note = self._notebook.sight(tensor, clocks, owned.place)
                    note.category, note.name, note.trained = owned.category, owned.name, owned.trained
        self._devices.update(clocks)
        if is_lasting:
            self._lasting, self.models.owners = present, owners

    def snapshot(self) -> dict[str, Any]:
        self._note_everything()
        snapshot, end_clocks = _snapshot_with_clocks()
        stacks, table = Stacks(), Table()
        calls, notes = list(self._notebook.calls), self._notebook.notes()
        devices = []
        for device, trace in enumerate(snapshot["device_traces"]):
            segments = [segment for segment in snapshot["segments"] if segment["device"] == device]
            if trace or segments:
                join = Join(trace, segments, end_clocks[device], stacks)
                join.add(calls, [note for note in notes if note.device == device])
                join.find_workspaces(_workspace_sizes())
                devices.append(self._device_notes(device, join, trace, table))
        sources = stacks.source_lines() if self._options.source else []
        notes_of_file = {"version": VERSION, "torch": str(torch.__version__), "devices": devices}
        if self._commit:
            notes_of_file["commit"] = self._commit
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
            "ranks": self._ranks,
            "allocations": table.numbers(made),
            "older_addresses": list(older),
            "older": table.numbers(older.values()),
            "boundaries": [[event, kind] for event, kind in boundaries if event > 0],
        }


def _workspace_sizes() -> set[int]:
    """Older versions of PyTorch do not tell, and then these are their defaults."""
    queries = (
        getattr(torch.backends.cuda, f"{name}_workspace_size", None) for name in ("cublas", "cublaslt")
    )
    return {query() for query in queries if query} or {1 << 20, 8320 << 10, 32 << 20}


def _snapshot_with_clocks() -> tuple[dict[str, Any], list[int]]:
    """Another thread needs Python's lock to allocate, so holding on to that keeps the clocks true."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        clocks = [clock(device) for device in range(torch.cuda.device_count())]
        return torch.cuda.memory._snapshot(), clocks
    finally:
        sys.setswitchinterval(interval)
