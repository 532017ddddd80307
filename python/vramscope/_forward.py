"""Follows the calls of modules and optimizers, and has the operators watched during them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules import module as hooks

from ._backward import NodePlaces, backward_id
from ._harmless import report
from ._models import Models
from ._notes import Clocks, Notebook, Place, whole_of
from ._operators import Operators, SwitchedMode, modes

OUTSIDE_MODULES = Place("(outside modules)")
COMPILED = Place("(compiled code)")
# In evaluation these have a fused path, which they do not take under a function mode.
_FUSED = (nn.MultiheadAttention, nn.TransformerEncoder, nn.TransformerEncoderLayer)
_MODULE_CALL = nn.Module._wrapped_call_impl.__code__


class _Scope(NamedTuple):
    """A module's call, or a compiled function's."""

    key: int
    place: Place
    is_watched: bool


class _Thread(threading.local):
    def __init__(self) -> None:
        self.scopes: list[_Scope] = []
        # From a forward that autograd follows to the end of the update, so that the loss is watched too.
        self.is_training = False
        self.is_updating = False
        self.has_begun_forward = False
        self.has_companion = True


class Forward:
    def __init__(
        self,
        notebook: Notebook,
        models: Models,
        nodes: NodePlaces,
        on_model: Callable[[nn.Module, bool], None],
        companion: SwitchedMode | None = None,
    ) -> None:
        """`on_model` gets each outermost module, and whether that is the first since a backward.

        A `companion` is another mode, which makes way wherever the operators are not to be watched.
        """
        self._companion = companion
        self._notebook, self._models, self._nodes, self._on_model = notebook, models, nodes, on_model
        self.operators = Operators(notebook, self._locate)
        self._thread = _Thread()
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        self._switching = threading.RLock()
        self._is_started = False
        self._compiled_calls = 0

    def start(self) -> None:
        self._is_started = True
        self._set_hooks()

    def stop(self) -> None:
        self._is_started = False
        self._set_hooks()

    def make_way(self) -> Callable[[], None]:
        """torch.compile must find neither hooks nor a mode. This gives what to call after compiled code."""
        scopes = self._thread.scopes
        self._push(_Scope(0, scopes[-1].place if scopes else COMPILED, is_watched=False))
        self._set_hooks(compiled_calls=1)

        def come_back() -> None:
            self._set_hooks(compiled_calls=-1)
            self._pop(0)

        return come_back

    def begin_backward(self) -> None:
        """The nodes since the last module get their place."""
        self._drop_ended_scopes()
        self._nodes.close(self._place())
        self._thread.has_begun_forward = False

    def set_updating(self, is_updating: bool) -> None:
        self._thread.is_updating, self._thread.is_training = is_updating, False
        self._settle()

    def _set_hooks(self, compiled_calls: int = 0) -> None:
        with self._switching:
            self._compiled_calls += compiled_calls
            while self._handles:
                self._handles.pop().remove()
            if self._is_started and not self._compiled_calls:
                self._handles += [
                    hooks.register_module_forward_pre_hook(self._before_module),
                    hooks.register_module_forward_hook(self._after_module, always_call=True),
                ]
        self._settle()

    def _settle(self) -> None:
        thread = self._thread
        is_watched = (
            thread.scopes[-1].is_watched if thread.scopes else thread.is_training or thread.is_updating
        )
        if self._companion:
            is_wanted = not self._compiled_calls and (is_watched or not thread.scopes)
            if is_wanted != thread.has_companion:
                thread.has_companion = is_wanted
                # The operators' mode must be on top, to see its caller.
                self.operators.leave()
                (self._companion.enter if is_wanted else self._companion.leave)()
        if is_watched and self._handles:
            self.operators.enter()
        else:
            self.operators.leave()

    def _place(self) -> Place:
        scopes = self._thread.scopes
        return scopes[-1].place if scopes else OUTSIDE_MODULES

    def _push(self, scope: _Scope) -> None:
        scopes = self._thread.scopes
        self._nodes.close(self._place())
        scopes.append(scope)
        if len(scopes) == 1 or scopes[-2].is_watched != scope.is_watched:
            self._settle()

    def _pop(self, key: int) -> None:
        """Also the scopes above it, whose calls have ended too."""
        scopes = self._thread.scopes
        depth = next((depth for depth in reversed(range(len(scopes))) if scopes[depth].key == key), None)
        if depth is not None:
            self._nodes.close(scopes[depth].place)
            was_watched = scopes[-1].is_watched
            del scopes[depth:]
            if not scopes or scopes[-1].is_watched != was_watched:
                self._settle()

    def _drop_ended_scopes(self, beginning: int = 0) -> None:
        """A call ends without its hook on an interrupt, or while another thread runs compiled code.

        The innermost `beginning` calls have no scope yet.
        """
        if scopes := self._thread.scopes:
            running = {0, *(id(frame.f_locals["self"]) for frame in list(_module_calls())[beginning:])}
            if ended := next((scope for scope in scopes if scope.key not in running), None):
                self._pop(ended.key)

    def _before_module(self, module: nn.Module, _: object) -> None:
        try:
            if torch.compiler.is_compiling():
                return
            place = self._models.place_of(module)
            if place.is_root or not place.model:
                self._drop_ended_scopes(beginning=1)
                # A function or a loss in the form of a module, which no model lists, is its caller's work.
                if self._thread.scopes and not module._modules and not module._parameters:
                    place = self._place()
            if not self._thread.scopes and backward_id() < 0:
                self._begin_model(module, place)
            if place.branch is None and torch.is_grad_enabled():
                place.branch = (self._place().branch if _is_given_a_graph() else None) or place
            self._push(_Scope(id(module), place, module.training or not isinstance(module, _FUSED)))
        except Exception as error:
            report("follow a module", error)

    def _after_module(self, module: nn.Module, *_: object) -> None:
        try:
            if not torch.compiler.is_compiling():
                self._pop(id(module))
        except Exception as error:
            report("follow a module", error)

    def _begin_model(self, model: nn.Module, place: Place) -> None:
        thread = self._thread
        # It must not outstay a mode below it, whose end would pop this one in its place.
        is_alone = all(isinstance(mode, SwitchedMode) for mode in modes())
        thread.is_training = is_alone and torch.is_grad_enabled()
        is_first, thread.has_begun_forward = not thread.has_begun_forward, True
        with torch._C.DisableTorchFunction():
            self._on_model(model, is_first)
            if is_first or place.is_root:
                self._note_inputs(place)

    def _note_inputs(self, place: Place) -> None:
        clocks = Clocks()
        for name, value in _arguments():
            for tensor in map(whole_of, _tensors_in(value)):
                if tensor is not None and not tensor.requires_grad:
                    note = self._notebook.sight(tensor, clocks, place)
                    note.category, note.name = "inputs", name

    def _locate(self, first: object) -> tuple[Place | None, str]:
        thread = self._thread
        if thread.scopes:
            return thread.scopes[-1].place, "forward" if backward_id() < 0 else "recompute"
        if backward_id() >= 0 and not thread.is_updating:
            return self._nodes.running, "backward"
        if thread.is_updating and not torch.is_grad_enabled():
            return self._models.owner_of(first)[0], "optimizer"
        return OUTSIDE_MODULES, ""


def _module_calls() -> Iterator[FrameType]:
    """Those of this thread, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code is _MODULE_CALL:
            yield frame
        frame = frame.f_back


def _arguments() -> list[tuple[str, object]]:
    """Those of the module that is being called. A hook for all modules is not given its keywords."""
    frame = next(_module_calls(), None)
    return [("input", frame.f_locals["args"]), *frame.f_locals["kwargs"].items()] if frame else []


def _is_given_a_graph() -> bool:
    with torch._C.DisableTorchFunction():
        return any(tensor.requires_grad for _, value in _arguments() for tensor in _tensors_in(value))


def _tensors_in(value: Any, depth: int = 3) -> Iterator[Tensor]:  # noqa: ANN401
    if isinstance(value, Tensor):
        yield value
    elif depth and isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each, depth - 1)
