"""Lets threadpoolctl see and limit the extension's threads."""

import threadpoolctl

from .. import _fastvote_core as core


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


def register_with_threadpoolctl() -> None:
    threadpoolctl.register(_Controller)
