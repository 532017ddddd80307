"""The recorder of a dry run. It ends the job once it has seen enough, and notes what may differ on a GPU."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterable
from types import TracebackType
from typing import Any

import torch

from .._options import Options
from .._recorder import Recorder
from .._recording import KEY, Recording
from . import driver, mark_process, ranks, refuse, scratch
from .values import Values

# A job has shown all that it will after this many forwards in a row with no step and no growth. One with an
# optimizer may accumulate or evaluate for long.
QUIET_FORWARDS, QUIET_FORWARDS_WITH_OPTIMIZER = 50, 2000
# Generation or a leak may grow for ever.
MOST_FORWARDS = 20_000
# The libraries that the stand-in lacks, as their errors name them.
LACKING = ("cusolver", "cufft", "cusparse", "cudnn", "cublas", "nccl", "triton", "cuda error", "cuda driver")


def _short(file: str) -> str:
    """A library's file goes by its path in the package."""
    folder, _, inner = file.rpartition("-packages" + os.sep)
    return inner if folder else os.path.basename(file)


class DryRecorder(Recorder):
    def __init__(self, options: Options) -> None:
        if torch.distributed.is_available():
            ranks.install()
        self._values = Values(functools.partial(refuse, options))
        self._values.enter()
        self._follow_threads()
        self._forwards = self._quiet_forwards = self._most_bytes = 0
        self._has_ranks = False
        self._assumptions: list[str] = []
        self._show_error, sys.excepthook = sys.excepthook, self._explain
        super().__init__(options)

    def _follow_threads(self) -> None:
        """A thread must leave the mode before it ends, or PyTorch can abort when Python exits."""
        run = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

        def run_with_values(thread: threading.Thread) -> None:
            self._values.enter()
            try:
                run(thread)
            finally:
                self._values.leave()

        threading.Thread._bootstrap_inner = run_with_values  # type: ignore[attr-defined]

    def _explain(self, kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        self._show_error(kind, error, trace)
        text = str(error).strip().partition("\n")[0]
        if any(name in str(error).lower() for name in LACKING) and not isinstance(
            error, torch.cuda.OutOfMemoryError
        ):
            refuse(self._options, f"a dry run does not support what the job called. {text}")

    def _new_recording(self) -> Recording:
        driver.is_started.value = 1
        mark_process(self._options, "gpu")
        return Recording(self._options, self._values, self._before_forward)

    def _before_forward(self) -> None:
        self._values.note_progress()
        self._has_ranks |= torch.distributed.is_available() and torch.distributed.is_initialized()
        held_bytes = torch.cuda.memory_allocated()
        self._quiet_forwards = 0 if held_bytes > self._most_bytes else self._quiet_forwards + 1
        self._forwards, self._most_bytes = self._forwards + 1, max(held_bytes, self._most_bytes)
        has_optimizer = bool(self._recording and self._recording.models.optimizers)
        is_quiet = self._quiet_forwards > (QUIET_FORWARDS_WITH_OPTIMIZER if has_optimizer else QUIET_FORWARDS)
        if is_quiet and has_optimizer and not self._steps:
            refuse(
                self._options,
                f"the job has an optimizer, but has not stepped it in {self._forwards} forwards.",
            )
        if is_quiet or self._forwards > MOST_FORWARDS:
            trend = "no longer grew" if is_quiet else "was still growing"
            self._assumptions.append(
                f"It was ended after {self._forwards} forwards, when its memory {trend}."
            )
            self._end()

    def _advance(self, recording: Recording) -> None:
        self._quiet_forwards = 0
        if self._steps == self._options.skip + (self._options.steps or 0):
            self._assumptions.append(
                f"It was ended after {self._steps} steps. A later evaluation or a longer batch may need more."
            )
            self._end()
        super()._advance(recording)

    def before_backward(self, roots: Iterable[object], keeps_graph: bool) -> None:
        # A checkpoint runs forward again on backward's thread, which takes its modes from this one.
        self._values.enter()
        super().before_backward(roots, keeps_graph)

    def after_backward(self) -> None:
        self._values.leave()
        super().after_backward()

    def _end(self) -> None:
        """Without the job's own clean-up, which would save and report."""
        self.finish()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        mark_process(self._options, "last")
        os._exit(0)

    def _snapshot(self, recording: Recording) -> dict[str, Any]:
        self._values.leave()
        snapshot = recording.snapshot()
        if not self.is_finished:
            self._values.enter()
        for device in snapshot[KEY]["devices"]:
            device["outside_bytes"] = int(os.environ["VRAMSCOPE_GPU_CONTEXT_BYTES"])
        places = sorted(self._values.reads.items(), key=lambda place: (not place[0][2], -place[1]))
        reads = [[f"{_short(file)}:{line}", count, is_made_up] for (file, line, is_made_up), count in places]
        snapshot[KEY]["dry_run"] = {"reads": reads, "assumptions": [*self._assumptions, *self._caveats()]}
        return snapshot

    def _caveats(self) -> Iterable[str]:
        if self._has_ranks:
            yield "Only rank 0 ran. NCCL's own buffers, about 0.5 GiB, come on top of the CUDA context."
        elif self._options.dry_ranks:
            yield "The job joined no process group, so --ranks changed nothing."
        if torch.backends.cudnn.benchmark:
            yield "The trials of cudnn.benchmark are not supported, and left out. They take only free memory."

    def _path(self, *parts: str) -> str:
        """Each program of a job has a file, and the launcher takes the one with the highest peak."""
        return scratch(self._options, f"{os.getpid()}.pkl")

    def _learn_rank(self, may_ask: bool) -> None:
        pass

    def _announce(self, path: str) -> None:
        """The launcher speaks for the run."""

    def _publish(self, path: str | None, options: Options) -> None:
        # A launcher would go on waiting for the ranks that never run.
        if path and self._has_ranks and self._forwards:
            mark_process(self._options, "last")
