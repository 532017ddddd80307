"""Where the recorder steps into PyTorch. The hooks are set once, and do nothing between recordings."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ._harmless import harmless
from ._imports import after_import


class Listener(Protocol):
    def before_backward(self) -> None: ...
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

    def watched(*args: Any, **kwargs: Any) -> Any:  # noqa: ANN401
        # A reentrant checkpoint runs a backward inside the backward.
        if torch.compiler.is_compiling() or torch._C._current_graph_task_id() >= 0:
            return run_backward(*args, **kwargs)
        _tell("before_backward")
        try:
            return run_backward(*args, **kwargs)
        finally:
            _tell("after_backward")

    torch.autograd._engine_run_backward = watched  # type: ignore[attr-defined]


def _before_compiled_call() -> Callable[[], None]:
    global has_compiled
    has_compiled = True
    with harmless("make way for torch.compile"):
        if listener:
            return listener.make_way()
    return lambda: None


def _watch_compiler() -> None:
    """Under a dispatch mode, torch.compile would skip the code, or compile it again once the mode left.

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


has_compiled = False


@functools.cache
def install() -> None:
    global has_compiled
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    _watch_backward()
    has_compiled = bool(getattr(sys.modules.get("torch._dynamo.convert_frame"), "FRAME_COUNTER", 0))
    after_import("torch._dynamo.eval_frame", _watch_compiler)
    torch._C._cuda_attach_out_of_memory_observer(lambda *_: _tell("out_of_memory"))  # type: ignore[attr-defined]
