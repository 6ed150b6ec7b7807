"""What a long command needs of its terminal: a progress bar, and a way to be stopped."""

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives show(share done, text): a bar on a terminal, and in a log a line now and then."""
    console, due = Console(stderr=True), 0.0
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=console)
    task = bar.add_task("", total=1)

    def show(share: float, text: str) -> None:
        nonlocal due
        if console.is_interactive:
            bar.update(task, completed=share, description=text)
            bar.start()
        elif time.monotonic() >= due:
            print(text, file=sys.stderr)
            due = time.monotonic() + 10

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@contextlib.contextmanager
def polite_stop() -> Iterator[list[int]]:
    """The first Ctrl-C or SIGTERM only adds to the list. A second one interrupts."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)
        print("Finishing this generation; Ctrl-C again to stop at once.", file=sys.stderr)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
