"""The job's models and optimizers, and the tensors that they own."""

from __future__ import annotations

import collections
import gc
import sys
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import nn

from ._notes import Place, local_part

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
        # For the address of each weight and tensor of state, its module and name, as they last were.
        self.owners: dict[int, tuple[Place | None, str]] = {}

    def owner_of(self, value: object) -> tuple[Place | None, str]:
        with torch._C.DisableTorchFunctionSubclass():
            tensor = local_part(value[0] if type(value) is list and value else value)
            return self.owners.get(tensor.data_ptr() if tensor is not None else 0, (None, ""))

    def place_of(self, module: nn.Module) -> Place:
        key = id(module)
        if key not in self._places:
            self._places[key] = (
                weakref.ref(module, lambda _: self._places.pop(key, None)),
                Place(type(module).__name__),
            )
        return self._places[key][1]

    def discover(self) -> None:
        """Finds also a model that is never called, such as an EMA."""
        found = instances_of(nn.Module, torch.optim.Optimizer)
        self.optimizers.update(each for each in found if isinstance(each, torch.optim.Optimizer))
        modules = {id(each): each for each in [*found, *self._modules()] if "_modules" in vars(each)}
        children = {id(child) for module in modules.values() for child in module._modules.values()}
        outermost = [module for key, module in modules.items() if key not in children]
        roots = list({id(root): root for root in map(_unwrapped, outermost)}.values())
        # Where two share a module, as a model and a view of some of its layers do, the larger names it.
        # A compiler's graph has names of its own for them, which never win.
        roots.sort(key=lambda root: (not isinstance(root, torch.fx.GraphModule), len(list(root.modules()))))
        for root, model in zip(roots, _variable_names(roots)):
            self.name_tree(root, model)
        for module in outermost:
            wrapper, inner = self.place_of(module), self.place_of(_unwrapped(module))
            wrapper.path, wrapper.model, wrapper.is_root = inner.path, inner.model, inner.is_root

    def name_tree(self, root: nn.Module, model: str) -> None:
        for path, module in root.named_modules():
            place = self.place_of(module)
            parts = (part for part in path.split(".") if part not in WRAPPERS)
            place.path = ".".join(parts) or type(root).__name__
            place.model, place.is_root = model, module is root

    def weights(self) -> list[Owned]:
        of_modules = list(self._of_modules())
        return of_modules + self._of_optimizers(of_modules)

    def _of_modules(self) -> Iterator[Owned]:
        for reference, place in list(self._places.values()):
            if (module := reference()) is None:
                continue
            for name, weight in list(module._parameters.items()):
                if weight is not None:
                    # Under DeepSpeed's third stage, the weight itself is empty or gathered for a moment.
                    own_part = vars(weight).get("ds_tensor", weight)
                    yield Owned(own_part, "parameters", place, name, weight.requires_grad)
            for name, buffer in list(module._buffers.items()):
                yield Owned(buffer, "parameters", place, name, False)

    def gradients(self) -> Iterator[Owned]:
        for weight in self.weights():
            if weight.trained and isinstance(weight.tensor, torch.Tensor) and weight.tensor.is_leaf:
                yield Owned(weight.tensor.grad, "gradients", weight.place, f"{weight.name}.grad")

    def state(self) -> Iterator[Owned]:
        """The weights, and what the optimizers keep for them."""
        weights = self.weights()
        yield from weights
        # A tied weight goes by its first owner.
        places = {id(weight.tensor): weight.place for weight in reversed(weights)}
        for optimizer in list(self.optimizers):
            for weight, state in list(getattr(optimizer, "state", {}).items()):
                for name, value in list(state.items()) if isinstance(state, dict) else []:
                    yield Owned(value, "optimizer_state", places.get(id(weight)), str(name))

    def _of_optimizers(self, of_modules: list[Owned]) -> list[Owned]:
        """What optimizers update and no module has.

        If they update no module's own, it is a master copy: of one weight, or of many laid flat.
        """
        groups = [group for each in list(self.optimizers) for group in getattr(each, "param_groups", [])]
        updated = {id(weight): weight for group in groups for weight in group["params"]}
        trained = {id(each.tensor): _shape_of(each.tensor) for each in of_modules if each.trained}
        shapes = set(trained.values()) if trained.keys().isdisjoint(updated) else set()
        return [
            Owned(each, "optimizer_state", None, "master weight", True)
            if shapes and (_shape_of(each) in shapes or len(_shape_of(each)) == 1)
            else Owned(each, "parameters", None, "weight", True)
            for each in map(updated.__getitem__, updated.keys() - {id(each.tensor) for each in of_modules})
        ]

    def _modules(self) -> list[nn.Module]:
        alive = (reference() for reference, _ in list(self._places.values()))
        return [module for module in alive if module is not None]


def attention_caches() -> Iterator[Owned]:
    """Those of transformers. A static one has a stack only if it was made during the recording."""
    layer = getattr(sys.modules.get("transformers.cache_utils"), "CacheLayerMixin", None)
    for each in instances_of(layer) if layer else []:
        for name in ("keys", "values"):
            yield Owned(vars(each).get(name), "kv_cache", None, name)


def instances_of(*kinds: type) -> list[Any]:
    """Walks all of Python's objects."""
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)]


def _shape_of(weight: Any) -> tuple[int, ...]:  # noqa: ANN401
    return () if nn.parameter.is_lazy(weight) else tuple(weight.shape)


def _unwrapped(root: nn.Module) -> nn.Module:
    is_parallel = isinstance(root, (nn.parallel.DistributedDataParallel, nn.DataParallel))
    inner = dict(root._modules.items()).get("module" if is_parallel else "_orig_mod")
    return root if inner is None else _unwrapped(inner)


def _variable_names(roots: list[nn.Module]) -> list[str]:
    """The global or attribute that holds each model, such as `ref_model`, or else its class."""
    keys = collections.defaultdict(list)
    wanted = {id(root) for root in roots}
    holders = gc.get_referrers(*roots)
    # Any other dictionary may have a secret or an argument for a key.
    tables = [holder for holder in holders if type(holder) is dict]
    namespaces = [table for table in tables if "__builtins__" in table]
    objects = [*holders, *gc.get_referrers(*tables)]
    for attributes in [*namespaces, *(getattr(each, "__dict__", None) for each in objects)]:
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
