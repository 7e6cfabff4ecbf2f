"""One library in the race."""

from __future__ import annotations

import contextlib
import timeit
from collections.abc import Callable, Iterator
from typing import Any

STREAMS = 8

# Rows that time the same call as another row, in other conditions.
SAME_CALL = {
    "launch-unsynced": "launch",
    "launch-crowded": "launch",
    "event-crowded": "event",
    "allocate-crowded": "allocate-cached",
}


def warm_up(calls: int) -> int:
    return min(calls // 5, 20)


class Contender:
    """Times Python statements, each with the names in `scope`."""

    def __init__(
        self, name: str, scope: dict[str, Any], statements: dict[str, str], sync: Callable[[], object]
    ) -> None:
        self.name = name
        self.scope = scope
        self.statements = statements
        self.sync = sync
        #: For some rows, what makes the context manager that the timing runs in.
        self.settings: dict[str, Callable[[], Any]] = {}
        self.version = ""
        #: The driver's time differs from stream to stream, so each contender goes round several sets
        #: of the streams in `scope`.
        self.streams: list[dict[str, Any]] = []

    def has(self, row: str) -> bool:
        return SAME_CALL.get(row, row) in self.statements

    def next_stream(self) -> None:
        if self.streams:
            self.streams.append(self.streams.pop(0))
            self.scope.update(self.streams[0])

    @contextlib.contextmanager
    def turn(self, row: str) -> Iterator[None]:
        self.next_stream()
        with self.settings.get(row, contextlib.nullcontext)():
            yield
        self.sync()

    def seconds(self, row: str, calls: int) -> float:
        """The time of `calls` calls, which start on an idle device after a few that warm it."""
        timer = timeit.Timer(self.statements[SAME_CALL.get(row, row)], globals=self.scope)
        with self.turn(row):
            timer.timeit(warm_up(calls))
            self.sync()
            return timer.timeit(calls)

    def close(self) -> None:
        self.scope.clear()
