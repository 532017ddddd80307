"""Notes what each operator returns, in forward, backward and the update.

The allocator's entries carry no id, and an address is reused within microseconds. But they do carry the
Python stack. So each operator is called through a frame of its own, whose line number counts the calls, and
`_join.py` finds every block of that call by it.

While any dispatch mode is active, PyTorch computes some operators and sums of gradients out of place, which
can raise the peak and change the rounding. So this one is entered only on request.

There are no hooks on modules: those change what some layers do, and torch.compile would trace them. The
module is read off the stack instead.
"""

from __future__ import annotations

import collections
import itertools
import sys
import threading
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _python_dispatch as dispatch

from ._harmless import report
from ._models import Models
from ._notes import Note, Notebook, Place, local_part

CALL_FILE = "<vramscope>"
# A line number has 31 bits.
CALL_NUMBERS = 1 << 30
# More nodes than any graph has between a forward and its backward.
NODES_KEPT = 200_000

# For operators outside every module that autograd follows.
LOSS = Place("(loss)")

_MODULE_CALL = nn.Module._wrapped_call_impl.__code__
_CALL = (lambda operator, args, kwargs: operator(*args, **kwargs)).__code__.replace(co_filename=CALL_FILE)
_next_node_number = torch._C._autograd._get_sequence_nr
_backward_id = torch._C._current_graph_task_id
_current_node = torch._C._current_autograd_node
aten = torch.ops.aten
# These give an operator's flat result the shape that its caller sees.
_RESHAPES = {aten._unsafe_view.default, aten.view.default}


class Operators(dispatch.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, notebook: Notebook, models: Models, on_forward: Callable[[], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._notebook, self._models, self._on_forward = notebook, models, on_forward
        self._calls = itertools.count(1)
        # For each operator, its name if it allocates its result, or else "".
        self._names: dict[object, str] = {}
        self._node_places = _NodePlaces()
        self._last_note: Note | None = None
        self._is_in_forward = False
        self.is_updating = False
        self.is_wanted = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Skipping would import Dynamo, and the mode has left by the time that anything is compiled."""
        return False

    def enter(self) -> None:
        """Goes below the job's own modes on this thread, so that each of them still pops itself."""
        if self.is_wanted:
            _rearrange(lambda modes: [self, *(mode for mode in modes if mode is not self)])

    def leave(self) -> None:
        self.make_way()()

    def make_way(self) -> Callable[[], None]:
        """Leaves for a compiled function, and gives what to call after it.

        It stays away, except in inference mode. The end of that restores PyTorch's flag that a mode is
        active, and every operator would then fail without one.
        """
        must_return = (
            torch.is_inference_mode_enabled() and self in dispatch._get_current_dispatch_mode_stack()
        )
        self.is_wanted = False
        _rearrange(lambda modes: [mode for mode in modes if mode is not self])
        return lambda: _rearrange(lambda modes: [self, *modes]) if must_return else None

    def end_pass(self) -> None:
        self._is_in_forward = False
        self._node_places.end_backward()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        if types and any(kind.__name__ == "DTensor" for kind in types):
            # It comes back here as operators on this rank's parts.
            return NotImplemented
        name = self._names.get(func)
        if name is None:
            name = self._names[func] = _name_if_allocating(func)
        if not name:
            result = func(*args, **(kwargs or {}))
            call = 0
        else:
            call = next(self._calls) % CALL_NUMBERS + 1
            result = FunctionType(_CALL.replace(co_firstlineno=call), {})(func, args, kwargs or {})
        try:
            if name:
                self._note_results(name, call, args, result)
            elif self.is_wanted:
                self._note_view(func, result)
        except Exception as error:
            report("name a tensor", error)
        return result

    def _note_results(self, op: str, call: int, args: tuple[object, ...], result: object) -> None:
        tensors = [each for each in _flat(result) if type(each) is Tensor and local_part(each) is not None]
        if not tensors:
            return
        frame, backward_id = _module_frame(sys._getframe(1)), _backward_id()
        if frame is not None:
            place, phase = (
                self._models.place_of(frame.f_locals["self"]),
                "forward" if backward_id < 0 else "recompute",
            )
            if backward_id < 0 and not self._is_in_forward:
                self._begin_forward(frame)
            self._node_places.note(place, backward_id)
        elif backward_id >= 0:
            place, phase = self._node_places.of_current_node(backward_id), "backward"  # type: ignore[assignment]
        else:
            place, phase = self._outside_modules(args)  # type: ignore[assignment]
        is_source = frame is None and not any(
            isinstance(each, Tensor) and each.is_cuda for each in _flat(args)
        )
        sources = args[0] if phase == "optimizer" and args and isinstance(args[0], (list, tuple)) else ()
        for index, tensor in enumerate(tensors):
            # The optimizer's foreach operators give a result for each weight.
            note = Note(
                tensor, self._place_of_tensor(sources[index]) if len(sources) == len(tensors) else place
            )
            if note.address:
                note.call, note.op, note.phase, note.is_source = call, op, phase, is_source
                self._notebook.add(note)
                self._last_note = note

    def _outside_modules(self, args: tuple[object, ...]) -> tuple[Place | None, str]:
        inputs = [each for each in _flat(args) if isinstance(each, Tensor)]
        if torch.is_grad_enabled() and any(each.grad_fn is not None for each in inputs):
            self._node_places.note(LOSS, -1)
            return LOSS, "forward"
        self._is_in_forward = False
        if self.is_updating and not torch.is_grad_enabled():
            return self._place_of_tensor(inputs[0]) if inputs else None, "optimizer"
        return None, ""

    def _place_of_tensor(self, value: object) -> Place | None:
        tensor = local_part(value)
        return self._notebook.places.get(tensor.data_ptr()) if tensor is not None else None

    def _note_view(self, func: object, result: object) -> None:
        if type(result) is not Tensor or local_part(result) is None:
            return
        backward_id, note = _backward_id(), self._last_note
        if func in _RESHAPES:
            if (
                note
                and note.address == result.data_ptr()
                and note.size == result.nbytes
                and len(note.shape) < result.dim()
            ):
                note.shape = tuple(result.shape)
            self._last_note = None
        elif (
            func is aten.detach.default
            and backward_id >= 0
            and type(_current_node()).__name__ == "AccumulateGrad"
        ):
            # This is how a gradient becomes `weight.grad`. FSDP frees it again before backward ends.
            note = self._notebook.made.get(result.data_ptr())
            if note and note.size == result.nbytes:
                note.category, note.name, note.shape = "gradients", "grad", tuple(result.shape)
        if self._node_places.has_new_node() and (frame := _module_frame(sys._getframe(1))) is not None:
            self._node_places.note(self._models.place_of(frame.f_locals["self"]), backward_id)

    def _begin_forward(self, frame: FrameType) -> None:
        """Inputs are the arguments of the outermost module that no other tensor on the device led to."""
        self._is_in_forward = True
        while (outer := _module_frame(frame.f_back)) is not None:
            frame = outer
        call = frame.f_locals
        for name, value in [*(("input", each) for each in call["args"]), *call["kwargs"].items()]:
            for tensor in map(local_part, _flat(list(value.values()) if isinstance(value, dict) else value)):
                note = self._notebook.made.get(tensor.data_ptr()) if tensor is not None else None
                if (
                    note
                    and note.is_source
                    and not note.category
                    and not getattr(tensor, "requires_grad", True)
                ):
                    note.category, note.name, note.place = "inputs", name, self._models.place_of(call["self"])
        self._on_forward()


class _NodePlaces:
    """The module whose forward made each node of the autograd graph, by the node's number.

    Each thread numbers its own nodes. A reentrant checkpoint builds a graph on the thread of backward, and
    runs it in a backward of its own.
    """

    def __init__(self) -> None:
        self._forward: collections.OrderedDict[int, Place] = collections.OrderedDict()
        self._recomputed: dict[int, Place] = {}
        self._recomputing_backward = -1
        self._thread = threading.local()

    def has_new_node(self) -> bool:
        return bool(_next_node_number() != getattr(self._thread, "next_number", None))

    def note(self, place: Place, backward_id: int) -> None:
        if not self.has_new_node():
            return
        self._thread.next_number = number = _next_node_number()
        if backward_id >= 0:
            self._recomputed[number - 1], self._recomputing_backward = place, backward_id
        else:
            self._forward[number - 1] = place
            if len(self._forward) > NODES_KEPT:
                self._forward.popitem(last=False)

    def of_current_node(self, backward_id: int) -> Place | None:
        node = _current_node()
        is_nested = 0 <= self._recomputing_backward < backward_id
        return (self._recomputed if is_nested else self._forward).get(node._sequence_nr()) if node else None

    def end_backward(self) -> None:
        self._recomputed, self._recomputing_backward = {}, -1


def _rearrange(change: Callable[[list[Any]], list[Any]]) -> None:
    modes = [dispatch._pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
    for mode in change(modes[::-1]):
        dispatch._push_mode(mode)


def _name_if_allocating(operator: Any) -> str:  # noqa: ANN401
    schema = getattr(operator, "_schema", None)
    if schema is None or operator in _RESHAPES:
        return ""
    return str(schema.name) if any(result.alias_info is None for result in schema.returns) else ""


def _module_frame(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_code is not _MODULE_CALL:
        frame = frame.f_back
    return frame


def _flat(value: object) -> list[object]:
    if isinstance(value, (list, tuple)):
        return [each for item in value for each in (item if isinstance(item, (list, tuple)) else [item])]
    return [value]
