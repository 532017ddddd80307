"""When to record, and when and where to write."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import multiprocessing.util
import os
import pickle
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist

from . import _hooks
from ._harmless import harmless, say
from ._options import Options
from ._publish import Rank, publish
from ._recording import Recording
from ._signals import Watch

# A script that searches for a batch size, or cuDNN trying algorithms, runs out of memory again and again.
SECONDS_BETWEEN_OOM_FILES = 60
_recordings = 0


class Recorder:
    """It waits for the process to use a GPU, so launchers and the data loader's workers record nothing."""

    def __init__(self, options: Options) -> None:
        global _recordings
        self._number = _recordings = _recordings + 1
        self._options = options
        self._recording: Recording | None = None
        self._watches: list[Watch] = []
        self._writing = threading.RLock()
        self._pid = os.getpid()
        self._steps = 0
        self._has_run_backward = self._has_updated_in_backward = False
        self._next_oom_file = 0.0
        self._file_with_oom: str | None = None
        self._rank: Rank | None = None
        self._has_asked_for_key = False
        self.is_finished = False
        torch.cuda._lazy_call(self._attach)  # type: ignore[no-untyped-call]

    def _attach(self) -> None:
        with harmless("start recording"):
            if self.is_finished or torch.utils.data.get_worker_info():
                return
            self._pid, self._recording = os.getpid(), self._new_recording()
            _hooks.install()
            _hooks.listener = self
            atexit.register(self._at_exit)
            # A forked child of multiprocessing leaves without `atexit`.
            multiprocessing.util.Finalize(None, self.finish, exitpriority=0)
            if os.name == "posix":
                os.register_at_fork(after_in_child=self._detach)
                self._watches = [
                    Watch(signal.SIGTERM, self._before_termination, is_fatal=True),
                    Watch(signal.SIGUSR2, self.write_on_request, is_fatal=False),
                ]
            self._advance(self._recording)

    def _new_recording(self) -> Recording:
        return Recording(self._options)

    def _snapshot(self, recording: Recording) -> dict[str, Any]:
        return recording.snapshot()

    def _announce(self, path: str) -> None:
        say(f"wrote {path}")

    def _at_exit(self) -> None:
        self.finish()
        # Python exits as interrupted only if the last text that it ran ended so, and dumping runs some.
        if getattr(sys, "last_type", None) is KeyboardInterrupt:
            with contextlib.suppress(KeyboardInterrupt):
                exec("raise KeyboardInterrupt")

    def _detach(self) -> None:
        """It must not touch CUDA, which a forked child cannot use."""
        for watch in self._watches:
            watch.close()
        if self._recording and not self.is_finished:
            self._recording.forward.stop()
            _hooks.listener = None
        self.is_finished = True

    @property
    def _active(self) -> Recording | None:
        """Recording begins a step early, so that what the first step inherits has its name too."""
        return self._recording if self._steps >= self._options.skip - 1 and not self.is_finished else None

    def _advance(self, recording: Recording) -> None:
        skip, steps = self._options.skip, self._options.steps
        if self._steps == max(skip - 1, 0):
            recording.start()
        if self._steps == skip > 0:
            recording.start_window()
        if steps and self._steps == skip + steps:
            self.finish()

    def before_backward(self, roots: Iterable[object], keeps_graph: bool) -> None:
        self._learn_rank(may_ask=True)
        if recording := self._active:
            recording.before_backward(roots, keeps_graph)

    def after_backward(self) -> None:
        self._has_run_backward = True
        if recording := self._active:
            recording.after_backward()
        if self._has_updated_in_backward:
            self._end_step()

    def before_update(self, optimizer: torch.optim.Optimizer) -> None:
        if recording := self._active:
            recording.before_update(optimizer)

    def after_update(self) -> None:
        for watch in self._watches:
            watch.renew()
        if recording := self._active:
            recording.after_update()
        self._has_updated_in_backward = torch._C._current_graph_task_id() >= 0
        self._end_step()

    def _end_step(self) -> None:
        """Several optimizers in or after one backward make one step."""
        if self._recording and self._has_run_backward and torch._C._current_graph_task_id() < 0:
            self._steps += 1
            self._has_run_backward = self._has_updated_in_backward = False
            self._advance(self._recording)

    def make_way(self) -> Callable[[], None]:
        return self._recording.forward.make_way() if self._recording else lambda: None

    def out_of_memory(self) -> None:
        if time.monotonic() >= self._next_oom_file:
            self._write()
            self._next_oom_file = time.monotonic() + SECONDS_BETWEEN_OOM_FILES

    def write_on_request(self) -> None:
        """The peak may be yet to come, so this upload stays out of the job's history."""
        self._publish(self._write(), dataclasses.replace(self._options, job=None))

    def _before_termination(self) -> None:
        """A job with a handler of its own may go on, and then the file is written again at its end."""
        path = self._write()
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            self._publish(path, self._options)

    def finish(self) -> None:
        with self._writing:
            if self.is_finished or self._pid != os.getpid():
                return
            if not self._recording:
                self.is_finished = True
                return
            path = self._write()
            with harmless("stop recording"):
                self._detach()
                self._recording.stop()
            self._recording = None
            self._publish(path, self._options)

    def _publish(self, path: str | None, options: Options) -> None:
        with harmless("show the result"):
            if path:
                publish(path, options, self._rank)

    def _write(self) -> str | None:
        with self._writing, harmless("write the snapshot"):
            if self.is_finished or not self._recording:
                return None
            snapshot = self._snapshot(self._recording)
            if not snapshot["vramscope"]["devices"]:
                return None
            self._learn_rank(may_ask=False)
            path = self._path()
            has_oom = any(entry["action"] == "oom" for trace in snapshot["device_traces"] for entry in trace)
            if self._file_with_oom and not has_oom:
                # The ring has dropped the OOM, which is what people will want to see.
                os.replace(self._file_with_oom, kept := self._path("oom"))
                say(f"kept the earlier OOM in {kept}")
            with open(partial := f"{path}.{os.getpid()}.partial", "wb") as file:
                pickle.dump(snapshot, file, protocol=4)
            os.replace(partial, path)
            self._file_with_oom = path if has_oom else None
            self._announce(path)
            if self._steps < self._options.skip:
                say(f"the job has taken only {self._steps} of the {self._options.skip} steps to skip.")
            return path
        return None

    def _path(self, *parts: str) -> str:
        """Such as `profile.attempt2.rank3.pkl`."""
        stem, ending = os.path.splitext(self._options.output)
        if rank := self._rank:
            parts = (*parts, *[f"attempt{rank.restarts + 1}"] * (rank.restarts > 0), f"rank{rank.number}")
        return ".".join([stem, *parts]) + ending

    def _learn_rank(self, may_ask: bool) -> None:
        """The ranks agree on a key while the job is healthy. At its end their store may be gone, or hang."""
        if self._has_asked_for_key:
            return
        has_group = dist.is_available() and dist.is_initialized()
        number = dist.get_rank() if has_group else int(os.environ.get("RANK", "0"))
        world_size = dist.get_world_size() if has_group else int(os.environ.get("WORLD_SIZE", "1"))
        if world_size == 1:
            return
        restarts = int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))
        given_key = os.environ.get("VRAMSCOPE_RUN_KEY")
        key = given_key or self._options.run_key
        if has_group and may_ask:
            self._has_asked_for_key = True
            with contextlib.suppress(Exception):
                if self._options.server and not given_key:
                    # The first rank to get here picks it. Others on its machine have it anyway.
                    store = dist.distributed_c10d._get_default_store()
                    key = store.compare_set(
                        f"vramscope/{self._number}", "", key or secrets.token_hex(16)
                    ).decode()
        self._rank = Rank(number, world_size, restarts, key)
