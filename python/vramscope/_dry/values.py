"""Gives a job the values that decide its path, although no kernel runs.

Operators on indices, masks and small floats are run a second time on the host. So a padding mask, a count
of tokens or the length at which generation ends come out as on a GPU. Where such a result depends on weights
or activations, those are taken to be random. That spreads tokens evenly over experts, makes every loss
finite, and lets generation run to its limit.
"""

# It passes on the arguments of any of PyTorch's functions.
# ruff: noqa: ANN401

from __future__ import annotations

import collections
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._operators import WITHOUT_RESULT, SwitchedMode
from .._stacks import OWN_FOLDER, STANDARD_LIBRARY
from . import driver, twins
from .twins import MOST_ELEMENTS, is_on_device

# In elements. Larger floats are weights or activations, and decide nothing.
MOST_FLOATS = 1 << 20
# A router's gates have a column for each expert.
MOST_EXPERTS = 512
# No forward reads as often at one line, not even once for each expert of each layer.
MOST_READS_IN_A_ROW = 50_000
MOST_DIMENSIONS = 16
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep

_PASSED_ON = WITHOUT_RESULT - {"item", "__bool__"}
# The shape of what they return depends on values.
_SHAPED_BY_VALUES = frozenset("nonzero argwhere unique unique_consecutive bincount".split())
_IN_PLACE = frozenset(
    f"__{name}__"
    for name in "setitem iadd isub imul itruediv ifloordiv imod ipow iand ior ixor ilshift irshift".split()
)
_PATTERNS = frozenset(
    "zeros zeros_like new_zeros full full_like scatter scatter_add masked_fill where".split()
)
# They fill their first argument from their second. Every rank is taken to send what this one does.
_GATHERS = frozenset("all_gather all_gather_into_tensor all_gather_single all_to_all_single".split())


class Values(SwitchedMode):
    def __init__(self, refuse: Callable[[str], None]) -> None:
        self._refuse = refuse
        # By file, line and whether the value was made up.
        self.reads: collections.Counter[tuple[str, int, bool]] = collections.Counter()
        self._reads_in_a_row: collections.Counter[tuple[str, int]] = collections.Counter()

    def note_progress(self) -> None:
        self._reads_in_a_row.clear()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", "").partition(".")[0], kwargs or {}
        if name in _PASSED_ON:
            return func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            inputs = list(_on_device([args, kwargs]))
            if inputs and (shaped := self._with_shapes_known(func, name, args, kwargs)):
                self._note_read(inputs)
                func, args, kwargs = shaped
        reads = driver.reads.value
        result = func(*args, **kwargs)
        with torch._C.DisableTorchFunction(), torch.no_grad():
            # Reading a checkpoint's weights or an offloaded state decides nothing.
            if driver.reads.value != reads and all(
                each.numel() <= MOST_FLOATS or twins.twin_of(each) for each in inputs
            ):
                self._note_read(inputs)
                if inputs and not list(_on_device([result])):
                    return _read(func, name, args, kwargs, result)
            _follow(func, name, args, kwargs, inputs, result)
        return result

    def _note_read(self, inputs: list[Tensor]) -> None:
        file, line = _place()
        deciding = [each for each in inputs if not each.is_floating_point()] or inputs
        self.reads[file, line, not (deciding and all(map(twins.is_computed, deciding)))] += 1
        self._reads_in_a_row[file, line] += 1
        if self._reads_in_a_row[file, line] > MOST_READS_IN_A_ROW:
            self._refuse(
                f"{file}:{line} keeps reading a value from the GPU, and a dry run does not compute it."
            )

    def _with_shapes_known(self, func: Any, name: str, args: Any, kwargs: Any) -> tuple[Any, Any, Any] | None:
        """The same call in a form in which PyTorch need not ask the device for the size of its result."""
        if name in _SHAPED_BY_VALUES or (name == "where" and len(args) + len(kwargs) == 1):
            return (lambda: self._computed(func, args, kwargs)), (), {}
        if name == "masked_select":
            tensor, mask = torch.broadcast_tensors(*args, *kwargs.values())  # type: ignore[no-untyped-call]
            return Tensor.__getitem__, (tensor, self._indices(mask)), {}
        if name in ("__getitem__", "__setitem__") and any(map(_is_mask, _as_tuple(args[1]))):
            # One mask and a number are a `masked_fill`, which has no shape to learn.
            if name == "__setitem__" and _is_mask(args[1]) and not getattr(args[2], "ndim", 0):
                return None
            parts = (self._indices(part) if _is_mask(part) else (part,) for part in _as_tuple(args[1]))
            return func, (args[0], tuple(each for part in parts for each in part), *args[2:]), kwargs
        if name == "repeat_interleave" and kwargs.get("output_size") is None:
            repeats = kwargs.get("repeats", args[min(1, len(args) - 1)])
            if is_on_device(repeats) and repeats.numel() > 1:
                return func, args, {**kwargs, "output_size": int(twins.on_host(repeats).sum())}
        if name == "one_hot" and kwargs.get("num_classes", args[1] if len(args) > 1 else -1) == -1:
            return func, args[:1], {"num_classes": int(twins.on_host(args[0]).max()) + 1}
        return None

    def _indices(self, mask: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._computed(torch.nonzero, (mask,), {}).unbind(1))

    def _computed(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Runs it on the host alone, and puts its results on the device."""
        with torch._C.DisableTorchFunction():
            inputs = list(_on_device([args, kwargs]))
            if any(each.numel() > MOST_ELEMENTS for each in inputs):
                file, line = _place()
                self._refuse(f"{file}:{line} calls {func.__name__} on more values than a dry run computes.")

            def to_device(values: Tensor) -> Tensor:
                tensor = torch.empty_like(values, device=inputs[0].device)
                twins.remember(tensor, values, not all(map(twins.is_computed, inputs)))
                return tensor

            result = _run_on_host(func, func.__name__, args, kwargs, twins.on_host)
            return to_device(result) if isinstance(result, Tensor) else tuple(map(to_device, result))


def _read(func: Any, name: str, args: Any, kwargs: Any, zeros: Any) -> Any:
    """For an operator whose result is on the host. A tensor keeps its place in the graph."""
    with contextlib.suppress(Exception):
        values = _run_on_host(func, name, args, kwargs, twins.on_host)
        if not isinstance(zeros, Tensor):
            return values
        zeros.data.copy_(values)
    return zeros


def _follow(func: Any, name: str, args: Any, kwargs: Any, inputs: list[Tensor], result: Any) -> None:
    """Brings the twins up to date with an operator that has run."""
    is_in_place = (
        name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
    )
    if name in _GATHERS:
        return _follow_gather(inputs)
    if name == "all_reduce" and inputs and twins.twin_of(inputs[0]):
        return _follow_reduction(inputs[0], kwargs)
    if is_in_place or kwargs.get("out") is not None:
        targets = list(_on_device([kwargs.get("out", args[:1])]))
    elif targets := list(_on_device([result])):
        given = set(map(twins.storage_id, inputs))
        targets = [each for each in targets if twins.storage_id(each) not in given]
    if not targets:
        return None
    if name.endswith("_like") or name.startswith("new_"):
        # Their first argument gives only a shape or a type.
        inputs = inputs[1:]
    wanted = [each for each in targets if _is_worth_knowing(each, name, args, inputs)]
    is_large = any(each.numel() > MOST_ELEMENTS for each in [*inputs, *wanted])
    if is_large:
        wanted = [each for each in wanted if each.dtype == torch.bool and not is_in_place]
    followed: list[Tensor] = []
    # The host lacks a few operators and types. What those give stays unknown.
    with contextlib.suppress(Exception):
        if wanted:
            followed = _compute(
                func, name, args, kwargs, inputs, result, wanted, _first_value if is_large else twins.on_host
            )
    for target in targets:
        if not any(target is each for each in followed):
            twins.forget(target)
    return None


def _compute(
    func: Any,
    name: str,
    args: Any,
    kwargs: Any,
    inputs: list[Tensor],
    result: Any,
    wanted: list[Tensor],
    stand_in: Callable[[Tensor], Tensor],
) -> list[Tensor]:
    is_made_up = stand_in is _first_value or not all(map(twins.is_computed, inputs))
    hosted = {id(each): stand_in(each) for each in inputs}
    values = _run_on_host(
        func,
        name,
        args,
        kwargs,
        lambda tensor: hosted[id(tensor)] if id(tensor) in hosted else stand_in(tensor),
    )
    if name.startswith(("empty", "new_empty")):
        values.zero_()
    hosted.update(zip(map(id, _as_tuple(result)), _as_tuple(values)))
    followed = [
        each for each in wanted if hosted[id(each)].shape == each.shape or hosted[id(each)].numel() == 1
    ]
    for target in followed:
        found = hosted[id(target)]
        twins.remember(
            target, found.expand(target.shape) if target.numel() <= MOST_ELEMENTS else found, is_made_up
        )
    return followed


def _follow_gather(tensors: list[Tensor]) -> None:
    *outputs, sent = tensors
    for output in outputs:
        if twins.twin_of(sent) and sent.numel() and output.numel() % sent.numel() == 0:
            values = twins.on_host(sent).flatten().repeat(output.numel() // sent.numel())
            twins.remember(output, values.view(output.shape), is_made_up=True)


def _follow_reduction(tensor: Tensor, kwargs: Any) -> None:
    if kwargs.get("op", dist.ReduceOp.SUM) == dist.ReduceOp.SUM:
        total = twins.on_host(tensor) * dist.get_world_size(kwargs.get("group"))
        twins.remember(tensor, total, is_made_up=True)


def _is_worth_knowing(tensor: Tensor, name: str, args: Any, inputs: list[Tensor]) -> bool:
    if tensor.is_floating_point() or tensor.is_complex():
        if "empty" in name or any(isinstance(each, nn.Parameter) for each in args):
            return False
        known = [twins.twin_of(each) is not None or not each.numel() for each in inputs]
        # In a table of gates, it matters which are zero.
        if (
            tensor.dim() in (2, 3)
            and tensor.shape[-1] <= MOST_EXPERTS
            and name.strip("_") in _PATTERNS
            and (any(known) or not known)
        ):
            return 0 < tensor.numel() <= MOST_ELEMENTS
        return 0 < tensor.numel() <= MOST_FLOATS and all(known)
    # Large tensors of bytes are quantised weights, or workspaces.
    return tensor.numel() > 0 and (
        tensor.dtype not in (torch.uint8, torch.int8) or tensor.numel() <= MOST_FLOATS
    )


def _first_value(tensor: Tensor) -> Tensor:
    return twins.on_host(tensor)[(slice(1),) * tensor.dim()]


def _run_on_host(func: Any, name: str, args: Any, kwargs: Any, stand_in: Callable[[Tensor], Tensor]) -> Any:
    def hosted(value: Any) -> Any:
        if is_on_device(value):
            return stand_in(value)
        if type(value) in (list, tuple):
            return type(value)(map(hosted, value))
        if isinstance(value, slice):
            return slice(*map(hosted, (value.start, value.stop, value.step)))
        return "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value

    if name == "cuda":
        return hosted(args[0])
    args = [("cpu" if name == "to" and type(each) is int else hosted(each)) for each in args]
    kwargs = {
        key: "cpu" if key == "device" else hosted(value)
        for key, value in kwargs.items()
        if key != "generator"
    }
    return func(*args, **kwargs)


def _on_device(values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            if is_on_device(value):
                yield value
        elif isinstance(value, (list, tuple)):
            # A long list of numbers is the data of a new tensor.
            if len(value) <= MOST_DIMENSIONS or not isinstance(value[0], (int, float)):
                yield from _on_device(value)
        elif isinstance(value, dict):
            yield from _on_device(value.values())
        elif isinstance(value, slice):
            yield from _on_device((value.start, value.stop))


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _is_mask(value: Any) -> bool:
    return is_on_device(value) and value.dtype == torch.bool and value.dim() > 0


def _place() -> tuple[str, int]:
    """The innermost line outside PyTorch."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        is_python = file.startswith(STANDARD_LIBRARY) and "-packages" not in file
        if not (is_python or file.startswith((OWN_FOLDER, TORCH_FOLDER, "<frozen"))):
            return file, frame.f_lineno
        frame = frame.f_back
    return "PyTorch", 0
