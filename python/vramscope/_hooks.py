"""Where the recorder steps into PyTorch. The hooks are set once, and do nothing between recordings."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ._harmless import harmless
from ._imports import after_import


class Listener(Protocol):
    def before_backward(self, roots: Iterable[object], keeps_graph: bool) -> None: ...
    def after_backward(self) -> None: ...
    def before_update(self, optimizer: torch.optim.Optimizer) -> None: ...
    def after_update(self) -> None: ...
    def make_way(self) -> Callable[[], None]: ...
    def out_of_memory(self) -> None: ...


listener: Listener | None = None


def _tell(event: str, *arguments: object) -> None:
    if listener:
        with harmless("follow the job"):
            getattr(listener, event)(*arguments)


# torch.compile traces the hooks of a compiled optimizer, and must find nothing in them.
def _before_update(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if not torch.compiler.is_compiling():
        _tell("before_update", optimizer)


def _after_update(*_: object) -> None:
    if not torch.compiler.is_compiling():
        _tell("after_update")


def _watch_backward() -> None:
    run_backward = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    def watched(roots: Any, gradients: Any, keeps_graph: bool, *args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        if torch.compiler.is_compiling():
            return run_backward(roots, gradients, keeps_graph, *args, **kwargs)
        _tell("before_backward", roots, keeps_graph)
        try:
            return run_backward(roots, gradients, keeps_graph, *args, **kwargs)
        finally:
            _tell("after_backward")

    torch.autograd._engine_run_backward = watched  # type: ignore[attr-defined, assignment]


def _before_compiled_call() -> Callable[[], None]:
    with harmless("make way for torch.compile"):
        if listener:
            return listener.make_way()
    return lambda: None


def _leave_unwatched(module: str, name: str) -> None:
    """The recorder makes way for that function, in the versions of PyTorch that have it."""
    if function := getattr(sys.modules[module], name, None):

        @functools.wraps(function)
        def unwatched(*args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
            come_back = _before_compiled_call()
            try:
                return function(*args, **kwargs)
            finally:
                come_back()

        setattr(sys.modules[module], name, unwatched)


def _watch_compiler() -> None:
    """torch.compile would trace the hooks on modules, and compile again whenever the mode came or went.

    Each compiled function calls a list of hooks before anything else. A property on the class also reaches
    the lists of functions that were decorated earlier.
    """

    def hooks(context: object) -> object:
        listed = vars(context)["enter_exit_hooks"]
        if _before_compiled_call not in listed:
            listed.append(_before_compiled_call)
        return listed

    def set_hooks(context: object, listed: object) -> None:
        vars(context)["enter_exit_hooks"] = listed

    sys.modules["torch._dynamo.eval_frame"].OptimizeContext.enter_exit_hooks = property(hooks, set_hooks)

    # A compiled module warns of hooks on all modules.
    _leave_unwatched("torch.nn.modules.module", "_has_any_global_hook")


@functools.cache
def install() -> None:
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    _watch_backward()
    after_import("torch._dynamo.eval_frame", _watch_compiler)
    # These trace a model without calling a compiled function.
    for module, name in (
        ("torch.export._trace", "_export"),
        ("torch._dynamo.convert_frame", "fullgraph_capture"),
    ):
        after_import(module, functools.partial(_leave_unwatched, module, name))
    torch._C._cuda_attach_out_of_memory_observer(lambda *_: _tell("out_of_memory"))  # type: ignore[attr-defined]
