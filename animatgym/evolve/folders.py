"""Which folder a run goes into, so that none is overwritten unasked or shared by two."""

from __future__ import annotations

import contextlib
import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from animatgym import files
from animatgym.evolve.run import CHECKPOINT, FILES, read_checkpoint, stored_setup
from animatgym.evolve.settings import Settings, Setup

RUNS = Path("runs")


def _name(settings: Settings) -> str:
    kind = settings.options.get("variant", settings.controller)
    return re.sub(r"[^\w.]+", "-", f"{settings.task}-{kind}-{settings.seed}")


def new_folder(settings: Settings) -> Path:
    """Make runs/TASK-CONTROLLER-SEED, or if that is taken the same with -2, -3 and so on."""
    RUNS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = RUNS / (_name(settings) + (f"-{number}" if number > 1 else ""))
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def latest_folder(setup: Setup) -> Path:
    """The folder under runs/ that last saved a run with these settings, whatever its budget."""
    settings = setup.settings
    paths = RUNS.glob(f"{glob.escape(_name(settings))}*/{CHECKPOINT}")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        with contextlib.suppress(ValueError):
            typed = Settings(settings.task, wrappers=settings.wrappers)
            if stored_setup(path, read_checkpoint(path), typed).identity == setup.identity:
                return path.parent
    raise ValueError(f"there is no run to resume with these settings in {RUNS}: give --out")


@contextlib.contextmanager
def claimed(folder: Path, *, replace: bool) -> Iterator[None]:
    """Keep other runs out of the folder. Unless `replace`, it must hold no earlier one."""
    with files.locked(folder, "run"):
        if not replace and any((folder / name).exists() for name in FILES):
            raise ValueError(
                f"{folder} holds an earlier run: add --resume or --overwrite, or change --out"
            )
        yield
