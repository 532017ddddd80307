"""Acts on a signal, also while the job's main thread is stuck in a kernel or a collective.

A handler in Python runs only when the main thread returns to Python, so with one a hung job would no longer
die of SIGTERM. faulthandler's is in C: it writes to a pipe, at whose other end a thread of ours waits.
"""

from __future__ import annotations

import faulthandler
import os
import select
import signal
import threading
from collections.abc import Callable


class Watch:
    """A handler of the job's own still runs, and one that the job installs later takes this one's place."""

    def __init__(self, number: int, action: Callable[[], None], is_fatal: bool) -> None:
        self._number, self._action, self._is_fatal = number, action, is_fatal
        self._handler = signal.getsignal(number)
        reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._is_open = True
        self._register()
        threading.Thread(target=self._wait, args=[reader], name="vramscope", daemon=True).start()

    def _register(self) -> None:
        chain = self._handler != signal.SIG_DFL
        faulthandler.register(self._number, self._writer, all_threads=True, chain=chain)

    def renew(self) -> None:
        """A job that installs a handler and then puts back the one that it found has removed this one."""
        if self._is_open and signal.getsignal(self._number) == self._handler:
            faulthandler.unregister(self._number)
            self._register()

    def close(self) -> None:
        # Unregistering puts back the earlier handler, which must not replace one of the job's own since.
        if self._is_open and signal.getsignal(self._number) == self._handler:
            self._is_open = False
            faulthandler.unregister(self._number)
            os.close(self._writer)

    def _wait(self, reader: int) -> None:
        while os.read(reader, 1 << 16):
            self._action()
            if self._is_fatal and self._handler == signal.SIG_DFL:
                self.close()
                os.kill(os.getpid(), self._number)
            # The handler writes a whole traceback, piece by piece.
            while select.select([reader], [], [], 0.1)[0] and os.read(reader, 1 << 16):
                pass
        os.close(reader)
