"""Small calls that need no Python: on input like the last, when every member is private and native."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn import get_config

from .. import _fastvote_core as core
from .._members.records import Records
from .._native.frames import open_frame
from .._native.nodes import NotNative
from .._native.stepped import Stepped
from .batch import Native
from .programs import Run


class Shortcuts:
    def __init__(self) -> None:
        # By request and type of X: the shortcut, a frame's head, and the container that steps were set to
        # give.
        self._found: dict[tuple[str, type], tuple[core.Shortcut, Hashable, str | None]] = {}

    def run(self, request: str, X: Any) -> np.ndarray | None:
        """None if the call must take the long way."""
        if (found := self._found.get((request, type(X)))) is None:
            return None
        shortcut, head, container = found
        if container is not None and container != get_config()["transform_output"]:
            return None
        if head is None:
            return shortcut.run(X)
        try:
            frame, own = open_frame(X)
        except NotNative:
            return None
        return shortcut.run(frame) if own == head else None

    def note(
        self,
        request: str,
        given: Any,
        X: Any,
        natives: Sequence[Native | None],
        run: Run,
        classes: np.ndarray | None,
        out: np.ndarray,
    ) -> None:
        """After one run on X, which is `given` with its columns checked."""
        container, head = None, None
        for native in natives:
            if native is None:
                return
            table = native.table
            if isinstance(table, Stepped):
                if table.schema.depends_on_layout:
                    return
                table, container = table.source, get_config()["transform_output"]
            if table.X is not X:
                return
        like: Any
        if type(X) is np.ndarray and len(run.given) == 1 and run.given[0] is X:
            like = X[:0].copy()
        elif type(X) is Records and type(given) in (dict, list):
            like = X.format.names
        elif table.form.is_frame and table.frame is not None:  # type: ignore[union-attr]
            like, head = table.frame.kinds, table.head  # type: ignore[union-attr]
        else:
            return
        readers = [each[1] for each in run.given if each is not X]
        self._found[request, type(given)] = (
            core.Shortcut(run.program, classes, like, readers, out[:0].copy()),
            head,
            container,
        )
