"""Asks git which commit the job's script is from."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import sysconfig

# The job waits, and a checkout on a network file system can be slow.
WAIT_SECONDS = 5


def current_commit() -> str | None:
    """It ends in `-dirty` if tracked files were changed. None without git, a repository or a commit."""
    commit = _git("rev-parse", "--verify", "HEAD")
    return f"{commit}-dirty" if commit and _git("status", "--porcelain", "--untracked-files=no") else commit


def _git(*arguments: str) -> str | None:
    with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
        # Without that option, `status` locks the index, and the user's own git command could fail.
        command = ["git", "--no-optional-locks", "-C", _script_folder(), *arguments]
        answer = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=WAIT_SECONDS, check=True
        )
        return answer.stdout.decode(errors="replace").strip() or None
    return None


def _script_folder() -> str:
    """A notebook or an installed program goes by the working folder: pyenv and Homebrew are checkouts too."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if not isinstance(script, str):
        return os.curdir
    folder = os.path.dirname(os.path.realpath(script))
    own = [os.path.realpath(sysconfig.get_path(name)) + os.sep for name in ("stdlib", "scripts")]
    is_installed = (folder + os.sep).startswith(tuple(own)) or "-packages" + os.sep in folder + os.sep
    return os.curdir if is_installed else folder
