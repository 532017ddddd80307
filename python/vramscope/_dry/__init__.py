"""The part of a dry run that lies inside the job. docs/dry-run.md describes the whole.

Importing this does not import PyTorch.
"""

from __future__ import annotations

import os
import signal
import sys
from typing import NoReturn

from .._options import Options

# A tracker that cannot reach its server would wait for it, or end the job.
WITHOUT_SERVERS = {
    "CLEARML_OFFLINE_MODE": "1",
    "COMET_START_ONLINE": "0",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "NEPTUNE_MODE": "debug",
    "SWANLAB_MODE": "disabled",
    "WANDB_MODE": "disabled",
}
CUDA_VERSIONS = ("12", "13")
GPUS_IN_NODE = 8


def prepare(options: Options) -> None:
    """For each Python of the job, as it starts. Only rank 0 runs."""
    if os.environ.get("RANK", "0") != "0":
        park()
    os.environ.update(WITHOUT_SERVERS, MLFLOW_TRACKING_URI=f"sqlite:///{scratch(options, 'mlflow.db')}")
    if ranks := options.dry_ranks or int(os.environ.get("VRAMSCOPE_LAUNCHED_RANKS", "0")):
        local = os.environ.get("LOCAL_WORLD_SIZE", str(min(ranks, GPUS_IN_NODE)))
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE=str(ranks), LOCAL_WORLD_SIZE=local)
        os.environ.setdefault("MASTER_ADDR", "127.0.0.1")
        os.environ.setdefault("MASTER_PORT", "29500")
    os.environ["VRAMSCOPE_GPU_COUNT"] = os.environ.get("LOCAL_WORLD_SIZE", "1")


def check_build(options: Options, cuda: str | None) -> None:
    """`cuda` is the version that PyTorch was built for."""
    if str(cuda).partition(".")[0] not in CUDA_VERSIONS:
        build = f"the build for CUDA {cuda}" if cuda else "a build without CUDA"
        refuse(
            options,
            f"a dry run needs PyTorch's build for CUDA 12 or 13, and {sys.executable} has {build}. "
            "`pip install torch` gives the right one, also on a machine without a GPU.",
        )


def scratch(options: Options, name: str) -> str:
    """A file beside the snapshot, in the folder that the launcher reads."""
    return os.path.join(os.path.dirname(options.output), name)


def park() -> NoReturn:
    """Another rank waits to be killed. If it ended, its launcher might end the job."""
    while True:
        signal.pause()


def mark_process(options: Options, mark: str) -> None:
    """The launcher ends the job when a process with the mark `last` ends, or one with `gpu` fails."""
    open(scratch(options, f"{mark}-{os.getpid()}"), "w").close()


def refuse(options: Options, reason: str) -> NoReturn:
    with open(scratch(options, "refusal"), "w", encoding="utf-8") as file:
        file.write(reason)
    mark_process(options, "last")
    os._exit(1)
