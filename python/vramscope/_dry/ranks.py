"""Makes this process rank 0 of a job whose other ranks do not exist, and whose collectives do nothing."""

# It passes on the arguments of any of PyTorch's functions.
# ruff: noqa: ANN401

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d
from torch.nn.parallel import DistributedDataParallel

from .._imports import after_import
from . import park


def install() -> None:
    _wrap("init_process_group", _join)
    _wrap("_new_process_group_helper", _new_group)
    # Objects are sent as bytes, which no other rank would fill in.
    _wrap("all_gather_object", lambda _, call: _fill(call["object_list"], call["obj"]))
    _wrap("gather_object", lambda _, call: _fill(call.get("object_gather_list"), call["obj"]))
    _wrap("broadcast_object_list", lambda *_: None)
    _wrap("monitored_barrier", lambda *_: None)
    # The fake collective wants the ranks' parts along the first dimension, and NCCL takes any shape.
    for name in ("all_gather_into_tensor", "all_gather_single"):
        if hasattr(c10d, name):
            _wrap(name, _gather_flat)
    # DDP would compare its weights with the zeros that it hears from the others.
    dist._verify_params_across_processes = lambda *_: None  # type: ignore[attr-defined]
    _skip_reductions()
    after_import("torch.distributed.launcher.api", _launch_on_one_node)


def _wrap(name: str, replacement: Callable[[Any, dict[str, Any]], Any]) -> None:
    """The replacement gets the function, and the call's arguments by name."""
    function = getattr(c10d, name)

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return replacement(function, inspect.signature(function).bind(*args, **kwargs).arguments)

    for module in (c10d, dist, sys.modules["torch.distributed.device_mesh"]):
        if getattr(module, name, None) is function:
            setattr(module, name, wrapped)


def _join(init: Any, call: dict[str, Any]) -> None:
    # Importing it registers the backend.
    import torch.testing._internal.distributed.fake_pg  # noqa: F401

    if call.get("rank", 0) > 0:
        park()
    ranks = call["world_size"] if call.get("world_size", 0) > 0 else int(os.environ.get("WORLD_SIZE", "1"))
    init("fake", store=torch._C._distributed_c10d.HashStore(), rank=0, world_size=ranks)


def _new_group(make: Any, call: dict[str, Any]) -> Any:
    kept = {key: value for key, value in call.items() if key not in ("backend_options", "pg_options")}
    return make(**{**kept, "backend": dist.Backend("fake")})


def _gather_flat(gather: Any, call: dict[str, Any]) -> Any:
    return gather(
        **{key: value.flatten() if isinstance(value, torch.Tensor) else value for key, value in call.items()}
    )


def _skip_reductions() -> None:
    """DDP reads each bucket back from its collective, and the fake ones give nothing."""
    kind: Any = DistributedDataParallel
    build, register = kind.__init__, kind.register_comm_hook

    def as_it_is(_: object, bucket: Any) -> Any:
        future: Any = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    # DDP checks a hook's annotations by identity.
    as_it_is.__annotations__ = {}

    @functools.wraps(build)
    def build_with_hook(self: Any, *args: Any, **kwargs: Any) -> None:
        build(self, *args, **kwargs)
        register(self, None, as_it_is)

    kind.__init__ = build_with_hook
    kind.register_comm_hook = kind._register_builtin_comm_hook = lambda *_, **__: None


def _fill(gathered: list[Any] | None, own: object) -> None:
    if gathered:
        gathered[:] = [own] * len(gathered)


def _launch_on_one_node() -> None:
    """torchrun would wait for its other nodes."""
    api: Any = sys.modules["torch.distributed.launcher.api"]
    launch = api.launch_agent

    def launch_here(config: Any, *args: Any, **kwargs: Any) -> Any:
        os.environ["VRAMSCOPE_LAUNCHED_RANKS"] = str(config.max_nodes * config.nproc_per_node)
        config.min_nodes = config.max_nodes = 1
        config.max_restarts = 0
        config.rdzv_backend, config.rdzv_endpoint, config.rdzv_configs = "c10d", "127.0.0.1:0", {}
        config.local_addr = "127.0.0.1"
        return launch(config, *args, **kwargs)

    api.launch_agent = launch_here
