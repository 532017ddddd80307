"""Notes what the autograd graph has saved, and the gradients that flow through it.

Backward runs no Python, so its entries have no frame to carry a number. A hook before each node puts the
number into the allocator's metadata instead, which PyTorch has from 2.10 on.
"""

from __future__ import annotations

import collections
import functools
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import Node
from torch.utils.hooks import RemovableHandle

from ._harmless import report
from ._models import Models
from ._notes import Call, Clocks, Note, Notebook, Place, local_part, whole_of

# Between the job's own metadata and the number.
CALL_MARK = "\x1fvramscope "
# More nodes than any graph has between a forward and its backward.
NODES_KEPT = 200_000

backward_id = torch._C._current_graph_task_id
_next_node_number = torch._C._autograd._get_sequence_nr
_get_metadata: Any = getattr(torch._C, "_cuda_getMemoryMetadata", None)
_set_metadata: Any = getattr(torch._C, "_cuda_setMemoryMetadata", None)
# Commonest of the nodes that only pass a view on, which the next one then sees.
_ONLY_VIEWS = {"TBackward0", "TransposeBackward0", "PermuteBackward0", "AliasBackward0"}
_ACCUMULATE = torch._C._functions.AccumulateGrad


class NodePlaces:
    """The module that made each node of the autograd graph, by the node's number.

    Each thread numbers its own nodes, so a number that two of them claim has no place. Nodes that a
    checkpoint makes during backward are kept apart: a backward of their own runs them, if any does.
    """

    def __init__(self) -> None:
        self._forward: collections.OrderedDict[int, Place | None] = collections.OrderedDict()
        self._thread = threading.local()
        # That of the node that began last.
        self.running: Place | None = None

    def close(self, place: Place | None, is_recomputing: bool | None = None) -> None:
        """The nodes that this thread has made since its last call belong to that place."""
        state, end = vars(self._thread), _next_node_number()
        start, state["start"] = state.get("start", end), end
        if start == end:
            return
        is_recomputing = backward_id() >= 0 if is_recomputing is None else is_recomputing
        places = (
            state.setdefault("recomputed", collections.OrderedDict()) if is_recomputing else self._forward
        )
        for number in range(max(start, end - NODES_KEPT), end):
            places[number] = None if number in places else place
        while len(places) > NODES_KEPT:
            places.popitem(last=False)

    def of(self, node: Node, is_last_use: bool) -> Place | None:
        places = vars(self._thread).get("recomputed", {}) if backward_id() >= 0 else self._forward
        return (places.pop if is_last_use else places.get)(node._sequence_nr(), None)


class Backward:
    def __init__(self, notebook: Notebook, models: Models, nodes: NodePlaces) -> None:
        self._notebook, self._models, self._nodes = notebook, models, nodes
        # Backward frees what is saved without Python's lock, so no other thread may read it meanwhile.
        self._reading = threading.RLock()
        self._running: list[list[RemovableHandle]] = []
        self._is_marking = False

    def begin(self, roots: Iterable[object], keeps_graph: bool) -> bool:
        """Whether its Python may run under a mode, which compiled code may not."""
        with self._reading, torch._C.DisableTorchFunction():
            handles: list[RemovableHandle] = []
            self._running.append(handles)
            nodes, adding = _graph_of(roots)
            places = [self._place_of(node, is_last_use=not keeps_graph) for node in nodes]
            self._note_saved(nodes, places)
            if _has_compiled_autograd():
                return False
            if _set_metadata:
                for node, place in zip(nodes, places):
                    handles += self._watch(node, place, node in adding)
            return not any(type(node).__name__.startswith("CompiledFunction") for node in nodes)

    def end(self) -> None:
        with self._reading:
            for handle in self._running.pop() if self._running else []:
                handle.remove()
            if not self._running and _set_metadata:
                self._unmark()

    def note_graphs_of(self, tensors: list[Tensor]) -> None:
        """For graphs that have had no backward, as at an OOM in forward."""
        with self._reading:
            if not self._running:
                nodes, _ = _graph_of(tensors)
                self._note_saved(nodes, [self._place_of(node, is_last_use=False) for node in nodes])

    def _place_of(self, node: Any, is_last_use: bool) -> Place | None:  # noqa: ANN401
        if type(node) is _ACCUMULATE:
            return self._models.owner_of(node.variable)[0]
        return self._nodes.of(node, is_last_use)

    def _note_saved(self, nodes: list[Node], places: list[Place | None]) -> None:
        clocks, seen = Clocks(), {0}
        # The earliest node that saved a tensor is the one that made it, or the nearest to that.
        for node, place in zip(reversed(nodes), reversed(places)):
            for name, value in _saved_by(node):
                tensor = whole_of(value)
                # A weight has a better name already, unless FSDP has just gathered it.
                address = tensor.data_ptr() if tensor is not None else 0
                if tensor is not None and address not in seen and address not in self._models.owners:
                    seen.add(address)
                    self._notebook.sight(tensor, clocks, place).name = name

    def _watch(self, node: Any, place: Place | None, is_adding: bool) -> list[RemovableHandle]:  # noqa: ANN401
        op, name = type(node).__name__, ""
        if op in _ONLY_VIEWS and not is_adding:
            return []
        # A gradient becomes `weight.grad`, unless there is one to add it to.
        if (
            type(node) is _ACCUMULATE
            and isinstance(weight := node.variable, nn.Parameter)
            and weight.grad is None
        ):
            name = self._models.owner_of(weight)[1]
            # It is seen there after backward, unless FSDP or a hook has freed it by then.
            if name and not weight._post_accumulate_grad_hooks and not is_distributed():
                return []
            name = f"{name}.grad".lstrip(".")
        handles = [node.register_prehook(functools.partial(self._before_node, op, place, name))]
        # A gradient that is added to another reaches no node. A hook after a node keeps that node's
        # arguments alive, which one in Python may free early.
        if is_adding and not isinstance(node, BackwardCFunction):
            handles.append(node.register_hook(self._after_node))
        return handles

    def _before_node(self, op: str, place: Place | None, name: str, gradients: Iterable[object]) -> None:
        try:
            call = Call(next(self._notebook.numbers), op, place, "backward")
            self._notebook.calls.append(call)
            _set_metadata(f"{_get_metadata().partition(CALL_MARK)[0]}{CALL_MARK}{call.number}")
            self._note_gradients(gradients, call.number, place, name)
            self._nodes.running = place
            if not self._is_marking:
                self._is_marking = True
                torch.autograd.Variable._execution_engine.queue_callback(self._unmark)
            if torch.is_grad_enabled():
                # The nodes of a second derivative must not pass for those of a module with their numbers.
                self._nodes.close(None, is_recomputing=False)
        except Exception as error:
            report("name a gradient", error)

    def _after_node(self, gradients: Iterable[object], _: object) -> None:
        try:
            self._note_gradients(gradients, next(self._notebook.numbers), None, "")
        except Exception as error:
            report("name a gradient", error)

    def _note_gradients(self, values: Iterable[object], number: int, place: Place | None, name: str) -> None:
        with torch._C.DisableTorchFunction():
            for tensor in map(local_part, values):
                if tensor is not None:
                    note = Note(tensor, place)
                    note.seen_before = number
                    if name:
                        note.category, note.name = "gradients", name
                    self._notebook.add(note)

    def _unmark(self) -> None:
        self._is_marking = False
        _set_metadata(_get_metadata().partition(CALL_MARK)[0])


def _graph_of(roots: Iterable[object]) -> tuple[list[Node], set[Node]]:
    """The nodes behind tensors or edges, latest first, and those whose results are added to others."""
    firsts = (root.grad_fn if isinstance(root, Tensor) else getattr(root, "node", None) for root in roots)
    nodes = list(dict.fromkeys(node for node in firsts if node is not None))
    senders: dict[Node, dict[int, Node]] = {node: {} for node in nodes}
    adding: set[Node] = set()
    for node in nodes:
        for target, slot in node.next_functions:
            if target is None:
                continue
            if target not in senders:
                senders[target] = {slot: node}
                nodes.append(target)
            elif slot in senders[target]:
                adding.update((node, senders[target][slot]))
            else:
                senders[target][slot] = node
    nodes.sort(key=lambda node: node._sequence_nr(), reverse=True)
    return nodes, adding


@functools.lru_cache(maxsize=4096)
def _saved_attributes(kind: type) -> list[tuple[str, str]]:
    # Before PyTorch had `data`, the only way to a saved tensor was to unpack it, which runs a checkpoint.
    names = dir(kind) if hasattr(torch._C._autograd.SavedTensor, "data") else []
    return [(name, name.replace("_raw_saved_", "saved ")) for name in names if name.startswith("_raw_saved_")]


def _saved_by(node: Node) -> Iterator[tuple[str, object]]:
    for attribute, name in _saved_attributes(type(node)):
        try:
            saved = getattr(node, attribute)
        except RuntimeError:
            # An earlier backward has freed them.
            continue
        for each in saved if type(saved) is tuple else (saved,):
            if each is not None:
                yield name, each.data


def is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _has_compiled_autograd() -> bool:
    """It would trace the hooks."""
    return getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False)
