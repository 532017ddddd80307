"""The job's models and optimizers, and the tensors that they own."""

from __future__ import annotations

import collections
import gc
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn

from ._notes import Place

# What torch.compile, FSDP and checkpointing put between a module and its parent.
WRAPPERS = {"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}


class Owned(NamedTuple):
    tensor: object
    category: str
    place: Place | None
    name: str
    trained: bool | None = None


class Models:
    """It refers to modules and optimizers weakly."""

    def __init__(self) -> None:
        # By id, since a module may define its own equality.
        self._places: dict[int, tuple[weakref.ref[nn.Module], Place]] = {}
        self.optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        self.has_unknown_modules = True

    def place_of(self, module: nn.Module) -> Place:
        key = id(module)
        if key not in self._places:
            self._places[key] = (
                weakref.ref(module, lambda _: self._places.pop(key, None)),
                Place(type(module).__name__),
            )
            self.has_unknown_modules = True
        return self._places[key][1]

    def discover(self) -> None:
        """Walks all of Python's objects, to find also a model that is never called, such as an EMA."""
        found = [
            each for each in gc.get_objects() if issubclass(type(each), (nn.Module, torch.optim.Optimizer))
        ]
        self.optimizers.update(each for each in found if isinstance(each, torch.optim.Optimizer))
        modules = {id(each): each for each in [*found, *self._modules()] if "_modules" in vars(each)}
        children = {id(child) for module in modules.values() for child in module._modules.values()}
        roots = [_unwrapped(module) for key, module in modules.items() if key not in children]
        # Where two share a module, as a model and a view of some of its layers do, the larger names it.
        # A compiler's graph has names of its own for them, which never win.
        roots.sort(key=lambda root: (not isinstance(root, torch.fx.GraphModule), len(list(root.modules()))))
        for root, model in zip(roots, _variable_names(roots)):
            for path, module in root.named_modules():
                place = self.place_of(module)
                place.path = (
                    ".".join(part for part in path.split(".") if part not in WRAPPERS) or type(root).__name__
                )
                place.model = model
        self.has_unknown_modules = False

    def weights(self) -> Iterator[Owned]:
        for module in self._modules():
            place = self.place_of(module)
            for name, weight in list(module._parameters.items()):
                if weight is not None:
                    yield Owned(weight, "parameters", place, name, weight.requires_grad)
            for name, buffer in list(module._buffers.items()):
                yield Owned(buffer, "parameters", place, name, False)

    def gradients(self) -> Iterator[Owned]:
        for weight in self.weights():
            if isinstance(weight.tensor, torch.Tensor) and weight.trained and weight.tensor.is_leaf:
                yield Owned(weight.tensor.grad, "gradients", weight.place, f"{weight.name}.grad")

    def optimizer_state(self) -> Iterator[Owned]:
        # A tied weight goes by its first owner.
        places = {id(weight.tensor): weight.place for weight in reversed(list(self.weights()))}
        for optimizer in list(self.optimizers):
            for weight, state in list(getattr(optimizer, "state", {}).items()):
                for name, value in list(state.items()) if isinstance(state, dict) else []:
                    yield Owned(value, "optimizer_state", places.get(id(weight)), str(name))

    def _modules(self) -> list[nn.Module]:
        alive = (reference() for reference, _ in list(self._places.values()))
        return [module for module in alive if module is not None]


def _unwrapped(root: nn.Module) -> nn.Module:
    is_parallel = isinstance(root, (nn.parallel.DistributedDataParallel, nn.DataParallel))
    return root.module if is_parallel else root  # type: ignore[return-value]


def _variable_names(roots: list[nn.Module]) -> list[str]:
    """The global or attribute that holds each model, such as `ref_model`, or else its class."""
    keys = collections.defaultdict(list)
    wanted = {id(root) for root in roots}
    for holder in gc.get_referrers(*roots):
        attributes = holder if type(holder) is dict else getattr(holder, "__dict__", None)
        for key, value in list(attributes.items()) if type(attributes) is dict else []:
            if (
                id(value) in wanted
                and isinstance(key, str)
                and key.isidentifier()
                and key not in ("self", "module")
            ):
                keys[id(value)].append(key)
    names = [
        min(keys[id(root)], key=lambda key: (key.startswith("_"), len(key), key), default=type(root).__name__)
        for root in roots
    ]
    return [
        name if names.count(name) == 1 else f"{name} {names[: index + 1].count(name)}"
        for index, name in enumerate(names)
    ]
