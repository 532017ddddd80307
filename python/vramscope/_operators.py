"""Notes what each operator that Python calls returns.

This is a function mode. Under a dispatch mode PyTorch computes some operators and sums of gradients out of
place, which raises the peak and changes the rounding.

The allocator's entries carry no id, and an address is reused within microseconds. But they do carry the
Python stack. So each operator is called through a frame of its own, whose name has the call's number.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import DeviceContext

from ._harmless import report
from ._notes import Call, Note, Notebook, Place, local_part

CALL_NAME = "<vramscope> "
_CALL = (lambda operator, args, kwargs: operator(*args, **kwargs)).__code__
# The commonest of those that allocate nothing are passed on at once. Backward is followed by its nodes.
WITHOUT_RESULT = frozenset(
    """__get__ __set__ __len__ __hash__ __bool__ size dim numel stride item data_ptr element_size is_complex
    is_contiguous is_floating_point view view_as t transpose permute expand expand_as squeeze unsqueeze split
    chunk unbind narrow detach requires_grad_ _set_grad_enabled backward grad""".split()
)
_CASTS = frozenset("to float type type_as half bfloat16 softmax log_softmax".split())

# For an operator's first argument, the module and phase that the call belongs to.
Locator = Callable[[object], "tuple[Place | None, str]"]


class SwitchedMode(TorchFunctionMode):
    """A mode that comes and goes at any place in the stack of modes."""

    def enter(self) -> None:
        """It stays out from under the modes of tracers, and of the job itself."""
        if all(isinstance(mode, (DeviceContext, SwitchedMode)) and mode is not self for mode in modes()):
            torch._C._push_on_torch_function_stack(self)

    def leave(self) -> None:
        stack = modes()
        if self in stack:
            for _ in stack:
                torch._C._pop_torch_function_stack()
            for mode in stack:
                if mode is not self:
                    torch._C._push_on_torch_function_stack(mode)


class Operators(SwitchedMode):
    def __init__(self, notebook: Notebook, locate: Locator) -> None:
        self._notebook, self._locate = notebook, locate
        # The module whose code has cast to float32, and not yet back.
        self._upcast_in: Place | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # noqa: ANN401
        name = getattr(func, "__name__", "")
        # A builtin that backward calls as a hook has no caller in Python.
        if name in WITHOUT_RESULT or not (caller := sys._getframe().f_back):
            return func(*args, **(kwargs or {}))
        first = args[0] if args else None
        place, phase = self._locate(first)
        if name in _CASTS:
            self._follow_cast(name, first, kwargs or {}, place, caller)
        if place is not self._upcast_in:
            self._upcast_in = None
        call = Call(next(self._notebook.numbers), name, place, phase, self._upcast_in is not None)
        self._notebook.calls.append(call)
        # The frame poses as its caller, since Python shows a warning once for each place that it comes from.
        code = _CALL.replace(
            co_name=f"{CALL_NAME}{call.number}",
            co_filename=caller.f_code.co_filename,
            co_firstlineno=caller.f_lineno or 1,
        )
        result = FunctionType(code, caller.f_globals)(func, args, kwargs or {})
        if result is not first:
            try:
                with torch._C.DisableTorchFunctionSubclass():
                    self._note_results(call, first, result)
            except Exception as error:
                report("name a tensor", error)
        return result

    def _follow_cast(
        self, name: str, first: object, kwargs: dict[str, Any], place: Place | None, caller: FrameType
    ) -> None:
        if name.endswith("softmax"):
            self._upcast_in = place if kwargs.get("dtype") is torch.float32 else self._upcast_in
            return
        with torch._C.DisableTorchFunctionSubclass():
            if isinstance(first, Tensor) and first.is_floating_point():
                self._upcast_in = place if _names_float32(caller.f_code, caller.f_lasti) else None

    def _note_results(self, call: Call, first: object, result: object) -> None:
        results = result if isinstance(result, (list, tuple)) else (result,)
        if not results or not isinstance(results[0], Tensor):
            return
        # The optimizer's foreach operators give a result for each weight.
        sources = first if isinstance(first, (list, tuple)) and len(first) == len(results) else None
        for index, tensor in enumerate(map(local_part, results)):
            if tensor is not None:
                note = Note(tensor, self._locate(sources[index])[0] if sources else call.place)
                note.made_by = call
                self._notebook.add(note)


@functools.lru_cache(maxsize=4096)
def _names_float32(code: CodeType, call_offset: int) -> bool:
    """In a float32 model, only the code tells `x.to(torch.float32)` from `x.to(input_dtype)`."""
    loaded = [
        step.argval
        for step in dis.get_instructions(code)
        if step.offset < call_offset and step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST"
    ]
    return loaded[-1:] in (["float"], ["float32"])


def modes() -> list[Any]:
    return [torch._C._get_function_stack_at(index) for index in range(torch._C._len_torch_function_stack())]
