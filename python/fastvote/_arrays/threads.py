"""Lets threadpoolctl see and limit the extension's threads, and notes which thread came through a `fork`."""

import os
import sys
import threading
from functools import cache

from .. import _fastvote_core as core


@cache
def register_with_threadpoolctl() -> None:
    import threadpoolctl

    class _Controller(threadpoolctl.LibController):
        user_api = internal_api = "fastvote"
        filename_prefixes = ("_fastvote_core",)
        check_symbols = ("fastvote_limit_threads",)

        def get_num_threads(self) -> int:
            return core.thread_count(None)

        def set_num_threads(self, num_threads: int) -> None:
            # threadpoolctl restores by setting the old count. That must not pin it against OMP_NUM_THREADS.
            self.dynlib.fastvote_limit_threads(0)
            if num_threads != self.get_num_threads():
                self.dynlib.fastvote_limit_threads(num_threads)

        def get_version(self) -> str:
            return core.__version__

    threadpoolctl.register(_Controller)


def register_if_loaded() -> None:
    """A compiled model imports only NumPy, and whoever limits threads has imported threadpoolctl."""
    if sys.modules.get("threadpoolctl") is not None:
        register_with_threadpoolctl()


# A worker of multiprocessing may import this package only after it was forked.
_in_a_worker = (
    "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None
)
_forked = threading.main_thread().ident if _in_a_worker else None


def _note_fork() -> None:
    global _forked
    _forked = threading.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def forked_thread() -> int | None:
    return _forked
