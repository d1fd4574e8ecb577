"""Showing how far a run has come: a bar for a person who watches, and lines for a log."""

import sys
import threading
import time
from typing import Any, Self

from tqdm.auto import tqdm

SECONDS_BETWEEN_LINES = 20.0
"""At first. Later lines come after a tenth of the time so far, to keep a long run's log short."""


class Progress:
    """Use it in a `with` block. A run with several stages calls `start` for each.

    Args:
        unit: what is counted, in the plural.
        shown: if not, nothing is written.
    """

    def __init__(self, unit: str = "steps", shown: bool = False) -> None:
        self._unit, self._shown = unit, shown
        self._bar: Any = tqdm(disable=True)
        self._ended = threading.Event()
        self.start(0)

    def __enter__(self) -> Self:
        if self._shown:
            self._bar = tqdm(unit=f" {self._unit}", leave=False, disable=None)
            if self._bar.disable:  # there is no terminal or notebook
                threading.Thread(target=self._write_lines, daemon=True).start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._ended.set()
        self._bar.close()

    def start(self, total: int, done: int = 0) -> None:
        """Count up to `total`. The `done` of an earlier run do not enter the time left."""
        self.total, self.done, self._note = total, done, ""
        self._done_before = done
        self._started = self._advanced = time.monotonic()
        self._bar.reset(total)
        self._bar.initial = self._bar.n = self._bar.last_print_n = done

    def advance(self, count: int = 1, timed: bool = True) -> None:
        """Work that was compiled first, or was only looked up, is not `timed` for the time left."""
        last, self._advanced = self._advanced, time.monotonic()
        if not timed:
            self._done_before += count
            self._started += self._advanced - last
        self.done += count
        self._bar.update(count)

    def describe(self, note: str) -> None:
        """Say in a few words what is being done."""
        if note != self._note:
            self._note = note
            self._bar.set_postfix_str(note)

    def _write_lines(self) -> None:
        opened = time.monotonic()
        while not self._ended.wait(max(SECONDS_BETWEEN_LINES, (time.monotonic() - opened) / 10)):
            parts = [f"{self.done:,} of {self.total:,} {self._unit}", self._note]
            if new := self.done - self._done_before:
                # The time since the last step may yet turn out not to be `timed`.
                left = (self._advanced - self._started) * max(0, self.total - self.done) / new
                parts.append(f"about {tqdm.format_interval(left)} left")
            elapsed = tqdm.format_interval(time.monotonic() - opened)
            print(f"[{elapsed}] {', '.join(filter(None, parts))}", file=sys.stderr, flush=True)


class Stage(Progress):
    """One part of a longer run. Whatever it counts up to fills `size` of the whole's count.

    Example:
        >>> whole = Progress()
        >>> with Stage(whole, 10) as stage:
        ...     stage.start(4)
        ...     stage.advance()
        ...     whole.done
        2
        >>> whole.done
        10
    """

    def __init__(self, whole: Progress, size: int) -> None:
        super().__init__()
        self._whole, self._size, self._filled = whole, size, 0

    def __exit__(self, *_: Any) -> None:
        self._fill(self._size, timed=False)

    def advance(self, count: int = 1, timed: bool = True) -> None:
        super().advance(count)
        self._fill(self._size * min(self.done, self.total) // max(1, self.total), timed)

    def _fill(self, filled: int, timed: bool) -> None:
        self._whole.advance(filled - self._filled, timed)
        self._filled = filled
