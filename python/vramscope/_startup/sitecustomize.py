"""Python imports this as it starts, because `vramscope run` put this folder first on PYTHONPATH.

Any Python of the job gets here, also an old one that runs some helper script, so this keeps to plain syntax.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]

if sys.version_info[:2] >= (3, 9) and "VRAMSCOPE_RECORD" in os.environ:  # noqa: UP036
    # The recorder must be the launcher's own, whatever version of it the job's Python has.
    sys.path.insert(0, os.path.dirname(os.path.dirname(_here)))
    try:
        from vramscope._session import begin_with_pytorch
    finally:
        del sys.path[0]
    begin_with_pytorch()

# This file hides any other of its name, such as Debian's or a cluster's.
_this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
except ImportError:
    sys.modules["sitecustomize"] = _this
