"""The one recording of this process."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from . import _dry
from ._harmless import harmless, say
from ._imports import after_import
from ._options import Options

if TYPE_CHECKING:
    from ._recorder import Recorder

# PyTorch's version compares as a version, and not as text.
OLDEST_PYTORCH = "2.4"

current: Recorder | None = None


def begin(options: Options) -> Recorder | None:
    """None if it cannot record, or if a recording is under way, as under `vramscope run`."""
    global current
    if current and not current.is_finished:
        return None
    with harmless("start recording"):
        import torch

        if torch.__version__ < OLDEST_PYTORCH:
            reason = f"recording needs PyTorch 2.4 or later, and this is {torch.__version__}."
            if options.dry_ranks is not None:
                _dry.refuse(options, reason)
            say(reason)
            return None
        if options.dry_ranks is None:
            from ._recorder import Recorder

            current = Recorder(options)
        else:
            _dry.check_build(options, torch.version.cuda)
            from ._dry.recorder import DryRecorder

            current = DryRecorder(options)
        return current
    return None


def begin_with_pytorch() -> None:
    """For each Python of a launched job. Those that never import PyTorch are left alone."""

    options = Options.of_launcher()
    if options.dry_ranks is not None:
        _dry.prepare(options)

    def start() -> None:
        begin(options)

    if "torch" not in sys.modules:
        after_import("torch", start)
